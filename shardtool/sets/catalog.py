"""A set's samples in the order of their keys, 32 bytes each. docs/format.md specifies it.

It only saves time: whenever it is absent, stale or damaged, or lacks a key, the rows are read.
"""

import struct
from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import accumulate, islice
from math import isqrt

import msgspec
from xxhash import xxh3_64, xxh3_64_hexdigest, xxh32_intdigest

from .. import storage
from ..base.errors import DataError
from ..core.rows import Sorter
from ..core.sample import Sample, from_json, from_json_lines
from . import index
from .index import SetIndex

NAME = "catalog.bin"
COLUMNS = (
    *("shard", "offset", "length", "row_hash", "key_hash"),
    *("num_samples", "sample_rate", "num_frames"),
)
RECORD = struct.Struct(f"<{len(COLUMNS)}I")

_FEWEST_SAMPLES = 256
_BLOCK_RECORDS = 1 << 20
_pack_but_shard = struct.Struct(f"<{len(COLUMNS) - 1}I").pack

Records = list[tuple[str, bytes]]
"""Of one shard: each key, and its record but for the shard's number."""


class _Trailer(msgspec.Struct):
    rows_xxh3: str
    records_xxh3: str
    shards: list[str]
    stride: int
    keys: list[str]
    """That of every `stride`th record."""


def records_of(rows: bytes, samples: list[Sample]) -> Records:
    """Empty if a number is too large for its record, so that the set gets no catalog."""
    lines, keys = rows.split(b"\n"), [sample.key for sample in samples]
    columns = (
        accumulate([len(line) + 1 for line in lines], initial=0),
        map(len, lines),
        map(xxh32_intdigest, lines),
        map(xxh32_intdigest, map(str.encode, keys)),
        [sample.num_samples or 0 for sample in samples],
        [sample.sample_rate or 0 for sample in samples],
        [sample.num_frames or 0 for sample in samples],
    )
    try:
        return list(zip(keys, map(_pack_but_shard, *columns), strict=True))
    except struct.error:
        return []


class Writer:
    def __init__(self) -> None:
        self._shards: dict[str, None] = {}
        self._records = Sorter[tuple[str, bytes]]()

    def add(self, shard: str, records: Records) -> None:
        number = len(self._shards).to_bytes(4, "little")
        self._shards[shard] = None
        self._records.extend([(key, number + record) for key, record in records])

    def add_rows(self, shard: str, rows: bytes) -> None:
        self.add(shard, records_of(rows, from_json_lines(rows)))

    def write(self, folder: str, listing: SetIndex, staging: str | None) -> None:
        """The rows of any shard that was not added are read."""
        path = index.side_path(folder, NAME)
        storage.remove(index.side_path(folder, "keys.bin"))  # What the first release had instead.
        if listing.samples < _FEWEST_SAMPLES:
            storage.remove(path)
            return
        others = [entry for entry in listing.shardlist if entry.name not in self._shards]
        for start in range(0, len(others), 32):
            some = others[start : start + 32]
            rows = storage.concurrently(lambda entry: index.load_rows(folder, entry), some, folder)
            for entry, data in zip(some, rows, strict=True):
                self.add_rows(entry.name, data)
        trailer = _Trailer(_hash_of(listing), "", list(self._shards), isqrt(listing.samples), [])
        records, digest, count, last = iter(self._records), xxh3_64(), 0, None
        with storage.publish(path, staging, durable=False) as file:
            while block := dict(islice(records, trailer.stride)):  # A key used twice counts once.
                trailer.keys.append(next(iter(block)))
                count, last = count + len(block) - (last in block), next(reversed(block))
                digest.update(data := b"".join(block.values()))
                file.write(data)
            trailer.records_xxh3 = digest.hexdigest()
            file.write(msgspec.json.encode(trailer) if count == listing.samples else b"")


class Catalog:
    def __init__(self, folder: str, listing: SetIndex) -> None:
        """Raises a DataError if there is none for the set as it is listed."""
        self._folder, self._path = folder, index.side_path(folder, NAME)
        self._end = listing.samples * RECORD.size
        size = storage.size_of(self._path) if listing.samples >= _FEWEST_SAMPLES else 0
        with suppress(ValueError):
            data = (
                storage.read_range(self._path, self._end, size - self._end)
                if size > self._end
                else b""
            )
            self._trailer = msgspec.json.decode(data, type=_Trailer)
            self.shards = self._trailer.shards
            names = sorted(entry.name for entry in listing.shardlist)
            if (self._trailer.rows_xxh3, sorted(self.shards)) == (_hash_of(listing), names):
                return
        raise DataError("the set has no catalog", path=folder)

    def blocks(self) -> Iterator[bytes]:
        """All the records. Damage raises after the last."""
        digest, step = xxh3_64(), _BLOCK_RECORDS * RECORD.size
        for start in range(0, self._end, step):
            block = storage.read_range(self._path, start, min(step, self._end - start), exact=True)
            digest.update(block)
            yield block
        if digest.hexdigest() != self._trailer.records_xxh3:
            raise DataError("the catalog is damaged", path=self._path)

    def rows_with(self, keys: Collection[str]) -> dict[str, bytes]:
        """By shard, the rows of these keys. Raises a DataError unless it finds them all."""
        found: dict[str, bytes] = {}
        for number, _, row in sorted(map(self._find, keys)):
            found[self.shards[number]] = found.get(self.shards[number], b"") + row + b"\n"
        return found

    def _find(self, key: str) -> tuple[int, int, bytes]:
        size, wanted = (
            self._trailer.stride * RECORD.size,
            xxh32_intdigest(key.encode(errors="replace")),
        )
        start = max(0, bisect_right(self._trailer.keys, key) - 1) * size
        block = storage.read_range(
            self._path, start, max(0, min(size, self._end - start)), exact=True
        )
        for shard, offset, length, row_hash, key_hash, *_ in RECORD.iter_unpack(block):
            if key_hash == wanted and shard < len(self.shards):
                path = index.rows_path(self._folder, self.shards[shard])
                if from_json(row := read_row(path, offset, length, row_hash)).key == key:
                    return shard, offset, row
        raise DataError("the catalog lacks the key", key=key)


def read_row(path: str, offset: int, length: int, row_hash: int) -> bytes:
    if xxh32_intdigest(row := storage.read_range(path, offset, length)) != row_hash:
        cause = "the row has changed since the set was opened, or is damaged"
        raise DataError(cause, path=path, remedy=f"open the set again, or {index.REBUILD}")
    return row


def _hash_of(listing: SetIndex) -> str:
    return xxh3_64_hexdigest("".join(entry.rows_xxh3 for entry in listing.shardlist).encode())
