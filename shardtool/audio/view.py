"""Encoded audio as bytes that can be read at any offset, wherever they are."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import BinaryIO, TypeAlias

ReadAt = Callable[[int, int], bytes]
Source: TypeAlias = "bytes | BinaryIO | View"

HEAD_BYTES = 512
_SHORT_BYTES = 1 << 20


class View:
    """`size` bytes, of which `head` are at hand and the rest come from `read_at`."""

    __slots__ = ("_read_at", "head", "identity", "size")

    def __init__(self, head: bytes, size: int, read_at: ReadAt) -> None:
        self.head = head
        self.size = size
        self._read_at = read_at
        self.identity: Hashable = None
        """Where one is known, it is the same for the same bytes and changes with them."""

    @classmethod
    def of(cls, source: Source) -> "View":
        if isinstance(source, bytes | bytearray | memoryview):
            return cls(bytes(source), len(source), lambda offset, count: b"")
        if isinstance(source, View):
            return source
        lock = threading.Lock()

        def read_at(offset: int, count: int) -> bytes:
            with lock:
                source.seek(offset)
                data = source.read(count)
                while len(data) < count and (more := source.read(count - len(data))):
                    data += more
            return data

        size = source.seek(0, os.SEEK_END)
        return cls(read_at(0, min(size, HEAD_BYTES)), size, read_at)

    def read(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes; fewer at the end, and none outside."""
        if (stop := offset + count) > self.size:
            stop = self.size
        if not 0 <= offset < stop:
            return b""
        return (
            self.head[offset:stop]
            if stop <= len(self.head)
            else self._read_at(offset, stop - offset)
        )

    def buffer(self, offset: int, count: int) -> bytes | memoryview:
        """As `read`, without a copy where the bytes are at hand."""
        if min(offset + count, self.size) <= len(self.head):
            return memoryview(self.head)[offset : offset + count]
        return self.read(offset, count)

    def loaded(self) -> "View":
        """In memory if it is short, for a parser that goes through all of it."""
        return (
            View.of(self.read(0, self.size)) if len(self.head) < self.size <= _SHORT_BYTES else self
        )

    def part(self, start: int, stop: int) -> "View":
        if start == 0 and stop == self.size:
            return self
        return View(b"", max(stop - start, 0), lambda at, count: self.read(start + at, count))

    def patched(self, offset: int, data: bytes) -> "View":
        """With `data` in place of as many bytes at `offset`."""
        rest = self.part(offset + len(data), self.size)
        return View.join(self.part(0, offset), View.of(data), rest)

    @classmethod
    def join(cls, *parts: "View") -> "View":
        if len(parts) == 1:
            return parts[0]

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
