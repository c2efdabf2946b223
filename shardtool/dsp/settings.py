"""The settings of a short-time Fourier transform. Importing them does not load numpy."""

from dataclasses import dataclass

from ..base.errors import UsageError, whole_number

WINDOWS = ("hann", "hamming", "blackman", "blackmanharris", "bartlett", "rectangular")

MAX_N_FFT = 1 << 16
MAX_BASIS_N_FFT = 1 << 13
"""The convolutional form holds two matrices of n_fft squared."""
MAX_OVERLAP_SAMPLES = 1 << 24
"""Samples in all the frames that cover one point: n_fft * n_fft / hop."""


@dataclass(frozen=True, init=False)
class StftSettings:
    """As in `torch.stft`: `hop` defaults to `n_fft // 4` and `win_length` to `n_fft`.

    Windows are periodic, and centred in the frame when shorter than it. `center` mirrors
    `n_fft // 2` samples onto each end. `normalized` divides spectra by the root of `n_fft`.
    """

    n_fft: int
    hop: int
    win_length: int
    window: str
    center: bool
    normalized: bool

    def __init__(
        self,
        n_fft: int = 1024,
        hop: int | None = None,
        win_length: int | None = None,
        window: str = "hann",
        center: bool = True,
        normalized: bool = False,
    ) -> None:
        n_fft = whole_number("n_fft", n_fft, 2, MAX_N_FFT)
        hop = whole_number("hop", max(n_fft // 4, 1) if hop is None else hop, 1, MAX_N_FFT)
        if n_fft * n_fft > hop * MAX_OVERLAP_SAMPLES:
            raise UsageError(
                f"a hop of {hop} is below the limit for an n_fft of {n_fft}",
                remedy=f"use a hop of at least {-(-n_fft * n_fft // MAX_OVERLAP_SAMPLES)}",
            )
        if not isinstance(window, str) or window not in WINDOWS:
            raise UsageError(f"unknown window {window!r}", remedy=f"use {', '.join(WINDOWS)}")
        win_length = n_fft if win_length is None else win_length
        vars(self).update(
            n_fft=n_fft,
            hop=hop,
            win_length=whole_number("win_length", win_length, 2, n_fft),
            window=window,
            center=bool(center),
            normalized=bool(normalized),
        )

    @property
    def bins(self) -> int:
        return self.n_fft // 2 + 1

    @property
    def padding(self) -> int:
        """Samples mirrored onto each end."""
        return self.n_fft // 2 if self.center else 0

    @property
    def overlap(self) -> int:
        """The most frames that cover one sample."""
        return -(-self.n_fft // self.hop)

    @property
    def scale(self) -> float:
        """What multiplies the plain Fourier transform."""
        return float(self.n_fft**-0.5) if self.normalized else 1.0

    def count(self, length: int) -> int:
        """Frames in the transform of `length` samples."""
        return max(0, 1 + (length + 2 * self.padding - self.n_fft) // self.hop) if length else 0

    def shortest(self, count: int) -> int:
        """The least length that has `count` frames."""
        return (count - 1) * self.hop + self.n_fft - 2 * self.padding if count else 0

    def longest(self, count: int) -> int:
        """The greatest length that has `count` frames, and so the most samples past the last."""
        return self.shortest(count + 1) - 1
