"""A sample as trainers' manifests see it: a file of audio, or a stretch of one, and its text."""

import math
import os
from collections.abc import Iterator
from typing import Any

import msgspec

from ...base.errors import DataError, ShardtoolError
from ...base.report import Note, Report
from ...core.field import Field
from ...core.meta import as_text, speaker_in
from ...core.probe import probe
from ...core.sample import Sample, make_key
from ...dataset import Dataset

UNPACK_FIRST = "run `shardtool unpack --layout audiofolder` first"


class Utterance(msgspec.Struct, kw_only=True, gc=False):
    key: str
    path: str
    is_segment: bool
    start: int
    stop: int
    rate: int
    channels: int
    text: str | None
    split: str | None
    meta: dict[str, Any]
    channel: int | None
    """The one that is meant, of a file with several."""
    codec: str | None

    @classmethod
    def of(cls, sample: Sample, path: str, audio: Field) -> "Utterance":
        start, stop = audio.span or (0, sample.num_samples or 0)
        return cls(
            key=sample.key,
            path=path,
            is_segment=audio.span is not None,
            start=start,
            stop=stop,
            rate=sample.sample_rate or 0,
            channels=sample.channels or 0,
            text=sample.text,
            split=sample.split,
            meta=sample.meta or {},
            channel=audio.channel,
            codec=audio.codec,
        )

    @property
    def speaker(self) -> str | None:
        return as_text(speaker_in(self.meta))

    @property
    def duration(self) -> float:
        return seconds(self.stop - self.start, self.rate)

    @property
    def times(self) -> tuple[float, float]:
        """Start and end within the recording."""
        return seconds(self.start, self.rate), seconds(self.stop, self.rate)


def seconds(samples: int, rate: int) -> float:
    """A time that gives `samples` back, whether a reader rounds or, like WeNet, truncates."""
    time = samples / rate
    return time if time * rate >= samples else math.nextafter(time, math.inf)


def loose_path(name: str, field: Field) -> str | None:
    """The file that holds the field and nothing else, if there is one."""
    is_inside = (field.offset, field.member, field.data, field.cell) != (None,) * 4
    return None if is_inside or name.endswith(".gz") else field.path


def utterances(dataset: Dataset, report: Report | None = None) -> Iterator[Utterance]:
    return dataset.map(_utterance, content=False, report=report, unmixed=True)


def all_or_none_transcribed(dataset: Dataset, report: Report) -> Iterator[Utterance]:
    """For trainers that take a missing transcript for silence. A list with none is for decoding."""
    waiting: list[Utterance] = []
    has_text = False
    for utterance in utterances(dataset, report):
        if utterance.text is None:
            waiting.append(utterance)
        else:
            has_text = True
        while has_text and waiting:
            cause = "the sample has no transcript, which a trainer would take for silence"
            remedy = "give it one, or leave such samples out with --skip-bad"
            report.reject(DataError(cause, key=waiting.pop().key, remedy=remedy))
        if utterance.text is not None:
            yield utterance
    if waiting:
        report.notes.add(Note("no sample has a transcript, so the list is only fit for decoding"))
    yield from waiting


def _utterance(sample: Sample) -> Utterance:
    name = sample.audio_field
    if name is None or not (sample.num_samples and sample.sample_rate and sample.channels):
        raise DataError("the sample has no audio, which this format needs")
    field = sample.fields[name]
    if (path := loose_path(name, field)) is None:
        raise ShardtoolError(
            "this format needs loose audio files, not audio in a shard, archive or pipe",
            remedy=f"{UNPACK_FIRST}, or see `pack --layout`",
        )
    return Utterance.of(sample, path, field)


class Recordings:
    """Gives each audio file one id of its own, and measures all of it."""

    def __init__(self) -> None:
        self._by_path: dict[str, tuple[str, int, int]] = {}
        self._taken: set[str] = set()

    def of(self, utterance: Utterance) -> tuple[str, int, int]:
        """The id, length and channels of its file."""
        if (known := self._by_path.get(utterance.path)) is not None:
            return known
        name, size = utterance.key, (utterance.stop, utterance.channels)
        if utterance.is_segment or utterance.channel is not None:
            probe(whole := Sample(key=utterance.key, fields={"wav": Field(utterance.path)}))
            stem = os.path.splitext(os.path.basename(utterance.path))[0]
            name, size = one_word(make_key(stem)), (whole.num_samples or 0, whole.channels or 0)
        while name in self._taken:
            name = f"{name}-{len(self._taken)}"
        self._taken.add(name)
        return self._by_path.setdefault(utterance.path, (name, *size))


def one_word(name: str) -> str:
    """`name` with `_` for white space and control characters."""
    if name.isprintable():
        return name.replace(" ", "_")
    return "".join(letter if letter.isprintable() and letter != " " else "_" for letter in name)
