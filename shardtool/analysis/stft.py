"""STFT round trips of a dataset's samples, what they add up to, and a plot of that."""

import math
import os
from collections.abc import Iterable
from heapq import nlargest
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..base.errors import UsageError
from ..base.text import printable
from ..core.sample import Sample
from ..core.waves import blocks, is_one_block
from ..dsp.diagnose import Fault, diagnose, find_cap
from ..dsp.export import build_graphs
from ..dsp.framing import Doubles, Floats
from ..dsp.graphs import FORWARD, INVERSE, Graphs, Model
from ..dsp.judge import judge
from ..dsp.roundtrip import TOLERANCE, RoundTrip, round_trip
from ..dsp.settings import StftSettings
from ..dsp.signals import signal
from ..dsp.transform import transform
from .figures import check, drawing

ERRORS = ("head", "interior", "tail", "ill-conditioned", "lost", "forward", "inverse")
WORST_KEPT = 5
_FLOOR, _CEILING = 1e-9, 1e3
"""Where no error at all, and an infinite one, are drawn on a logarithmic axis."""


class Checked(NamedTuple):
    key: str
    trip: RoundTrip
    ok: bool

    def row(self) -> bytes:
        """As JSON, where whatever is infinite is null."""
        trip = msgspec.structs.asdict(self.trip)
        del trip["profile"]
        trip = {n: v for n, v in trip.items() if v is not None or not n.endswith("_gap")}
        verdict = {"key": self.key, "max_error": self.trip.max_error, "ok": self.ok}
        return msgspec.json.encode(verdict | trip)


class Checker:
    """Called with a sample, takes it there and back.

    `path` is a folder of a user's graphs, or the file of a lone inverse. The method is "onnx" with
    those, and else "fft" by default.
    """

    def __init__(
        self,
        settings: StftSettings,
        method: str | None = None,
        *,
        path: str | None = None,
        tolerance: float = TOLERANCE,
        profile: bool = False,
    ) -> None:
        method = method or ("fft" if path is None else "onnx")
        if not 0 <= tolerance < math.inf:
            raise UsageError(f"the tolerance cannot be {tolerance}", remedy="use one like 1e-5")
        if path is not None and method != "onnx":
            raise UsageError(f"graphs are for the onnx method, not for {method}")
        if method != "onnx":
            transform(settings, method)  # Refuses what is wrong now, and forked workers share it.
        self.settings, self.method, self.tolerance = settings, method, tolerance
        self.judgement = judge(settings)
        self._path, self._profile = path, profile
        self._graphs: dict[int, Graphs] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_graphs": {}}

    def __call__(self, sample: Sample) -> Checked:
        waves = (block.T for block in blocks(sample))
        return self._check(sample.key, next(waves) if is_one_block(sample) else waves)

    def signal(self, name: str) -> Checked:
        return self._check(name, [signal(name, self.settings)])

    @property
    def can_run(self) -> bool:
        """There are no graphs of ours for settings that cannot be inverted."""
        return self.judgement.invertible or self.method != "onnx" or self._path is not None

    def faults(self) -> tuple[list[Fault], int | None]:
        """What is wrong with the graphs, and for a user's with no cap, the most frames tried."""
        faults = diagnose(self.graphs, self.tolerance) if self.method == "onnx" else []
        if self._path is None:
            return faults, None
        frames, cap = find_cap(self.graphs)
        return ([*faults, cap], None) if cap else (faults, frames)

    @property
    def graphs(self) -> Graphs:
        """Each process loads its own, as onnxruntime promises nothing across a fork."""
        process = os.getpid()
        if process not in self._graphs:
            self._graphs[process] = Graphs(*self._models(), self.settings)
        return self._graphs[process]

    def _models(self) -> tuple[Model | None, Model]:
        if self._path is None:
            models = build_graphs(self.settings)
            return models[FORWARD], models[INVERSE]
        if not os.path.isdir(self._path):
            return None, self._path
        forward, inverse = (os.path.join(self._path, name) for name in (FORWARD, INVERSE))
        return forward if os.path.lexists(forward) else None, inverse

    def _check(self, key: str, waves: Iterable[Floats]) -> Checked:
        method = self.graphs if self.method == "onnx" else self.method
        trip = round_trip(waves, self.settings, method, profile=self._profile)
        return Checked(key, trip, trip.ok(self.tolerance))


class Summary:
    """The extremes over any number of round trips."""

    def __init__(self) -> None:
        self.count = self.failed = 0
        self.peaks: dict[str, float] = {}
        """The largest of each of the `ERRORS` that was met."""
        self.gains: tuple[float, float] | None = None
        """The least and the greatest."""
        self.snr_db: float | None = None
        """The least."""
        self.worst: list[Checked] = []

    def add(self, checked: Checked) -> None:
        trip = checked.trip
        self.count += 1
        self.failed += not checked.ok
        weak, lost = (r.max_error if r.count else None for r in (trip.ill_conditioned, trip.lost))
        errors = trip.head, trip.interior, trip.tail, weak, lost, trip.forward_gap, trip.inverse_gap
        for name, error in zip(ERRORS, errors, strict=True):
            if error is not None:
                self.peaks[name] = max(self.peaks.get(name, 0), error)
        if trip.gain is not None and trip.snr_db is not None:
            gains = (*(self.gains or ()), trip.gain)
            self.gains = min(gains), max(gains)
            self.snr_db = trip.snr_db if self.snr_db is None else min(self.snr_db, trip.snr_db)
        if len(self.worst) < WORST_KEPT or _badness(checked) > _badness(self.worst[-1]):
            self.worst = nlargest(WORST_KEPT, [*self.worst, checked], key=_badness)


def _badness(checked: Checked) -> tuple[bool, float]:
    return not checked.ok, checked.trip.max_error


class ErrorPlot:
    """Gathers the largest error at each distance from the ends of clips with profiles."""

    def __init__(self, path: str) -> None:
        check(path)
        self._path = path
        self._from_start = self._from_end = np.zeros(0)

    def add(self, checked: Checked) -> None:
        if (profile := checked.trip.profile) is not None:
            self._from_start = _larger(self._from_start, profile.head)
            self._from_end = _larger(self._from_end, profile.tail[::-1])

    def save(self, title: str, worst: Checked, tolerance: float) -> None:
        profile = worst.trip.profile
        assert profile is not None
        key = printable(worst.key)[-48:]
        with drawing(self._path, 12, 4) as figure:
            figure.suptitle(title)
            head, whole, tail = figure.subplots(1, 3, sharey=True, width_ratios=(1, 2, 1))
            _draw(head, np.arange(len(self._from_start)), self._from_start, tolerance)
            _draw(whole, np.arange(len(profile.errors)) * profile.step, profile.errors, tolerance)
            _draw(tail, -np.arange(len(self._from_end)), self._from_end, tolerance)
            head.set(title="Head, all clips", xlabel="samples from the start")
            head.set_ylabel("largest error")
            whole.set(title=f"Worst clip: {key}", xlabel="sample")
            whole.legend(loc="lower center")
            tail.set(title="Tail, all clips", xlabel="samples from the end")


def _larger(known: Doubles, errors: tuple[float, ...]) -> Doubles:
    larger = np.pad(known, (0, max(len(errors) - len(known), 0)))
    larger[: len(errors)] = np.maximum(larger[: len(errors)], errors)
    return larger


def _draw(axes: Any, places: Any, errors: Any, tolerance: float) -> None:
    axes.semilogy(places, np.nan_to_num(errors, nan=_CEILING).clip(_FLOOR, _CEILING), linewidth=0.8)
    axes.axhline(max(tolerance, _FLOOR), color="tab:red", linestyle="--", label="tolerance")
    # The usual labels are formulas, which our style turns off.
    axes.yaxis.set_major_formatter("{x:.0e}")
    axes.yaxis.set_minor_formatter("")
    axes.grid(alpha=0.3)
