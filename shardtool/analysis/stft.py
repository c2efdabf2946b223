"""STFT round trips of a dataset's samples, and what they add up to."""

import math
import os
from collections.abc import Iterable
from heapq import nlargest
from typing import Any, NamedTuple

import msgspec

from ..base.errors import UsageError
from ..core.sample import Sample
from ..core.waves import blocks, is_one_block
from ..dsp.diagnose import Fault, diagnose, find_cap
from ..dsp.framing import Floats
from ..dsp.graphs import FORWARD, INVERSE, Graphs
from ..dsp.judge import judge
from ..dsp.roundtrip import TOLERANCE, RoundTrip, round_trip
from ..dsp.settings import StftSettings
from ..dsp.signals import signal
from ..dsp.transform import transform

WORST_KEPT = 5


class Checked(NamedTuple):
    key: str
    trip: RoundTrip
    ok: bool

    def row(self) -> bytes:
        """As JSON, where whatever is infinite is null."""
        trip = msgspec.structs.asdict(self.trip)
        for name in ("profile", "forward_gap", "inverse_gap"):
            if name == "profile" or trip[name] is None:
                del trip[name]
        verdict = {"key": self.key, "max_error": self.trip.max_error, "ok": self.ok}
        return msgspec.json.encode(verdict | trip)


class Checker:
    """Called with a sample, takes it there and back.

    `folder` holds a user's graphs. The method is "onnx" with those, and else "fft" by default.
    """

    def __init__(
        self,
        settings: StftSettings,
        method: str | None = None,
        *,
        folder: str | None = None,
        tolerance: float = TOLERANCE,
        profile: bool = False,
    ) -> None:
        method = method or ("fft" if folder is None else "onnx")
        if not 0 <= tolerance < math.inf:
            raise UsageError(f"the tolerance cannot be {tolerance}", remedy="use one like 1e-5")
        if folder is not None and method != "onnx":
            raise UsageError(f"graphs are for the onnx method, not for {method}")
        if method != "onnx":
            transform(settings, method)  # Refuses what is wrong now, and forked workers share it.
        self.settings, self.method, self.tolerance = settings, method, tolerance
        self.judgement = judge(settings)
        self._folder, self._profile = folder, profile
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
        return self.judgement.invertible or self.method != "onnx" or self._folder is not None

    def faults(self) -> tuple[list[Fault], int | None]:
        """What is wrong with the graphs, and for a user's with no cap, the most frames tried."""
        faults = diagnose(self.graphs, self.tolerance) if self.method == "onnx" else []
        if self._folder is None:
            return faults, None
        frames, cap = find_cap(self.graphs)
        return ([*faults, cap], None) if cap else (faults, frames)

    @property
    def graphs(self) -> Graphs:
        """Each process loads its own, as onnxruntime promises nothing across a fork."""
        process = os.getpid()
        if process not in self._graphs:
            from ..dsp.export import build_graphs

            names, folder = (FORWARD, INVERSE), self._folder
            models = {} if folder else build_graphs(self.settings)
            forward, inverse = (os.path.join(folder, n) if folder else models[n] for n in names)
            self._graphs[process] = Graphs(forward, inverse, self.settings)
        return self._graphs[process]

    def _check(self, key: str, waves: Iterable[Floats]) -> Checked:
        method = self.graphs if self.method == "onnx" else self.method
        trip = round_trip(waves, self.settings, method, profile=self._profile)
        return Checked(key, trip, trip.ok(self.tolerance))


class Summary:
    """The extremes over any number of round trips."""

    def __init__(self) -> None:
        self.count = self.failed = 0
        self.peaks: dict[str, float] = {}
        """The largest of each kind of error that was met."""
        self.gains: tuple[float, float] | None = None
        """The least and the greatest."""
        self.snr_db: float | None = None
        """The least."""
        self.worst: list[Checked] = []

    def add(self, checked: Checked) -> None:
        trip = checked.trip
        self.count += 1
        self.failed += not checked.ok
        for name, error in (
            ("head", trip.head),
            ("interior", trip.interior),
            ("tail", trip.tail),
            (
                "ill-conditioned",
                trip.ill_conditioned.max_error if trip.ill_conditioned.count else None,
            ),
            ("lost", trip.lost.max_error if trip.lost.count else None),
            ("forward", trip.forward_gap),
            ("inverse", trip.inverse_gap),
        ):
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
