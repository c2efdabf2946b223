"""Runs a dataset through a recogniser, and compares what it hears with the transcripts."""

from collections.abc import Iterator
from functools import partial
from threading import Event
from typing import NamedTuple

import msgspec
import numpy as np

from ..audio.convert import finite
from ..base.errors import DataError, ShardtoolError, UsageError
from ..base.report import Note, Report
from ..base.tasks import advance, thread_map
from ..core.sample import Sample, to_row
from ..core.waves import mono_blocks
from ..dataset import Dataset
from ..dsp.framing import Floats
from .protocol import MAX_NBEST, RecognitionError
from .recogniser import Recogniser
from .score import Fit, Score, score

FAILURES_IN_A_ROW = 10
"""After so many the recogniser is taken to be down."""

WORST_KEPT = 5

_Clip = tuple[Sample, Floats] | DataError

_ADDED = ("hypothesis", "wer", "cer", "nbest", "latency", "error")
"""What a run tells of a sample. Read again, rows have these as metadata."""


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

    def row(self) -> bytes:
        """The sample's manifest row, with what applies of the rest."""
        added = {
            "hypothesis": self.hypothesis,
            "wer": self.score and self.score.words.rate,
            "cer": self.score and self.score.characters.rate,
            "nbest": self.nbest,
            "latency": self.latency and round(self.latency, 4),
            "filled": self.filled or None,
            "error": self.error,
        }
        row = msgspec.json.decode(to_row(self.sample), type=dict[str, msgspec.Raw])
        return msgspec.json.encode(row | {k: v for k, v in added.items() if v is not None})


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
    if not 1 <= nbest <= MAX_NBEST:
        raise UsageError(f"--nbest must be from 1 to {MAX_NBEST}, not {nbest}")
    report = dataset.new_report()
    samples = (_without_results(sample, report) for sample in dataset.run([], report))
    clips = (_clip(sample, recogniser.sample_rate) for sample in samples)
    given, failures, stop, fit = 0, 0, Event(), Fit()
    results = thread_map(partial(_hear, recogniser, nbest, fill, stop), clips, dataset.workers.jobs)
    try:
        for result in results:
            advance(1)
            if isinstance(result, DataError):
                report.reject(result)
                continue
            if not allow_misfit:
                fit.add(result.sample, _cer(result) if result.score else None, result.confidence)
            yield result
            given += 1
            failures = 0 if result.error is None else failures + 1
            if failures == FAILURES_IN_A_ROW:
                cause = f"{failures} samples in a row failed, the last because {result.error}"
                raise RecognitionError(cause, remedy="check the recogniser, or lower -j")
    finally:
        stop.set()
    if not given:
        report.refuse_all_bad()
    fit.finish()


def _without_results(sample: Sample, report: Report) -> Sample:
    """An earlier `cer` or `error` would pass for this run's wherever this run gives none."""
    if (meta := sample.meta) and (stale := [name for name in _ADDED if name in meta]):
        sample.set_meta({name: meta[name] for name in meta if name not in stale} or None)
        what = f"sample(s) had {', '.join(stale)} replaced by this run's results"
        report.notes.add(Note(what, sample.key, matters=True))
    return sample


def _clip(sample: Sample, rate: int) -> _Clip:
    """Mono audio at `rate`. A problem is returned, so that it is reported in order."""
    name = sample.audio_field
    try:
        if name is None:
            raise DataError("the sample has no audio", remedy="pass over such with --skip-bad")
        with np.errstate(all="ignore"):
            return sample, np.asarray(finite(np.concatenate([*mono_blocks(sample, rate)])), "f4")
    except DataError as error:
        return sample.locate(error, name)
    except ShardtoolError as error:
        raise sample.locate(error, name) from None
    finally:
        sample.release()


def _hear(
    recogniser: Recogniser, nbest: int, fill: bool, stop: Event, clip: _Clip
) -> Transcription | DataError:
    if isinstance(clip, DataError):
        return clip
    sample, waveform = clip
    try:
        sentences, latency, confidence = recogniser.hear(waveform, nbest, stop)
    except RecognitionError as error:
        return Transcription(sample, error=str(error))
    best = sentences[0]
    result = Transcription(sample, best, nbest=sentences if nbest > 1 else None, latency=latency)
    if fill and best and not sample.text:
        sample.set_text(best)
        return result._replace(filled=True, confidence=confidence)
    return result if sample.text is None else result._replace(score=score(sample.text, best))


class Totals:
    """What a run came to."""

    def __init__(self) -> None:
        self.samples = self.scored = self.filled = self.failed = 0
        self.seconds = 0.0
        self.score = Score()
        self.worst: list[Transcription] = []
        """By character error rate, worst first. Only samples with errors."""
        self._latencies: list[float] = []

    def add(self, result: Transcription) -> None:
        self.samples += 1
        self.seconds += result.sample.duration or 0
        self.filled += result.filled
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
