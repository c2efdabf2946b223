"""Kaldi's log-mel filter banks, without dither."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from ..base.errors import DataError, UsageError, whole_number
from ..base.frames import KALDI, Framing
from ..base.tasks import keep_heap
from .framing import (
    BLOCK_SAMPLES,
    Doubles,
    Floats,
    as_wave,
    by_rows,
    frames,
    not_finite,
    povey,
    segments,
)
from .transform import scaled_rfft

MAX_BINS = 1024

_INT16_SCALE = 32768
_LEAK = np.float32(1 - 0.97)
"""The share of a constant that pre-emphasis lets through."""
_LOWEST_HZ = 20
_FLOOR = np.finfo(np.float32).eps
_BINS_PER_BAND = 8
_LARGEST_PRODUCT = 1 << 18
"""Multiplications. For more, OpenBLAS wakes threads, whose spinning starves other processes."""


def fbank(wave: ArrayLike, rate: int, *, bins: int = 80, framing: Framing = KALDI) -> Floats:
    """Mono floats in [-1, 1] to float32 (frames, bins), on the scale of 16-bit samples.

    There are `framing.count(len(wave), rate)` frames: none for a clip shorter than a window.
    """
    keep_heap()  # Or page faults take longer than the arithmetic.
    parts = list(fbank_blocks([wave], rate, bins=bins, framing=framing))
    return np.concatenate(parts) if parts else np.empty((0, bins), np.float32)


def fbank_blocks(
    blocks: Iterable[ArrayLike], rate: int, *, bins: int = 80, framing: Framing = KALDI
) -> Iterator[Floats]:
    """`fbank` of a clip given as consecutive blocks, a few frames at a time, in bounded memory."""
    bins = whole_number("the number of mel bins", bins, 1, MAX_BINS)
    if not rate > 2 * _LOWEST_HZ or framing.window(rate) < 2:
        raise DataError(
            f"a sample rate of {rate} Hz is too low for filter banks with these frames",
            remedy="resample, or use longer frames",
        )
    window, shift = framing.window(rate), framing.shift(rate)
    step = max(BLOCK_SAMPLES // max(_fft_size(window), shift), 1) * shift
    waves = map(_as_mono, [blocks] if isinstance(blocks, np.ndarray) else blocks)
    # One sample short of the frame that opens the next segment.
    for segment, _ in segments(waves, step + window - 1, step):
        if framing.count(len(segment), rate):
            yield _filter_bank(rate, window, shift, bins)(segment)


def _as_mono(block: ArrayLike) -> Floats:
    wave = as_wave(block)
    if wave.ndim != 1:
        raise UsageError(
            f"filter banks need one channel, not an array of shape {wave.shape}",
            remedy="pick a channel or average them",
        )
    return wave


def _fft_size(window: int) -> int:
    return 1 << (window - 1).bit_length()


def _mel(hertz: ArrayLike) -> Doubles:
    return 1127 * np.log1p(np.asarray(hertz, np.float64) / 700)


class _FilterBank:
    def __init__(self, rate: int, window: int, shift: int, bins: int) -> None:
        self._shift, self._bins, self._size = shift, bins, _fft_size(window)
        self._window = (povey(window) * _INT16_SCALE * self._size).astype(np.float32)
        self._bands = list(_bands(rate, self._size, bins))

    def __call__(self, wave: Floats) -> Floats:
        with by_rows():
            squares = scaled_rfft(self._windowed(wave)).view(np.float32)
            np.square(squares, out=squares)
            energies = np.empty((len(squares), self._bins), np.float32)
            for inputs, outputs, weights in self._bands:
                step = _LARGEST_PRODUCT // max(weights.size, 1) or 1
                for start in range(0, len(squares), step):
                    rows = slice(start, start + step)
                    np.matmul(squares[rows, inputs], weights, out=energies[rows, outputs])
        if not np.isfinite(energies.max()):
            raise not_finite("audio")
        np.maximum(energies, _FLOOR, out=energies)
        np.log(energies, out=energies)
        return energies

    def _windowed(self, wave: Floats) -> Floats:
        """Frames with the mean removed, pre-emphasised, windowed and padded for the FFT.

        Kaldi pre-emphasises frame by frame. Doing the clip once differs only in a frame's first
        sample, where the window is 0, and turns its mean into `_LEAK` times that.
        """
        width = len(self._window)
        emphasised = np.zeros_like(wave)
        np.subtract(wave[1:], wave[:-1], out=emphasised[1:])
        emphasised[1:] += _LEAK * wave[:-1]
        means = np.einsum("tn->t", frames(wave, width, self._shift)) / width
        padded = np.zeros((len(means), self._size), np.float32)
        framed = padded[:, :width]
        np.subtract(frames(emphasised, width, self._shift), _LEAK * means[:, None], out=framed)
        framed *= self._window
        return padded


_filter_bank = lru_cache(maxsize=8)(_FilterBank)


def _bands(rate: int, size: int, bins: int) -> Iterator[tuple[slice, slice, Floats]]:
    """The mel matrix in dense pieces along its diagonal, which is all of it that is not zero.

    Each row comes twice, so that the product also adds the squares of real and imaginary parts.
    """
    mels = _mel(np.arange(size // 2) * rate / size)
    corners, spacing = np.linspace(_mel(_LOWEST_HZ), _mel(rate / 2), bins + 2, retstep=True)
    for first in range(0, bins, _BINS_PER_BAND):
        centres = corners[1:-1][first : first + _BINS_PER_BAND]
        low, high = np.searchsorted(mels, [centres[0] - spacing, centres[-1] + spacing])
        triangles = np.maximum(1 - np.abs(mels[low:high, None] - centres) / spacing, 0)
        weights = triangles.repeat(2, axis=0).astype(np.float32)
        yield slice(2 * low, 2 * high), slice(first, first + len(centres)), weights
