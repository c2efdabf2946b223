"""Audio that a corpus lists by the stem of its file alone."""

from collections.abc import Iterator
from copy import copy

from ..base.errors import DataError
from ..base.report import Note
from ..core.field import Field
from ..core.sample import Sample, make_key
from ..sets.index import is_tar_name
from .archive import members_of
from .corpus import UNLISTED, Corpus, stem_of
from .pairs import Listing, is_audio_name
from .splits import split_of
from .walk import walk


class AudioByStem:
    """What lies below some folders; or if none is unpacked yet, in the tars there or beside."""

    def __init__(self, corpus: Corpus, *folders: str) -> None:
        self._corpus, self._folders = corpus, folders
        paths = [path for folder in folders for path in self._files_in(folder)]
        loose = [path for path in paths if is_audio_name(path.rpartition("/")[2])]
        self._members: dict[str, Field] = {}
        beside = (f"{folder}.{ending}" for folder in folders for ending in ("tar", "tar.gz"))
        for tar in () if loose else [*filter(is_tar_name, paths), *filter(corpus.has, beside)]:
            for name, field in members_of(corpus, tar).items():
                if is_audio_name(name.rpartition("/")[2]):
                    self._members[f"{tar.rpartition('/')[0]}/{name}"] = field
        self.paths: dict[str, str] = {}
        for path in loose or self._members:
            if (other := self.paths.setdefault(_stem(path), path)) != path:
                raise DataError(f"{other} and {path} have the same name", remedy="remove one")
        self._unused = set(self._members)

    def _files_in(self, folder: str) -> Iterator[str]:
        for step in walk(folder, self._corpus.files):
            if isinstance(step, Listing):
                yield from (f"{folder}/{step.prefix}{name}" for name in step.names)

    def sample(self, name: str) -> Sample:
        """Keyed by the stem, in the split that its folders name."""
        corpus, stem = self._corpus, _stem(name)
        if (path := self.paths.get(stem)) is None:
            raise DataError(f"the file is missing: {self._folders[0]} has no {stem}", key=stem)
        field = copy(self._members.get(path)) or corpus.take(path) or Field(path)
        self._unused.discard(path)
        split = split_of(corpus.below(path).rpartition("/")[0])
        return Sample(
            key=make_key(stem), split=split, fields={corpus.audio_name(path, field): field}
        )

    def leftovers(self) -> Iterator[Note]:
        """In tars. The corpus itself accounts for loose files."""
        return (Note(UNLISTED, self._corpus.below(p), matters=True) for p in sorted(self._unused))


def _stem(path: str) -> str:
    """Some copies have `_` for a colon, which Windows does not allow."""
    name = path.rpartition("/")[2]
    return (stem_of(name) if is_audio_name(name) else name).replace(":", "_")
