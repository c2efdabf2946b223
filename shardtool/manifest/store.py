"""Rows kept for later, in memory while they are few and then on disk."""

import os
import weakref
from array import array
from collections.abc import Iterator

from .. import limits, storage


class RowStore:
    memory_bytes = 32 * limits.MIB

    def __init__(self) -> None:
        self._recent: list[bytes] = []
        self._recent_bytes = 0
        self._ends = array("q", [0])
        """Of the rows on disk, which come before the recent ones."""
        self._descriptor: int | None = None

    def append(self, row: bytes) -> None:
        self._recent.append(row)
        self._recent_bytes += len(row)
        if self._recent_bytes > self.memory_bytes:
            self.spill()

    def __len__(self) -> int:
        return len(self._ends) - 1 + len(self._recent)

    def __getitem__(self, place: int) -> bytes:
        if self._descriptor is None or place >= len(self._ends) - 1:
            return self._recent[place + 1 - len(self._ends)]
        start = self._ends[place]
        return os.pread(self._descriptor, self._ends[place + 1] - start, start)

    def __iter__(self) -> Iterator[bytes]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple[object, ...]:
        """A copy gets the rows one by one, through `append`, and a file of its own."""
        return type(self), (), None, iter(self)

    def _own(self, descriptor: int) -> int:
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def spill(self) -> None:
        """Move the recent rows to the file."""
        if self._descriptor is None:
            path = storage.Scratch.file()
            self._descriptor = self._own(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
            os.unlink(path)
        with open(self._descriptor, "ab", limits.MIB, closefd=False) as file:
            for row in self._recent:
                self._ends.append(self._ends[-1] + file.write(row))
        self._recent, self._recent_bytes = [], 0
