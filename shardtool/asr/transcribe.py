"""Runs a dataset through a recogniser, and compares what it hears with the transcripts."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from threading import Event
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from ..base.errors import DataError, UsageError
from ..base.report import Note
from ..base.tasks import advance, errors_last, thread_map
from ..core.meta import language_in
from ..core.sample import Sample, to_row
from ..dataset import Dataset, Source
from ..engine.chunk import Chunk, Needs, Place, Stage, flattened
from .protocol import MAX_NBEST, RecognitionError
from .recogniser import Heard, Recogniser, Speech
from .score import Fit, Score, differ_in_numerals, score

if TYPE_CHECKING:
    from ..sinks.tars.summary import PackSummary

FAILURES_IN_A_ROW = 10
"""After so many the recogniser is taken to be down."""

WORST_KEPT = 5

_ADDED = ("hypothesis", "wer", "cer", "nbest", "latency", "detected_language", "suspect", "error")
"""What a run tells of a sample. Read again, rows have these as metadata."""


class _Clip(NamedTuple):
    sample: Sample
    speech: Speech


class Transcription(NamedTuple):
    sample: Sample
    hypothesis: str | None = None
    """None if recognition failed; empty if nothing was heard."""
    score: Score | None = None
    """None without a transcript to compare with."""
    nbest: list[str] | None = None
    latency: float | None = None
    error: str | None = None
    filled: bool = False
    confidence: float | None = None
    detected_language: str | None = None
    suspect: bool | None = None
    """From Whisper, whether the hypothesis looks invented."""

    def row(self) -> bytes:
        """The sample's manifest row, with what applies of the rest."""
        row = msgspec.json.decode(to_row(self.sample), type=dict[str, msgspec.Raw])
        return msgspec.json.encode(row | self.added())

    def added(self) -> dict[str, Any]:
        added = {
            "hypothesis": self.hypothesis,
            "wer": self.score and self.score.words.rate,
            "cer": self.score and self.score.characters.rate,
            "nbest": self.nbest,
            "latency": self.latency and round(self.latency, 4),
            "filled": self.filled or None,
            "confidence": self.confidence and round(self.confidence, 4),
            "detected_language": self.detected_language,
            "suspect": self.suspect,
            "error": self.error,
        }
        return {name: value for name, value in added.items() if value is not None}


def transcribe(
    dataset: Dataset,
    recogniser: Recogniser,
    *,
    nbest: int = 1,
    fill: bool = False,
    allow_misfit: bool = False,
) -> Iterator[Transcription]:
    """A result for each sample, in order, with the dataset's `jobs` of them under way at once.

    `fill` makes the hypothesis the text of a sample that has none. Unless `allow_misfit`, a model
    that fails on most of the samples is an error.
    """
    stages = _stages(dataset, recogniser, nbest, fill, Judge(allow_misfit))
    return dataset.run(stages)


def transcribe_to_layer(
    dataset: Dataset,
    recogniser: Recogniser,
    layer: Source,
    *,
    nbest: int = 1,
    fill: bool = False,
    allow_misfit: bool = False,
    overwrite: bool = False,
    told: Callable[[Transcription], object] | None = None,
) -> "PackSummary":
    """The same as metadata in a layer. A sample that the recogniser fails on is a bad one."""
    from ..sinks.layer.write import Work, write_layer

    judge = Judge(allow_misfit)
    stages = [*_stages(dataset, recogniser, nbest, fill, judge), _Store(told)]
    options = recogniser.described | ({"nbest": nbest} if nbest > 1 else {})
    options |= {"fill": True} if fill else {}
    work = Work(command="transcribe", options=options, stages=stages, on_kept=judge.recall)
    return write_layer(dataset, layer, work, overwrite)


def _stages(
    dataset: Dataset, recogniser: Recogniser, nbest: int, fill: bool, judge: "Judge"
) -> list[Stage]:
    if not 1 <= nbest <= MAX_NBEST:
        raise UsageError(f"--nbest must be from 1 to {MAX_NBEST}, not {nbest}")
    if nbest > recogniser.max_nbest:
        raise UsageError("--nbest does not apply to this model, which gives one hypothesis")
    if dataset.workers.executor is None:  # Threads share one model.
        hear = _Hear(recogniser, nbest, fill, dataset.workers.jobs, Place.COORDINATOR)
    else:
        hear = _Hear(recogniser, nbest, fill, 1, Place.WORKERS)
    return [_DropResults(), hear, judge]


class _DropResults(Stage):
    """An earlier `cer` or `error` would pass for this run's wherever this run gives none."""

    def each(self, sample: Sample) -> list[Any] | None:
        if not ((meta := sample.meta) and (stale := [name for name in _ADDED if name in meta])):
            return None
        sample.set_meta({name: meta[name] for name in meta if name not in stale} or None)
        what = f"sample(s) had {', '.join(stale)} replaced by this run's results"
        return [Note(what, sample.key, matters=True), sample]


class _Hear(Stage):
    recogniser: Recogniser
    nbest: int
    fill: bool
    threads: int
    place: Place

    needs = Needs.CONTENT
    cost = 0.1

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        stop, rate = Event(), self.recogniser.sample_rate
        hear = partial(_hear, self.recogniser, self.nbest, self.fill, stop)
        try:
            with errors_last(_clip(item, rate) for item in flattened(chunks)) as clips:
                batches = _batches(clips, self.recogniser.batch_size)
                for result in chain.from_iterable(thread_map(hear, batches, self.threads)):
                    advance(isinstance(result, Transcription))
                    yield Chunk([result])
        finally:
            stop.set()


class Judge(Stage):
    """Stops at a recogniser that is down, or a model that does not fit."""

    allows_misfit: bool
    fit: Fit = msgspec.field(default_factory=Fit)

    place = Place.COORDINATOR

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        failures = 0
        for result in flattened(chunks):
            if not isinstance(result, Transcription):
                yield Chunk([result])
                continue
            self._add(result.sample, result.added())
            yield Chunk([result])
            failures = 0 if result.error is None else failures + 1
            if failures == FAILURES_IN_A_ROW:
                cause = f"{failures} samples in a row failed, the last because {result.error}"
                raise RecognitionError(cause, remedy="check the recogniser, or lower -j")
        self.fit.finish()

    def recall(self, sample: Sample) -> None:
        """Of an earlier run, which must not pass where it would have failed in one go."""
        self._add(sample, sample.meta or {})

    def _add(self, sample: Sample, results: dict[str, Any]) -> None:
        if self.allows_misfit:
            return
        cer = results.get("cer")
        if cer is None or not differ_in_numerals(sample.text or "", results.get("hypothesis", "")):
            self.fit.add(sample, cer, results.get("confidence"))


class _Store(Stage):
    told: Callable[[Transcription], object] | None

    place = Place.COORDINATOR

    def apply(self, chunk: Chunk) -> Chunk:
        chunk.items = [self._sample(i) if isinstance(i, Transcription) else i for i in chunk.items]
        return chunk

    def _sample(self, result: Transcription) -> Sample | DataError:
        if result.error is not None:
            return result.sample.locate(DataError(f"recognition failed: {result.error}"))
        if self.told:
            self.told(result)
        result.sample.set_meta((result.sample.meta or {}) | result.added())
        return result.sample


def _clip(item: Any, rate: int) -> Any:
    """A sample with its mono audio. A problem is returned, so that it is reported in order."""
    if not isinstance(item, Sample):
        return item
    try:
        if item.audio_field is None:
            raise DataError("the sample has no audio", remedy="pass over such with --skip-bad")
        return _Clip(item, Speech(item.waveform(rate), language_in(item.meta)))
    except DataError as error:
        return item.locate(error)
    finally:
        item.release()


def _batches(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    """Runs of `size` clips, with the notes and problems among them."""
    batch, clips = [], 0
    for item in items:
        batch.append(item)
        clips += isinstance(item, _Clip)
        if clips in (0, size):
            yield batch
            batch, clips = [], 0
    if batch:
        yield batch


def _hear(
    recogniser: Recogniser, nbest: int, fill: bool, stop: Event, batch: list[Any]
) -> list[Any]:
    clips = [item for item in batch if isinstance(item, _Clip)]
    try:
        heard = iter(recogniser.hear([clip.speech for clip in clips], nbest, stop))
    except RecognitionError as error:
        if len(batch) == 1:
            return [Transcription(clips[0].sample, error=str(error))]
        # One clip must not fail the rest of its batch.
        return [_hear(recogniser, nbest, fill, stop, [item])[0] for item in batch]
    return [
        _result(item.sample, next(heard), nbest, fill) if isinstance(item, _Clip) else item
        for item in batch
    ]


def _result(sample: Sample, heard: Heard, nbest: int, fill: bool) -> Transcription:
    best = heard.sentences[0]
    result = Transcription(
        sample,
        best,
        nbest=heard.sentences if nbest > 1 else None,
        latency=heard.latency,
        detected_language=heard.detected_language,
        suspect=heard.suspect,
    )
    if fill and best and not sample.text:
        sample.set_text(best)
        return result._replace(filled=True, confidence=heard.confidence)
    return result if sample.text is None else result._replace(score=score(sample.text, best))


class Totals:
    """What a run came to."""

    def __init__(self) -> None:
        self.samples = self.scored = self.filled = self.suspect = self.failed = 0
        self.seconds = 0.0
        self.score = Score()
        self.worst: list[Transcription] = []
        """By character error rate, worst first. Only samples with errors."""
        self._latencies: list[float] = []

    def add(self, result: Transcription) -> None:
        self.samples += 1
        self.seconds += result.sample.duration or 0
        self.filled += result.filled
        self.suspect += bool(result.suspect)
        self.failed += result.error is not None
        if result.latency is not None:
            self._latencies.append(result.latency)
        if result.score is not None:
            self.scored += 1
            self.score = self.score.plus(result.score)
            if result.score.characters.edits:
                self.worst = sorted([*self.worst, result], key=_cer, reverse=True)[:WORST_KEPT]

    def latencies(self) -> list[float]:
        """The median, the 90th percentile and the longest; nothing if none was measured."""
        return list(np.percentile(self._latencies, [50, 90, 100])) if self._latencies else []


def _cer(result: Transcription) -> float:
    return result.score.characters.rate if result.score else 0
