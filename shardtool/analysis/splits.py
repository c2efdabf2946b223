"""For jobs that make one result of all the samples: held-out data must not slip into it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from ..dataset import Dataset
from ..errors import UsageError
from ..manifest.select import split_names
from ..sample import Sample
from ..workers import R


def map_as_one(dataset: Dataset, function: Callable[[Sample], R], *, content: bool) -> Iterator[R]:
    """`dataset.map`, unless it would merge splits that the user has not asked to merge."""
    return _unmixed(dataset, dataset.map(partial(_with_split, function), content=content))


def one_split(dataset: Dataset, samples: Iterable[Sample]) -> Iterator[Sample]:
    """The same check, for samples that came from the dataset."""
    return _unmixed(dataset, ((sample.split, sample) for sample in samples))


def _unmixed(dataset: Dataset, results: Iterable[tuple[str | None, R]]) -> Iterator[R]:
    splits, may_merge = set[str | None](), dataset.may_merge_splits
    if dataset.options.get("limit") and not may_merge:  # The pass may end within the first split.
        splits.update(dataset.listed_splits())
    for split, result in results:
        splits.add(split)
        if len(splits) > 1 and not may_merge:
            splits.update(dataset.listed_splits())
            example = min(filter(None, splits), key=lambda name: ("train" not in name, name))
            raise UsageError(
                f"the source has several splits: {split_names(splits)}",
                remedy=f"choose with --where split={example}, or merge them with --all-splits "
                f'(in Python, where="split={example}" or all_splits=True)',
            )
        yield result


def _with_split(function: Callable[[Sample], R], sample: Sample) -> tuple[str | None, R]:
    return sample.split, function(sample)
