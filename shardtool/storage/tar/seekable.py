"""Gzip that can be entered in the middle: one member, with full-flush points.

Concatenated members would do the same, but `tarfile`'s stream mode stops after the first.
"""

import struct
from collections.abc import Iterator
from typing import BinaryIO

from isal import isal_zlib

from ...base import gz, limits

HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"

_RAW = -15
_WINDOW = 1 << 15
_FLUSH_MARK = b"\0\0\xff\xff"

crc32 = isal_zlib.crc32


def deflate(data: bytes) -> bytes:
    """A stretch that needs nothing before it, so stretches can be made side by side."""
    deflater = isal_zlib.compressobj(gz.LEVEL, isal_zlib.DEFLATED, _RAW)
    return deflater.compress(data) + deflater.flush(isal_zlib.Z_FULL_FLUSH)


def trailer(crc: int, size: int) -> bytes:
    last_block = b"\x03\0"
    return last_block + struct.pack("<II", crc, size % 2**32)


def flush_points(file: BinaryIO) -> list[tuple[int, int]]:
    """The (compressed, plain) offsets at which a sound gzip file can be entered.

    Chance data can look like a flush, so each is tried: it counts if inflating from there gives
    the right bytes for longer than deflate can refer back.
    """
    if file.read(len(HEADER)) != HEADER:
        return []
    points, compressed, plain = [], len(HEADER), 0
    whole = isal_zlib.decompressobj(_RAW)
    for stretch in _stretches(file):
        start, size = b"", 0
        data = stretch
        while piece := whole.decompress(data, limits.MIB):
            start, size, data = start or piece[:_WINDOW], size + len(piece), whole.unconsumed_tail
        if not plain or (len(start) == _WINDOW and _inflates_to(stretch, start)):
            points.append((compressed, plain))
        if whole.eof:
            return points if len(whole.unused_data + file.read(9)) <= 8 else []
        compressed += len(stretch)
        plain += size
    return points


def _inflates_to(stretch: bytes, start: bytes) -> bool:
    import zlib  # Unlike isal, it is strict about references to before the start.

    try:
        return zlib.decompressobj(_RAW).decompress(stretch, len(start)) == start
    except zlib.error:
        return False


def _stretches(file: BinaryIO) -> Iterator[bytes]:
    rest = b""
    while data := file.read(limits.MIB):
        *whole, rest = (rest + data).split(_FLUSH_MARK)
        yield from (stretch + _FLUSH_MARK for stretch in whole)
        if len(rest) > 4 * limits.MIB:
            yield rest[:-3]
            rest = rest[-3:]
    yield rest
