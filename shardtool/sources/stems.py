"""Audio that a corpus lists by the stem of its file alone."""

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from os.path import dirname

from ..base.errors import DataError
from ..core.field import Field
from ..core.sample import Sample, make_key
from ..sets.index import is_tar_name
from .archive import members_of
from .corpus import Corpus, stem_of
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
                folder, _, base = (path := f"{tar.rpartition('/')[0]}/{name}").rpartition("/")
                if is_audio_name(base):
                    self._members[path] = field
                    corpus.expect(folder, [base])
        self.paths = defaultdict[str, list[str]](list)
        for path in loose or self._members:
            self.paths[_stem(path)].append(path)

    def _files_in(self, folder: str) -> Iterator[str]:
        for step in walk(folder, self._corpus.files):
            if isinstance(step, Listing):
                yield from (f"{folder}/{step.prefix}{name}" for name in step.names)

    def sample(self, name: str) -> Sample:
        """In the split that its folders name. Any folders in `name` must be the file's too."""
        corpus, folder = self._corpus, name.removeprefix("./").rpartition("/")[0]
        key = make_key(f"{folder}/{_stem(name)}".removeprefix("/"))
        paths = [p for p in self.paths.get(_stem(name), ()) if dirname(p).endswith(folder)]
        if not paths:
            raise DataError(f"the file is missing: {self._folders[0]} has no {name:.200}", key=key)
        if len(paths) > 1:
            raise DataError(f"{' and '.join(paths[:2])} have the same name", key=key)
        loose = corpus.take(path := paths[0])
        field = copy(self._members.get(path)) or loose or Field(path)
        split = split_of(dirname(corpus.below(path)))
        return Sample(key=key, split=split, fields={corpus.audio_name(path, field): field})


def _stem(path: str) -> str:
    """Some copies have `_` for a colon, which Windows does not allow."""
    name = path.rpartition("/")[2]
    return (stem_of(name) if is_audio_name(name) else name).replace(":", "_")
