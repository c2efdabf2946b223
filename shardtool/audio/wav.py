"""The WAV header in all its forms: RIFF, RIFX, RF64, extensible, and written to a pipe."""

import struct

import msgspec

from ..base.errors import DataError
from .info import AudioInfo, cut_off, damaged, no_samples
from .tags import after_tags
from .view import View

MAGICS = (b"RIFF", b"RIFX", b"RF64", b"BW64")
PCM, FLOAT, MP3, EXTENSIBLE = 1, 3, 0x55, 0xFFFE
CODECS = {
    (PCM, 1): "wav/pcm_u8",
    (PCM, 2): "wav/pcm_16",
    (PCM, 3): "wav/pcm_24",
    (PCM, 4): "wav/pcm_32",
    (PCM, 8): "wav/pcm_64",
    (FLOAT, 4): "wav/float",
    (FLOAT, 8): "wav/double",
}
"""By format tag and bytes a sample: those that are plain arrays."""

PLAIN_HEADER_BYTES = 44
MAX_DATA_BYTES = 0xFFFFFFFF - PLAIN_HEADER_BYTES
MAX_CHANNELS = 1024  # libsndfile's limits, so that what we accept others can read
MAX_RATE = 0x7FFFFFFF

_MAX_CHUNKS = 10_000
_MAX_FORMAT_BYTES = 4096
# What writers that cannot seek back put for the size: GStreamer, SoX, arecord, FFmpeg.
_PLACEHOLDERS = (0x7FFF0000, 0x7FFFF000, 0x80000000, 0xFFFFFFFF)
_PLACEHOLDER_SLACK = 256

_CUT = "a cut-off WAV"

_unpack_plain = struct.Struct("<4s4x14sHI4xHH4sI").unpack_from
_PLAIN_PCM = b"WAVEfmt \x10\0\0\0\x01\0"


class Wav(msgspec.Struct, gc=False):
    """Where a WAV's samples are and how they are stored."""

    order: str
    """Byte order, as `struct` and numpy write it."""
    tag: int
    channels: int
    sample_rate: int
    block: int
    bits: int
    format_chunk: bytes
    start: int = 0
    size: int = 0
    flaw: str | None = None
    """What is wrong with the header, which `tidied` mends."""

    @property
    def width(self) -> int:
        return (self.bits + 7) // 8

    def info(self) -> AudioInfo | None:
        """None unless the samples are a plain array."""
        codec = CODECS.get((self.tag, self.width))
        if codec is None or self.block != self.width * self.channels:
            return None
        return AudioInfo(self.size // self.block, self.sample_rate, self.channels, codec)

    def tidied(self, view: View) -> View:
        """The same audio under a header with true sizes, which any decoder reads as we do."""
        fmt = self.format_chunk + bytes(len(self.format_chunk) & 1)
        order, size, pad = self.order, self.size, self.size & 1
        chunks = struct.pack(f"{order}4sI", b"fmt ", len(fmt)) + fmt + b"data"
        total = 8 + len(chunks) + size + pad
        if total < 0xFFFFFFFF:
            magic = b"RIFF" if order == "<" else b"RIFX"
            front = struct.pack(f"{order}4sI4s", magic, total, b"WAVE")
            front += chunks + struct.pack(f"{order}I", size)
        elif order == "<" and (info := self.info()):
            sizes = struct.pack("<4sIQQQI", b"ds64", 28, total + 36, size, info.num_samples, 0)
            front = b"RF64\xff\xff\xff\xffWAVE" + sizes + chunks + b"\xff\xff\xff\xff"
        else:
            raise damaged("WAV", "it holds more audio than its header can describe")
        return View.join(
            View.of(front), view.part(self.start, self.start + size), View.of(bytes(pad))
        )


def plain_info(head: bytes, size: int) -> AudioInfo | None:
    """The usual file at a glance: 16-bit PCM from byte 44 to the very end. Else None."""
    if size > PLAIN_HEADER_BYTES:
        riff, kind, channels, rate, block, bits, data, count = _unpack_plain(head)
        if (
            count == size - PLAIN_HEADER_BYTES
            and kind == _PLAIN_PCM
            and data == b"data"
            and riff == b"RIFF"
            and bits == 16
            and 0 < block == 2 * channels <= count
            and channels <= MAX_CHANNELS
            and 0 < rate <= MAX_RATE
        ):
            return AudioInfo(count // block, rate, channels, "wav/pcm_16")
    return None


def header(tag: int, width: int, channels: int, rate: int, size: int) -> bytes:
    """A plain header for `size` bytes of samples, which a pad byte follows if that is odd."""
    block = width * channels
    return struct.pack(
        "<4sI8sIHHIIHH4sI",
        *(b"RIFF", 36 + size + (size & 1), b"WAVEfmt ", 16, tag, channels, rate),
        *(min(rate * block, 0xFFFFFFFF), block, 8 * width, b"data", size),
    )


def is_wav(head: bytes) -> bool:
    return head[:4] in MAGICS and b"WAVE".startswith(head[8:12])


def with_true_size(data: bytes) -> bytes | None:
    """A cut-off WAV, with a header for the whole frames that it has. None for anything else."""
    view = View.of(data)
    try:
        view = view.part(after_tags(view), view.size)
        if not is_wav(view.read(0, 12)):
            return None
        wav = parse(view, allow_cut=True)
        mended = wav.tidied(view)
    except DataError:  # Whoever reads it next says what is wrong.
        return None
    return mended.read(0, mended.size) if wav.flaw == _CUT else None


def parse(view: View, *, allow_cut: bool = False) -> Wav:
    """Walk the chunks as far as the samples, and check that they are all there."""
    magic = view.read(0, 4)
    order = ">" if magic == b"RIFX" else "<"
    flaw = "a WAV marked BW64" if magic == b"BW64" else None
    wav = None
    long_size = None
    offset = 12
    for _ in range(_MAX_CHUNKS):
        chunk = view.read(offset, 8)
        if len(chunk) < 8:
            raise cut_off("WAV", "it ends before its samples begin")
        name, size = struct.unpack(order + "4sI", chunk)
        offset += 8
        if name == b"data":
            if wav is None:
                raise damaged("WAV", "no format chunk comes before its samples")
            wav.start = offset
            if long_size is not None and size == 0xFFFFFFFF:
                size = long_size
            try:
                wav.size = _true_size(view, wav, size)
                wav.flaw = flaw if wav.size == size else "a WAV with a wrong size in its header"
            except DataError:
                if not allow_cut:
                    raise
                present = view.size - offset
                wav.size, wav.flaw = present - present % max(wav.block, 1), _CUT
            if not wav.size or ((info := wav.info()) and not info.num_samples):
                raise no_samples()
            return wav
        if name == b"fmt " and wav is None and offset + size <= view.size:
            wav = _parse_format(view.read(offset, min(size, _MAX_FORMAT_BYTES)), order)
        elif name == b"fmt ":
            flaw = "a WAV with two format chunks"
        elif name == b"ds64":
            long_size = int.from_bytes(view.read(offset + 8, 8), "little")
        elif not _is_chunk_name(name):
            raise damaged("WAV", f"there is no chunk at byte {offset - 8:,}")
        offset += size
        # Some writers forget the pad byte after a chunk of odd size.
        if size & 1 and _is_chunk_name(view.read(offset, 4)):
            flaw = "a WAV that lacks a pad byte"
        else:
            offset += size & 1
    raise damaged("WAV", f"there are no samples in its first {_MAX_CHUNKS:,} chunks")


def _parse_format(chunk: bytes, order: str) -> Wav:
    if len(chunk) < 16:
        raise damaged("WAV", "its format chunk is too short")
    tag, channels, rate, block, bits = struct.unpack_from(order + "HHI4xHH", chunk)
    if not 0 < channels <= MAX_CHANNELS or not 0 < rate <= MAX_RATE:
        raise damaged("WAV", f"its header declares {channels} channels at {rate} Hz")
    if tag == EXTENSIBLE and len(chunk) >= 40:
        (tag,) = struct.unpack_from(order + "I", chunk, 24)
    return Wav(order, tag, channels, rate, block, bits, chunk)


def _true_size(view: View, wav: Wav, declared: int) -> int:
    """The bytes of samples: as declared, or all that follow if the writer could not know."""
    present = view.size - wav.start
    if declared == present:
        return declared
    if declared == 0:
        unknown = not _is_chunk_at(view, wav.start, wav.order)
    elif declared < present and _is_chunk_at(view, wav.start + declared + declared % 2, wav.order):
        unknown = False
    else:
        # Writers round their placeholder down to whole blocks, or take off the header's size.
        slack = max(wav.block, wav.start, _PLACEHOLDER_SLACK)
        unknown = any(0 <= mark - declared <= slack for mark in _PLACEHOLDERS)
        unknown |= present > declared == present & 0xFFFFFFFF  # Wrapped round at 4 GiB.
        unknown |= _counts_its_header(view, wav, declared - present)
    if not unknown:
        if declared > present:
            raise _cut(f"its header declares {declared:,} bytes but {present:,} are there")
        return declared
    if wav.info():
        spare = present % wav.block
        if spare and not (spare == 1 and present % 2 == 0):  # One may be the pad byte.
            raise _cut("it ends inside a sample")
        return present - spare
    return present


def _counts_its_header(view: View, wav: Wav, excess: int) -> bool:
    """Whether the size of the samples is too large by a writer's slip, and not by a cut."""
    (riff_size,) = struct.unpack(wav.order + "I", view.read(4, 4))
    is_complete = riff_size + 8 == view.size
    # The size of the file, or of the RIFF chunk, was written for that of the samples.
    return excess in (wav.start, wav.start - 8) or (is_complete and 0 < excess <= wav.start)


def _cut(evidence: str) -> DataError:
    error = cut_off("WAV", evidence)
    error.remedy = f"{error.remedy}, or keep what is there with --allow-cut-wav"
    return error


def _is_chunk_name(name: bytes) -> bool:
    return len(name) == 4 and name.isascii() and name.decode().isprintable()


def _is_chunk_at(view: View, offset: int, order: str) -> bool:
    chunk = view.read(offset, 8)
    if len(chunk) < 8:
        return False
    name, size = struct.unpack(order + "4sI", chunk)
    return _is_chunk_name(name) and offset + 8 + size <= view.size
