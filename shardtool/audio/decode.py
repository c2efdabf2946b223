"""Audio as float samples: whole, a span of it, or block by block; and how loud it is."""

import math
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from . import wav
from .info import AudioInfo, depth_of, not_finite
from .pcm import to_float
from .reader import CACHED_FRAMES, OneChannel, Reader, Span, concatenate
from .view import Source, View

_INT16 = np.dtype("<i2")


class Audio(NamedTuple):
    waveform: NDArray[np.float32]
    """Shaped (N,) if mono, else (N, C). Full scale is 1; nothing is normalised."""
    sample_rate: int


def decode(source: Source, span: Span | None = None, channel: int | None = None) -> Audio:
    """The whole audio, or samples [start, stop) of it, reached by seeking; perhaps one channel."""
    if span is None and channel is None and (plain := plain_samples(source)):
        values, info = plain
        waveform = to_float(values, info.channels)
        return Audio(cast("NDArray[np.float32]", waveform), info.sample_rate)
    with open_audio(source, whole=span is None, channel=channel) as reader:
        waveform = concatenate(list(reader.blocks(span=span)))
        return Audio(cast("NDArray[np.float32]", waveform), reader.sample_rate)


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
        for block in reader.pieces(CACHED_FRAMES, span):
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
    clipped = np.count_nonzero(values >= full_scale) + np.count_nonzero(values <= -full_scale)
    return peak, int(clipped)


def open_audio(source: Source, *, whole: bool = True, channel: int | None = None) -> Reader:
    """A context manager with `sample_rate`, `channels` and `blocks(frames)`.

    With `whole` false, for reading a span, checks that go through the whole file are left out.
    """
    from . import decoders  # A plain WAV needs none of them.

    reader = (decoders.open_whole if whole else decoders.open_for_span)(View.of(source))
    return reader if channel is None else OneChannel(reader, channel)


def plain_samples(source: Source) -> tuple[NDArray[np.int16], AudioInfo] | None:
    """The interleaved values, not copied, if the source is a 16-bit RIFF WAV in memory."""
    if not isinstance(source, bytes):
        return None
    start, info = wav.PLAIN_HEADER_BYTES, wav.plain_info(source, len(source))
    if info is None and source.startswith(b"RIFF") and wav.is_wav(source):
        stream = wav.parse(View.of(source))
        start, info = stream.start, stream.info()
    if info is None or info.codec != "wav/pcm_16":
        return None
    return np.frombuffer(source, _INT16, info.num_samples * info.channels, start), info
