"""For layouts that must know every sample before they write the first."""

from collections.abc import Callable, Iterator
from functools import partial

from ...base.tasks import R, telling
from ...core.rows import RowFile
from ...core.sample import Sample, from_json, to_json
from ...dataset import Dataset
from ...engine.run import run
from ...stages.apply import Apply


class Held:
    """A dataset's samples, read once. `check` raises a DataError for one that is unfit."""

    def __init__(self, dataset: Dataset, check: Callable[[Sample], object]) -> None:
        self._workers, self._rows, self.report = dataset.workers, RowFile(), dataset.new_report()
        with telling(None):  # Progress counts what is written.
            for row in dataset.map(partial(_checked, check), content=False, report=self.report):
                self._rows.append(row)

    def __iter__(self) -> Iterator[Sample]:
        return map(from_json, self._rows)

    def map(self, function: Callable[[Sample], R]) -> Iterator[R]:
        return self.report.unless_all_bad(run(self, [Apply(function)], self._workers, self.report))


def _checked(check: Callable[[Sample], object], sample: Sample) -> bytes:
    check(sample)
    return to_json(sample)
