"""A FLAC stream's length from its header, confirmed by its last frame (RFC 9639)."""

import msgspec

from .info import AudioInfo, cut_off, damaged, no_samples
from .tags import before_tags
from .view import View

MAGIC = b"fLaC"
USUAL_CODECS = ("flac/pcm_16", "flac/pcm_24", "flac/pcm_s8")

_HEADER_BYTES = 42
_MAX_LENGTH = (1 << 36) - 1
_MAX_FRAME_HEADER_BYTES = 16
_MAX_CHECKSUMS = 8  # Chance makes a false frame header rare; many mean that the data is odd.
_BLOCK_SIZES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << n for n in range(8)))


class Flac(msgspec.Struct, gc=False):
    stream: View
    """Without tags, and without a length that the frames contradict."""
    sample_rate: int
    channels: int
    bits: int
    declared: int | None
    """None where only decoding tells."""
    confirmed: bool
    """Whether the stream ends in a whole frame, and that frame at `declared`."""

    @property
    def codec(self) -> str:
        return "flac/pcm_s8" if self.bits == 8 else f"flac/pcm_{self.bits}"

    def info(self) -> AudioInfo | None:
        if self.confirmed and self.declared:
            return AudioInfo(self.declared, self.sample_rate, self.channels, self.codec)
        return None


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

    end = _last_sample(view, block, largest)
    if end is None:
        view = view.part(0, before_tags(view))
        end = _last_sample(view, block, largest)
    if end is None:
        if not _has_frames(view) and not total:
            raise no_samples()
        if not total:
            raise cut_off("FLAC", "it ends inside a frame")
    elif end < total:
        raise cut_off("FLAC", f"its header declares {total:,} samples but {end:,} are there")
    elif end > total > 0:
        # Decoders would stop at the declared length and drop the rest.
        view, total = with_length(view, 0), 0
    return Flac(view, rate, channels, bits, total or None, end == total)


def declared_length(head: bytes) -> int:
    """What the header says, which is what other readers go by; 0 if it does not say."""
    return int.from_bytes(head[21:26]) & _MAX_LENGTH


def with_length(view: View, length: int) -> View:
    return view.patched(21, (int.from_bytes(view.read(21, 5)) & ~_MAX_LENGTH | length).to_bytes(5))


def _has_frames(view: View) -> bool:
    offset, last = len(MAGIC), False
    while not last:
        block = view.read(offset, 4)
        offset += 4 + int.from_bytes(block[1:])
        if offset > view.size:
            raise cut_off("FLAC", "it ends inside its metadata")
        if block == bytes(4):
            raise damaged("FLAC", "its metadata is not valid")
        last = block[0] >= 0x80
    return offset < view.size


def _last_sample(view: View, block: int, largest: int) -> int | None:
    """The position after the frame that ends the view; None if no whole frame does."""
    start = max(view.size - largest, _HEADER_BYTES)
    tail = view.read(start, view.size - start)
    checksums = 0
    for sync in (b"\xff\xf8", b"\xff\xf9"):
        at = len(tail)
        while (at := tail.rfind(sync, 0, at)) >= 0 and checksums < _MAX_CHECKSUMS:
            end = _frame_end(tail[at : at + _MAX_FRAME_HEADER_BYTES], block)
            if end is not None:
                if _crc16_holds(tail[at:]):
                    return end
                checksums += 1
    return None


def _frame_end(header: bytes, block: int) -> int | None:
    """The position after the frame with this header; None if it is no header."""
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
    crc = 0
    for byte in header[: at + 1]:
        crc = _CRC8[crc ^ byte]
    if crc or at >= len(header):
        return None
    counts_samples = header[1] & 1
    return (number if counts_samples else number * block) + size


def _crc8_of(byte: int) -> int:
    for _ in range(8):
        byte = byte << 1 ^ (0x107 if byte & 0x80 else 0)
    return byte


_CRC8 = bytes(map(_crc8_of, range(256)))


def _crc16_holds(frame: bytes) -> bool:
    """Whether the frame, with its checksum, is a multiple of (x + 1)(x^15 + x + 1) over GF(2).

    The first factor is parity. Modulo the second, x^(15n) = x^n + 1 for any power of two n,
    which folds the top half of the frame onto the bottom half in one big-integer step.
    """
    value = int.from_bytes(frame)
    if value.bit_count() & 1:
        return False
    while (length := value.bit_length()) > 15:
        n = 1 << ((length - 1) // 15).bit_length() - 1
        high = value >> 15 * n
        value ^= high << 15 * n ^ high << n ^ high
    return not value
