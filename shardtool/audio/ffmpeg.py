"""Decoding by PyAV, for MP3, where it is faster, and for what libsndfile cannot read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import av
import numpy as np

from ..base.errors import DataError
from .info import damaged, no_samples
from .mp3 import Mp3
from .pcm import to_float
from .reader import Blocks, Precision, Reader, within
from .view import View, ViewFile

# Only demuxers that read the one stream they are given: no playlists, scripts or image lists.
# No protocol is allowed either, so nothing in the data can name a file or a URL to open.
_OPTIONS = {
    "format_whitelist": (
        "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,matroska,mov,mpc,mpc8,"
        "mpeg,mpegts,nistsphere,ogg,rm,shn,sox,tak,tta,voc,w64,wav,wv,xwma"
    ),
    "protocol_whitelist": "none",
}
_LOSSLESS = ("pcm_", "flac", "alac", "ape", "wavpack", "shorten", "tta", "tak", "wmalossless")
_SAMPLE_TYPES = {"u8": "pcm_u8", "s16": "pcm_16", "s32": "pcm_32", "flt": "float", "dbl": "double"}
_CONTAINER_NAMES = {"nistsphere": "sphere"}
_ALSO_FORMATS = ("flac", "mp3", "opus")


class Mp3Reader(Reader):
    """FFmpeg decodes the frames; which of them, and what to trim, we know better."""

    def __init__(self, stream: Mp3) -> None:
        self._stream = stream
        self._trust(stream.info())

    def _pieces(self, start: int, stop: int | None, step: int, dtype: Precision) -> Blocks:
        assert stop is not None
        stream, channels = self._stream, self.channels
        decoder: Any = av.CodecContext.create(f"mp{stream.layer}float", "r")
        for first, count, run in stream.runs(start, stop):
            try:
                frames = decoder.decode(av.Packet(bytes(run)))  # Far quicker than one by one.
            except av.FFmpegError:
                frames = []
            if len(frames) != count:
                raise damaged("MP3", "a frame cannot be decoded")
            values = bytearray().join([plane for frame in frames for plane in frame.planes])
            planes = np.frombuffer(values, np.float32).reshape(count, channels, -1)
            piece = planes[..., : stream.frame_samples].transpose(0, 2, 1)
            piece = piece.reshape(-1) if channels == 1 else piece.reshape(-1, channels)
            yield from within(piece, first, start, stop, dtype)


class FfmpegReader(Reader):
    """Its lengths come from decoding, and its spans from decoding all that precedes them."""

    seeks = False

    def __init__(self, view: View) -> None:
        self._is_recent = int(av.__version__.partition(".")[0]) >= 19
        self._view = view
        with self._opened() as (container, stream):
            frame = next(self._frames(container, stream), None)
            if frame is None:
                raise no_samples()
            if frame.format.packed.name not in _SAMPLE_TYPES:
                raise DataError("64-bit integer samples are read only from WAV", remedy="use that")
            self.sample_rate, self.channels = frame.sample_rate, frame.layout.nb_channels
            self.codec = _codec(container, stream.codec_context, frame)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        file = ViewFile(self._view)
        try:
            options: dict[str, Any] = {"container_options": dict(_OPTIONS)}
            if not self._is_recent:  # Recent versions always forgive a tag that is not UTF-8.
                options["metadata_errors"] = "ignore"
            with av.open(file, "r", **options) as container:
                streams = [stream for stream in container.streams.audio if stream.codec_context]
                if not streams:
                    raise DataError("the file holds no audio that can be decoded")
                streams[0].codec_context.options = {"err_detect": "crccheck+explode"}
                yield container, streams[0]
        except av.FFmpegError as error:
            raise DataError(f"the audio is cut off or damaged: {error.strerror}") from error
        finally:
            file.reraise()

    def _frames(self, container: Any, stream: Any) -> Iterator[Any]:
        """With an MP4's last frame whole, so that a length holds under every version of PyAV."""
        would_trim = self._is_recent and container.format.name.startswith("mov")
        for packet in container.demux(stream):
            if would_trim and packet.has_sidedata("skip_samples"):
                skip = packet.get_sidedata("skip_samples")  # Counts for the start, then the end.
                skip.update(bytes(skip)[:4].ljust(skip.buffer_size, b"\0"))
                packet.set_sidedata(skip)
            yield from packet.decode()

    def _pieces(self, start: int, stop: int | None, step: int, dtype: Precision) -> Blocks:
        position = 0
        with self._opened() as (container, stream):
            for frame in self._frames(container, stream):
                rate, channels = frame.sample_rate, frame.layout.nb_channels
                if rate != self.sample_rate or channels != self.channels:
                    raise damaged("audio", "its rate or channel count changes on the way")
                if position + frame.samples > start:
                    values = frame.to_ndarray()
                    values = (values.T if frame.format.is_planar else values).ravel()
                    piece = to_float(values, self.channels, dtype)
                    yield from within(piece, position, start, stop, dtype)
                position += frame.samples
                if stop and position >= stop:
                    return


def _codec(container: Any, context: Any, frame: Any) -> str:
    name: str = context.codec.canonical_name
    outer = container.format.name.partition(",")[0]
    outer = _CONTAINER_NAMES.get(outer, outer)
    # A codec's name alone would say that the file is one of that format, and needs no converting.
    names_container = outer == "wav" or name in _ALSO_FORMATS or name.startswith("pcm_")
    if not name.startswith(_LOSSLESS):
        return f"{outer}/{name}" if names_container else name
    sample_type = _SAMPLE_TYPES[frame.format.packed.name]
    header = context.extradata or b""
    # FFmpeg widens 24 bits to 32, and only the codec's own header tells which it was.
    if sample_type == "pcm_32" and (
        "24" in name
        or (name == "alac" and header[17:18] <= b"\x18")
        or (name == "flac" and int.from_bytes(header[12:14]) >> 4 & 31 < 24)
    ):
        sample_type = "pcm_24"
    return f"{outer if names_container else name}/{sample_type}"
