"""`stft` and `istft`, with the shapes and values of torch's, in float32."""

import sys

import numpy as np
from numpy.typing import ArrayLike

from ..base.errors import UsageError, whole_number
from .framing import Floats, Spectra, as_wave
from .judge import require_invertible
from .settings import StftSettings, pad_of
from .transform import transform


def stft(
    wave: ArrayLike,
    *,
    n_fft: int = 1024,
    hop: int | None = None,
    win_length: int | None = None,
    window: str = "hann",
    center: bool = True,
    pad: str | None = None,
    normalized: bool = False,
    method: str = "fft",
) -> Spectra:
    """Floats (..., length) to complex64 (..., n_fft // 2 + 1, frames).

    `StftSettings` describes the options and counts the frames. `method` is "fft" or "conv".
    Clips too short for torch are taken too: they are mirrored as often as it takes, and one that
    is still shorter than `n_fft` has no frames.
    """
    settings = StftSettings(n_fft, hop, win_length, window, pad_of(center, pad), normalized)
    waves, forward = as_wave(wave), transform(settings, method).forward
    if waves.ndim == 1:
        return forward(waves)
    *channels, length = waves.shape
    spectra = np.empty((*channels, settings.count(length), settings.bins), np.complex64).mT
    for channel in np.ndindex(*channels):
        spectra[channel] = forward(waves[channel])
    return spectra


def istft(
    spectra: ArrayLike,
    *,
    length: int | None = None,
    n_fft: int = 1024,
    hop: int | None = None,
    win_length: int | None = None,
    window: str = "hann",
    center: bool = True,
    pad: str | None = None,
    normalized: bool = False,
    method: str = "fft",
) -> Floats:
    """Complex (..., n_fft // 2 + 1, frames) to float32 (..., length), given the options of `stft`.

    Pass the clip's `length`: without it the result is the shortest clip with that many frames.
    A window and hop that leave gaps all along the clip are an error. Samples at the ends that no
    window covers come back as 0; `judge` says which those are.
    """
    settings = StftSettings(n_fft, hop, win_length, window, pad_of(center, pad), normalized)
    require_invertible(settings)
    array = np.asarray(spectra)
    if array.dtype.kind != "c" or array.ndim < 2 or array.shape[-2] != settings.bins:
        raise UsageError(
            f"an n_fft of {n_fft} needs complex spectra of shape (..., {settings.bins}, frames), "
            f"not {array.dtype} of shape {array.shape}",
            remedy="pass what stft returned, with the same options",
        )
    *channels, _, count = array.shape
    if length is None:
        length = settings.shortest(count)
    length = whole_number("length", length, 0, sys.maxsize)
    inverse = transform(settings, method).inverse
    waves = np.empty((*channels, length), np.float32)
    for channel in np.ndindex(*channels):
        waves[channel] = inverse(array[channel].astype(np.complex64, copy=False), length)
    return waves
