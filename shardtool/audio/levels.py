"""Decode to the very end, and say how loud the audio is."""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from .decode import open_audio, plain_samples
from .depth import depth_of
from .info import AudioInfo, not_finite
from .reader import CACHED_FRAMES, Span
from .view import Source


class Levels(msgspec.Struct, gc=False):
    info: AudioInfo
    peak: float
    """The largest magnitude, with full scale at 1."""
    clipped: float
    """The share of samples, of all channels, at or past full scale."""


def measure(source: Source, span: Span | None = None, channel: int | None = None) -> Levels:
    """Raises a DataError for NaN, infinity, a decoding error or a length other than declared."""
    if span is None and channel is None and (plain := plain_samples(source)):
        values, info = plain
        peak, clipped = _extremes(values, 32767)
        return Levels(info, peak / 32768, clipped / values.size)
    with open_audio(source, whole=span is None, channel=channel) as reader:
        full_scale = depth_of(reader.codec).full_scale
        length, peak, clipped = 0, 0.0, 0
        for block in reader.blocks(CACHED_FRAMES, span):
            block_peak, block_clipped = _extremes(block.ravel(), full_scale)
            if not math.isfinite(block_peak):
                raise not_finite()
            length += len(block)
            peak = max(peak, block_peak)
            clipped += block_clipped
        info = AudioInfo(length, reader.sample_rate, reader.channels, reader.codec)
        return Levels(info, peak, clipped / (length * info.channels))


def _extremes(values: NDArray[Any], full_scale: float) -> tuple[float, int]:
    """The largest magnitude (NaN if any value is), and how many values reach full scale."""
    # On a short clip these cost less than min() and max(), which go through ufunc machinery.
    peak = max(values.item(values.argmax()), -values.item(values.argmin()))
    if peak < full_scale:
        return peak, 0
    return peak, int(
        np.count_nonzero(values >= full_scale) + np.count_nonzero(values <= -full_scale)
    )
