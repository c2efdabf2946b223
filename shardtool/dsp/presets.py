"""The settings of a mel spectrogram, as models have them. Importing them does not load numpy."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

from ..audio.convert import MAX_RATE
from ..base.errors import DataError, UsageError, whole_number
from .settings import MAX_BINS, StftSettings, one_of

MAX_PAD_SECONDS = 3600


@dataclass(frozen=True, kw_only=True)
class MelSettings:
    """Hann-windowed frames, triangular filters on their spectra, and a logarithm."""

    mel_rate: int
    """The sample rate that the audio must have."""
    n_fft: int
    hop: int
    win_length: int | None = None
    pad: str = "center"
    bins: int = 80
    fmin: float = 0.0
    fmax: float | None = None
    """By default half the rate."""
    scale: str = "slaney"
    norm: str = "slaney"
    """Whether filters have equal areas, or with "none" equal peaks."""
    power: int = 1
    """Of the magnitudes that are filtered."""
    floor: float
    pad_to: float | None = None
    """Seconds to which each clip is filled up with silence."""
    epsilon: float = 0.0
    """Added to squared magnitudes."""
    is_whisper: bool = False
    """Whether the last frame is dropped, and the rest are limited and scaled as Whisper does."""

    def __post_init__(self) -> None:
        whole_number("the mels' sample rate", self.mel_rate, 1, MAX_RATE)
        whole_number("the number of mel bins", self.bins, 1, MAX_BINS)
        self.stft  # noqa: B018  It checks the frames.
        whole_number("the power", self.power, 1, 2)
        one_of("mel scale", self.scale, ("slaney", "htk"))
        one_of("mel norm", self.norm, ("slaney", "none"))
        _check_range("fmax", self.highest, 1, self.mel_rate / 2)
        _check_range("fmin", self.fmin, 0, self.highest - 1)
        _check_range("the floor", self.floor, 1e-37, 1)
        if self.pad_to is not None:
            _check_range("the seconds to pad to", self.pad_to, 1 / self.mel_rate, MAX_PAD_SECONDS)

    @staticmethod
    def of(preset: str, **changes: Any) -> "MelSettings":
        """A preset with some of its `SETTINGS` changed. None changes nothing."""
        for name in changes:
            one_of("mel setting", name, SETTINGS)
        changes = {name: value for name, value in changes.items() if value is not None}
        return replace(PRESETS[one_of("mel preset", preset, PRESETS)], **changes)

    @cached_property
    def stft(self) -> StftSettings:
        return StftSettings(self.n_fft, self.hop, self.win_length, pad=self.pad)

    @property
    def highest(self) -> float:
        return self.mel_rate / 2 if self.fmax is None else self.fmax

    def count(self, length: int) -> int:
        """Frames in the mels of `length` samples."""
        return max(self.stft.count(self.padded(length)) - self.is_whisper, 0)

    def padded(self, length: int) -> int:
        """The samples of a clip with its silence. One is never cut, as its text would not be."""
        if self.pad_to is None:
            return length
        if length > (padded := round(self.pad_to * self.mel_rate)):
            raise DataError(
                f"the audio is longer than the {self.pad_to:g} s that it is to be padded to",
                remedy=f"select the samples with duration<={self.pad_to:g}",
            )
        return padded

    def require_rate(self, rate: int, resample: str, change: str) -> None:
        """`resample` and `change` say the two ways out, with {} for a rate."""
        if rate != self.mel_rate:
            raise UsageError(
                f"these mels are for audio at {self.mel_rate} Hz, not at {rate} Hz",
                remedy=f"{resample.format(self.mel_rate)}, or for a model that is trained at "
                f"{rate} Hz give {change.format(rate)}",
            )


def _check_range(name: str, value: float, least: float, most: float) -> None:
    if not isinstance(value, Real) or not least <= value <= most:
        remedy = f"use a number from {least:g} to {most:g}"
        raise UsageError(f"{name} cannot be {value!r}", remedy=remedy)


SETTINGS = (
    *("mel_rate", "n_fft", "hop", "win_length", "pad", "pad_to"),
    *("bins", "fmin", "fmax", "scale", "norm", "power", "floor"),
)

PRESETS = {
    "hifigan": MelSettings(
        mel_rate=22050, n_fft=1024, hop=256, pad="same", fmax=8000.0, floor=1e-5, epsilon=1e-9
    ),
    "vocos": MelSettings(
        mel_rate=24000, n_fft=1024, hop=256, bins=100, scale="htk", norm="none", floor=1e-7
    ),
    "whisper": MelSettings(
        mel_rate=16000, n_fft=400, hop=160, power=2, floor=1e-10, is_whisper=True
    ),
}
