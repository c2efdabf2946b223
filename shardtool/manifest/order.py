"""Sorting and shuffling."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from xxhash import xxh3_64_intdigest

from ..sample import Sample
from .store import RowStore

Order = Literal["sort", "descending", "shuffle"]
Ranked = tuple[float, str, bytes]
"""A rank, a key and a row."""

_SECONDS_PER_FRAME = 0.01  # Matters only where samples with and without audio are mixed.


def ranked(encode: Callable[[Sample], bytes], order: Order, seed: int, sample: Sample) -> Ranked:
    return _rank(sample, order, seed), sample.key, encode(sample)


def in_order(items: Iterable[Ranked], limit: int | None) -> Iterator[bytes]:
    """The rows. Only their ranks and keys stay in memory."""
    rows, ranks, keys = RowStore(), list[float](), list[str]()
    for value, key, row in items:
        ranks.append(value)
        keys.append(key)
        rows.append(row)
    places = sorted(range(len(keys)), key=keys.__getitem__)
    places.sort(key=ranks.__getitem__)
    return map(rows.__getitem__, places[:limit])


def _rank(sample: Sample, order: Order, seed: int) -> float:
    """Samples are ordered by this, and then by key."""
    if order == "shuffle":
        return chance("shuffle", seed, sample.key)
    return seconds(sample) if order == "sort" else -seconds(sample)


def seconds(sample: Sample) -> float:
    """The duration, or what stands for it where there are only features."""
    return sample.duration or (sample.num_frames or 0) * _SECONDS_PER_FRAME


def chance(purpose: str, seed: int, name: str) -> float:
    """A number in [0, 1) that depends on nothing else, not even the Python version."""
    return (xxh3_64_intdigest(f"{purpose} {seed} {name}".encode()) >> 11) / 2**53
