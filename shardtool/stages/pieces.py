"""A model hears a long recording in pieces, on every core. They are the same for any number."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any

from ..base.errors import DataError
from ..core.sample import Sample
from ..core.waves import within
from ..dsp.pauses import Span
from ..engine.chunk import Chunk, Place, Stage
from ..engine.run import Task


def part_of(whole: Sample, span: Span) -> Sample:
    """Its audio alone, from one place in it to another."""
    fields = {name: copy(whole.fields[name]) for name in whole.roles.audio}
    for field in fields.values():
        field.span = within(field, *span)
    return Sample(key=whole.key, split=whole.split, fields=fields)


class Piece(Task):
    """Its items are its audio and, in a recording's last piece, the recording."""

    begins: float = 0
    """Where that audio begins, in seconds of the recording."""
    start: float = 0
    stop: float = 0
    """It answers for `start` to `stop`. The rest is context."""
    heard: Any = None
    """What the model said, or else a DataError."""


class Pieces(Stage):
    """All in seconds."""

    length: int
    before: int
    after: int

    place = Place.COORDINATOR

    def each(self, sample: Sample) -> Iterator[Piece]:
        rate, count = sample.sample_rate or 1, sample.num_samples or 0
        # The last piece takes in a rest of under a second, which might be too short to resample.
        starts = range(0, max(count // rate, 1), self.length)
        for start in starts:
            begins, is_last = max(start - self.before, 0), start == starts[-1]
            stop = count / rate if is_last else start + self.length
            part = part_of(sample, (begins * rate, min(round((stop + self.after) * rate), count)))
            yield Piece([part, sample] if is_last else [part], 1, begins, start, stop)


class Listen(Stage):
    place = Place.WORKERS

    def apply(self, chunk: Chunk) -> Chunk:
        for piece in (item for item in chunk.items if type(item) is Piece):
            try:
                piece.heard = self.hear(piece.items.pop(0), piece)
            except DataError as error:
                piece.heard = error.with_traceback(None)
        return chunk

    def hear(self, audio: Sample, piece: Piece) -> Any:
        raise NotImplementedError


def of_recordings(
    items: Iterable[Any], function: Callable[[Sample, list[Any]], Iterable[Any]]
) -> Iterator[Any]:
    """The function of each recording and of what was heard in its pieces."""
    heard = []
    for item in items:
        if type(item) is not Piece:
            yield item
            continue
        heard.append(item.heard)
        if item.items:
            problems = [each for each in heard if isinstance(each, DataError)]
            yield from problems[:1] or function(item.items[0], heard)
            heard = []
