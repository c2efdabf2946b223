"""The STFT as real-valued convolution kernels."""

from typing import NamedTuple

import numpy as np

from ..base.errors import UsageError
from .framing import Floats
from .settings import MAX_BASIS_N_FFT, StftSettings
from .windows import stft_window


class Bases(NamedTuple):
    """Kernels for a stride of `hop`; `np.savez(file, **bases._asdict())` stores them."""

    forward: Floats
    """(2 * bins, 1, n_fft), for a convolution: the real parts, then the imaginary parts."""
    inverse: Floats
    """(2 * bins, 1, n_fft), for a transposed convolution, whose result the envelope divides."""
    envelope: Floats
    """(1, 1, n_fft): its transposed convolution with a 1 for each frame is the envelope."""


def bases(settings: StftSettings) -> Bases:
    """The kernels, with the window and any normalisation folded in."""
    size = settings.n_fft
    if size > MAX_BASIS_N_FFT:
        raise UsageError(
            f"an n_fft of {size} is past the limit of {MAX_BASIS_N_FFT} for convolutions",
            remedy="use a smaller one, or the fft method",
        )
    window, times = stft_window(settings), np.arange(size)
    circle = np.exp(-2j * np.pi * times / size)
    forward, inverse = np.empty((2, 2, settings.bins, size), np.float32)
    for k in range(settings.bins):
        kernel = circle[k * times % size] * window
        parts = np.stack([kernel.real, kernel.imag])
        # Every bin but the first and Nyquist's also stands for its mirror image.
        copies = 1 if k in (0, size / 2) else 2
        forward[:, k] = parts * settings.scale
        inverse[:, k] = parts * (copies / size / settings.scale)
    squares = (window**2).astype(np.float32)
    return Bases(*(kernels.reshape(-1, 1, size) for kernels in (forward, inverse, squares)))
