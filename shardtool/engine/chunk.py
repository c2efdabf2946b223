"""Chunks of samples, and the stages that they pass through."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, IntEnum
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec

from ..base import limits
from ..base.errors import DataError, ShardtoolError
from ..base.tasks import drain, errors_last
from ..core.ahead import ahead, wanted_by
from ..core.field import Field
from ..core.roles import probed_of
from ..core.sample import Sample
from ..core.together import fetch_together

CHUNK_BYTES = limits.MIB // 2
"""Enough to make a stage's call cheap, and little enough to stay in the processor's cache."""

_MOST_SAMPLES = 256
_MOST_TOGETHER = 48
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
        self._read += (fields := sample.fields.values())
        self.items.append(_fetched(sample) if fetches else sample)
        size = 0
        for field in fields:
            size += _USUAL_FIELD_BYTES if field.span or field.size is None else field.size
        return size

    def _fetch_together(self, whole: bool) -> bool:
        """Read all of its bytes, or else what probing will. False unless they are small."""
        samples = [item for item in self.items if type(item) is Sample]
        if whole:
            fields = self._read = [field for s in samples for field in s.fields.values()]
        else:
            unknown = [sample.fields for sample in samples if sample.num_frames is None]
            fields = [each[name] for each in unknown for name in probed_of(tuple(each))]
        return not samples or fetch_together([f for f in fields if f.data is None], whole)


def _fetched(sample: Sample) -> Sample | DataError:
    for name, field in sample.fields.items():
        try:
            if field.span is None and field.fetch() is None:
                field.check()  # A large field is streamed later.
        except DataError as error:
            return sample.locate(error, name).with_traceback(None)
        except ShardtoolError as error:
            raise sample.locate(error, name) from None
    return sample


class Stage(msgspec.Struct, tag=True):
    """Chunk in, chunk out. Most stages define only `each`. One for workers must be picklable."""

    needs = Needs.ROWS
    place = Place.ANYWHERE
    selects = False
    """Whether it leaves many samples out, so that later stages should not read ahead of it."""
    is_prompt = False
    """Whether it gets each item as soon as that is there, and so in a chunk of its own."""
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
    chunks: Iterator[Chunk] | None = None
    at_hand = -1
    for start, stage in enumerate(stages):
        if chunks is None and stage.is_prompt:
            chunks, at_hand = (Chunk([item]) for item in items), Needs.ROWS
        elif chunks is None or stage.needs > at_hand:
            stop = next((n for n in range(start, len(stages)) if stages[n].selects), len(stages))
            at_hand = max(each.needs for each in stages[start : stop + 1])
            chunks = chunked(items if chunks is None else flattened(chunks), at_hand)
        chunks = stage(chunks)
    return chunked(items, Needs.ROWS) if chunks is None else chunks


def flattened(chunks: Iterable[Chunk]) -> Iterator[Any]:
    return chain.from_iterable(chunk.items for chunk in chunks)


def chunked(items: Iterable[Any], needs: Needs, most_bytes: int = CHUNK_BYTES) -> Iterator[Chunk]:
    """Small chunks come first, for whoever wants only a few samples.

    Each chunk's bytes are fetched together until that first fails, as it does for large files.
    """
    whole, room = needs > Needs.HEADERS, 1
    with errors_last(ahead(items, partial(wanted_by, whole=whole)) if needs else items) as items:
        while needs and (chunk := Chunk(list(islice(items, room)))).items:
            if not chunk._fetch_together(whole):
                items = chain(drain(deque(chunk.items)), items)
                break
            yield chunk
            room = min(2 * room, _MOST_TOGETHER)
        yield from _by_bytes(items, needs, most_bytes) if whole else _by_count(items, most_bytes)


def _by_count(items: Iterator[Any], most_bytes: int) -> Iterator[Chunk]:
    room, are_held = 1, False
    while some := list(
        _within(most_bytes, islice(items, room)) if are_held else islice(items, room)
    ):
        # Samples from a stream come with their bytes, and probing a zip's member reads it whole.
        if type(some[-1]) is Sample and (main := some[-1].main_field):
            are_held |= bool(main.data or main.compression)
        yield Chunk(some)
        room = min(2 * room, _MOST_SAMPLES)


def _within(most_bytes: int, items: Iterator[Any]) -> Iterator[Any]:
    for item in items:
        fields = item.fields.values() if type(item) is Sample else ()
        most_bytes -= sum(field.size or 0 for field in fields)
        yield item
        if most_bytes <= 0:
            return


def _by_bytes(items: Iterator[Any], needs: Needs, most_bytes: int) -> Iterator[Chunk]:
    room, fetches = 1, needs is Needs.ALL
    while True:
        chunk, size = Chunk([]), 0
        try:
            for item in islice(items, room):
                if type(item) is not Sample:
                    chunk.items.append(item)
                elif (size := size + chunk._take(item, fetches)) >= most_bytes:
                    break
        except ShardtoolError:  # Whatever is wrong with earlier samples is told first.
            yield chunk
            raise
        if not chunk.items:
            return
        yield chunk
        room = min(2 * room, _MOST_SAMPLES)
