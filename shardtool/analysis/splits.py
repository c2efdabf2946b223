"""For jobs that make one result of all the samples, whichever split each is in."""

from collections.abc import Callable, Iterator
from functools import partial

from ..dataset import Dataset
from ..notes import Note
from ..sample import Sample
from ..workers import R


def map_as_one(dataset: Dataset, function: Callable[[Sample], R], *, content: bool) -> Iterator[R]:
    """`dataset.map`, with a note if it mixes splits: held-out data is seldom meant to be there."""
    splits = set()
    for split, result in dataset.map(partial(_with_split, function), content=content):
        splits.add(split)
        yield result
    if len(splits) > 1:
        dataset.notes.add(Note("several splits are taken as one; choose with --where split=NAME"))


def _with_split(function: Callable[[Sample], R], sample: Sample) -> tuple[str | None, R]:
    return sample.split, function(sample)
