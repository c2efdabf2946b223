"""Where a row of samples is cut into batches. Batch `i` is `bounds[i]` up to `bounds[i + 1]`."""

from itertools import chain

import numpy as np

from ..base.errors import DataError
from ..dsp.framing import Doubles
from .batching import Integers, fill

_BISECTIONS = 20


def cut(capacities: Integers) -> Integers:
    """The bounds of the fewest batches, each as full as it can be but for the last."""
    return np.fromiter(chain([0], map(len, fill(capacities.data, int))), np.int64).cumsum()


def costs(sizes: Doubles, bounds: Integers) -> Doubles:
    """The padded size of each batch."""
    padded: Doubles = np.maximum.reduceat(sizes, bounds[:-1]) * np.diff(bounds)
    return padded


def count_steps(bounds: Integers, ranks: int) -> int:
    """The batches that each rank gets."""
    batches, samples = len(bounds) - 1, int(bounds[-1])
    steps = -(-batches // ranks)
    if steps * ranks > samples:
        raise DataError(
            f"{ranks:,} ranks need {steps * ranks:,} batches to get {steps:,} each, "
            f"and the samples number only {samples:,}",
            remedy="use fewer ranks" + (" or larger batches" if samples >= ranks else ""),
        )
    return steps


def even_out(bounds: Integers, sizes: Doubles, capacities: Integers, ranks: int) -> Integers:
    """Bounds for a multiple of `ranks` batches.

    The steps around the emptiest batch are cut anew into smaller batches of about one cost,
    so that no rank idles while the others work.
    """
    steps = count_steps(bounds, ranks)
    missing = steps * ranks - (len(bounds) - 1)
    room = np.minimum.reduceat(capacities, bounds[:-1]).clip(1)
    emptiest = int((np.diff(bounds) / room).argmin()) // ranks
    width = 1
    while True:
        width = min(2 * width, steps)
        first = min(emptiest, steps - width) * ranks
        last = first + width * ranks - missing
        start, stop = bounds[first], bounds[last]
        if stop - start >= width * ranks:
            anew = _cut_evenly(sizes[start:stop], capacities[start:stop], width * ranks)
            return np.concatenate([bounds[:first], start + anew, bounds[last + 1 :]])


def _cut_evenly(sizes: Doubles, capacities: Integers, count: int) -> Integers:
    """Exactly `count` batches, under the lowest ceiling on their cost that allows as few."""
    bounds = cut(capacities)
    low, high = 0.0, float(costs(sizes, bounds).max())
    for _ in range(_BISECTIONS):
        ceiling = (low + high) / 2
        trial = cut(np.minimum(capacities, ceiling // sizes).astype(np.int64))
        if len(trial) - 1 <= count:
            bounds, high = trial, ceiling
        else:
            low = ceiling
    while len(bounds) - 1 < count:
        dearest = int((costs(sizes, bounds) * (np.diff(bounds) > 1)).argmax())
        bounds = np.insert(bounds, dearest + 1, (bounds[dearest] + bounds[dearest + 1]) // 2)
    # Filling leaves the last batch short, so each batch in turn hands samples on to the next.
    for place in range(count - 1, 0, -1):
        start, middle, stop = bounds[place - 1 : place + 2]
        while middle - 1 > start and capacities[middle - 1 : stop].min() > stop - middle:
            grown = sizes[middle - 1 : stop].max() * (stop - middle + 1)
            if grown >= sizes[start:middle].max() * (middle - start):
                break
            middle -= 1
        bounds[place] = middle
    return bounds
