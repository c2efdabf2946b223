"""Change the rate, channels or format of audio, or cut a span from it.

Commands import this for `Conversion` alone, so numpy and the codecs load only when used.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Literal

import msgspec

from ..errors import DataError, UsageError
from .depth import Depth, depth_of
from .info import not_finite
from .view import Source

if TYPE_CHECKING:
    from .reader import Samples, Span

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

    def __post_init__(self) -> None:
        check_rate(self.rate)
        if self.format not in (None, *FORMATS):
            raise UsageError(f"--audio must be one of {', '.join(FORMATS)}, not {self.format!r}")


def check_rate(rate: int | None) -> None:
    if rate is not None and not 0 < rate <= MAX_RATE:
        raise UsageError(f"--rate must be between 1 and {MAX_RATE} Hz, not {rate}")


def convert(
    source: Source, conversion: Conversion, span: Span | None = None, channel: int | None = None
) -> tuple[str, bytes] | None:
    """The extension and bytes of the converted audio; None if all of it is wanted, and fits."""
    import numpy as np

    from .decode import open_audio
    from .encode import encode

    is_cut = span is not None or channel is not None
    with (
        open_audio(source, whole=span is None, channel=channel) as reader,
        np.errstate(all="ignore"),
    ):
        rate = conversion.rate or reader.sample_rate
        channels = 1 if conversion.mono else reader.channels
        processed = (rate, channels) != (reader.sample_rate, reader.channels)
        current = reader.codec.partition("/")[0]
        if not (processed or is_cut) and conversion.format in (None, current):
            return None
        # A segment is that slice of the recording, which another lossy pass would not give.
        keep = current in (("wav", "flac") if is_cut else FORMATS)
        format = conversion.format or (current if keep else "wav")

        depth = depth_of(reader.codec)
        blocks = reader.blocks(None, span, np.float32 if depth.fits_float32 else np.float64)
        if channels != reader.channels:
            blocks = map(mix_down, blocks)
        if rate != reader.sample_rate:
            blocks = resample_blocks(blocks, reader.sample_rate, rate, channels)
        if depth.is_float:
            blocks = map(finite, blocks)
        if (depth.is_lossy and (processed or conversion.format)) or (processed and depth.bits < 16):
            depth = Depth(16)
        return format, encode(blocks, format, rate, channels, depth)


def cut(source: Source, span: Span | None, channel: int | None = None) -> bytes:
    """Samples [start, stop) without loss: FLAC if the source is FLAC, else WAV."""
    converted = convert(source, Conversion(), span, channel)
    assert converted
    return converted[1]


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


def mix_down(block: Samples) -> Samples:
    """The mean of the channels. Adding columns is many times faster than `mean(axis=1)`."""
    mixed = block[:, 0].copy()
    for channel in block.T[1:]:
        mixed += channel
    mixed /= block.shape[1]
    return mixed


def resample_blocks(
    blocks: Iterator[Samples], rate: int, target: int, channels: int
) -> Iterator[Samples]:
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
