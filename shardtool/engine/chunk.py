"""Chunks of samples, and the stages that they pass through."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, IntEnum
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec

from ..base import limits
from ..base.errors import DataError, ShardtoolError
from ..core.ahead import ahead, in_batches, wanted_by
from ..core.field import Field
from ..core.sample import Sample

CHUNK_BYTES = 2 * limits.MIB
"""Enough to make a stage's call cheap, and little enough to stay in the processor's cache."""

_MOST_SAMPLES = 256
_USUAL_FIELD_BYTES = 1 << 17


class Needs(IntEnum):
    """What a stage reads of its samples. Slow storage is asked for it ahead."""

    ROWS = 0
    HEADERS = 1
    CONTENT = 2
    """Any of their bytes."""
    ALL = 3
    """Every byte, read and checked before the stage begins."""


class Place(Enum):
    ANYWHERE = "with its neighbours"
    WORKERS = "on every core, or on the cluster"
    COORDINATOR = "in this process, so that it sees every sample, in order"


class Chunk:
    """Consecutive samples, with any problems and notes in their places among them."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items
        self._read: list[Field] = []

    def release(self) -> None:
        """Let go of the bytes that were read for it."""
        for field in self._read:
            field.fetched = None
        self._read.clear()

    def _take(self, sample: Sample, fetches: bool) -> int:
        """Add a sample whose bytes will be read, and return about how many those are."""
        size = 0
        self._read += sample.fields.values()
        for name, field in sample.fields.items():
            try:
                if fetches and field.span is None and field.fetch() is None:
                    field.check()  # A large field is streamed later.
            except DataError as error:
                self.items.append(sample.locate(error, name).with_traceback(None))
                return size
            except ShardtoolError as error:
                raise sample.locate(error, name) from None
            size += _USUAL_FIELD_BYTES if field.span or field.size is None else field.size
        self.items.append(sample)
        return size


class Stage(msgspec.Struct, tag=True):
    """Chunk in, chunk out. Most stages define only `each`. One for workers must be picklable."""

    needs = Needs.ROWS
    place = Place.ANYWHERE
    selects = False
    """Whether it leaves many samples out, so that later stages should not read ahead of it."""
    cost = 0.0
    """About how many seconds it takes for a second of audio. That only shares out the work."""

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        return (self.apply(chunk) for chunk in chunks)  # `map` would end at a StopIteration.

    def apply(self, chunk: Chunk) -> Chunk:
        """A DataError takes the place of its sample."""
        each, items = self.each, list[Any]()
        for item in chunk.items:
            try:
                if type(item) is not Sample or (made := each(item)) is None:
                    items.append(item)
                else:
                    items += made
            except DataError as error:
                items.append(item.locate(error).with_traceback(None))
            except ShardtoolError as error:
                raise item.locate(error) from None
        chunk.items = items
        return chunk

    def each(self, sample: Sample) -> Iterable[Any] | None:
        """Change a sample. Return what takes its place, such as notes and itself, or None."""
        return None


def through(stages: Sequence[Stage], items: Iterable[Any]) -> Iterator[Chunk]:
    """Lazily, in this process."""
    chunks, at_hand = None, -1
    for start, stage in enumerate(stages):
        if chunks is None or stage.needs > at_hand:
            stop = next((n for n in range(start, len(stages)) if stages[n].selects), len(stages))
            at_hand = max(each.needs for each in stages[start : stop + 1])
            chunks = chunked(items if chunks is None else flattened(chunks), at_hand)
        chunks = stage(chunks)
    return chunked(items, Needs.ROWS) if chunks is None else chunks


def flattened(chunks: Iterable[Chunk]) -> Iterator[Any]:
    return chain.from_iterable(chunk.items for chunk in chunks)


def chunked(items: Iterable[Any], needs: Needs, most_bytes: int = CHUNK_BYTES) -> Iterator[Chunk]:
    """Small chunks come first, for whoever wants only a few samples."""
    if needs > Needs.ROWS:
        whole = needs > Needs.HEADERS
        items = ahead(items, partial(wanted_by, whole=whole))
        items = chain.from_iterable(in_batches(items, whole))
    items, room = iter(items), 1
    while True:
        chunk, size = Chunk([]), 0
        try:
            if needs < Needs.CONTENT:
                chunk.items.extend(islice(items, room))
            else:
                for item in islice(items, room):
                    if type(item) is not Sample:
                        chunk.items.append(item)
                    elif (size := size + chunk._take(item, needs is Needs.ALL)) >= most_bytes:
                        break
        except ShardtoolError:  # Whatever is wrong with earlier samples is told first.
            yield chunk
            raise
        if not chunk.items:
            return
        last = chunk.items[-1]
        yield chunk
        # Samples from a stream come with their bytes, and probing a zip's member reads it whole.
        fields = last.fields.values() if type(last) is Sample and needs < Needs.CONTENT else ()
        held = sum(len(field.data or field.fetched or b"") for field in fields)
        room = min(2 * room, _MOST_SAMPLES, most_bytes // (held + 1) + 1)
