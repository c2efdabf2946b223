"""A folder, or an archive of one: loose files, a corpus with tables, or shards.

One walk serves both to tell which and to read. What it meets is held back until that is known,
which for audio with transcripts beside it is at once.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from .. import storage
from ..base.errors import DataError, ShardtoolError, UsageError
from ..base.report import Note
from ..core.sample import Item, Sample
from ..sets import index
from . import layouts, shards, strays, timed, unread
from .files import DISK, Files
from .layouts import candidates
from .pairs import PAIRED, Listing, Pairs, ignored, is_audio_name
from .settings import Found, Settings
from .splits import in_split, split_of
from .walk import Folder, ShardSet, Step, unfinished_above, walk

if TYPE_CHECKING:
    from .corpus import Corpus
    from .table import Table

_MAY_HOLD_TAR = re.compile(r"\.t(ar|[gbx]z)").search
_SHARDS_IGNORED = "shard(s) or set(s) of shards ignored among the loose files"


def read(root: str, settings: Settings) -> Iterator[Found]:
    if index.is_set(root) and settings.kind in (None, "shards"):
        return _read_set(root, settings)
    return chain(unfinished_above(root, settings.avoid), _Reader(root, settings, DISK).read())


def _read_set(folder: str, settings: Settings) -> Iterator[Found]:
    is_indexed = settings.use_index and index.is_set(folder)
    if is_indexed and (stray := strays.stray_in_set(folder, settings.avoid)):
        if settings.kind != "shards":
            raise ShardtoolError(
                f"the folder is a shard set, but also holds {stray}, which is no part of the set",
                path=folder,
                remedy="move that out of the folder, or read the set alone with --from shards",
            )
        yield Note(f"only the set in {folder} is read, and not {stray}", matters=True)
    yield from shards.read_folder(folder, settings)


def read_archive(path: str, settings: Settings) -> Iterator[Found]:
    from .archive import Archive

    try:
        archive = Archive(path, settings.encoding, reaches_disk=settings.root is not None)
    except DataError as error:
        yield error.at(path=path)
        return
    yield from archive.remarks
    yield from _Reader(path, settings, archive).read()


def is_corpus(tar: str, settings: Settings) -> bool:
    """Whether a tar holds the tables of a layout, and so is no shard."""
    from .archive import Archive, may_hold_tables

    try:
        if not may_hold_tables(tar):
            return False
        reader = _Reader(tar, settings, Archive(tar))
        return any(map(reader.note_tables, walk(tar, reader.files)))
    except DataError:
        return False


class _Reader:
    def __init__(self, root: str, settings: Settings, files: Files) -> None:
        self.root = root.removesuffix("/")
        self.settings = settings
        self.files = files
        self._kind = None if settings.kind == "archive" and files is not DISK else settings.kind
        self._seeks_tables = settings.use_index and self._kind not in ("pairs", "shards")
        self._tables: dict[str, list[Table]] = {}
        self._has_metadata = False
        self._twins: dict[str, tuple[str, str]] = {}

    @cached_property
    def _corpus(self) -> "Corpus":
        from .corpus import Corpus

        return Corpus(self.root, self.settings, self.files)

    def read(self) -> Iterator[Found]:
        steps = self._walk()
        if self._kind == "pairs":
            yield from self._unlabelled(steps)
            return
        if self._kind in ("shards", "archive"):
            yield from self._containers(steps)
            return
        held: list[Step] = []
        for step in steps:
            held.append(step)
            self.note_tables(step)
            self._note_twins(step)
            if isinstance(step, Listing) and (pair := self._deciding_pair(step)) is not None:
                yield from self._unlabelled(chain(held, self._without_tables(steps, pair)))
                return
        listings = [step for step in held if isinstance(step, Listing)]
        if self._tables and (layout := self._layout()):
            yield from self._tabled(layout, held)
        elif self._kind == "audiofolder" and not any(each.siblings.has_audio for each in listings):
            cause = "--from audiofolder was given, but there is no metadata table or loose audio"
            raise UsageError(cause, path=self.root)
        elif self._kind in layouts.ENDINGS and self._kind != "audiofolder":
            endings = ", ".join(layouts.ENDINGS[self._kind])
            cause = f"no {self._kind} table was found among the names that end in {endings}"
            raise ShardtoolError(cause, path=self.root, remedy="name the table itself")
        elif any(not isinstance(item, Note) for each in listings for item in self._by_name(each)):
            yield from self._untranscribed(held, listings)
        else:
            yield from self._containers(held)

    def _walk(self) -> Iterator[Step]:
        return walk(self.root, self.files, self.settings.avoid)

    def note_tables(self, step: Step) -> bool:
        """Whether any table has been found, in this step or an earlier one."""
        if self._seeks_tables and isinstance(step, Folder) and (names := candidates(step.names)):
            self._has_metadata |= any(n.lower() in layouts.ENDINGS["audiofolder"] for n in names)
            for layout, table in layouts.find(self._corpus, f"{self.root}/{step.prefix}", names):
                self._tables.setdefault(layout, []).append(table)
        return bool(self._tables)

    def _note_twins(self, step: Step) -> None:
        are_classes = self._kind == "audiofolder" or "{label}" in (self.settings.path_pattern or "")
        if isinstance(step, Folder) and not are_classes and "/" in "".join(step.names):
            from .twins import twins_in

            self._twins |= twins_in(step.prefix, step.names, self.settings.pair or PAIRED)

    def _rivals(self, kind: str) -> list[str]:
        """The layouts found that do not give way to `kind`. Naming a column asks for a table."""
        is_asked = self.settings.names_columns
        return [n for n in self._tables if is_asked or kind not in layouts.load(n).gives_way_to]

    def _ambiguous(self, names: Iterable[str], **others: str) -> ShardtoolError:
        """For layouts and other kinds, each shown with a file that speaks for it."""
        examples = {name: self._corpus.below(self._tables[name][0].path) for name in names} | others
        held = " and ".join(f"{kind} ({example})" for kind, example in examples.items())
        remedy = "choose with " + " or ".join(f"--from {kind}" for kind in examples)
        return ShardtoolError(f"it holds both {held}", path=self.root, remedy=remedy)

    def _deciding_pair(self, listing: Listing) -> str | None:
        """The key of a sample whose own transcript shows these to be loose files."""
        outranked = any("pairs" in layouts.load(name).outranks for name in self._tables)
        if self._kind or self._twins or outranked:
            return None
        key = self._pairs().transcribed(listing)
        if key is None or (rivals := self._rivals("pairs")) == ["table"]:
            return None
        if rivals:
            raise self._ambiguous(rivals, pairs=key)
        return key

    def _without_tables(self, steps: Iterable[Step], pair: str) -> Iterator[Step]:
        for step in steps:
            if self.note_tables(step) and (rivals := self._rivals("pairs")):
                raise self._ambiguous(rivals, pairs=pair)
            yield step

    def _layout(self) -> str | None:
        """The one layout to read, or None where shards outrank those found."""
        found = self._tables.keys()
        names = [name for name in found if found.isdisjoint(layouts.load(name).gives_way_to)]
        if len(names) > 1:
            raise self._ambiguous(names)
        if (shard := self._own_shard()) and "shards" not in layouts.load(names[0]).outranks:
            if self._rivals("shards"):
                raise self._ambiguous(names, shards=shard)
            return None
        return names[0]

    def _own_shard(self) -> str | None:
        """A numbered shard at the top of the folder, unless the user has said what to read."""
        if self._kind or self.files is not DISK:
            return None
        return next((n for n in index.tar_names(self.root + "/") if _is_numbered(n)), None)

    def _tabled(self, name: str, steps: list[Step]) -> Iterator[Found]:
        layout, corpus = layouts.load(name), self._corpus
        self.settings.check_options(name, self._tables[name][0].path)
        tables = layout.choose(self._tables[name])
        below: list[str] = []
        for step in steps:
            if isinstance(step, Listing):
                corpus.expect(f"{self.root}/{step.prefix}", step.names)
            elif isinstance(step, Note | DataError):
                yield step
            below += self._shards_in(step)
        steps.clear()
        names: set[str] = set()
        for item in chain.from_iterable(layouts.read(name, table) for table in tables):
            if below and isinstance(item, Sample | DataError) and item.key:
                names.add(strays.name_of(item.key))
            yield item
        leftovers = list(corpus.leftovers())
        unused = {f"{self.root}/{note.example}" for note in leftovers} if below else set()
        for path in below:
            if path in unused or index.is_set(path):  # Some layouts have tars of their own.
                yield self._passed_over(path, lambda: names, name)
        yield from leftovers

    def _shards_in(self, step: Step) -> list[str]:
        if isinstance(step, ShardSet):
            return [step.path]
        if not isinstance(step, Listing) or self.files is not DISK:
            return []
        if not _MAY_HOLD_TAR("\0".join(step.names).lower()):
            return []
        names = (name for name in step.names if _is_numbered(name) and name[0] != ".")
        return [f"{self.root}/{step.prefix}{name}" for name in names]

    def _passed_over(self, path: str, names: Callable[[], Collection[str]], kind: str) -> Note:
        """Shards below loose files are left out on request, or if they were packed from those."""
        if self._kind is None:
            strays.check_is_copy(path, names(), kind)
        return Note(_SHARDS_IGNORED, path, matters=True)

    @cached_property
    def _loose_names(self) -> set[str]:
        listings = (step for step in self._walk() if isinstance(step, Listing))
        items = chain.from_iterable(map(self._by_name, listings))
        return {strays.name_of(item.key) for item in items if isinstance(item, Sample)}

    def _unlabelled(self, steps: Iterable[Step]) -> Iterator[Found]:
        if self.settings.drop_labels:
            cause = "--drop-labels does not apply, as these files get no labels from their folders"
            raise UsageError(cause, path=self.root)
        return self._completed(self._loose(steps))

    def _completed(self, items: Iterable[Item]) -> Iterator[Item]:
        return timed.completed(items, self.settings, lambda: self._corpus)

    def _pairs(self) -> Pairs:
        return Pairs(self.root, self.files, paired=self.settings.pair)

    def _loose(self, steps: Iterable[Step]) -> Iterator[Item]:
        if shard := self._own_shard():
            raise ShardtoolError(
                f"the folder holds both loose files and shards such as {shard}",
                path=self.root,
                remedy="say which to read with --from pairs or --from shards",
            )
        self.settings.check_options("pairs", self.root)
        if self.settings.drop_metadata:
            folders = (step for step in self._walk() if isinstance(step, Folder))
            if not any(candidates(folder.names) for folder in folders):
                cause = "--drop-metadata does not apply, as there is no table to ignore"
                raise UsageError(cause, path=self.root)
        pairs = self._pairs()
        for step in steps:
            for path in self._shards_in(step):
                yield self._passed_over(path, lambda: self._loose_names, "pairs")
            if isinstance(step, Listing):
                yield from pairs.samples(step)
            elif isinstance(step, Note | DataError):
                yield step

    def _by_name(self, listing: Listing) -> Iterator[Item]:
        return self._pairs().by_name(listing)

    def _has_side_files(self, listing: Listing) -> bool:
        if all(map(is_audio_name, listing.names)):
            return False
        items = self._by_name(listing)
        return any(isinstance(s, Sample) and len(s.fields) > len(s.roles.audio) for s in items)

    def _untranscribed(self, steps: list[Step], listings: list[Listing]) -> Iterator[Item]:
        """Loose files whose twins and transcripts may lie in other folders, or in a list."""
        settings, items = self.settings, self._loose(steps)
        has_classes = settings.finds_labels and not self._has_metadata
        if self._twins:
            from .twins import merged

            items = iter(found := list(merged(items, self._twins)))
            has_classes &= all(len(s.roles.audio) < 2 for s in found if isinstance(s, Sample))
        if not (self._kind or settings.drop_metadata) and any(map(self._has_strays, listings)):
            from .apart import Apart

            apart = Apart(list(items), self._corpus, self._pairs())
            has_classes &= not apart.join()
            items = iter(apart)
        if has_classes and (self._kind or not any(map(self._has_side_files, listings))):
            from .labels import classes_of, labelled

            with_audio = (each for each in listings if any(map(is_audio_name, each.names)))
            if classes := classes_of(each.prefix for each in with_audio):
                items = labelled(items, classes)
        return unread.unless_passed_over(self._completed(items), settings, self.root)

    def _has_strays(self, listing: Listing) -> bool:
        if all(map(is_audio_name, listing.names)):
            return False
        return any(isinstance(item, Note) and item.matters for item in self._by_name(listing))

    def _containers(self, steps: Iterable[Step]) -> Iterator[Found]:
        """With no loose samples: the shards below the folder, and any archives of corpora."""
        sets: dict[str, None] = {}
        archives, others = [], []
        for step in steps:
            if isinstance(step, ShardSet):
                sets[step.path] = None
            elif isinstance(step, Note | DataError):
                yield step
            elif isinstance(step, Listing):
                for name in step.names:
                    path = f"{self.root}/{step.prefix}{name}"
                    if self.files is DISK and self._is_archive(path, name):
                        archives.append(path)
                    elif self.files is DISK and index.is_tar_name(name):
                        sets[os.path.dirname(path)] = None
                    else:
                        others.append(step.prefix + name)
        if self._kind == "archive":
            if not archives:
                raise UsageError("--from archive was given, but there is none", path=self.root)
            yield from (Note(_SHARDS_IGNORED, folder, matters=True) for folder in sets)
            sets.clear()
        if sets:
            yield from self._sets(list(sets), archives, others)
            return
        for path in archives:
            stem = path.rpartition(".")[0].removesuffix(".tar")  # `train.zip` names a split.
            yield from in_split(split_of(stem[len(self.root) :]), read_archive(path, self.settings))
        if not archives and (other := unread.in_other_format(f"{self.root}/{n}" for n in others)):
            raise other
        yield from map(ignored, others)

    def _sets(self, folders: list[str], archives: list[str], others: list[str]) -> Iterator[Found]:
        for path in archives:
            if index.is_tar_name(os.path.basename(path)) or strays.is_zip_of_samples(path):
                raise ShardtoolError(
                    f"the folder holds both shards, in {folders[0]}, and the archive {path}",
                    path=self.root,
                    remedy="name the shards themselves, or read the archives with --from archive",
                )
            others.append(os.path.relpath(path, self.root))
        for path in folders:
            yield from in_split(split_of(path[len(self.root) :]), _read_set(path, self.settings))
        for name in others:
            is_data = is_audio_name(os.path.basename(name)) or name.lower().endswith(".zip")
            yield Note("file(s) ignored beside the shards", name, matters=is_data)

    def _is_archive(self, path: str, name: str) -> bool:
        if not self._seeks_tables:
            return False
        if index.is_tar_name(name):
            if self._kind == "archive":
                return not storage.exists(index.rows_path(*os.path.split(path)))
            return not _is_numbered(name) and is_corpus(path, self.settings)
        return name.lower().endswith(".zip")


def _is_numbered(name: str) -> bool:
    return index.name_prefix(name) is not None
