"""Bytes that can be read by offset, as a seekable file."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO


def window(read_at: Callable[[int, int], bytes], size: int) -> BinaryIO:
    """`read_at` takes an offset and a count."""
    return io.BufferedReader(_Window(read_at, size), 1 << 16)


class _Window(io.RawIOBase):
    def __init__(self, read_at: Callable[[int, int], bytes], size: int) -> None:
        self._read_at = read_at
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._read_at(self._position, min(len(buffer), max(0, self._size - self._position)))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
