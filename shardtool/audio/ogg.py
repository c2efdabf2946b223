"""Ogg pages (RFC 3533): whether they are all there, their packets, and stable serial numbers."""

import re
import struct
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, compress, pairwise
from typing import BinaryIO

import msgspec
from fastcrc import crc32

from ..base.errors import DataError
from .info import cut_off, damaged
from .view import View

MAGIC = b"OggS"

_HEADER = struct.Struct("<5xBqII4xB")
_FIRST, _LAST = 2, 4
_MAX_PAGE_BYTES = _HEADER.size + 255 * 256
_SEARCH_BYTES = 1 << 14
_ENDS_PACKET = 255 * b"\1" + b"\0"


class Page(msgspec.Struct, gc=False):
    start: int
    stop: int
    flags: int
    position: int
    """After the last packet that ends in it; -1 if none does."""
    serial: int
    number: int
    sizes: bytes
    """Of its segments. A packet ends with the first that is not 255."""

    @property
    def is_last(self) -> bool:
        return bool(self.flags & _LAST)


def check(view: View) -> None:
    """Refuse missing or changed pages and chained streams, which decoders silently skip."""
    expected: dict[int, int] = {}  # The next page number of each stream that has not ended.
    stop, last = 0, Page(0, 0, 0, 0, -1, 0, b"")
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
        _checked(view, page)
        expected[page.serial] = page.number + 1
        if page.is_last:
            del expected[page.serial]
        stop, last = page.stop, page
    if expected and view.size - stop >= len(MAGIC):
        raise damaged("Ogg file", f"there is no page at byte {stop:,}")
    if expected:
        raise cut_off("Ogg file", "its last page is missing")


def packets(view: View, start: int) -> Iterator[tuple[Page, list[bytes]]]:
    """Each page from the one at `start` in which packets end, and those packets."""
    begun: list[bytes] = []
    for page in _pages(view, start):
        data, first = _checked(view, page), _HEADER.size + len(page.sizes)
        ends = b"\1" + page.sizes.translate(_ENDS_PACKET)
        bounds = list(compress(accumulate(page.sizes, initial=first), ends))
        ended = [data[start:stop] for start, stop in pairwise(bounds)]
        if ended:
            ended[0], begun = b"".join([*begun, ended[0]]), []
            yield page, ended
        begun.append(data[bounds[-1] :])


def page_before(view: View, first: Page, position: int) -> Page:
    """One that ends shortly before the position, or else `first`."""

    def reached(offset: int) -> int:
        return page.position if (page := _page_from(view, offset)) else position + 1

    places = range(first.stop, view.size, _SEARCH_BYTES)
    after = bisect_right(places, position, key=reached)
    return (after and _page_from(view, places[after - 1])) or first


def _page_from(view: View, start: int) -> Page | None:
    """The next that has a position, and whose checksum holds."""
    for offset in range(start, view.size, _SEARCH_BYTES):
        data = view.read(offset, _SEARCH_BYTES + len(MAGIC) - 1)
        for found in re.finditer(MAGIC, data):
            with suppress(DataError):
                if (page := next(_pages(view, offset + found.start()))).position >= 0:
                    _checked(view, page)
                    return page
    return None


def last_page(view: View) -> Page | None:
    """If the view ends with it, and it ends its stream."""
    tail = view.read(offset := max(view.size - _MAX_PAGE_BYTES, 0), _MAX_PAGE_BYTES)
    page = None
    with suppress(DataError):
        page = next(_pages(view, offset + tail.rfind(MAGIC)), None)
    return page if page and page.is_last and page.stop == view.size else None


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
    for page in _pages(view):
        data = bytearray(view.read(page.start, page.stop - page.start))
        data[14:18] = serial.to_bytes(4, "little")
        data[22:26] = _checksum(data)
        yield page.start, data


def _checked(view: View, page: Page) -> bytes:
    data = view.read(page.start, page.stop - page.start)
    if data[22:26] != _checksum(data):
        raise damaged("Ogg file", f"the page at byte {page.start:,} fails its checksum")
    return data


def _checksum(page: bytes | bytearray) -> bytes:
    """Ogg's CRC is that of `cksum`, but not inverted."""
    blanked = b"".join((page[:22], bytes(4), memoryview(page)[26:]))
    return (crc32.cksum(blanked) ^ 0xFFFFFFFF).to_bytes(4, "little")


def _pages(view: View, start: int = 0) -> Iterator[Page]:
    while (header := view.read(start, _HEADER.size + 255)).startswith(MAGIC):
        if len(header) < _HEADER.size:
            raise cut_off("Ogg file", "it ends inside a page")
        flags, position, serial, number, segments = _HEADER.unpack_from(header)
        sizes = header[_HEADER.size : _HEADER.size + segments]
        stop = start + _HEADER.size + segments + sum(sizes)
        if stop > view.size:
            raise cut_off("Ogg file", "it ends inside a page")
        yield Page(start, stop, flags, position, serial, number, sizes)
        start = stop
