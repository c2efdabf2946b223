"""A waveform, a spectrogram or stored features at the size of a picture, and as a small PNG."""

import math
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..audio.reader import CACHED_FRAMES
from ..core.field import Field
from ..core.probe import plain
from ..core.waves import listening
from ..decode.npy import load_npy
from ..dsp.framing import Floats
from ..dsp.stft import stft

RANGE_DB = 80
"""From the loudest point of a spectrogram to the faintest that shows."""

_WINDOW_SECONDS = 0.02
_LOUDEST = 1e12  # Floats may hold anything, and powers must stay finite.
_COLOURS = ((8, 8, 24), (60, 20, 110), (170, 45, 115), (245, 130, 70), (255, 250, 190))


class Sketch(NamedTuple):
    sample_rate: int
    seconds: float
    low: Floats
    high: Floats
    """The extremes within each column, over all channels."""
    decibels: Floats | None
    """(frequencies, columns), from 0 Hz to half the rate, and from -RANGE_DB to 0."""


def sketch(name: str, field: Field, length: int, columns: int, *, spectrum: bool = True) -> Sketch:
    """Of an audio field that is `length` samples long. A very short one gets fewer columns."""
    low = np.full(min(columns, length), np.inf, np.float32)
    high, start = -low, 0
    with listening(name, field) as reader:
        rate = reader.sample_rate
        n_fft = 1 << min(max(math.ceil(math.log2(rate * _WINDOW_SECONDS)), 7), 12)
        hop = min(max(length // columns, n_fft // 16), n_fft // 2)
        frames = -(-length // hop)
        power = np.zeros((min(columns, frames), n_fft // 2 + 1), np.float32)
        step = max(CACHED_FRAMES // reader.channels // hop, 1) * hop
        for block in reader.blocks(step, field.span):
            waves = np.nan_to_num(block.reshape(len(block), -1).T).clip(-_LOUDEST, _LOUDEST)
            _pool(np.minimum, low, waves.min(axis=0), start, length)
            _pool(np.maximum, high, waves.max(axis=0), start, length)
            if spectrum:
                spectra = stft(waves, n_fft=n_fft, hop=hop)[..., : -(-len(block) // hop)]
                _pool(np.maximum, power, (np.abs(spectra) ** 2).max(axis=0).T, start // hop, frames)
            start += len(block)
    decibels = None
    if spectrum:
        relative = power.T / max(power.max(), 1e-12)
        decibels = 10 * np.log10(np.maximum(relative, 10 ** (-RANGE_DB / 10)))
    return Sketch(rate, length / rate, low, high, decibels)


def thinned(name: str, field: Field, rows: int, columns: int) -> tuple[int, Floats]:
    """The number of frames of probed features, and (bins, frames) of at most the given size."""
    array = load_npy(plain(name, field).stored())
    array = array if field.time_axis else array.T
    bins, frames = array.shape
    with np.errstate(over="ignore"):
        values = array[:: -(-bins // rows) or 1, :: -(-frames // columns) or 1].astype(np.float32)
    return frames, values


def _pool(extreme: np.ufunc, columns: Floats, values: NDArray[Any], start: int, total: int) -> None:
    """Fold values [start, start + len(values)) of `total` into the columns that they fall in."""
    edges = np.arange(len(columns)) * total // len(columns)
    first = np.searchsorted(edges, start, "right") - 1
    touched = slice(first, np.searchsorted(edges, start + len(values)))
    pooled = extreme.reduceat(values, np.maximum(edges[touched] - start, 0))
    extreme(columns[touched], pooled, out=columns[touched])


def stretched(values: Floats) -> Floats:
    """Values of any scale over the range of decibels that `png` shades, with NaN at the foot."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    shaded = np.interp(np.nan_to_num(values, nan=low), (low, high), (-RANGE_DB, 0))
    return shaded.astype(np.float32)


def png(decibels: Floats, height: int) -> bytes:
    """A spectrogram in 16 colours, low frequencies at the bottom."""
    rows = np.full((min(height, len(decibels)), decibels.shape[1]), -RANGE_DB, np.float32)
    _pool(np.maximum, rows, decibels, 0, len(decibels))
    shades = np.rint((rows[::-1] / RANGE_DB + 1) * 15).clip(0, 15).astype(np.uint8)
    stops = np.linspace(0, 15, len(_COLOURS))
    palette = np.stack([np.interp(range(16), stops, part) for part in np.transpose(_COLOURS)], 1)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", shades.shape[1], len(shades), 8, 3, 0, 0, 0),
        b"PLTE": palette.astype(np.uint8).tobytes(),
        b"IDAT": zlib.compress(np.pad(shades, ((0, 0), (1, 0))).tobytes()),  # 0 is "no filter".
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
