"""Rows kept for later, and sorted, in bounded memory."""

import os
import weakref
from array import array
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import chain
from operator import itemgetter
from typing import Any, Generic, TypeVar

import msgspec

from ..base import limits
from ..storage import Scratch

T = TypeVar("T", bound=tuple[Any, ...])

_BLOCK_BYTES = 1 << 16
_OBJECT_BYTES = 200  # What Python adds to a small tuple of strings.


class RowFile:
    """In memory while they are few, and then in a nameless file that forked workers share."""

    memory_bytes = 8 * limits.MIB

    def __init__(self) -> None:
        self._recent: list[bytes] = []
        self._recent_bytes = 0
        self._ends = array("q", [0])
        """Of the rows on disk, which come before the recent ones."""
        self._descriptor: int | None = None

    def append(self, row: bytes) -> None:
        self._recent.append(row)
        self._recent_bytes += len(row) + 40
        if self._recent_bytes > self.memory_bytes:
            self.spill()

    def __len__(self) -> int:
        return len(self._ends) - 1 + len(self._recent)

    def __getitem__(self, place: int) -> bytes:
        if place >= len(self._ends) - 1:
            return self._recent[place + 1 - len(self._ends)]
        return self.read(start := self._ends[place], self._ends[place + 1] - start)

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self)))

    def read(self, offset: int, count: int) -> bytes:
        """Of the spilled rows, as they lie one after another."""
        assert self._descriptor is not None
        return os.pread(self._descriptor, count, offset)

    def spill(self) -> None:
        """Move the recent rows to the file."""
        if self._descriptor is None:
            path = Scratch.file()
            self._own(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
            os.unlink(path)
        with open(self._descriptor or 0, "ab", limits.MIB, closefd=False) as file:
            for row in self._recent:
                self._ends.append(self._ends[-1] + file.write(row))
        self._recent, self._recent_bytes = [], 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned worker inherits the file. Any other copy gets the rows."""
        from multiprocessing import context, reduction

        if context.get_spawning_popen() is None:
            return RowFile._copied, (list(self),)
        self.spill()
        duplicate = reduction.DupFd(self._descriptor or 0)
        return RowFile._inherited, (duplicate, self._ends, Scratch.path())

    @classmethod
    def _copied(cls, given: list[bytes]) -> "RowFile":
        rows = cls()
        rows._recent = given
        rows.spill()
        return rows

    @classmethod
    def _inherited(cls, duplicate: Any, ends: "array[int]", scratch: str) -> "RowFile":
        Scratch.share(scratch)  # A shard without random access is inflated once for all workers.
        rows = cls()
        rows._own(duplicate.detach())
        rows._ends = ends
        return rows

    def _own(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)


class Sorter(Generic[T]):
    """Tuples by their first item, ties in the order given. Sorted runs wait on disk."""

    memory_bytes = 48 * limits.MIB

    def __init__(self) -> None:
        self._items: list[T] = []
        self._bytes = 0
        self._blocks = RowFile()
        self._runs: list[range] = []

    def extend(self, items: list[T], size: int = 0) -> None:
        """`size` is that of any long strings in them."""
        self._items += items
        self._bytes += size + _OBJECT_BYTES * len(items)
        if self._bytes > self.memory_bytes:
            run, first = self._take_sorted(), len(self._blocks)
            step = len(run) * _BLOCK_BYTES // self._bytes + 1
            for start in range(0, len(run), step):
                self._blocks.append(msgspec.msgpack.encode(run[start : start + step]))
            self._runs.append(range(first, len(self._blocks)))
            self._bytes = 0

    def __iter__(self) -> Iterator[T]:
        if not self._runs:
            return iter(self._take_sorted())
        return merge(*map(self._read, self._runs), self._take_sorted(), key=itemgetter(0))

    def _take_sorted(self) -> list[T]:
        items, self._items = self._items, []
        items.sort(key=itemgetter(0))
        return items

    def _read(self, run: range) -> Iterable[T]:
        return chain.from_iterable(msgspec.msgpack.decode(self._blocks[place]) for place in run)
