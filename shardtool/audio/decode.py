"""Audio as float samples: whole, a span of it, or block by block; and how loud it is."""

import math
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..base.errors import DataError, MissingExtraError
from . import containers, flac, mp3, wav
from .identify import Stream, identify
from .info import AudioInfo, depth_of, not_finite
from .pcm import PcmReader, to_float
from .reader import CACHED_FRAMES, OneChannel, Reader, Span, concatenate
from .view import Source, View

_INT16 = np.dtype("<i2")
_FFMPEG_FORMATS = {
    containers.ASF_MAGIC: "WMA",
    containers.MATROSKA_MAGIC: "Matroska or WebM",
    **dict.fromkeys((b"\xff\xf0", b"\xff\xf1", b"\xff\xf8", b"\xff\xf9"), "AAC"),
    b"\x0b\x77": "AC-3",
    b"#!AMR": "AMR",
    b"MAC ": "Monkey's Audio",
    b"wvpk": "WavPack",
    b"ajkg": "Shorten",
    b"TTA1": "TTA",
    b".SoX": "SoX",
    b"FLV\x01": "FLV",
    b"OggS": "this kind of Ogg",
    b"NIST_1A": "this kind of SPHERE",
    b"caff": "this kind of CAF",
    b"riff": "this kind of Wave64",
}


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
    clipped = np.count_nonzero(values >= full_scale) + np.count_nonzero(values <= -full_scale)
    return peak, int(clipped)


def open_audio(source: Source, *, whole: bool = True, channel: int | None = None) -> Reader:
    """A context manager with `sample_rate`, `channels` and `blocks(frames)`.

    With `whole` false, for reading a span, checks that go through the whole file are left out.
    """
    view = View.of(source)
    if whole:
        reader = reader_for(*identify(view))
    else:
        from .spans import for_spans

        reader = for_spans(view, lambda: reader_for(*identify(view), whole=False))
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


def reader_for(view: View, stream: Stream | None, *, whole: bool = True) -> Reader:
    """The decoder for what `identify` found."""
    if isinstance(stream, wav.Wav) and (info := stream.info()):
        return PcmReader(view, stream, info)
    from .sndfile import Mp3Reader, SndfileReader, UnreadableError

    if isinstance(stream, mp3.Mp3):
        return Mp3Reader(stream)
    if isinstance(stream, flac.Flac):
        if stream.bits in (8, 16, 24):
            return SndfileReader(stream.stream, whole=whole)
        reader = _ffmpeg_reader(stream.stream, f"{stream.bits}-bit FLAC")
        reader.codec, reader.declared = stream.codec, stream.declared
        return reader
    if view.read(0, 14) == b"Creative Voice":  # libsndfile plays its block headers as samples.
        return _ffmpeg_reader(view, "VOC")
    if stream:
        view = stream.tidied(view)
    elif whole:
        containers.check(view)
    try:
        sound = SndfileReader(view)
    except UnreadableError:
        if name := "this kind of WAV" if stream else _ffmpeg_format(view):
            return _ffmpeg_reader(view, name)
    else:
        if not sound.is_mpeg:
            return sound
        sound.close()  # libsndfile would skip what it cannot follow and guess where to stop.
        raise DataError("the MP3 is damaged or has a free-format bit rate", remedy="re-encode it")
    try:
        return _ffmpeg_reader(view, "audio")
    except (DataError, MissingExtraError):
        raise _not_audio(view) from None


def _ffmpeg_reader(view: View, name: str) -> Reader:
    from .ffmpeg import FfmpegReader

    return FfmpegReader(view, f"reading {name}")


def _ffmpeg_format(view: View) -> str | None:
    head = view.read(0, 8)
    if head[4:] == b"ftyp":
        return "M4A"
    return next((name for magic, name in _FFMPEG_FORMATS.items() if head.startswith(magic)), None)


def _not_audio(view: View) -> DataError:
    head = view.read(0, 24)
    if head.startswith(b"version https://git-lfs"):
        return DataError("this is a Git LFS pointer, not audio", remedy="run `git lfs pull`")
    if not head:
        return DataError("the audio is empty: it has a tag but no samples")
    return DataError(f"this is not audio in any known format: it begins with {head!r}")
