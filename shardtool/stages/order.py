"""Sorting and shuffling. Workers rank and encode the samples, so the coordinator sorts bytes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import itemgetter
from struct import Struct
from typing import Literal

from xxhash import xxh3_64_intdigest

from ..core.rows import Sorter
from ..core.sample import Sample, from_json
from ..engine.chunk import Chunk, Needs, Place, Stage, chunked

Order = Literal["sort", "descending", "shuffle"]

_SECONDS_PER_FRAME = 0.01  # Matters only where samples with and without audio are mixed.
_pack = Struct(">d").pack  # Of numbers that are not negative, the bytes sort as the values do.
_REVERSED = bytes(range(255, -1, -1))


class Rank(Stage):
    order: Order
    seed: int
    encode: Callable[[Sample], bytes]

    place = Place.WORKERS

    def each(self, sample: Sample) -> tuple[tuple[bytes, bytes]]:
        if self.order == "shuffle":
            rank = _pack(chance("shuffle", self.seed, sample.key))
        else:
            rank = _pack(seconds(sample)).translate(None if self.order == "sort" else _REVERSED)
        return ((rank + sample.key.encode(), self.encode(sample)),)


class Sort(Stage):
    """By rank and then by key."""

    limit: int | None
    decodes: bool

    place = Place.COORDINATOR

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        sorter = Sorter[tuple[bytes, bytes]]()
        for chunk in chunks:
            ranked = [item for item in chunk.items if type(item) is tuple]
            sorter.extend(ranked, sum([len(row) for _, row in ranked]))
            if len(ranked) < len(chunk.items):
                yield Chunk([item for item in chunk.items if type(item) is not tuple])
        rows = map(itemgetter(1), islice(sorter, self.limit))
        yield from chunked(map(from_json, rows) if self.decodes else rows, Needs.ROWS)


def seconds(sample: Sample) -> float:
    """The duration, or what stands for it where there are only features."""
    return sample.duration or (sample.num_frames or 0) * _SECONDS_PER_FRAME


def chance(purpose: str, seed: int, name: str) -> float:
    """A number in [0, 1) that depends on nothing else, not even the Python version."""
    return (xxh3_64_intdigest(f"{purpose} {seed} {name}".encode()) >> 11) / 2**53
