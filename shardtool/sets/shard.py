"""One shard, read through its index wherever that can be trusted."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from copy import copy
from typing import BinaryIO

import msgspec

from .. import storage
from ..base.errors import DataError
from ..base.text import is_utf8
from ..core.locators import LARGE_BYTES
from ..core.naming import Naming, prefixed
from ..core.probe import probe, set_time_axes
from ..core.sample import Item, Sample, from_json_lines
from ..storage.tar import header
from ..storage.tar.header import BLOCK, END_MARKER
from . import index
from .index import REBUILD, ShardEntry
from .scan import compressed_damage, scan_file

_RUN_BYTES = 1 << 19
_START_BYTES = 1 << 16
_ROW_BYTES = 1 << 10


class Shard(msgspec.Struct):
    path: str
    entry: ShardEntry | None = None
    split: str | None = None
    """For samples that no index gives one."""
    keys: frozenset[str] | None = None
    """A few, which allow leaving the other samples out."""
    rows: bytes | None = None
    """Theirs, if the catalog has told."""
    time_axes: dict[str, int] = {}
    naming: Naming = Naming()
    prefix: str = ""
    """For its keys."""
    layer: str | None = None
    """The real path of its folder, if that is a layer."""

    def is_as_indexed(self) -> bool:
        return self.entry is not None and self.entry.is_current(self.path)

    def wanted(self) -> list[storage.Wanted]:
        """What `items` is going to read first."""
        if self.entry is None:
            return [storage.Wanted(self.path, 0, _START_BYTES)]
        rows = index.rows_path(*os.path.split(self.path))
        likely = _START_BYTES + _ROW_BYTES * self.entry.nsamples
        both = [storage.Wanted(self.path, 0, 0), storage.Wanted(rows, 0, likely)]
        return both if self.rows is None else []

    def items(
        self,
        *,
        content: bool = False,
        rescan: bool = False,
        salvages: bool = False,
        here: bool = True,
    ) -> Iterator[Item]:
        """The samples and problems of the shard.

        `content` says that the bytes will be read, and `here` that this process will read them.
        `rescan` has the tar compared with its index even if it seems unchanged. `salvages` says
        that a problem will not undo the samples before.
        """
        items = self.completed(self._stored(content, rescan, salvages, here))
        return prefixed(self.prefix, items) if self.prefix else iter(items)

    def _stored(self, content: bool, rescan: bool, salvages: bool, here: bool) -> Iterator[Item]:
        if self.entry is None:
            yield from self._unindexed(self.split, salvages and not rescan)
            return
        folder, few, rows = os.path.dirname(self.path), self.keys, self.rows
        if self.layer is not None:
            yield from self._of_layer(self.entry)
            return
        needs_scan = rescan or (content and _must_stream(rows or b""))
        if rows is not None and not needs_scan and self.is_as_indexed():
            yield from self.samples(rows)
            return
        if (status := storage.look_up(self.path)) is None:
            yield self._absent(self.entry)
            return
        try:
            rows = index.load_rows(folder, self.entry)
        except DataError as error:
            yield error
            yield from self._unindexed(self.entry.split, salvages and not rescan)
            return
        resized = status.size != self.entry.filesize
        if resized:
            change = "cut off" if status.size < self.entry.filesize else "extended"
            cause = f"it has {status.size:,} bytes, not the {self.entry.filesize:,} in its index"
            yield DataError(f"{cause}: {change} or replaced", path=self.path, remedy=REBUILD)
        scans = rescan or (content and _must_stream(rows)) or not self.is_as_indexed()
        if few is not None:
            if not (found := _rows_of(few, rows)):
                return
            rows = rows if scans else found
        samples = self.samples(rows)
        if rescan and content and here and not resized:
            yield from self._read_through(samples)
        else:
            yield from self._compare(samples, resized, rescan) if scans else samples

    def _of_layer(self, entry: ShardEntry) -> Iterable[Item]:
        """Its tar is never scanned: the rows say what is there, and their hashes vouch for it."""
        try:
            if not self.is_as_indexed():
                raise DataError("the layer's shard is missing or has another size", path=self.path)
            rows = (
                index.load_rows(os.path.dirname(self.path), entry)
                if self.rows is None
                else self.rows
            )
        except DataError as error:
            error.remedy = index.MAKE_AGAIN
            return [error]
        return self.samples(rows if self.keys is None else _rows_of(self.keys, rows))

    def _absent(self, entry: ShardEntry) -> DataError:
        storage.check_access(self.path)
        cause = f"the shard is missing; the index gives it {entry.nsamples} samples"
        return DataError(cause, path=self.path, remedy=REBUILD)

    def samples(self, rows: bytes) -> list[Sample]:
        samples: list[Sample] = from_json_lines(rows)
        if self.layer is not None:
            from .layers import place

            return place(samples, self.path, self.layer)
        for sample in samples:
            sample.split = sample.split or self.split
            for field in sample.fields.values():
                field.path = self.path
        return samples

    def completed(self, items: Iterable[Item]) -> Iterable[Item]:
        """With the text and metadata that are not members of the tar."""
        entry, naming = self.entry, self.naming
        if entry and entry.lists_text:
            items = map(_with_text, items)
        is_transcribed = entry and entry.transcripts == entry.nsamples
        return (
            items if is_transcribed and not (naming.text or naming.speaker) else naming.apply(items)
        )

    def _unindexed(self, split: str | None, salvages: bool) -> Iterator[Item]:
        with suppress(DataError):  # Scanning meets it too.
            if salvages and (damage := compressed_damage(self.path)) and damage.code == "wrong-crc":
                yield damage.at(remedy="with no index to say which, none of them is used")
                return
        for item in scan_file(self.path, split):
            if self.time_axes and isinstance(item, Sample):
                set_time_axes(item, self.time_axes)
            yield item

    def _read_through(self, rows: list[Sample]) -> Iterator[Item]:
        """Like `_compare`, with all the bytes, but parsing nothing while the tar is as we write."""
        given = 0
        with suppress(OSError, DataError), storage.open_file(self.path) as file:
            position = run_start = 0
            for taken, row in enumerate(rows, 1):
                if (position := _take_as_written(row, file, position)) < 0:
                    break
                # In runs, since Python is much slower when system calls keep interrupting it.
                if position - run_start >= _RUN_BYTES or taken == len(rows):
                    yield from rows[given:taken]
                    given, run_start = taken, position
            else:
                if file.read(3 * BLOCK) == bytes(-position % BLOCK) + END_MARKER:
                    return
        keys = {row.key for row in rows[:given]}
        for item in self._compare(rows, damaged=False, rescan=True):
            if not (isinstance(item, Sample) and item.key in keys):
                yield item

    def _compare(self, rows: list[Sample], damaged: bool, rescan: bool) -> Iterator[Item]:
        """Walk the tar beside its rows. Once there is damage, hashes decide what is whole."""
        places = {row.key: place for place, row in enumerate(rows)}
        done = 0
        for item in scan_file(self.path):
            if not isinstance(item, Sample):
                if isinstance(item, DataError):
                    damaged = True
                    if places.get(item.key or "", -1) >= done:
                        continue
                yield item
            elif (place := places.get(item.key, -1)) < done:
                yield item.locate(DataError("the sample is not in the index", remedy=REBUILD))
            else:
                if place > done:
                    yield from self._unmet(rows[done:place], damaged)
                done = place + 1
                yield _reconciled(rows[place], item, damaged, rescan)
                rows[place] = _USED
        yield from self._unmet(rows[done:], damaged)

    def _unmet(self, rows: list[Sample], damaged: bool) -> Iterator[Item]:
        """Rows whose samples the walk did not find whole."""
        for row in rows:
            if damaged and _mismatch(row) is None:
                yield row
            else:
                cause = "the sample is in the index, but missing or damaged in the shard"
                yield row.locate(DataError(cause, remedy=None if damaged else REBUILD))


_USED = Sample(key="", fields={})  # Lets go of the bytes that a row has been given.


def _must_stream(rows: bytes) -> bool:
    """All of a shard's fields are compressed alike, so one tells."""
    first = from_json_lines(rows[: rows.find(b"\n") + 1])
    return any(f.compression and not f.flush for row in first for f in row.fields.values())


def _take_as_written(row: Sample, file: BinaryIO, position: int) -> int:
    """Give the row its bytes and return where they end, or -1 if anything else lies there."""
    for field in row.fields.values():
        size = field.size or 0
        before = bytes(-position % BLOCK) + header.encode(field.member or "", size)
        position += len(before)
        if position != field.offset or size > LARGE_BYTES or file.read(len(before)) != before:
            return -1
        field.fetched = file.read(size)
        position += size
    return position


def _with_text(item: Item) -> Item:
    """Make fields of the text and metadata that a trainer's layout keeps outside the tar."""
    if isinstance(item, Sample):
        item.fields.pop("json", None)  # Lhotse's description of the audio.
        item.set_text(item.text)
        item.set_meta(item.meta)
    return item


def _rows_of(keys: Collection[str], rows: bytes) -> bytes:
    """Searching the bytes is a hundred times faster than parsing them."""
    rows, keys = b"\n" + rows, list(filter(is_utf8, keys))
    starts = sorted(rows.find(b'\n{"key":%s,' % msgspec.json.encode(key)) + 1 for key in keys)
    return b"".join(rows[start : rows.index(b"\n", start) + 1] for start in starts if start)


def _reconciled(row: Sample, found: Sample, damaged: bool, rescan: bool) -> Sample | DataError:
    """The row, given the place and bytes that the walk found, if the two agree."""
    agrees = row.fields.keys() == found.fields.keys()
    for name, field in row.fields.items() if agrees else ():
        met = found.fields[name]
        agrees = agrees and met.size == field.size and (damaged or met.offset == field.offset)
        field.offset, field.fetched = met.offset, met.fetched
    if not agrees:
        return row.locate(DataError("the sample's members differ from the index", remedy=REBUILD))
    if damaged:
        return _mismatch(row) or row
    return row if rescan else _changed(row) or row


def _mismatch(row: Sample) -> DataError | None:
    try:
        row.check()
    except DataError as error:
        return error
    return None


def _changed(row: Sample) -> DataError | None:
    """Whether what the row says still holds, judged without reading all of the audio."""
    roles = row.roles
    try:
        for name in filter(None, (roles.text, roles.meta)):
            row.fields[name].check()
        fields = {name: copy(row.fields[name]) for name in (*roles.audio, *roles.arrays)}
        fresh = Sample(key=row.key, fields=fields)
        probe(fresh)
    except DataError as error:
        return row.locate(error).at(remedy=REBUILD)
    lengths = "num_samples", "sample_rate", "channels", "num_frames"
    if any(getattr(fresh, length) != getattr(row, length) for length in lengths):
        return row.locate(DataError("the sample's length differs from the index", remedy=REBUILD))
    return None
