"""Decoding FLAC by dr_flac, which is twice as fast as libsndfile's."""

import numpy as np
from _miniaudio import ffi, lib  # `miniaudio` only wraps these, and takes 30 ms more to import.

from .flac import Flac
from .info import AudioInfo, damaged
from .reader import Blocks, Precision, Reader, within


class FlacReader(Reader):
    """For a stream of up to 24 bits whose length is confirmed.

    dr_flac reads from memory and skips what it cannot decode. So it is given runs of frames whose
    checksums hold, and must give as many samples as their headers say.
    """

    def __init__(self, stream: Flac, info: AudioInfo) -> None:
        self._stream = stream
        self._trust(info)

    def _pieces(self, start: int, stop: int | None, step: int, dtype: Precision) -> Blocks:
        assert stop is not None
        header, channels = self._stream.bare_header(), self.channels
        for first, last, frames in self._stream.runs(start, stop):
            data = header + frames
            if not (decoder := lib.ma_dr_flac_open_memory(data, len(data), ffi.NULL)):
                raise damaged("FLAC", "its STREAMINFO block is not valid")
            try:
                for position in range(first, last, step):
                    count = min(step, last - position)
                    piece = np.empty(count if channels == 1 else (count, channels), np.float32)
                    into = ffi.from_buffer("float[]", piece)
                    if lib.ma_dr_flac_read_pcm_frames_f32(decoder, count, into) < count:
                        raise damaged("FLAC", "frames are missing or cannot be decoded")
                    yield from within(piece, position, start, stop, dtype)
                if lib.ma_dr_flac_read_pcm_frames_f32(decoder, 1, ffi.NULL):
                    raise damaged("FLAC", "it has more frames than their numbers say")
            finally:
                lib.ma_dr_flac_close(decoder)
