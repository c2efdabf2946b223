"""Uncompressed samples to floats and back, in numpy alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import wav
from .info import AudioInfo, cut_off
from .reader import Blocks, Precision, Reader, Samples
from .view import View


class PcmReader(Reader):
    """A WAV whose samples are a plain array."""

    def __init__(self, view: View, stream: wav.Wav, info: AudioInfo) -> None:
        self._view = view
        self._wav = stream
        self._trust(info)

    def _pieces(self, start: int, stop: int | None, step: int, dtype: Precision) -> Blocks:
        assert stop is not None
        stream = self._wav
        for first in range(start, stop, step):
            size = min(step, stop - first) * stream.block
            data = self._view.buffer(stream.start + first * stream.block, size)
            if len(data) < size:
                raise cut_off("WAV", "it shrank while it was being read")
            yield to_float(_stored(data, stream), self.channels, dtype)


def to_float(values: NDArray[Any], channels: int, dtype: Precision = np.float32) -> Samples:
    """Interleaved values of any type as new, shaped samples, scaled as libsndfile scales them."""
    samples: Samples
    if values.dtype.kind == "f":
        with np.errstate(all="ignore"):
            samples = values.astype(dtype)
    else:
        samples = values.astype(dtype)
        if values.dtype.kind == "u":
            samples -= 128
        samples *= 2.0 ** (1 - 8 * values.itemsize)
    return samples if channels == 1 else samples.reshape(-1, channels)


def to_integers(samples: Samples, bits: int) -> NDArray[Any]:
    """Round and clip to `bits` bits, at the top of 16- or 32-bit integers. There is no dither."""
    scale = 2.0 ** (bits - 1)
    scaled = np.multiply(samples, scale, dtype=np.float64 if bits > 24 else None)
    np.clip(np.rint(scaled, out=scaled), -scale, scale - 1, out=scaled)
    integers: NDArray[Any] = scaled.astype(np.int16 if bits <= 16 else np.int32)
    if spare := 8 * integers.itemsize - bits:
        integers <<= spare
    return integers


def to_bytes(samples: Samples, tag: int, width: int) -> bytes:
    """The samples as a WAV's data chunk holds them."""
    if tag == wav.FLOAT:
        return samples.astype(f"<f{width}").tobytes()
    integers = to_integers(samples, 8 * width)
    if width == 1:
        unsigned: NDArray[np.uint8] = ((integers >> 8) + 128).astype(np.uint8)
        return unsigned.tobytes()
    if width == 3:
        return integers.astype("<i4").reshape(-1, 1).view(np.uint8)[:, 1:].tobytes()
    return integers.astype(f"<i{width}", copy=False).tobytes()


def _stored(data: bytes | memoryview, stream: wav.Wav) -> NDArray[Any]:
    order, width = stream.order, stream.width
    if width != 3:
        kind = "f" if stream.tag == wav.FLOAT else "u" if width == 1 else "i"
        return np.frombuffer(data, f"{order}{kind}{width}")
    # Read overlapping 32-bit words three bytes apart, and clear the neighbour's byte in each.
    padded = b"".join((b"\0", data) if order == "<" else (data, b"\0"))
    words: NDArray[np.int32] = np.ndarray(len(data) // 3, f"{order}i4", padded, strides=(3,))
    return words & -256
