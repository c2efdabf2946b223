"""A source's batches as JSON lines, planned from its rows."""

from collections.abc import Iterator
from functools import partial
from math import isnan

import msgspec
import numpy as np

from ..base.errors import DataError
from ..core.sample import Sample
from ..dataset import Dataset
from .batching import Budget, Schedule
from .plan import Planner
from .sizes import Size, gather, size


class BatchList:
    def __init__(self, dataset: Dataset, budget: Budget, schedule: Schedule) -> None:
        self.are_stored = True
        """Whether every length is that of stored features."""
        self._keys: list[str] = []
        self._sizes = sizes = gather(self._read(dataset, budget), self._keys)[0]
        self._planner = Planner(sizes.frames, sizes.seconds, budget, schedule)
        self.samples = len(self._keys)
        self.oversized = [self._keys[place] for place in self._planner.oversized]
        """The keys of the samples that exceed the budget alone."""
        self.batches = 0
        """Listed so far."""
        self._real = self._padded = 0.0

    def _read(self, dataset: Dataset, budget: Budget) -> Iterator[Size]:
        size_of, report = partial(_size_of, budget), dataset.new_report()
        for found, is_stored in dataset.map(size_of, content=False, report=report, unmixed=True):
            self.are_stored &= is_stored
            yield found

    @property
    def waste(self) -> float:
        """The share of padding in what has been listed."""
        return max(0.0, 1 - self._real / self._padded)

    def lines(self, epochs: int) -> Iterator[bytes]:
        encode = msgspec.json.Encoder().encode
        for epoch in range(epochs):
            plan = self._planner.plan(epoch)
            self.batches += plan.batches.size
            self._real += float(self._planner.sizes.sum())
            self._padded += self._planner.padded(plan)
            keys = [self._keys[place] for place in plan.samples.tolist()]
            frames = self._sizes.frames[plan.samples].tolist()
            seconds = self._sizes.seconds[plan.samples].tolist()
            bounds = plan.bounds.tolist()
            for (step, rank), number in np.ndenumerate(plan.batches):
                part = slice(bounds[number], bounds[number + 1])
                names, lengths, times = keys[part], frames[part], seconds[part]
                line: dict[str, object] = {"epoch": epoch, "step": step, "rank": rank}
                line |= {"keys": names, "size": (count := len(names)), "frames": sum(lengths)}
                line["padded_frames"] = max(lengths) * count
                if not isnan(total := sum(times)):
                    line["seconds"] = round(total, 6)
                    line["padded_seconds"] = round(max(times) * count, 6)
                yield encode(line)


def _size_of(budget: Budget, sample: Sample) -> tuple[Size, bool]:
    if sample.num_frames is None:
        raise DataError(
            "the sample has neither audio nor features, so it has no length",
            remedy="leave it out with --skip-bad",
        )
    found = size(budget, sample.key, sample.num_frames, sample.duration)
    return found, sample.features_field is not None
