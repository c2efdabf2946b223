"""The output folder, which at every moment holds a whole set or says that it does not.

A new set is written in place, behind the mark `unfinished.json`. Shards that add to or replace a
set are written in a hidden folder and moved in at the end. Either way the mark ends up holding
the new listing, and becomes `set.json`, which completes the set. No step needs a rename to be
atomic, so a bucket, which can only copy and delete, keeps the same promises.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from .. import storage
from ..base.errors import DataError, ShardtoolError, UsageError
from ..base.report import Note
from ..core.sample import Sample, from_json_lines
from . import catalog, index, layers
from .index import Run, SetIndex, ShardEntry

T = TypeVar("T")

Mode = Literal["new", "append", "overwrite"]


WORK = "work"
"""In the hidden folder of an unfinished set: receipts, and whatever is half written."""

SideFiles = Iterator[tuple[str, Iterator[bytes] | list[bytes]]]
"""Each file's path below the set's folder, and its bytes in pieces."""


class Receipt(msgspec.Struct):
    entry: ShardEntry
    rejected: list[dict[str, Any]] = []
    notes: list[Note] = []
    mark: int = 0
    """The tar's, which tells it from any other of its name and size."""
    run: str = ""
    kept: bool = False
    """Whether an earlier run wrote it."""

    def describes(self, path: str) -> bool:
        found = storage.look_up(path)
        return found is not None and (found.size, found.mark) == (self.entry.filesize, self.mark)


class _Empty(Exception):
    """Every sample was bad, so there is no shard."""


class WorkArea(msgspec.Struct, frozen=True):
    """Where one run writes its shards."""

    folder: str
    staging: str
    run: str

    @property
    def token_path(self) -> str:
        return os.path.join(self.staging, "run")

    def receipt(self, name: str) -> Receipt | None:
        """That of a shard which is written, and as it was left."""
        storage.refresh(path := self._receipt_path(name))
        with suppress(DataError, ValueError):
            found = msgspec.json.decode(storage.read_all(path), type=Receipt)
            return found if found.describes(os.path.join(self.folder, name)) else None
        return None

    def publish(
        self, name: str, write: Callable[[BinaryIO], tuple[Receipt, bytes, list[Sample]]]
    ) -> tuple[Receipt, catalog.Records | None]:
        """A shard, its rows and its receipt. Safe to repeat, even side by side.

        A shard with no samples is left out, unless it is a layer's, where it records that.
        """
        path = os.path.join(self.folder, name)
        try:
            with storage.publish(path, self.staging) as file:
                receipt, rows, samples = write(file)
                self.check_held()
                if storage.exists(self._receipt_path(name)):
                    storage.remove(self._receipt_path(name))
                if not (samples or receipt.entry.is_layer):
                    raise _Empty
                storage.sync(file)  # The rows must not seem older than the shard.
                # The name comes after the rows, so that a shard of ours is known by having them.
                storage.write_all(index.rows_path(self.folder, name), rows, self.staging)
        except _Empty:
            storage.remove(path)
            return receipt, None
        receipt.mark, receipt.run = storage.status_of(path).mark, self.run
        storage.write_all(self._receipt_path(name), msgspec.json.encode(receipt), durable=False)
        return receipt, catalog.records_of(rows, samples)

    def _receipt_path(self, name: str) -> str:
        return os.path.join(self.staging, f"{name}.json")

    def check_held(self) -> None:
        """A cluster's worker may outlive its run, and a lock in a bucket may lapse."""
        storage.refresh(self.token_path)
        with suppress(DataError):
            if storage.read_all(self.token_path) == self.run.encode():
                return
        raise ShardtoolError("another run has taken over this folder", path=self.folder)


class MisfitError(UsageError):
    """New samples are unlike the set that they would join, so their shards are of no use."""


@contextmanager
def claim(folder: str, index_folder: str = index.FOLDER) -> Iterator[None]:
    """Keep other runs out of a folder, and leave nothing behind if nothing was written."""
    hidden = index.side_path(folder, "") if index.is_set(folder) else f"{folder}/{index_folder}"
    made = [path for path in (hidden, folder) if not storage.is_folder(path)]
    if folder in made and storage.look_up(folder) is not None:
        raise ShardtoolError("the output is a file, not a folder", path=folder)
    storage.make_folder(hidden)
    busy = ShardtoolError("another run is writing here", path=folder, remedy="wait for it to end")
    try:
        with storage.locked(os.path.join(hidden, "lock"), busy):
            yield
    finally:
        for path in made:
            storage.remove_if_empty(path)


class Destination:
    """A claimed folder. `origin` names the sources, so that only their own run is resumed."""

    def __init__(self, folder: str, mode: Mode, origin: str, is_layer: bool = False) -> None:
        self._is_layer = is_layer
        self.folder = folder
        self.mode = mode
        self.old = index.load(folder)
        self.compares = self.old is not None and mode == "new"
        """Nothing is written: the run succeeds only if the set is there already."""
        work = folder if self.old is None or self.compares else index.side_path(folder, index.NEXT)
        self.area = WorkArea(work, index.side_path(work, WORK), os.urandom(8).hex())
        """Where the new shards are written."""
        self.listed = self.old.shardlist if self.old else []
        self._origin = origin.encode()
        self._catalog = catalog.Writer()
        try:
            self._mark = index.load(folder, index.UNFINISHED)
        except DataError:
            self._mark = self._rebuilt_mark()

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._refuse_unlisted_tars()
        if self.old is not None and self._mark is not None:
            self._undo_move(self.old, self._mark)
        if self.compares:
            try:
                yield
            finally:  # A cluster's spools, or what a run left that was killed as it tidied.
                storage.remove_tree(self.area.staging)
            return
        if self.old and self.old.side_files and self.mode == "append":
            raise UsageError("a set in a trainer's layout cannot be appended to", path=self.folder)
        if self.old and self._is_layer and not self.old.is_layer:
            raise UsageError("it is a set, and no layer", path=self.folder, remedy="change --layer")
        if self.old and self.old.is_layer and not self._is_layer and self.mode == "append":
            raise UsageError("a layer cannot be appended to", path=self.folder)
        self._begin()
        try:
            yield
        except ShardtoolError as error:
            storage.forget()
            if isinstance(error, MisfitError) or not index.with_rows(self.area.folder):
                self.abandon()
            raise
        finally:
            if not storage.is_url(self.folder):  # Ctrl-C must not wait for a store that is down.
                with suppress(ShardtoolError):
                    self._remove_partial_files()

    def different(self) -> ShardtoolError:
        remedy = "use --append or --overwrite, or another folder"
        return ShardtoolError(
            "it holds a different set, or a damaged one", path=self.folder, remedy=remedy
        )

    def rows(self, entry: ShardEntry) -> list[Sample]:
        """Of a shard that is written but not yet committed."""
        return from_json_lines(index.load_rows(self.area.folder, entry))

    def add_to_catalog(self, entry: ShardEntry, records: catalog.Records | None) -> None:
        if records is None:
            storage.forget()
            self._catalog.add_rows(entry.name, index.load_rows(self.area.folder, entry))
        else:
            self._catalog.add(entry.name, records)

    def commit(
        self, receipts: list[Receipt], rejected: list[dict[str, Any]], files: SideFiles, run: Run
    ) -> None:
        area, entries = self.area, [receipt.entry for receipt in receipts]
        self._check_arrived(receipts)
        kept = self.listed if self.mode == "append" else []
        listing = SetIndex.of([*kept, *entries])
        run = replace(run, samples=sum(entry.nsamples for entry in entries))
        listing.runs = [*(self.old.runs if self.old and kept else ()), run]
        for name, pieces in files:
            with storage.publish(os.path.join(area.staging, "side", name)) as file:
                file.writelines(pieces)
            listing.side_files.append(name)
        shards = index.with_rows(self.folder) | {entry.name for entry in self.listed}
        beside = {name for known in (self.old, self._mark) if known for name in known.side_files}
        for name in (*(entry.name for entry in entries), *listing.side_files):
            if name not in shards and name not in beside and storage.exists(self._path(name)):
                cause = "this file is no part of the set, and is in the way"
                raise ShardtoolError(cause, path=self._path(name), remedy="move it")
        has_rejected = self._list_rejected(rejected, keep=bool(kept))
        if area.folder != self.folder:
            self._set_mark(listing)
            self._each(lambda entry: _move(entry.name, area.folder, self.folder), entries)
        index.tar_names(self.folder)  # In a bucket, one listing then tells of them all.
        stamped = SetIndex.of([*kept, *(entry.stamped(self.folder) for entry in entries)])
        stamped.side_files, stamped.runs = listing.side_files, listing.runs
        if area.folder == self.folder or stamped != listing:
            self._set_mark(stamped)
        self._each(self._remove_shard, sorted(shards - {e.name for e in listing.shardlist}))
        self._replace_side_files(beside, listing.side_files)
        if has_rejected:
            storage.move(os.path.join(area.staging, index.REJECTED), self._side(index.REJECTED))
        else:
            storage.remove(self._side(index.REJECTED))
        self._catalog.write(self.folder, listing, area.staging)
        storage.sync_folder(self.folder)
        storage.move(self._side(index.UNFINISHED), self._side(index.SET))
        storage.sync_folder(self._side(""))
        self._tidy()

    def _check_arrived(self, receipts: list[Receipt]) -> None:
        storage.forget()
        self.area.check_held()
        index.tar_names(self.area.folder)
        for receipt in receipts:
            if not receipt.describes(path := os.path.join(self.area.folder, receipt.entry.name)):
                cause = "the shard is not as its worker left it"
                raise ShardtoolError(cause, path=path, remedy="run the same command again")

    def _set_mark(self, listing: SetIndex) -> None:
        index.save(listing, self.folder, index.UNFINISHED, self.area.staging)
        storage.sync_folder(self._side(""))

    def _remove_shard(self, name: str) -> None:
        storage.remove(self._path(name))
        storage.remove(index.rows_path(self.folder, name))

    def _replace_side_files(self, old: set[str], new: list[str]) -> None:
        for name in old - {*new}:
            storage.remove(self._path(name))
            storage.remove_if_empty(os.path.dirname(self._path(name)))
        staged = os.path.join(self.area.staging, "side")
        self._each(lambda name: storage.move(f"{staged}/{name}", self._path(name)), new)

    def _begin(self) -> None:
        origin = os.path.join(self.area.staging, "origin")
        is_resumed = self.old is None and self._mark is not None and self.mode != "overwrite"
        is_foreign = (
            is_resumed and storage.exists(origin) and storage.read_all(origin) != self._origin
        )
        if is_foreign and index.tar_names(self.folder):
            raise ShardtoolError(
                "it holds an unfinished layer from other sources, options or another function"
                if self._is_layer or layers.has_rows_of_one(self.folder)
                else "it holds an unfinished set from other sources",
                path=self.folder,
                remedy="run that command again to finish it, or use --overwrite",
            )
        storage.write_all(origin, self._origin)
        storage.write_all(self.area.token_path, self.area.run.encode(), durable=False)
        if self.old is None and self._mark is None:
            self._set_mark(SetIndex.of([]))

    def _refuse_unlisted_tars(self) -> None:
        """Tars that no index lists would be read as part of the set, and are not ours to remove."""
        ours = {entry.name for entry in self.listed}
        ours |= index.with_rows(self.folder) if self._mark else set()
        is_fresh = self.old is None and self.mode == "new"
        for name in index.tar_names(self.folder):
            if name not in ours and (is_fresh or index.name_prefix(name) is not None):
                raise ShardtoolError(
                    f"it holds a different set: no index lists {name}",
                    path=self.folder,
                    remedy="use another folder, or run `shardtool index --rebuild` on this one "
                    "and then --append or --overwrite",
                )

    def _rebuilt_mark(self) -> SetIndex:
        """For a mark that cannot be read: the shards that have rows, and which are the old ones."""
        entries = {
            name: ShardEntry(url=f"../{name}", nsamples=0, filesize=0, rows_xxh3="")
            for name in index.with_rows(self.folder)
        }
        for entry in self.listed:
            with suppress(DataError):
                index.load_rows(self.folder, entry)
                entries[entry.name] = entry
        return SetIndex.of(entries.values())

    def _undo_move(self, old: SetIndex, new: SetIndex) -> None:
        """Take back the shards that an interrupted commit had moved in."""
        earlier, later = ({entry.name: entry for entry in each.shardlist} for each in (old, new))
        was_append = all(later.get(name) == entry for name, entry in earlier.items())
        if not was_append and self.mode != "overwrite":
            cause = "the set is unfinished: an --overwrite was interrupted"
            raise ShardtoolError(cause, path=self.folder, remedy="run it again")
        for entry in new.shardlist:
            if not (was_append and entry.name in earlier):
                _move_back(entry.name, self.folder, self._side(index.NEXT), was_append)
        if was_append:
            storage.remove(self._side(index.UNFINISHED))

    def _list_rejected(self, rejected: list[dict[str, Any]], keep: bool) -> bool:
        earlier = self._side(index.REJECTED)
        lines = storage.read_all(earlier) if keep and storage.exists(earlier) else b""
        if lines := lines + msgspec.json.Encoder().encode_lines(rejected):
            storage.write_all(os.path.join(self.area.staging, index.REJECTED), lines)
        return bool(lines)

    def _remove_partial_files(self) -> None:
        """Whatever stopped workers were writing."""
        staging = self.area.staging
        for name in storage.names(staging) if storage.is_folder(staging) else ():
            if name.endswith((".part", ".spool")):
                storage.remove(os.path.join(staging, name))

    def _each(self, function: Callable[[T], None], items: list[T]) -> None:
        storage.concurrently(function, items, self.folder)

    def abandon(self) -> None:
        if self.old is None:
            storage.remove(self._side(index.UNFINISHED))
        if self.old is None or not index.is_unfinished(self.folder):
            self._tidy()

    def _tidy(self) -> None:
        storage.remove_tree(self._side(WORK))
        storage.remove_tree(self._side(index.NEXT))

    def _path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def _side(self, name: str) -> str:
        return index.side_path(self.folder, name)


def _move(name: str, source: str, target: str) -> None:
    for path in (index.rows_path, os.path.join):
        storage.move(path(source, name), path(target, name))


def _move_back(name: str, source: str, target: str, is_added: bool) -> None:
    """Where both have a file, the move had not ended. An added one is then a mere copy."""
    for path in (os.path.join, index.rows_path):
        if not storage.exists(here := path(source, name)):
            continue
        if not storage.exists(there := path(target, name)):
            storage.move(here, there)
        elif is_added:
            storage.remove(here)
