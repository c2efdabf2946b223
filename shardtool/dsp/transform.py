"""The STFT and its inverse on one channel, block by block, by FFT or by convolution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..base.errors import UsageError
from . import envelope
from .framing import BLOCK_SAMPLES, Floats, Spectra, by_rows, frames, in_hops, stft_window
from .settings import MAX_BASIS_N_FFT, StftSettings


class _Blockwise(ABC):
    """All but what happens to a frame: padding, framing, overlap-add and the envelope."""

    def __init__(self, settings: StftSettings, synthesis_window: Floats) -> None:
        self.settings = settings
        self._block = max(BLOCK_SAMPLES // max(settings.n_fft, settings.hop), settings.overlap)
        # Dividing the window by the steady envelope leaves only the ends to put right.
        window = in_hops(synthesis_window.astype(np.float64), settings.hop)
        self._weights = (window * envelope.reciprocal(envelope.steady(settings))).astype(np.float32)

    @abstractmethod
    def _to_spectra(self, block: Floats) -> Spectra:
        """(frames, n_fft) to (frames, bins)."""

    @abstractmethod
    def _to_frames(self, block: Spectra, out: Floats) -> None:
        """(frames, bins) to (frames, n_fft), short of the synthesis window."""

    def forward(self, wave: Floats) -> Spectra:
        framed = self._frames(wave)
        spectra = np.empty((len(framed), self.settings.bins), np.complex64)
        with by_rows():
            for block in self._blocks(len(framed)):
                spectra[block] = self._to_spectra(framed[block])
        return spectra.T

    def inverse(self, spectra: Spectra, length: int) -> Floats:
        return self._synthesise(spectra.T, self._to_frames, length)

    def _blocks(self, count: int) -> Iterator[slice]:
        return (slice(at, min(at + self._block, count)) for at in range(0, count, self._block))

    def _frames(self, wave: Floats) -> Floats:
        settings = self.settings
        if not settings.count(len(wave)):
            return np.empty((0, settings.n_fft), np.float32)
        return frames(_mirror(wave, settings.padding), settings.n_fft, settings.hop)

    def _synthesise(
        self, rows: NDArray[Any], to_frames: Callable[[Any, Floats], None], length: int
    ) -> Floats:
        """Overlap-add the frames that `to_frames` makes of `rows`."""
        settings, count = self.settings, len(rows)
        lead, stop = settings.overlap - 1, settings.padding + length
        hops = np.empty((max(count + lead, -(-stop // settings.hop)), settings.hop), np.float32)
        adder = _OverlapAdder(self._weights, settings.n_fft, min(count, self._block))
        for block in self._blocks(count):
            to_frames(rows[block], adder.slots[: block.stop - block.start])
            adder.add(hops[block])
        adder.finish(hops[count : count + lead])
        hops[count + lead :] = 0
        head, tail = _end_gains(settings, min(count, settings.overlap))
        hops[:lead] *= head
        hops[count + lead - len(tail) : count + lead] *= tail
        return hops.ravel()[settings.padding : stop]


def _mirror(wave: Floats, width: int) -> Floats:
    """Reflect `width` samples onto each end of a mono `wave`, to and fro if it is short."""
    if len(wave) <= width:
        return np.pad(wave, width, mode="reflect")
    return np.concatenate([wave[width:0:-1], wave, wave[-2 : -2 - width : -1]])


class _OverlapAdder:
    """Sums weighted frames a hop apart, a block of up to `capacity` frames at a time.

    `weights` is one frame `in_hops`. Write a block's frames to `slots`, then call `add`.
    """

    def __init__(self, weights: Floats, size: int, capacity: int) -> None:
        overlap, hop = weights.shape
        self._weights = weights
        self._lead = overlap - 1
        # The frames that reach into a block are kept in front of it.
        self._frames = np.empty((self._lead + max(capacity, self._lead), overlap * hop), np.float32)
        self._frames[: self._lead] = 0
        self._frames[:, size:] = 0
        self.slots = self._frames[self._lead :, :size]
        # Hop t of the sum takes hop k of frame t - k, so a view along diagonals lines them up.
        row, item = self._frames.strides
        self._diagonals: Floats = np.ndarray(
            (len(self.slots), overlap, hop),
            np.float32,
            self._frames,
            offset=self._lead * row,
            strides=(row, hop * item - row, item),
        )

    def add(self, out: Floats) -> None:
        """Fill `out` (frames, hop) with the hops at which the frames in `slots` start."""
        count = len(out)
        np.einsum("tkh,kh->th", self._diagonals[:count], self._weights, out=out)
        self._frames[: self._lead] = self._frames[count : count + self._lead]

    def finish(self, out: Floats) -> None:
        """Fill `out` (overlap - 1, hop) with what the last frames leave over."""
        self.slots[: self._lead] = 0
        self.add(out)


@lru_cache(maxsize=32)
def _end_gains(settings: StftSettings, count: int) -> tuple[Floats, Floats]:
    """What makes up for the frames missing before the first and after the last."""
    gains = envelope.steady(settings) * envelope.reciprocal(envelope.of_frames(settings, count))
    lead = settings.overlap - 1
    return gains[:lead].astype(np.float32), gains[max(count, lead) :].astype(np.float32)


class Fft(_Blockwise):
    def __init__(self, settings: StftSettings) -> None:
        window = stft_window(settings)
        super().__init__(settings, (window / settings.scale).astype(np.float32))
        self._window = (window * settings.scale * settings.n_fft).astype(np.float32)

    def there_and_back(self, wave: Floats) -> Floats:
        """`inverse` of `forward`, each block of spectra going back while it is in the cache."""
        with by_rows():
            return self._synthesise(self._frames(wave), self._through, len(wave))

    def _through(self, block: Floats, out: Floats) -> None:
        self._to_frames(self._to_spectra(block, scratch=out), out)

    def _to_spectra(self, block: Floats, scratch: Floats | None = None) -> Spectra:
        return scaled_rfft(np.multiply(block, self._window, out=scratch))

    def _to_frames(self, block: Spectra, out: Floats) -> None:
        np.fft.irfft(block, self.settings.n_fft, out=out)  # type: ignore[arg-type]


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


class Convolution(_Blockwise):
    """A strided convolution is frames times kernels; its transpose, the reverse and overlap-add."""

    def __init__(self, settings: StftSettings) -> None:
        kernels = bases(settings)
        super().__init__(settings, np.ones(settings.n_fft, np.float32))
        self._forward, self._inverse = kernels.forward[:, 0], kernels.inverse[:, 0]

    def _to_spectra(self, block: Floats) -> Spectra:
        real, imag = np.hsplit(np.ascontiguousarray(block) @ self._forward.T, 2)
        return join_parts(real, imag)

    def _to_frames(self, block: Spectra, out: Floats) -> None:
        np.matmul(np.hstack([block.real, block.imag]), self._inverse, out=out)


@lru_cache(maxsize=4)
def transform(settings: StftSettings, method: str) -> Fft | Convolution:
    """A transform to share: it keeps nothing between calls."""
    if method not in ("fft", "conv"):
        raise UsageError(f"unknown method {method!r}", remedy="use fft or conv")
    return Fft(settings) if method == "fft" else Convolution(settings)


def join_parts(real: Floats, imag: Floats) -> Spectra:
    spectra = np.empty(real.shape, np.complex64)
    spectra.real, spectra.imag = real, imag
    return spectra


def scaled_rfft(block: Floats) -> Spectra:
    """The spectra of rows, divided by their length. Unscaled, numpy would work in float64."""
    return np.fft.rfft(block, norm="forward").astype(np.complex64, copy=False)
