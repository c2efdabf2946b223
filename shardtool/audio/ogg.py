"""Ogg pages (RFC 3533): whether they are all there, and serial numbers that are not random."""

import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from ..base.errors import DataError
from .info import cut_off, damaged
from .view import View

MAGIC = b"OggS"

_HEADER = struct.Struct("<5xBqII4xB")
_FIRST, _LAST = 2, 4
_MAX_PAGE_BYTES = _HEADER.size + 255 * 256
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class _Page(NamedTuple):
    start: int
    stop: int
    flags: int
    position: int
    serial: int
    number: int


def check(view: View) -> None:
    """Refuse missing or changed pages and chained streams, which decoders silently skip."""
    expected: dict[int, int] = {}  # The next page number of each stream that has not ended.
    stop, last = 0, _Page(0, 0, 0, 0, -1, 0)
    for page in _pages(view):
        if page.flags & _FIRST:
            if stop and not expected:
                raise DataError(
                    "the Ogg file chains several recordings", remedy="split or re-encode it"
                )
        elif not expected:
            if page.position > last.position and page.serial == last.serial:
                raise damaged("Ogg file", f"it goes on after its end, at byte {stop:,}")
            break
        elif expected.get(page.serial) != page.number:
            raise damaged("Ogg file", f"a page is missing before byte {page.start:,}")
        data = view.read(page.start, page.stop - page.start)
        if data[22:26] != _checksum(data):
            raise damaged("Ogg file", f"the page at byte {page.start:,} fails its checksum")
        expected[page.serial] = page.number + 1
        if page.flags & _LAST:
            del expected[page.serial]
        stop, last = page.stop, page
    if expected and view.size - stop >= len(MAGIC):
        raise damaged("Ogg file", f"there is no page at byte {stop:,}")
    if expected:
        raise cut_off("Ogg file", "its last page is missing")


def with_one_end(view: View) -> View:
    """Some encoders flag the last two pages as the end, and decoders stop at the first of them."""
    offset = max(view.size - 2 * _MAX_PAGE_BYTES, 0)
    tail = view.read(offset, view.size - offset)
    start = tail.rfind(MAGIC, 0, max(tail.rfind(MAGIC), 0))
    if start < 0 or not tail[start + 5] & _LAST:
        return view
    match list(_pages(view, offset + start)):
        case [early, last] if early.serial == last.serial and early.position < last.position:
            page = bytearray(view.read(early.start, early.stop - early.start))
            if page[22:26] == _checksum(page):
                page[5] ^= _LAST
                page[22:26] = _checksum(page)
                return view.patched(early.start, bytes(page))
    return view


def set_serial_from_content(file: BinaryIO) -> None:
    """Give the single stream in the file a serial number that depends on its content alone."""
    view, serial = View.of(file), 0
    for _, page in _with_serial(view, 0):
        serial = zlib.crc32(page, serial)
    for start, page in _with_serial(view, serial):
        file.seek(start)
        file.write(page)


def _with_serial(view: View, serial: int) -> Iterator[tuple[int, bytearray]]:
    for start, stop, *_ in _pages(view):
        page = bytearray(view.read(start, stop - start))
        page[14:18] = serial.to_bytes(4, "little")
        page[22:26] = _checksum(page)
        yield start, page


def _checksum(page: bytes | bytearray) -> bytes:
    """Ogg's CRC is zlib's with the bits in the other order and nothing inverted."""
    blanked = b"".join((page[:22], bytes(4), page[26:]))
    mirrored = zlib.crc32(blanked.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return mirrored.to_bytes(4).translate(_REVERSED_BITS)


def _pages(view: View, start: int = 0) -> Iterator[_Page]:
    while (header := view.read(start, _HEADER.size + 255)).startswith(MAGIC):
        if len(header) < _HEADER.size:
            raise cut_off("Ogg file", "it ends inside a page")
        flags, position, serial, number, segments = _HEADER.unpack_from(header)
        body = _HEADER.size + segments
        stop = start + body + sum(header[_HEADER.size : body])
        if stop > view.size:
            raise cut_off("Ogg file", "it ends inside a page")
        yield _Page(start, stop, flags, position, serial, number)
        start = stop
