"""Change the rate, channels, level or format of audio, or cut a span from it.

Commands import this for `Conversion` alone, so numpy and the codecs load only when used.
"""

from __future__ import annotations

import io
from itertools import chain
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

import msgspec

from ..base.errors import DataError, UsageError
from .info import Depth, depth_of, lossless_format, not_finite
from .view import Source

if TYPE_CHECKING:
    from .reader import Blocks, Reader, Samples, Span

Format = Literal["wav", "flac", "opus", "mp3"]
FORMATS: tuple[Format, ...] = ("wav", "flac", "opus", "mp3")

MAX_RATE = 768_000
MAX_RATE_RATIO = 1000
"""A header that claims a rate of a few hertz must not turn kilobytes into gigabytes."""

_RESAMPLED_FRAMES = 1 << 20  # At most this many come out of one step, however high the ratio.


class Conversion(msgspec.Struct, frozen=True):
    """What the audio should be. None and False keep what it is."""

    rate: int | None = None
    mono: bool = False
    format: Format | None = None
    bits: int | None = None
    gain: float = 1.0

    def __post_init__(self) -> None:
        check_rate(self.rate)
        if self.format not in (None, *FORMATS):
            raise UsageError(f"--audio must be one of {', '.join(FORMATS)}, not {self.format!r}")
        if self.bits not in (None, 16, 24):
            raise UsageError(f"--bits must be 16 or 24, not {self.bits!r}")
        if self.bits and self.format in ("opus", "mp3"):
            raise UsageError(f"--bits is for wav and flac, and {self.format} has no such depth")

    def format_for(self, codec: str) -> str:
        """The same whether or not a file needs another rate, so that a set has one field name."""
        return self.format or lossless_format(codec)

    def keeps_format(self, codec: str) -> bool:
        container, _, kind = codec.partition("/")
        return self.format_for(codec) == container and (not self.bits or kind == f"pcm_{self.bits}")

    def keeps_sound(self, rate: int | None, channels: int | None) -> bool:
        return self.rate in (None, rate) and (channels == 1 or not self.mono) and self.gain == 1


def check_rate(rate: int | None) -> None:
    if rate is not None and not 0 < rate <= MAX_RATE:
        raise UsageError(f"--rate must be between 1 and {MAX_RATE} Hz, not {rate}")


class Converted(NamedTuple):
    format: str
    data: bytes
    """Empty if it was written to a file."""
    clipped: int
    """How many values passed full scale, which the format cannot hold."""


def convert(
    source: Source,
    conversion: Conversion,
    span: Span | None = None,
    channel: int | None = None,
    file: BinaryIO | None = None,
) -> Converted:
    """Decode and encode again, even what fits. An empty `file` takes the bytes, if one is given."""
    import numpy as np

    from .decode import open_audio

    with (
        open_audio(source, whole=span is None, channel=channel) as reader,
        np.errstate(all="ignore"),
    ):
        format, memory = conversion.format_for(reader.codec), io.BytesIO()
        clipped = _write(file or memory, reader, span, conversion, format)
    return Converted(format, memory.getvalue(), clipped)


def converted_blocks(reader: Reader, span: Span | None, conversion: Conversion) -> Blocks:
    """The samples as they go to the encoder."""
    import numpy as np

    from .mix import mix_down

    depth, channels = depth_of(reader.codec), 1 if conversion.mono else reader.channels
    blocks = reader.blocks(None, span, np.float32 if depth.fits_float32 else np.float64)
    if channels != reader.channels:
        blocks = mix_down(blocks)
    if conversion.rate and conversion.rate != reader.sample_rate:
        blocks = resample_blocks(blocks, reader.sample_rate, conversion.rate, channels)
    if conversion.gain != 1:
        blocks = (block * conversion.gain for block in blocks)
    return map(finite, blocks) if depth.is_float else blocks


def _write(
    file: BinaryIO, reader: Reader, span: Span | None, conversion: Conversion, format: str
) -> int:
    """Returns how many values were clipped."""
    import numpy as np

    from .encode import encode

    rate = conversion.rate or reader.sample_rate
    channels = 1 if conversion.mono else reader.channels
    depth = depth_of(reader.codec)
    blocks = converted_blocks(reader, span, conversion)
    processed = not conversion.keeps_sound(reader.sample_rate, reader.channels)
    may_overshoot = depth.is_float or rate != reader.sample_rate or conversion.gain > 1
    if conversion.bits or depth.is_lossy or (processed and depth.bits < 16):
        depth = Depth(conversion.bits or 16)
    clipped = 0

    def count_clipped(block: Samples) -> Samples:
        nonlocal clipped
        if block.size and max(block.max(), -block.min()) > 1:
            clipped += int(np.count_nonzero(np.abs(block) > 1))
        return block

    if may_overshoot and not (depth.is_float and format == "wav"):
        blocks = map(count_clipped, blocks)
    encode(file, blocks, format, rate, channels, depth)
    return clipped


def cut(source: Source, span: Span | None, channel: int | None = None) -> bytes:
    """Samples [start, stop), perhaps of one channel, in the source's `lossless_format`."""
    return convert(source, Conversion(), span, channel).data


def resample(waveform: Samples, rate: int, target: int) -> Samples:
    """`waveform`, shaped (N,) or (N, C), at `target` hertz. Peaks may pass full scale."""
    if rate == target:
        return waveform
    import soxr

    _check_ratio(rate, target)
    resampled: Samples = soxr.resample(waveform, rate, target)
    return resampled


def finite(block: Samples) -> Samples:
    import numpy as np

    if not np.isfinite(block).all():
        raise not_finite()
    return block


def resample_blocks(blocks: Blocks, rate: int, target: int, channels: int) -> Blocks:
    import soxr

    _check_ratio(rate, target)
    first = next(blocks)
    stream = soxr.ResampleStream(rate, target, channels, dtype=first.dtype)
    step = max(_RESAMPLED_FRAMES * rate // max(rate, target), 1)
    length = 0
    for block in chain([first], blocks):
        for start in range(0, len(block), step):
            piece = stream.resample_chunk(block[start : start + step])
            length += len(piece)
            yield piece
    piece = stream.resample_chunk(first[:0], last=True)
    if not length + len(piece):
        raise DataError(f"the audio is shorter than one sample at {target} Hz")
    yield piece


def _check_ratio(rate: int, target: int) -> None:
    if min(rate, target) * MAX_RATE_RATIO < max(rate, target):
        raise DataError(f"{rate} Hz is too far from {target} Hz to resample", remedy="check --rate")
