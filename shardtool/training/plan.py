"""Which samples share a batch, and when it comes: worked out from their sizes alone."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from math import log

import numpy as np

from ..base.errors import DataError
from ..dsp.framing import Doubles
from .batching import Budget, Integers, Schedule, fill

_MIXING = 0.02
"""Samples whose sizes differ by less than this share trade places. Half of it ends as padding."""
_BISECTIONS = 20


@dataclass(frozen=True, eq=False)
class Plan:
    """One epoch. A sample is its place in the planner's arrays."""

    samples: Integers
    bounds: Integers
    """Batch `i` is `samples[bounds[i] : bounds[i + 1]]`."""
    batches: Integers
    """Shaped (steps, ranks): which stretch of `samples` each rank gets at each step."""

    def __len__(self) -> int:
        return len(self.batches)

    def batch(self, step: int, rank: int) -> Integers:
        number = self.batches[step, rank]
        return self.samples[self.bounds[number] : self.bounds[number + 1]]


class Planner:
    """Plans any epoch, without the ones before it. The samples are given in the order of keys.

    Every rank holds its arrays, so they have 32 bits where that will do, and change in place.
    """

    def __init__(
        self, frames: Integers, seconds: Doubles, budget: Budget, schedule: Schedule
    ) -> None:
        self.schedule = schedule
        by_seconds = budget.max_seconds is not None and budget.max_frames is None
        self.sizes: Doubles = seconds if by_seconds else np.maximum(frames, 1)
        self._longest_first = np.lexsort((-seconds, -frames)).astype(np.int32)
        self._capacities = budget.capacity(frames, seconds)
        self.oversized = np.flatnonzero(self._capacities == 0)
        """The samples that exceed the budget alone."""

    def plan(self, epoch: int) -> Plan:
        order, ranks = self.schedule.order_in(epoch), self.schedule.ranks
        random = _Random(self.schedule.seed, epoch)
        if order == "bucketed":
            samples, bounds = self._bucketed(random)
        elif order == "shuffled":
            samples, bounds = self._shuffled(random)
        else:
            samples, bounds = self._fixed
        if ranks > 1:
            bounds = _even_out(bounds, self.sizes[samples], self._capacities[samples], ranks)
        numbers = np.arange(len(bounds) - 1)
        if order == "shuffled":  # In other orders, neighbours are alike already.
            numbers = _costs(self.sizes[samples], bounds).argsort(kind="stable")
        batches = numbers.reshape(-1, ranks)
        if order != "name":
            within = random.permutation(len(samples)) if order == "sorted" else self._longest_first
            samples = _arranged(samples, bounds, within)
            # Or the first rank would always get the shortest samples.
            turns = random.fractions(batches.size).reshape(batches.shape).argsort(kind="stable")
            batches = np.take_along_axis(batches, turns, axis=1)
        if order in ("bucketed", "shuffled"):
            batches = batches[random.permutation(len(batches))]
        return Plan(samples, bounds, batches)

    def steps(self, epoch: int) -> int:
        """`len(self.plan(epoch))`, at less cost."""
        order = self.schedule.order_in(epoch)
        if order == "bucketed":
            bounds = self._bucket_bounds[0]
        elif order == "shuffled":
            bounds = self._shuffled(_Random(self.schedule.seed, epoch))[1]
        else:
            bounds = self._fixed[1]
        return _count_steps(bounds, self.schedule.ranks)

    def padded(self, plan: Plan) -> float:
        """The size of all of an epoch's batches, padding included."""
        return float(_costs(self.sizes[plan.samples], plan.bounds).sum())

    @cached_property
    def _fixed(self) -> tuple[Integers, Integers]:
        by_name = self.schedule.order == "name"
        samples = np.arange(len(self.sizes)) if by_name else self.sizes.argsort(kind="stable")
        return samples.astype(np.int32), _cut(self._capacities[samples])

    def _shuffled(self, random: "_Random") -> tuple[Integers, Integers]:
        samples = random.permutation(len(self.sizes))
        return samples, _cut(self._capacities[samples])

    def _bucketed(self, random: "_Random") -> tuple[Integers, Integers]:
        """Sorted by blurred size among samples of one capacity, so the same cuts fit each epoch."""
        count = len(self.sizes)
        gap = round(log(self.sizes.max() / self.sizes.min()) / count, 3)
        blur = max(_MIXING, 2 * gap)  # A few samples lie far apart, and should mix too.
        blurred = random.fractions(count)
        blurred *= blur
        blurred += 1
        blurred *= self.sizes
        samples = np.lexsort((blurred, -self._capacities)).astype(np.int32)
        del blurred
        # The one batch that is not full falls wherever the cuts from either end meet.
        forward, backward = self._bucket_bounds
        meeting = 1 + int(random.fractions(1)[0] * (len(forward) - 1))
        return samples, np.concatenate([forward[:meeting], backward[meeting:]])

    @cached_property
    def _bucket_bounds(self) -> tuple[Integers, Integers]:
        rising = np.sort(self._capacities)
        return _cut(rising[::-1]), len(rising) - _cut(rising)[::-1]


def _arranged(samples: Integers, bounds: Integers, order: Integers) -> Integers:
    """The same batches, with the samples of each as they come in `order`."""
    count = len(samples)
    batch_of = np.empty(count, np.int32)
    batch_of[samples] = np.arange(len(bounds) - 1, dtype=np.int32).repeat(np.diff(bounds))
    # Sorting one number that holds both the batch and the place is far faster than `lexsort`.
    places = batch_of[order].astype(np.int64)
    del batch_of
    places *= count
    places += np.arange(count, dtype=np.int32)
    places.sort()
    places %= count
    return order[places]


class _Random:
    """Draws from raw bits, which unlike `Generator`'s methods no release of numpy changes."""

    def __init__(self, seed: int, epoch: int) -> None:
        self._bits = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=[epoch]))

    def fractions(self, count: int) -> Doubles:
        bits = self._bits.random_raw(count)
        bits >>= np.uint64(11)
        return np.multiply(bits, 2.0**-53, dtype=np.float64)

    def permutation(self, count: int) -> Integers:
        return self.fractions(count).argsort(kind="stable").astype(np.int32)


def _cut(capacities: Integers) -> Integers:
    """The bounds of the fewest batches, each as full as it can be but for the last."""
    return np.fromiter(chain([0], map(len, fill(capacities.data, int))), np.int64).cumsum()


def _costs(sizes: Doubles, bounds: Integers) -> Doubles:
    """The padded size of each batch."""
    padded: Doubles = np.maximum.reduceat(sizes, bounds[:-1]) * np.diff(bounds)
    return padded


def _count_steps(bounds: Integers, ranks: int) -> int:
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


def _even_out(bounds: Integers, sizes: Doubles, capacities: Integers, ranks: int) -> Integers:
    """Bounds for a multiple of `ranks` batches.

    The steps around the emptiest batch are cut anew into smaller batches of about one cost,
    so that no rank idles while the others work.
    """
    steps = _count_steps(bounds, ranks)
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
    bounds = _cut(capacities)
    low, high = 0.0, float(_costs(sizes, bounds).max())
    for _ in range(_BISECTIONS):
        ceiling = (low + high) / 2
        trial = _cut(np.minimum(capacities, ceiling // sizes).astype(np.int64))
        if len(trial) - 1 <= count:
            bounds, high = trial, ceiling
        else:
            low = ceiling
    while len(bounds) - 1 < count:
        largest = int((_costs(sizes, bounds) * (np.diff(bounds) > 1)).argmax())
        bounds = np.insert(bounds, largest + 1, (bounds[largest] + bounds[largest + 1]) // 2)
    # Filling leaves the last batch short, so each batch in turn moves samples to the next.
    for place in range(count - 1, 0, -1):
        start, middle, stop = bounds[place - 1 : place + 2]
        while middle - 1 > start and capacities[middle - 1 : stop].min() > stop - middle:
            grown = sizes[middle - 1 : stop].max() * (stop - middle + 1)
            if grown >= sizes[start:middle].max() * (middle - start):
                break
            middle -= 1
        bounds[place] = middle
    return bounds
