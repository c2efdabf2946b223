"""What a batch may hold, and the order in which batches come."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import inf
from typing import Any, Literal, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..base.errors import UsageError, whole_number

T = TypeVar("T")
Integers = NDArray[np.signedinteger[Any]]
Order = Literal["bucketed", "sorted", "shuffled", "name"]

MOST = 2**31 - 1
"""Of samples in a batch, ranks, epochs and the like."""
MOST_SEED = 2**64 - 1


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits on a batch, which all hold. Frames and seconds count padding: longest times count."""

    batch_size: int | None = None
    max_frames: int | None = None
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        if (self.batch_size, self.max_frames, self.max_seconds) == (None, None, None):
            raise UsageError(
                "nothing limits a batch", remedy="give a batch size, or the most frames or seconds"
            )
        if self.batch_size is not None:
            whole_number("the batch size", self.batch_size, 1, MOST)
        if self.max_frames is not None:
            whole_number("the most frames in a batch", self.max_frames, 1, MOST)
        if self.max_seconds is not None and not 0 < self.max_seconds < inf:
            raise UsageError(f"the most seconds in a batch must be above 0, not {self.max_seconds}")

    def capacity(self, frames: ArrayLike, seconds: ArrayLike) -> Integers:
        """How many samples of each size fit in a batch: 0 if even one is too much."""
        count = np.full(np.shape(frames), self.batch_size or MOST, np.int32)
        if self.max_frames is not None:
            # A clip shorter than a window has no frames, yet takes room.
            count = np.minimum(count, self.max_frames // np.maximum(frames, 1))
        if self.max_seconds is not None:
            fit = np.floor(self.max_seconds / np.asarray(seconds))
            fit -= fit * seconds > self.max_seconds  # The quotient may have been rounded up.
            count = np.minimum(count, fit).astype(np.int32)
        return count


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How the samples of each epoch are ordered and shared out."""

    order: Order = "bucketed"
    sort_stop_epoch: int | None = None
    ranks: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.order not in (orders := get_args(Order)):
            raise UsageError(f"unknown order {self.order!r}", remedy=f"use {', '.join(orders)}")
        whole_number("the number of ranks", self.ranks, 1, MOST)
        whole_number("the seed", self.seed, 0, MOST_SEED)
        if self.sort_stop_epoch is not None:
            whole_number("the epoch at which sorting stops", self.sort_stop_epoch, 0, MOST)
            if self.order != "sorted":
                raise UsageError(
                    f"the order is {self.order}, so there is no sorting to stop",
                    remedy="ask for the order 'sorted'",
                )

    def order_in(self, epoch: int) -> Order:
        stopped = self.sort_stop_epoch is not None and epoch >= self.sort_stop_epoch
        return "shuffled" if stopped else self.order


def check_share(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise UsageError(f"{name} cannot be {value!r}", remedy="use a share from 0 to 1")
    return value


def fill(items: Iterable[T], capacity: Callable[[T], int]) -> Iterator[list[T]]:
    """Consecutive items in as few batches as their capacities allow. No batch is empty."""
    batch: list[T] = []
    room = MOST
    for item in items:
        if (own := capacity(item)) < room:
            room = own
        if len(batch) >= room and batch:
            yield batch
            batch, room = [], own
        batch.append(item)
    if batch:
        yield batch
