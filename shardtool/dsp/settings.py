"""The settings of a short-time Fourier transform. Importing them does not load numpy."""

from collections.abc import Collection
from dataclasses import dataclass

from ..base.errors import UsageError, whole_number

WINDOWS = ("hann", "hamming", "blackman", "blackmanharris", "bartlett", "rectangular", "sqrt-hann")
PADS = ("center", "same", "none")

MAX_BINS = 1024
"""Of mel filters."""
MAX_N_FFT = 1 << 16
MAX_BASIS_N_FFT = 1 << 13
"""The convolutional form holds two matrices of n_fft squared."""
MAX_OVERLAP_SAMPLES = 1 << 24
"""Samples in all the frames that cover one point: n_fft * n_fft / hop."""


@dataclass(frozen=True, init=False)
class StftSettings:
    """As in `torch.stft`: `hop` defaults to `n_fft // 4` and `win_length` to `n_fft`.

    Windows are periodic, and centred in the frame when shorter than it. `pad` tells how many
    samples are mirrored onto each end: `n_fft // 2` for "center", `(n_fft - hop) // 2` for "same",
    or "none". `normalized` divides spectra by the root of `n_fft`.
    """

    n_fft: int
    hop: int
    win_length: int
    window: str
    pad: str
    normalized: bool

    def __init__(
        self,
        n_fft: int = 1024,
        hop: int | None = None,
        win_length: int | None = None,
        window: str = "hann",
        pad: str = "center",
        normalized: bool = False,
    ) -> None:
        n_fft = whole_number("n_fft", n_fft, 2, MAX_N_FFT)
        hop = whole_number("hop", max(n_fft // 4, 1) if hop is None else hop, 1, MAX_N_FFT)
        if hop < least_hop(n_fft):
            raise UsageError(
                f"a hop of {hop} is below the limit for an n_fft of {n_fft}",
                remedy=f"use a hop of at least {least_hop(n_fft)}",
            )
        if pad == "same" and hop > n_fft:
            raise UsageError(
                f"a hop of {hop} leaves frames of {n_fft} no overlap for 'same' padding",
                remedy=f"use a hop of at most {n_fft}",
            )
        win_length = n_fft if win_length is None else win_length
        vars(self).update(
            n_fft=n_fft,
            hop=hop,
            win_length=whole_number("win_length", win_length, 2, n_fft),
            window=one_of("window", window, WINDOWS),
            pad=one_of("padding", pad, PADS),
            normalized=bool(normalized),
        )

    @property
    def bins(self) -> int:
        return self.n_fft // 2 + 1

    @property
    def padding(self) -> int:
        """Samples mirrored onto each end."""
        if self.pad == "same":
            return (self.n_fft - self.hop) // 2
        return self.n_fft // 2 if self.pad == "center" else 0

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


def least_hop(n_fft: int) -> int:
    return -(-n_fft * n_fft // MAX_OVERLAP_SAMPLES)


def pad_of(center: bool, pad: str | None) -> str:
    """Torch's `center=False` is another way to say `pad="none"`."""
    if pad is None:
        return "center" if center else "none"
    if not center:
        raise UsageError("the padding is given twice", remedy="choose it with --pad alone")
    return pad


def one_of(name: str, value: str, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise UsageError(f"unknown {name} {value!r}", remedy=f"use {', '.join(known)}")
    return value
