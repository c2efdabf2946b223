"""FLAC (RFC 9639): its length, whether it is whole, and the frames of a span, without decoding.

Each frame ends in its CRC-16, so that of any run of whole frames is 0.
"""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import msgspec
from fastcrc import crc8, crc16

from .info import AudioInfo, cut_off, damaged, no_samples
from .tags import after_tags, before_tags
from .view import View

MAGIC = b"fLaC"
USUAL_CODECS = ("flac/pcm_16", "flac/pcm_24", "flac/pcm_s8")

_HEADER_BYTES = 42
_MAX_LENGTH = (1 << 36) - 1
_MAX_FRAME_HEADER_BYTES = 16
_MAX_CHECKSUMS = 8  # Chance makes a false frame header rare; many mean that the data is odd.
_COMMENTS, _PICTURE = 4, 6
_RUN_BYTES = 1 << 20
_SEARCH_BYTES = 1 << 13
_SYNC = re.compile(rb"\xff[\xf8\xf9]")
_BITS = (0, 8, 12, 0, 16, 20, 24, 32)
_BLOCK_SIZES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << n for n in range(8)))


class _Frame(NamedTuple):
    offset: int
    first_sample: int


class Flac(msgspec.Struct):
    stream: View
    """Without tags, and without a length that the frames contradict."""
    sample_rate: int
    channels: int
    bits: int
    start: int
    """Of the first frame."""
    declared: int | None
    """None where only decoding tells."""
    confirmed: bool
    """Whether its metadata is as usual, and it ends in a whole frame, and that at `declared`."""
    _found: dict[int, _Frame] = {}

    @property
    def codec(self) -> str:
        return "flac/pcm_s8" if self.bits == 8 else f"flac/pcm_{self.bits}"

    def info(self) -> AudioInfo | None:
        if self.confirmed and self.declared:
            return AudioInfo(self.declared, self.sample_rate, self.channels, self.codec)
        return None

    def bare_header(self) -> bytes:
        """For any run of the frames: it declares no length, and allows blocks of any size."""
        form = (int.from_bytes(self.stream.read(18, 8)) & ~_MAX_LENGTH).to_bytes(8)
        return MAGIC + b"\x80\0\0\x22\0\x10\xff\xff" + bytes(6) + form + bytes(16)

    def runs(self, start: int, stop: int) -> Iterator[tuple[int, int, bytes | memoryview]]:
        """Of a confirmed stream: whole frames that cover [start, stop), each run with its span."""
        view, length = self.stream, self.declared or 1
        offset, position = self._frame_before(start)
        while position < stop:
            # About as many bytes as the samples that are left take, on average.
            size = view.size if stop == length else (stop - position) * view.size // length + 1
            following, reached = self._frame_from(offset + min(size, _RUN_BYTES))
            frames = view.buffer(offset, following - offset)
            if reached <= position or not _are_frames(frames):
                where = f"bytes {offset:,} to {following:,}"
                raise damaged("FLAC", f"something in {where} is no frame, or fails its checksum")
            yield position, reached, frames
            offset, position = following, reached

    def _frame_before(self, sample: int) -> _Frame:
        places = range(self.start, self.stream.size if sample else 0, _SEARCH_BYTES)
        after = bisect_right(places, sample, key=lambda at: self._frame_from(at).first_sample)
        return self._frame_from(places[after - 1]) if after else _Frame(self.start, 0)

    def _frame_from(self, offset: int) -> _Frame:
        """The next whose checksum holds, or the end."""
        view, end = self.stream, _Frame(self.stream.size, self.declared or 0)
        if offset < view.size and offset not in self._found:
            earlier = deque[_Frame](maxlen=_MAX_CHECKSUMS)
            for later in chain(_headers(view, offset), [end]):
                for frame in earlier:
                    if _are_frames(view.buffer(frame.offset, later.offset - frame.offset)):
                        return self._found.setdefault(offset, frame)
                earlier.append(later)
        return self._found.setdefault(offset, end)


def parse(view: View) -> Flac:
    """Read the stream that begins the view."""
    header = view.read(0, _HEADER_BYTES)
    if len(header) < _HEADER_BYTES:
        raise cut_off("FLAC", "it ends inside its header")
    packed = int.from_bytes(header[18:26])
    rate, channels, bits = packed >> 44, (packed >> 41 & 7) + 1, (packed >> 36 & 31) + 1
    total = declared_length(header)
    if int.from_bytes(header[4:8]) & 0x7FFFFFFF != 34 or not rate or bits < 4:
        raise damaged("FLAC", "its STREAMINFO block is not valid")
    block = int.from_bytes(header[10:12])
    largest = int.from_bytes(header[15:18]) or (block or 65535) * channels * (bits + 1) // 8 + 64

    start, is_sound = _metadata(view)
    end = _last_sample(view, block, largest, (channels, bits))
    if end is None:
        view = view.part(0, before_tags(view))
        end = _last_sample(view, block, largest, (channels, bits))
    if end is None:
        if start == view.size and not total:
            raise no_samples()
        if not total:
            raise cut_off("FLAC", "it ends inside a frame")
    elif end < total:
        raise cut_off("FLAC", f"its header declares {total:,} samples but {end:,} are there")
    elif end > total > 0:
        # Decoders would stop at the declared length and drop the rest.
        view, total = with_length(view, 0), 0
    return Flac(view, rate, channels, bits, start, total or None, is_sound and end == total)


def declared_length(head: bytes) -> int:
    """What the header says, which is what other readers go by; 0 if it does not say."""
    return int.from_bytes(head[21:26]) & _MAX_LENGTH


def with_length(view: View, length: int) -> View:
    return view.patched(21, (int.from_bytes(view.read(21, 5)) & ~_MAX_LENGTH | length).to_bytes(5))


def check(view: View) -> None:
    """Raise unless the checksum of every frame holds. Probing has decoded any unusual stream."""
    view = view if view.head.startswith(MAGIC) else view.part(after_tags(view), view.size)
    if view.read(0, len(MAGIC)) != MAGIC:
        return  # It is inside Ogg or the like.
    is_at_hand = len(view.head) == view.size
    if is_at_hand and _are_frames(view.buffer(_metadata(view)[0], view.size)):
        return
    if info := (stream := parse(view)).info():
        deque(stream.runs(0, info.num_samples), 0)


def _are_frames(data: bytes | memoryview) -> bool:
    return bool(_SYNC.match(data)) and not crc16.umts(data)


def _metadata(view: View) -> tuple[int, bool]:
    """Where it ends, and whether its comments are well formed. libsndfile fails on some others."""
    offset, last, is_sound = len(MAGIC), False, True
    while not last:
        block = view.read(offset, 4)
        start, offset = offset + 4, offset + 4 + int.from_bytes(block[1:])
        if offset > view.size:
            raise cut_off("FLAC", "it ends inside its metadata")
        if block == bytes(4):
            raise damaged("FLAC", "its metadata is not valid")
        last, kind = block[0] >= 0x80, block[0] & 0x7F
        if kind == _COMMENTS:
            is_sound &= _are_comments(view.read(start, offset - start))
        elif start > _HEADER_BYTES:
            is_sound &= 0 < kind <= _PICTURE
    return offset, is_sound


def _are_comments(data: bytes) -> bool:
    """A string, a count, and so many more strings, each after its length."""
    at = 8 + int.from_bytes(data[:4], "little")
    count = int.from_bytes(data[at - 4 : at], "little")
    while count and at < len(data):
        count, at = count - 1, at + 4 + int.from_bytes(data[at : at + 4], "little")
    return (count, at) == (0, len(data))


def _last_sample(view: View, block: int, largest: int, form: tuple[int, int]) -> int | None:
    """The position after the frame that ends the view; None if no whole frame does."""
    start = max(view.size - largest, _HEADER_BYTES)
    tail = view.read(start, view.size - start)
    checksums = 0
    for sync in (b"\xff\xf8", b"\xff\xf9"):
        at = len(tail)
        while (at := tail.rfind(sync, 0, at)) >= 0 and checksums < _MAX_CHECKSUMS:
            if span := _span_of(tail[at : at + _MAX_FRAME_HEADER_BYTES], block):
                if not crc16.umts(tail[at:]):
                    channels, bits = divmod(tail[at + 3] >> 1, 8)
                    if form != (channels + 1 if channels < 8 else 2, _BITS[bits] or form[1]):
                        raise damaged("FLAC", "its header and frames differ in depth or channels")
                    return span[1]
                checksums += 1
    return None


def _headers(view: View, start: int) -> Iterator[_Frame]:
    """Whatever looks like one."""
    block = int.from_bytes(view.read(10, 2))
    for offset in range(start, view.size, _SEARCH_BYTES):
        data = view.read(offset, _SEARCH_BYTES + _MAX_FRAME_HEADER_BYTES)
        for sync in _SYNC.finditer(data, 0, _SEARCH_BYTES + 1):
            if span := _span_of(data[(at := sync.start()) : at + _MAX_FRAME_HEADER_BYTES], block):
                yield _Frame(offset + at, span[0])


def _span_of(header: bytes, block: int) -> tuple[int, int] | None:
    """The samples of the frame with this header; None if it is no header."""
    if len(header) < 9:
        return None
    size_code, rate_code = divmod(header[2], 16)
    # The number is coded as UTF-8 would: leading ones count its bytes.
    ones = 8 - (header[4] ^ 0xFF).bit_length()
    if not size_code or rate_code == 15 or header[3] >= 0xB0 or header[3] & 1 or ones in (1, 8):
        return None
    at = 4 + max(ones, 1)
    number = header[4] & 0x7F >> ones
    for byte in header[5:at]:
        number = number << 6 | byte & 0x3F
    size = _BLOCK_SIZES[size_code]
    if not size:
        width = size_code - 5
        size = int.from_bytes(header[at : at + width]) + 1
        at += width
    at += 1 if rate_code == 12 else 2 if rate_code > 12 else 0
    if at >= len(header) or crc8.smbus(header[: at + 1]):
        return None
    counts_samples = header[1] & 1
    first = number if counts_samples else number * block
    return first, first + size
