"""What a user's function says of each sample: text, metadata and new fields."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any

from .. import storage
from ..base.errors import DataError, ShardtoolError
from ..base.report import EVENTS, Note
from ..base.tasks import advance
from ..core.ahead import wanted_by
from ..core.encoders import EXTENSIONS, encoded, plain
from ..core.field import NOT_FEATURES, Field
from ..core.probe import probe, replace_non_finite
from ..core.roles import METADATA, TRANSCRIPTS, extension, roles_of
from ..core.sample import Sample
from ..engine.chunk import Chunk, Place, Stage, flattened
from ..engine.run import Task
from ..sources.cells import describe
from .function import Function, FunctionError
from .order import seconds

_BATCHES_SORTED = 8
_BARE_FIELDS = frozenset(EXTENSIONS) - {"text", "transcript", "lab", "txt", "json"}
_LEFT_OUT = "sample(s) left out by the function"


class Windows(Stage):
    """A task for every few batches. Which samples share one must not depend on the workers."""

    batch_size: int

    place = Place.COORDINATOR

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        window: list[Sample] = []
        for item in flattened(chunks):
            if is_sample := isinstance(item, Sample):
                item.release()
                window.append(item)
            is_end = not (is_sample or isinstance(item, EVENTS))
            if window and (is_end or len(window) == self.batch_size * _BATCHES_SORTED):
                yield Chunk([Task(window, seconds=1)])
                window = []
            if not is_sample:
                yield Chunk([item])
        yield Chunk([Task(window, seconds=1)] if window else [])


class Annotate(Stage):
    function: Function
    batch_size: int | None
    """None for a function of one sample."""

    place = Place.WORKERS

    def apply(self, chunk: Chunk) -> Chunk:
        made = (self._window(i.items) if type(i) is Task else [i] for i in chunk.items)
        chunk.items = [item for items in made for item in items]
        return chunk

    def _window(self, samples: list[Sample]) -> list[Any]:
        if storage.is_slow((samples[0].main_field or Field()).path or ""):
            storage.expect(wanted for sample in samples for wanted in wanted_by(sample))
        places, size = range(len(samples)), self.batch_size or 1
        order = sorted(places, key=lambda n: seconds(samples[n])) if self.batch_size else places
        outcomes: dict[int, Any] = {}
        for start in range(0, len(samples), size):
            batch = order[start : start + size]
            results = self._results([samples[n] for n in batch])
            for n, result in zip(batch, results, strict=True):  # Before its buffers are reused.
                outcomes[n] = _after(samples[n], result)
            advance(len(batch))
        return [item for n in places for item in outcomes[n]]

    def _results(self, samples: list[Sample]) -> list[Any]:
        """A DataError is that of the sample that it names, and the others are tried again."""
        function, copies = self.function.ready(), deepcopy(samples)
        keys = [sample.key for sample in samples]
        try:
            results = function(given := [*copies]) if self.batch_size else [function(copies[0])]
            results = list(results) if isinstance(results, Iterator) else results
        except DataError as error:
            if len(keys) > 1 and error.key not in keys:
                return [self._results([sample])[0] for sample in samples]
            bad = keys.index(error.key) if error.key in keys else 0
            rest = samples[:bad] + samples[bad + 1 :]
            results = self._results(rest) if rest else []
            return [*results[:bad], error.with_traceback(None), *results[bad:]]
        except (Exception, SystemExit) as error:
            raise FunctionError.of(error, self.function.name).at(key=", ".join(keys)) from error
        if self.batch_size and [*map(id, given)] != [*map(id, copies)]:
            cause = (
                f"{self.function.name} changed its list, so the order of its results is in doubt"
            )
            raise ShardtoolError(cause, key=keys[0], remedy="sort a copy, and return them as given")
        if not isinstance(results, list | tuple) or len(results) != len(samples):
            cause = (
                f"{self.function.name} must return a list of {len(samples)}, one for each sample"
            )
            raise ShardtoolError(cause, key=keys[0])
        return list(results)


def _after(sample: Sample, result: Any) -> list[Any]:
    if result is None:
        return [Note(_LEFT_OUT, sample.key, matters=True)]
    if isinstance(result, DataError):
        return [sample.locate(result)]
    try:
        if not isinstance(result, Mapping):
            raise TypeError(f"a {type(result).__name__} is neither a dict nor None")
        _apply(sample, {str(name): value for name, value in result.items()})
    except (DataError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        cause = error.cause if isinstance(error, DataError) else error
        raise ShardtoolError(f"the result cannot be stored: {cause}", key=sample.key) from None
    return [*filter(None, [sample.meta and replace_non_finite(sample)]), sample]


def _apply(sample: Sample, result: dict[str, Any]) -> None:
    if "text" in result:
        sample.set_text(None) if result["text"] is None else describe(sample, result["text"])
    fields = {name: value for name, value in result.items() if _is_field(name, value)}
    if meta := {n: plain(value) for n, value in result.items() if n != "text" and n not in fields}:
        if meta.keys() & {*TRANSCRIPTS, *METADATA}:
            raise ValueError("the transcript is `text`, and metadata goes under its own names")
        sample.set_meta((sample.meta or {}) | meta)
    for name, value in fields.items():
        if name != name.lower() or "/" in name or not name.isprintable() or "" in name.split("."):
            raise ValueError(f"{name!r} cannot name a field")
        sample.drop([old for old in sample.fields if _same(old, name)])
        if value is not None:
            sample.fields[name] = field = Field.carried(encoded(name, value))
            if extension(name) == "npy":  # An embedding must not become what a loader reads.
                field.time_axis = 0 if name.removesuffix(".gz") == "npy" else NOT_FEATURES
    if not sample.fields:
        raise ValueError("no field is left")
    if any(any(roles_of((name,))) for name in fields):
        sample.num_frames = None
        probe(sample)


def _is_field(name: str, value: Any) -> bool:
    return "." in name or name in _BARE_FIELDS or (isinstance(value, bytes) and name != "text")


def _same(old: str, new: str) -> bool:
    """`flac` takes the place of `wav`, and `codes.npy` that of `codes.npy.gz`."""
    are_audio = len(roles_of((old,)).audio + roles_of((new,)).audio) == 2
    old, new = (name.removesuffix(".gz") for name in (old, new))
    return old == new or (are_audio and old.rpartition(".")[0] == new.rpartition(".")[0])
