"""For layouts that must know every sample before they write the first."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from ..dataset import Dataset
from ..manifest.store import RowStore
from ..sample import Sample, load, shelved

R = TypeVar("R")


class Held:
    """A dataset's samples, read once. `check` raises a DataError for one that is unfit."""

    def __init__(self, dataset: Dataset, check: Callable[[Sample], object]) -> None:
        self._dataset, self._rows = dataset, RowStore()
        progress, dataset.progress = dataset.progress, None  # It counts what is written.
        try:
            for row in dataset.map(partial(_checked, check), content=False):
                self._rows.append(row)
        finally:
            dataset.progress = progress

    def __iter__(self) -> Iterator[Sample]:
        return map(load, self._rows)

    def map(self, function: Callable[[Sample], R]) -> Iterator[R]:
        return self._dataset.map_samples(function, self)


def _checked(check: Callable[[Sample], object], sample: Sample) -> bytes:
    check(sample)
    return shelved(sample)
