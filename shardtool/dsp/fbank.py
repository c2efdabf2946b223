"""Kaldi's log-mel filter banks, without dither."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from ..base.errors import DataError, whole_number
from ..base.frames import KALDI, Framing
from ..base.tasks import keep_heap
from .bank import Triangles, mono_waves, runs_of_frames
from .framing import Doubles, Floats, by_rows, frames, povey
from .settings import MAX_BINS
from .transform import scaled_rfft

_INT16_SCALE = 32768
_LEAK = np.float32(1 - 0.97)
"""The share of a constant that pre-emphasis lets through."""
_LOWEST_HZ = 20
_FLOOR = float(np.finfo(np.float32).eps)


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
    for run in runs_of_frames(mono_waves(blocks), window, shift, _fft_size(window)):
        yield _filter_bank(rate, window, shift, bins)(run)


def _fft_size(window: int) -> int:
    return 1 << (window - 1).bit_length()


def _mel(hertz: ArrayLike) -> Doubles:
    return 1127 * np.log1p(np.asarray(hertz, np.float64) / 700)


class _FilterBank:
    def __init__(self, rate: int, window: int, shift: int, bins: int) -> None:
        self._shift, self._size = shift, _fft_size(window)
        self._window = (povey(window) * _INT16_SCALE * self._size).astype(np.float32)
        # Each place comes twice, so that the filters also add the squares of the two parts.
        places = _mel(np.arange(self._size // 2) * rate / self._size).repeat(2)
        corners = np.linspace(_mel(_LOWEST_HZ), _mel(rate / 2), bins + 2)
        self._triangles = Triangles(places, corners, np.ones(bins))

    def __call__(self, wave: Floats) -> Floats:
        with by_rows():
            squares = scaled_rfft(self._windowed(wave)).view(np.float32)
            np.square(squares, out=squares)
            return self._triangles.logarithms(squares, _FLOOR)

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
