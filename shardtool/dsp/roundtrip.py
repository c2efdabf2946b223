"""Taking a clip of any length through the STFT and back, and measuring what changed."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import cast

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from ..base.errors import UsageError
from .framing import Floats, as_wave, not_finite, segments
from .graphs import Graphs
from .judge import Region, split
from .settings import StftSettings
from .transform import Fft, transform

TOLERANCE = 1e-5

MAX_CHANNELS = 1024
"""As many as libsndfile reads. More is a sign of time on the wrong axis."""

_SEGMENT_SAMPLES = 1 << 23
"""Bounds memory: what a channel's frames hold at once, and four times what all channels do."""

POINTS = 2048


class Profile(msgspec.Struct, frozen=True):
    """The largest absolute error over all channels, weak and lost samples included."""

    step: int
    errors: tuple[float, ...]
    """One for every `step` samples, from the first; at most `POINTS`."""
    head: tuple[float, ...]
    """One for each sample of the head."""
    tail: tuple[float, ...]
    """One for each sample of the tail, up to the clip's last."""


class Profiler:
    """Takes errors in order, and halves its resolution whenever it runs out of points."""

    def __init__(self) -> None:
        self._step = 1
        self._length = 0
        self._peaks = np.zeros(POINTS, np.float32)
        self._ends: dict[str, tuple[float, ...]] = {"head": (), "tail": ()}

    def add(self, region: str, errors: Floats) -> None:
        """`errors` is (channels, samples) and follows what was added before."""
        sizes = np.abs(errors).max(axis=0)
        if region in self._ends:
            self._ends[region] = tuple(sizes.tolist())
        start, self._length = self._length, self._length + len(sizes)
        while self._length > self._step * POINTS:
            self._peaks = np.pad(self._peaks.reshape(-1, 2).max(axis=1), (0, POINTS // 2))
            self._step *= 2
        np.maximum.at(self._peaks, np.arange(start, self._length) // self._step, sizes)

    def result(self) -> Profile:
        used = self._peaks[: -(-self._length // self._step)]
        return Profile(self._step, tuple(used.tolist()), self._ends["head"], self._ends["tail"])


class Weak(msgspec.Struct, frozen=True):
    """Samples that are measured apart from the rest."""

    count: int = 0
    """Per channel."""
    max_error: float = 0.0


class RoundTrip(msgspec.Struct, frozen=True):
    """Errors are absolute. All but `ill_conditioned` and `lost` describe the other samples."""

    num_samples: int
    head: float
    """The largest error in the first `n_fft` samples, or the first half of a short clip."""
    interior: float
    tail: float
    """The largest error in the last `n_fft` samples, or the second half of a short clip."""
    gain: float | None
    """The factor that best takes the clip to what came back; None for silence."""
    snr_db: float | None
    """None for silence, infinite when nothing changed."""
    ill_conditioned: Weak
    lost: Weak
    forward_gap: float | None = None
    """The largest difference from the FFT's spectra, as a share of their peak."""
    inverse_gap: float | None = None
    """The largest difference from the FFT's inverse of those, as a share of the clip's peak."""
    profile: Profile | None = None

    @property
    def max_error(self) -> float:
        """The largest error but for rounding in ill-conditioned samples. Lost ones do count."""
        return max(self.head, self.interior, self.tail, self.lost.max_error)

    def ok(self, tolerance: float = TOLERANCE) -> bool:
        return max(self.max_error, self.forward_gap or 0, self.inverse_gap or 0) <= tolerance


def round_trip(
    blocks: Iterable[ArrayLike],
    settings: StftSettings,
    method: str | Graphs = "fft",
    *,
    profile: bool = False,
) -> RoundTrip:
    """Measure one clip, given as an array or as consecutive blocks, in bounded memory.

    A block is floats of shape (samples,) or (channels, samples). `method` is "fft", "conv" or a
    `Graphs`; the last two are also compared with the FFT. A long clip goes through in segments
    that overlap by more than a frame, so each sample meets the frames it would in one piece.
    Graphs that take no length are measured on as much of the clip as they return.
    """
    meter = _Meter(settings, method, profile)
    rest = map(_as_channels, [blocks] if isinstance(blocks, np.ndarray) else blocks)
    first = next(rest, np.zeros((1, 0), np.float32))
    waves = chain([first], rest)
    hops = _SEGMENT_SAMPLES // max(settings.n_fft, 4 * settings.hop * len(first))
    margin = settings.overlap * settings.hop
    step = max(hops * settings.hop, 2 * margin)
    size = step + 2 * margin
    is_whole = isinstance(blocks, np.ndarray) and first.shape[1] <= size  # This saves a copy.
    pieces = [(np.ascontiguousarray(first), True)] if is_whole else segments(waves, size, step)
    with np.errstate(all="ignore"):  # Values that are not finite are reported, not warned of.
        for index, (segment, last) in enumerate(pieces):
            meter.add(segment, margin if index else 0, 0 if last else margin)
    return meter.result()


def _as_channels(block: ArrayLike) -> Floats:
    wave = np.atleast_2d(as_wave(block))
    if wave.ndim > 2 or not 0 < len(wave) <= MAX_CHANNELS:
        raise UsageError(
            f"a block of shape {wave.shape} is not (channels, samples) with 1 to {MAX_CHANNELS} "
            "channels",
            remedy="put time on the last axis",
        )
    return wave


class _Meter:
    """Running peaks and sums over the segments of one clip."""

    def __init__(self, settings: StftSettings, method: str | Graphs, profile: bool) -> None:
        self._settings = settings
        self._fft = cast(Fft, transform(settings, "fft"))
        self._method = transform(settings, method) if isinstance(method, str) else method
        if self._method.settings != settings:
            raise UsageError(
                "the graphs were loaded with other settings", remedy="pass `graphs.settings`"
            )
        self._compared = method != "fft"
        self._graphs = method if isinstance(method, Graphs) else None
        self._profiler = Profiler() if profile else None
        self._peaks: defaultdict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()
        self._signal = self._noise = self._cross = 0.0

    def add(self, segment: Floats, before: int, after: int) -> None:
        """Measure `segment` but for the margins that belong to its neighbours."""
        if self._graphs:
            length = self._graphs.returned(segment.shape[1])
            segment, after = segment[:, :length], after and after - (segment.shape[1] - length)
        regions = list(split(self._settings, segment.shape[1], before, after))
        errors = [self._measure(wave, regions) for wave in segment]
        # The audio is searched only once something is amiss, which may also be the method's fault.
        amiss = not math.isfinite(self._signal + sum(self._peaks.values()))
        if amiss and not math.isfinite(np.vdot(segment, segment)):
            raise not_finite("audio")
        for region in regions:
            self._counts["all"] += region.span.stop - region.span.start
            for kind, mask in region.weak.items():
                self._counts[kind] += int(mask.sum())
            if self._profiler:
                self._profiler.add(region.name, np.stack([e[region.span] for e in errors]))

    def _measure(self, wave: Floats, regions: list[Region]) -> Floats:
        if self._compared and self._settings.count(len(wave)):
            errors = self._compare(wave, regions) - wave
        else:
            errors = self._fft.there_and_back(wave)
            errors -= wave
        for region in regions:
            for kind, mask in region.weak.items():
                self._raise_peak(kind, errors[region.span][mask])
            signal, noise = region.sound(wave), region.sound(errors)
            self._raise_peak(region.name, noise)
            self._signal += float(signal @ signal)
            self._noise += float(noise @ noise)
            self._cross += float(signal @ noise)
        return errors

    def _compare(self, wave: Floats, regions: list[Region]) -> Floats:
        """Note how far the method is from the FFT each way, and return its own round trip."""
        spectra, expected = self._method.forward(wave), self._fft.forward(wave)
        self._raise_peak("spectra", np.abs(expected))
        self._raise_peak("forward", np.abs(spectra - expected))
        gaps = self._method.inverse(expected, len(wave)) - self._fft.inverse(expected, len(wave))
        self._raise_peak("wave", wave)
        for region in regions:
            self._raise_peak("inverse", region.sound(gaps))
        return self._method.inverse(spectra, len(wave))

    def _raise_peak(self, name: str, values: Floats) -> None:
        peak = float(max(values.max(initial=0), -values.min(initial=0)))
        self._peaks[name] = max(self._peaks[name], math.inf if math.isnan(peak) else peak)

    def _gap(self, name: str, reference: str) -> float | None:
        return self._peaks[name] / (self._peaks[reference] or 1) if self._compared else None

    def result(self) -> RoundTrip:
        gain = snr_db = None
        if self._signal and math.isfinite(self._noise):
            gain = 1 + self._cross / self._signal
            snr_db = 10 * math.log10(self._signal / self._noise) if self._noise else math.inf
        has_forward = self._graphs is None or self._graphs.has_forward
        return RoundTrip(
            num_samples=self._counts["all"],
            head=self._peaks["head"],
            interior=self._peaks["interior"],
            tail=self._peaks["tail"],
            gain=gain,
            snr_db=snr_db,
            ill_conditioned=Weak(self._counts["ill"], self._peaks["ill"]),
            lost=Weak(self._counts["lost"], self._peaks["lost"]),
            forward_gap=self._gap("forward", "spectra") if has_forward else None,
            inverse_gap=self._gap("inverse", "wave"),
            profile=self._profiler.result() if self._profiler else None,
        )
