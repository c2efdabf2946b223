"""Decoding Opus by the libopus that comes with PyAV, three times as fast as soundfile's copy.

It is called directly. Through PyAV it gives only 48 kHz, at up to twice the cost and with other
samples, and FFmpeg's own decoder is out of phase with it in the speech modes.
"""

import ctypes
import os
from ctypes import c_char_p, c_int, c_void_p
from functools import cache
from importlib.util import find_spec

import numpy as np

from .info import damaged
from .opus import Opus
from .reader import Blocks, Precision, Reader, within


@cache
def library() -> ctypes.CDLL | None:
    """Found through a module that links to it. None where FFmpeg was built without it."""
    av = find_spec("av")  # Importing it would take 30 ms more.
    folder = os.path.dirname((av and av.origin) or "./")
    # Which modules are compiled differs between releases. The first is `_bundle` or `_core`.
    compiled = sorted(name for name in os.listdir(folder) if name.endswith(".so"))
    found = ctypes.CDLL(f"{folder}/{compiled[0]}" if compiled else None)
    if not hasattr(found, "opus_decode_float"):
        return None
    found.opus_decode_float.argtypes = c_void_p, c_char_p, c_int, c_void_p, c_int, c_int
    return found


class OpusReader(Reader):
    def __init__(self, stream: Opus, library: ctypes.CDLL) -> None:
        self._stream, self._library = stream, library
        self._trust(stream.audio)

    def _pieces(self, start: int, stop: int | None, step: int, dtype: Precision) -> Blocks:
        assert stop is not None
        library, channels = self._library, self.channels
        state = ctypes.create_string_buffer(library.opus_decoder_get_size(channels))
        library.opus_decoder_init(state, self.sample_rate, channels)
        decoder, decode = ctypes.addressof(state), library.opus_decode_float
        for first, room, packets in self._stream.packets_from(self._warm_up_from(start)):
            piece = np.empty(room if channels == 1 else (room, channels), np.float32)
            into, width = piece.ctypes.data, piece.strides[0]
            for packet in packets:
                if (count := decode(decoder, packet, len(packet), into, room, 0)) < 0:
                    raise damaged("Opus file", "a packet cannot be decoded")
                into, room = into + count * width, room - count
            if self._stream.gain != 1:
                piece *= self._stream.gain
            yield from within(piece, first, start, stop, dtype)
            if first + len(piece) >= stop:
                return
