"""The table that finds a key's row without reading the others. docs/format.md specifies it.

It only saves time: whenever it is absent, stale or damaged, or lacks a key, the rows are searched.
"""

import struct
import sys
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from math import isqrt

import msgspec
from xxhash import xxh3_64_intdigest, xxh32_intdigest

from .. import storage
from ..errors import DataError
from . import index
from .index import SetIndex

NAME = "keys.bin"

_FEWEST_SAMPLES = 256
_PAGE_BYTES = 1 << 15
_PAGE = struct.Struct("<QQQQQ")  # The set's hash, shard number, offset, length, the page's hash.
_RECORD_BYTES = 8
_LOW = (1 << 32) - 1


class Pages(msgspec.Struct):
    """One shard's part of the table."""

    records: bytes = b""
    """Sorted. Each is a key's hash, and below it the number of its page within the shard."""
    pages: list[tuple[int, int, int]] = []
    """The offset, length and hash of each run of rows."""

    @classmethod
    def of(cls, rows: bytes, keys: list[str] | None = None) -> "Pages":
        keys = [row.key for row in _decode_keys(rows)] if keys is None else keys
        records: list[int] = []
        pages, start = list[tuple[int, int, int]](), 0
        while start < len(rows):
            page = rows[start : rows.find(b"\n", start + _PAGE_BYTES) + 1 or None]
            number, some = len(pages), keys[len(records) : len(records) + page.count(b"\n")]
            records += [xxh32_intdigest(key.encode()) << 32 | number for key in some]
            pages.append((start, len(page), xxh3_64_intdigest(page)))
            start += len(page)
        return cls(_packed(sorted(records)), pages)


class _Keyed(msgspec.Struct, gc=False):
    key: str


_decode_keys = msgspec.json.Decoder(_Keyed).decode_lines


def write(folder: str, listing: SetIndex, known: dict[str, Pages], staging: str | None) -> None:
    """`known` has the pages of the shards just written, by name. The others' rows are read."""
    path = index.side_path(folder, NAME)
    if listing.samples < _FEWEST_SAMPLES:
        storage.remove(path)
        return

    def pages_of(entry: index.ShardEntry) -> Pages:
        return known.get(entry.name) or Pages.of(index.load_rows(folder, entry))

    whole, records, table = _hash_of(listing), list[int](), list[bytes]()
    for number, shard in enumerate(storage.concurrently(pages_of, listing.shardlist, folder)):
        records += map(len(table).__add__, _unpacked(shard.records))
        table += [_PAGE.pack(whole, number, *page) for page in shard.pages]
    records.sort()
    with storage.publish(path, staging, durable=False) as file:
        file.writelines([_packed(records), *table])


def pages_with(folder: str, keys: Collection[str]) -> dict[str, bytes] | None:
    """By shard, some rows that hold all of the keys; None if the table cannot say."""
    with suppress(DataError):
        if (listing := index.load(folder)) and listing.samples >= _FEWEST_SAMPLES:
            return _search(folder, _Same(listing), frozenset(keys))
    return None


class _Same:
    """A listing as the key of a cache. `index.load` returns one object until the file changes."""

    def __init__(self, listing: SetIndex) -> None:
        self.listing = listing

    def __hash__(self) -> int:
        return id(self.listing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.listing is self.listing


@lru_cache(maxsize=4)
def _search(folder: str, same: _Same, keys: frozenset[str]) -> dict[str, bytes] | None:
    path, listing = index.side_path(folder, NAME), same.listing
    whole, found = _hash_of(listing), dict[str, bytes]()
    if not storage.exists(path):
        return None
    for number in sorted({n for key in keys for n in _page_numbers(path, listing.samples, key)}):
        place = listing.samples * _RECORD_BYTES + number * _PAGE.size
        record = storage.read_range(path, place, _PAGE.size).ljust(_PAGE.size, b"\0")
        of_set, shard, offset, length, digest = _PAGE.unpack(record)
        if of_set != whole or shard >= len(listing.shardlist) or max(offset, length) >> 40:
            return None
        name = listing.shardlist[shard].name
        page = storage.read_range(index.rows_path(folder, name), offset, length)
        if xxh3_64_intdigest(page) != digest:
            return None
        found[name] = found.get(name, b"") + page
    met = {row.key for pages in found.values() for row in _decode_keys(pages)}
    return found if keys <= met else None


def _page_numbers(path: str, count: int, key: str) -> Iterator[int]:
    """Hashes are spread evenly, so one lies within five standard deviations of its share."""
    wanted = xxh32_intdigest(key.encode(errors="replace"))
    middle, reach = wanted * count >> 32, 5 * isqrt(count) // 2 + 8
    first, stop = max(0, middle - reach), min(count, middle + reach)
    size = (stop - first) * _RECORD_BYTES
    records = _unpacked(storage.read_range(path, first * _RECORD_BYTES, size).ljust(size, b"\0"))
    low, high = bisect_left(records, wanted << 32), bisect_left(records, wanted + 1 << 32)
    if (low or not first) and (high < len(records) or stop == count):
        yield from (record & _LOW for record in records[low:high])


def _hash_of(listing: SetIndex) -> int:
    return xxh3_64_intdigest("".join(entry.rows_xxh3 for entry in listing.shardlist).encode())


def _packed(numbers: Iterable[int]) -> bytes:
    return _little_endian(array("Q", numbers)).tobytes()


def _unpacked(data: bytes) -> "array[int]":
    return _little_endian(array("Q", data))


def _little_endian(numbers: "array[int]") -> "array[int]":
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers
