"""A waveform, a spectrogram or stored features at the width of a picture."""

import math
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
        for block in reader.blocks(
            max(CACHED_FRAMES // reader.channels // hop, 1) * hop, field.span
        ):
            waves = np.nan_to_num(block.reshape(len(block), -1).T).clip(-_LOUDEST, _LOUDEST)
            pool(np.minimum, low, waves.min(axis=0), start, length)
            pool(np.maximum, high, waves.max(axis=0), start, length)
            if spectrum:
                spectra = stft(waves, n_fft=n_fft, hop=hop)[..., : -(-len(block) // hop)]
                pool(np.maximum, power, (np.abs(spectra) ** 2).max(axis=0).T, start // hop, frames)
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


def pool(extreme: np.ufunc, columns: Floats, values: NDArray[Any], start: int, total: int) -> None:
    """Fold values [start, start + len(values)) of `total` into the columns that they fall in."""
    edges = np.arange(len(columns)) * total // len(columns)
    first = np.searchsorted(edges, start, "right") - 1
    touched = slice(first, np.searchsorted(edges, start + len(values)))
    pooled = extreme.reduceat(values, np.maximum(edges[touched] - start, 0))
    extreme(columns[touched], pooled, out=columns[touched])
