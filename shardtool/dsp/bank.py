"""What Kaldi's filter banks and the vocoders' mels share: mono frames in, mel bins out."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..base.errors import UsageError
from .framing import BLOCK_SAMPLES, Doubles, Floats, as_wave, not_finite, segments

_BINS_PER_BAND = 8
_LARGEST_PRODUCT = 1 << 18
"""Multiplications. For more, OpenBLAS wakes threads, whose spinning starves other processes."""


def mono_waves(blocks: Iterable[ArrayLike]) -> Iterator[Floats]:
    for block in [blocks] if isinstance(blocks, np.ndarray) else blocks:
        wave = as_wave(block)
        if wave.ndim != 1:
            raise UsageError(
                f"features need one channel, not an array of shape {wave.shape}",
                remedy="pick a channel or average them",
            )
        yield wave


def runs_of_frames(waves: Iterable[Floats], size: int, hop: int, n_fft: int) -> Iterator[Floats]:
    """Overlapping segments of a clip, such that each frame of `size` lies whole in just one."""
    step = max(BLOCK_SAMPLES // max(n_fft, hop), 1) * hop
    # One sample short of the frame that opens the next segment.
    return (run for run, _ in segments(waves, step + size - 1, step) if len(run) >= size)


class Triangles:
    """A matrix of triangular filters, as the dense pieces along its diagonal. The rest is zero.

    Its inputs lie at `places` on some axis of frequency. On that axis, filter k rises from
    `corners[k]` to a peak of `heights[k]` at the next corner, and ends at the one after.
    """

    def __init__(self, places: Doubles, corners: Doubles, heights: Doubles) -> None:
        self._bins = len(heights)
        self._bands: list[tuple[slice, slice, Floats]] = []
        for first in range(0, self._bins, _BINS_PER_BAND):
            outputs = slice(first, first + _BINS_PER_BAND)
            left, centre, right = (corners[k : k + self._bins][outputs] for k in range(3))
            inputs = slice(*np.searchsorted(places, [left[0], right[-1]]))
            at = places[inputs, None]
            shares = np.minimum((at - left) / (centre - left), (right - at) / (right - centre))
            weights = np.maximum(shares, 0) * heights[outputs]
            self._bands.append((inputs, outputs, weights.astype(np.float32)))

    def logarithms(self, spectra: Floats, floor: float) -> Floats:
        """(frames, inputs) to the natural logarithms of (frames, bins), raised to `floor` first."""
        sums = np.empty((len(spectra), self._bins), np.float32)
        for inputs, outputs, weights in self._bands:
            step = _LARGEST_PRODUCT // max(weights.size, 1) or 1
            for start in range(0, len(spectra), step):
                rows = slice(start, start + step)
                np.matmul(spectra[rows, inputs], weights, out=sums[rows, outputs])
        if not np.isfinite(sums.max()):
            raise not_finite("audio")
        np.maximum(sums, floor, out=sums)
        np.log(sums, out=sums)
        return sums
