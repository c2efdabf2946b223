"""Random access to the bytes of a compressed archive."""

import threading
from contextlib import suppress
from typing import BinaryIO

from ... import storage
from ...base import limits
from .streams import CutOffError, Read, Stream


class _Cursor(threading.local):
    """Where the last read ended. Reading in order then inflates everything just once."""

    file: tuple[str, int] | None = None
    stream: Stream


_cursor = _Cursor()


def read_from_flush(path: str, flush: tuple[int, int], offset: int, count: int) -> bytes:
    compressed, plain = flush
    file = path, storage.status_of(path).version
    needed = behind_flush(path, flush, offset + count)
    if _cursor.file != file or not plain <= _cursor.stream.position <= offset:
        _cursor.stream = Stream(read_from(path, compressed, needed.count), "deflate", plain)
        storage.expect([needed])
    _cursor.file = None  # Stays so if the read fails.
    data = _cursor.stream.read(count, offset)
    _cursor.file = file
    return data


def behind_flush(path: str, flush: tuple[int, int], end: int) -> storage.Wanted:
    """Enough compressed bytes to inflate from a flush point up to the plain offset `end`."""
    compressed, plain = flush
    return storage.Wanted(path, compressed, (end - plain) * 101 // 100 + 1024)


def inflated_copy(path: str, compression: str) -> str:
    """A plain copy, made once for all workers, of an archive that has no flush points."""

    def inflate(file: BinaryIO) -> None:
        stream = Stream(read_from(path, 0), compression)
        # What came before a cut is sound. After any other damage, nothing is sure.
        with suppress(CutOffError):
            while piece := stream.read(limits.MIB, stream.position):
                file.write(piece)

    return storage.Scratch.copy(f"{path} {storage.status_of(path).version}", inflate)


def read_from(path: str, position: int, likely: int = 0) -> Read:
    """Holds no descriptor, so it is safe to keep, and to inherit in a fork.

    A read stops short after the `likely` bytes, since those beyond may cost a request.
    """
    stop = position + likely

    def read(count: int) -> bytes:
        nonlocal position
        count = min(count, stop - position) if position < stop else count
        data = storage.read_range(path, position, count)
        position += len(data)
        return data

    return read
