"""Encoded audio as bytes that can be read at any offset, wherever they are."""

import os
from collections.abc import Callable
from typing import BinaryIO

from xxhash import xxh3_64_intdigest

ReadAt = Callable[[int, int], bytes]
Source = bytes | BinaryIO

HEAD_BYTES = 512
_SAMPLE_BYTES = 4096


class View:
    """`size` bytes, of which `head` are at hand and the rest come from `read_at`."""

    __slots__ = ("_read_at", "head", "size")

    def __init__(self, head: bytes, size: int, read_at: ReadAt) -> None:
        self.head = head
        self.size = size
        self._read_at = read_at

    @classmethod
    def of(cls, source: Source) -> "View":
        if isinstance(source, bytes | bytearray | memoryview):
            return cls(source, len(source), lambda offset, count: b"")

        def read_at(offset: int, count: int) -> bytes:
            source.seek(offset)
            data = source.read(count)
            while len(data) < count and (more := source.read(count - len(data))):
                data += more
            return data

        size = source.seek(0, os.SEEK_END)
        return cls(read_at(0, min(size, HEAD_BYTES)), size, read_at)

    @classmethod
    def zeros(cls, size: int) -> "View":
        return cls(b"", size, lambda offset, count: bytes(count))

    def read(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes; fewer at the end, and none outside."""
        stop = min(offset + count, self.size)
        if not 0 <= offset < stop:
            return b""
        if stop <= len(self.head):
            return bytes(self.head[offset:stop])
        return bytes(self._read_at(offset, stop - offset))

    def buffer(self, offset: int, count: int) -> bytes | memoryview:
        """As `read`, without a copy where the bytes are at hand."""
        if offset + count <= len(self.head):
            return memoryview(self.head)[offset : offset + count]
        return self.read(offset, count)

    def part(self, start: int, stop: int) -> "View":
        if start == 0 and stop == self.size:
            return self
        return View(b"", max(stop - start, 0), lambda at, count: self.read(start + at, count))

    def patched(self, offset: int, data: bytes) -> "View":
        """With `data` in place of as many bytes at `offset`."""
        rest = self.part(offset + len(data), self.size)
        return View.join(self.part(0, offset), View.of(data), rest)

    def fingerprint(self) -> tuple[int, ...]:
        """To know the bytes again without reading them all: their size, and samples of them."""
        places = range(self.size - _SAMPLE_BYTES, 0, -max(self.size // 64, _SAMPLE_BYTES))
        parts = (self.read(offset, _SAMPLE_BYTES) for offset in (*places, 0))
        return self.size, *map(xxh3_64_intdigest, parts)

    @classmethod
    def join(cls, *parts: "View") -> "View":
        def read_at(offset: int, count: int) -> bytes:
            pieces = []
            for part in parts:
                if offset < part.size:
                    pieces.append(part.read(offset, count))
                    count -= len(pieces[-1])
                    if not count:
                        break
                offset = max(offset - part.size, 0)
            return b"".join(pieces)

        return cls(b"", sum(part.size for part in parts), read_at)


class ViewFile:
    """A view as the file that a C library reads through callbacks.

    An exception cannot cross the library: it would be printed and taken for the end of the
    audio. So it is kept, for `reraise` to raise once the library has returned.
    """

    def __init__(self, view: View) -> None:
        self._view = view
        self._position = 0
        self._failure: BaseException | None = None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self._position, self._view.size)[whence] + offset
        if 0 <= position < 1 << 63:
            self._position = position
        return self._position

    def read(self, count: int) -> bytes:
        try:
            data = self._view.read(self._position, count)
        except BaseException as failure:
            self._failure = failure
            return b""
        self._position += len(data)
        return data

    def readinto(self, buffer: memoryview) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def reraise(self) -> None:
        if self._failure:
            raise self._failure
