"""Batches of a stream that is read once, in order: generators to chain.

batches(by_length(shuffled(examples("-", steps))), max_frames=12000)
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from random import Random
from typing import Any, TypeVar

from ..base.errors import DataError, whole_number
from ..dataset import Dataset, Sources, opened
from .batch import Batch, collate
from .batching import MOST, MOST_SEED, Budget, fill
from .checks import MAX_DROPPED, Checks, refuse_framing
from .example import Example, Inputs, Pipeline, Step
from .sizes import size

T = TypeVar("T")


def examples(
    source: Sources | Dataset,
    steps: Iterable[Step] = (),
    *,
    inputs: Inputs | None = None,
    seed: int = 0,
    epoch: int = 0,
    max_dropped: float = MAX_DROPPED,
    **options: Any,
) -> Iterator[Example]:
    """Each sample, read and taken through `steps`. Options are those of `shardtool.open`."""
    whole_number("the seed", seed, 0, MOST_SEED)
    whole_number("the epoch", epoch, 0, MOST)
    refuse_framing(options)
    if options.get("shuffle"):
        options["seed"] = seed
    steps = list(steps)
    dataset, pipeline = opened(source, options), Pipeline(steps, inputs)
    report = dataset.new_report()
    checks = Checks(steps, report, max_dropped)
    for sample in dataset.run([], report, unmixed=True):
        try:
            if (outline := pipeline.outline(sample)) is None:
                checks.drop(sample.key)
                continue
            example = pipeline.run(sample, seed, epoch)
        except DataError as error:
            report.reject(sample.locate(error))
        else:
            table = checks.vocabulary
            missing = None if table is None else table.missing(outline.text or "")
            checks.keep(sample.key, (outline.rate, outline.width), missing)
            checks.check_unknown(is_complete=False)
            yield example
    checks.check_unknown()
    checks.check_dropped()


def shuffled(items: Iterable[T], buffer: int = 10_000, *, seed: int = 0) -> Iterator[T]:
    """Each item in place of a random one of the `buffer` that are waiting."""
    items, random = iter(items), Random(seed)
    waiting = list(islice(items, whole_number("the buffer", buffer, 1, MOST)))
    for item in items:
        place = random.randrange(buffer)
        yield waiting[place]
        waiting[place] = item
    random.shuffle(waiting)
    yield from waiting


def by_length(examples: Iterable[Example], buffer: int = 1000) -> Iterator[Example]:
    """Shortest first within each run of `buffer` examples."""
    examples, buffer = iter(examples), whole_number("the buffer", buffer, 1, MOST)
    while run := sorted(islice(examples, buffer), key=lambda example: len(example.inputs)):
        yield from run


def batches(
    examples: Iterable[Example],
    *,
    batch_size: int | None = None,
    max_frames: int | None = None,
    max_seconds: float | None = None,
) -> Iterator[Batch]:
    """Consecutive examples, as many as fit, longest first. One that is too long goes alone."""
    budget = Budget(batch_size=batch_size, max_frames=max_frames, max_seconds=max_seconds)

    def capacity(example: Example) -> int:
        outline = example.outline()
        _, frames, seconds = size(budget, example.key, outline.frames, outline.seconds)
        return int(budget.capacity(frames, seconds))

    for group, following in pairwise(chain(fill(examples, capacity), [[]])):
        group.sort(key=lambda example: -len(example.inputs))
        yield collate(group, ends_epoch=not following)
