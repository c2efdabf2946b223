"""How a recording sounds, in numbers: from one pass, in bounded memory. See docs/measures.md."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..audio.info import not_finite
from . import framing
from .framing import Floats
from .loudness import ROW, Loudness, step_of

DIGITS = {
    "peak": 6,
    "loudness": 2,
    "clipped": 6,
    "dc_offset": 6,
    "bandwidth": -1,
    "snr": 1,
    "leading_silence": 3,
    "trailing_silence": 3,
}
"""The measures, and the decimals to which each is rounded."""

_PART_STEPS = 5 * ROW
"""Whole rows and steps at any rate, as `Loudness` needs."""
_ENORMOUS = 2.0**32
"""Floats on the scale of 32-bit integers are still measured."""
_SILENT = 3e-11
"""The power, -105 dB, below which lie digital silence and what a lossy codec makes of it."""


def measures(blocks: Iterable[Floats], sample_rate: int) -> dict[str, float | None]:
    """Every measure of audio in blocks shaped (N,) or (N, C). None where one has no value."""
    meter, levels, spectrum = Loudness(sample_rate), _Levels(sample_rate), _Spectrum(sample_rate)
    sides: list[_Side] = []
    sums = np.zeros(1)
    for part, highs, lows in _parts(blocks, sample_rate):
        meter.add(part)
        levels.add(part)
        spectrum.add(part)
        sums = sums + part.sum(axis=1)
        sides = sides or [_Side(channel, sign) for sign in (1, -1) for channel in range(len(part))]
        for side, peak in zip(sides, [*highs, *-lows], strict=True):
            side.add(part, float(peak))
    if not (length := levels.length):
        return dict.fromkeys(DIGITS)
    means, snr = (sums / length).tolist(), levels.snr()
    clipped = sum(
        side.clipped(mean, snr is None) for side, mean in zip(sides, 2 * means, strict=True)
    )
    leading, trailing = levels.silence()
    found = {
        "peak": max(side.peak for side in sides),
        "loudness": meter.result(),
        "clipped": clipped / (length * len(means)),
        "dc_offset": max(means, key=abs),
        "bandwidth": spectrum.bandwidth(),
        "snr": snr,
        "leading_silence": leading,
        "trailing_silence": trailing,
    }
    # Adding zero turns -0.0 into 0.0.
    return {n: None if v is None else round(float(v), DIGITS[n]) + 0.0 for n, v in found.items()}


def loudness(blocks: Iterable[Floats], sample_rate: int) -> float | None:
    """`loudness` alone, and not rounded."""
    meter = Loudness(sample_rate)
    for part, _, _ in _parts(blocks, sample_rate):
        meter.add(part)
    return meter.result()


def silence(blocks: Iterable[Floats], sample_rate: int) -> tuple[float | None, float | None]:
    """`leading_silence` and `trailing_silence` alone, and not rounded."""
    levels = _Levels(sample_rate)
    for part, _, _ in _parts(blocks, sample_rate):
        levels.add(part)
    return levels.silence()


def _parts(blocks: Iterable[Floats], rate: int) -> Iterator[tuple[Floats, Floats, Floats]]:
    """(channels, samples) of 16 s however the blocks were cut, with each channel's max and min."""
    size = _PART_STEPS * step_of(rate)
    waves = (np.atleast_2d(framing.as_wave(block).T) for block in blocks if len(block))
    for view, _ in framing.segments(waves, size, size):
        part = np.ascontiguousarray(view)
        highs, lows = part.max(axis=1), part.min(axis=1)
        if not (peak := max(highs.max(), -lows.min())) <= _ENORMOUS:
            raise framing.not_finite("audio") if math.isfinite(peak) else not_finite()
        yield part, highs, lows


class _Levels:
    """Silence and noise, from the power of every 10 ms. Levels are tenths of a dB above silence."""

    _COUNT = 3200
    _NOISE_FRAMES = 5
    _SOUND_FRAMES = 3
    """Anything shorter is a click."""

    def __init__(self, rate: int) -> None:
        self.length = 0
        self._rate, self._frame = rate, max(rate // 100, 2)
        self._recent = np.zeros(0, np.float32)
        self._counts = np.zeros(self._COUNT, np.intp)
        self._power = 0.0
        """The count by level, and the summed power, of stretches without digital silence."""
        self._starts, self._ends = np.full(self._COUNT, np.inf), np.zeros(self._COUNT)
        """Where a sound of each level first began, and where one last ended."""

    def add(self, part: Floats) -> None:
        size, start = self._frame, self.length - len(self._recent) * self._frame
        self.length += part.shape[1]
        frames = part[:, : part.shape[1] // size * size].reshape(len(part), -1, size)
        with framing.by_rows():
            ac = frames - (frames @ np.ones(size, np.float32) / size)[..., None]  # Without DC.
        powers = np.concatenate([self._recent, np.vecdot(ac, ac).mean(axis=0) / size])
        self._recent = powers[1 - self._NOISE_FRAMES :]

        held = _runs(powers, self._SOUND_FRAMES).min(axis=0)
        levels, starts = self._levels(held), start + size * np.arange(len(held), dtype=float)
        ends = starts + size * self._SOUND_FRAMES
        ends[-1:] = self.length  # What is left of a frame goes with the one before.
        np.minimum.at(self._starts, levels, starts)
        np.maximum.at(self._ends, levels, ends)

        runs = _runs(powers, self._NOISE_FRAMES)
        stretches = runs.mean(axis=0)[runs.min(axis=0) > _SILENT]
        self._counts += np.bincount(self._levels(stretches), minlength=self._COUNT)
        self._power += float(stretches.sum())

    def snr(self) -> float | None:
        if (count := int(self._counts.sum())) < 36:  # The stretches in 0.4 s.
            return None
        noise = _SILENT * 10 ** (self._noise() / 100)
        ratio = self._power / count / noise - 1
        # Steady noise alone wavers this much, and a steady tone cannot be told from it.
        return 10 * math.log10(ratio) if ratio > 0.25 else None

    def silence(self) -> tuple[float | None, float | None]:
        if not (heard := np.flatnonzero(self._ends)).size:
            return None, None
        if not (loudest := int(heard[-1])):
            return self.length / self._rate, self.length / self._rate
        # Sound is within 40 dB of the loudest and 8 dB above the noise, or else within 10 dB.
        least = max(loudest - 400, min(self._noise() + 80, loudest - 100), 1)
        start, end = float(self._starts[least:].min()), float(self._ends[least:].max())
        return start / self._rate, (self.length - end) / self._rate

    def _noise(self) -> int:
        """The level that the quietest twentieth stays under."""
        below = self._counts.cumsum()
        return int(below.searchsorted(below[-1] / 20))

    @staticmethod
    def _levels(powers: Floats) -> NDArray[np.intp]:
        return np.asarray(np.rint(100 * np.log10(np.maximum(powers / _SILENT, 1))), np.intp)


def _runs(values: Floats, length: int) -> Floats:
    """(length, runs): every run of neighbours as a column."""
    count = max(len(values) - length + 1, 0)
    return np.array([values[first : first + count] for first in range(length)])


class _Side:
    """Clipping in one channel, above or below zero: samples that pile up near the extreme."""

    _OCTAVE = 1024
    _BINS = 1792
    """So many to a doubling, and in all: they reach down to 0.3 of the peak."""
    _WIDTH, _START = np.array(
        [
            (width, start)
            for width in (1, 2, 4, 8, 16, 32, 64, 96, 128, 192, 256, 384)
            for start in range(0, min(16 * width, 1024), -(-width // 4))
        ]
    ).T
    _EDGES = _START + _WIDTH * np.arange(4)[:, None]
    """Of each range of bins in which a pile is looked for, and of the two below it."""

    def __init__(self, channel: int, sign: int) -> None:
        self.peak = 0.0
        self._channel, self._sign = channel, sign
        self._top = -(1 << 20)
        self._counts = np.zeros(self._BINS, np.intp)
        """Of samples by their logarithm, from the `_top` down."""

    def add(self, part: Floats, peak: float) -> None:
        self.peak = max(self.peak, peak)
        if self.peak**2 < _SILENT:
            return
        least, wave = self.peak / 2 ** (self._BINS / self._OCTAVE), part[self._channel]
        near = wave[wave > least] if self._sign > 0 else -wave[wave < -least]
        bins = np.floor(self._OCTAVE * np.log2(near)).astype(np.intp)
        top = int(bins.max(initial=self._top))
        counts = np.bincount(top - bins, minlength=self._BINS)[: self._BINS]
        earlier = counts[top - self._top :]
        earlier += self._counts[: len(earlier)]
        self._top, self._counts = top, counts

    def clipped(self, mean: float, is_steady: bool) -> int:
        """How many samples are in the clearest pile or beyond it.

        `mean` is the channel's. A steady sound may be a tone, so only flat tops count there.
        """
        counts = self._counts
        if 0 < (offset := self._sign * mean) < self.peak:  # Pauses pile up there: stay clear of it.
            least = offset + (self.peak - offset) / 3
            counts = counts[: int(self._OCTAVE * math.log2(self.peak / least))]
        # Empty bins are dropped, or each step of coarsely quantised audio would be a pile.
        total = np.concatenate([[0], counts[counts > 0].cumsum()])
        above, through, beyond, last = total.take(self._EDGES, mode="clip")
        inside, below, further = through - above, beyond - through, last - beyond
        # A pile that a codec has smeared is low, but a valley parts it from the rest. The crests
        # of a tone pile up 2.4 times as high as what is below, and that goes on falling.
        in_valley = further * 2 ** (self._WIDTH / self._OCTAVE) > 0.92 * below
        is_smeared = self._WIDTH >= 32
        ratio = np.where(is_smeared, np.where(in_valley, 1.3, 2.7), 5)
        excess = inside - ratio * below - 3 * np.sqrt(inside)  # Less what chance would give.
        is_cut_off = self._EDGES[2] >= len(total)
        is_crest = is_smeared & (is_steady | (self._START == 0))  # Smearing leaves a thin tail.
        excess[(above > inside / 2) | is_cut_off | is_crest] = 0
        best = excess.argmax()
        return int(through[best] - below[best] // 2) if excess[best] > 0 else 0


class _Spectrum:
    """The mean spectrum of frames of about 32 ms, spread evenly over each part."""

    _FRAMES = 64

    def __init__(self, rate: int) -> None:
        self._rate, self._size = rate, max(2 ** round(math.log2(rate * 0.032)), 64)
        self._energy = np.zeros(self._size // 2 + 1)
        self._length = 0

    def add(self, part: Floats) -> None:
        size, length = self._size, part.shape[1]
        if length < 2 * size:
            return
        self._length += length
        for wave in part:
            frames = framing.frames(wave, size, max(length // self._FRAMES, size // 2))
            # With a norm, numpy stays in float32.
            pairs = np.fft.rfft(frames * _window(size), norm="ortho").view(np.float32)
            squares = np.einsum("ij,ij->j", pairs, pairs).astype(float)
            self._energy += (squares[::2] + squares[1::2]) * (length / len(frames))

    def bandwidth(self) -> float | None:
        energy = self._energy.copy()
        energy[:4] = 0  # DC leaks this far.
        if energy.mean() <= self._length * _SILENT:
            return None
        # In dB under the strongest bin: the most that there is at each frequency or above it.
        ceiling = 10 * np.log10(np.maximum.accumulate(energy[::-1])[::-1] / energy.max() + 1e-9)
        bins = np.arange(len(ceiling))
        later = ceiling.take(bins + bins // 6 + 4, mode="clip")
        # The first cliff counts, as a codec may cut off the faint noise above it once more.
        cliffs = ceiling[(ceiling - later > 20) & (later < -50)]
        least = cliffs[0] - 15 if cliffs.size else -85
        return int(np.count_nonzero(ceiling[1:] > least)) * self._rate / self._size


@lru_cache(maxsize=16)
def _window(size: int) -> Floats:
    """Its leakage is 92 dB down, which leaves an empty band empty."""
    return framing.periodic("blackmanharris", size).astype(np.float32)
