"""A sample as trainers' manifests see it: a file of audio, or a stretch of one, and its text."""

import math
import os
from collections.abc import Iterator
from typing import Any

import msgspec

from ...analysis.splits import map_as_one
from ...dataset import Dataset
from ...errors import DataError, ShardtoolError
from ...field import Field
from ...probe import probe
from ...sample import Sample, make_key
from ..speaker import as_text, speaker_in

UNTRANSCRIBED = "sample(s) without a transcript given an empty one"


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
    is_inside = field.offset is not None or field.member is not None or field.data is not None
    return None if is_inside or name.endswith(".gz") else field.path


def utterances(dataset: Dataset) -> Iterator[Utterance]:
    return map_as_one(dataset, _utterance, content=False)


def _utterance(sample: Sample) -> Utterance:
    name = sample.audio_field
    if name is None or not (sample.num_samples and sample.sample_rate and sample.channels):
        raise DataError("the sample has no audio, which this format needs")
    field = sample.fields[name]
    if (path := loose_path(name, field)) is None:
        raise ShardtoolError(
            "this format needs loose audio files, not audio in a shard, archive or pipe",
            remedy="run `shardtool unpack --layout audiofolder` first, or see `pack --layout`",
        )
    start, stop = field.span or (0, sample.num_samples)
    return Utterance(
        key=sample.key,
        path=path,
        is_segment=field.span is not None,
        start=start,
        stop=stop,
        rate=sample.sample_rate,
        channels=sample.channels,
        text=sample.text,
        split=sample.split,
        meta=sample.meta or {},
    )


class Recordings:
    """Gives each audio file one id of its own, and its whole length."""

    def __init__(self) -> None:
        self._by_path: dict[str, tuple[str, int]] = {}
        self._taken: set[str] = set()

    def of(self, utterance: Utterance) -> tuple[str, int]:
        if (known := self._by_path.get(utterance.path)) is not None:
            return known
        name, length = utterance.key, utterance.stop
        if utterance.is_segment:
            stem = os.path.splitext(os.path.basename(utterance.path))[0]
            name, length = one_word(make_key(stem)), _length(utterance)
        while name in self._taken:
            name = f"{name}-{len(self._taken)}"
        self._taken.add(name)
        return self._by_path.setdefault(utterance.path, (name, length))


def one_word(name: str) -> str:
    """`name` with `_` for white space and control characters."""
    if name.isprintable():
        return name.replace(" ", "_")
    return "".join(letter if letter.isprintable() and letter != " " else "_" for letter in name)


def _length(utterance: Utterance) -> int:
    whole = Sample(key=utterance.key, fields={"wav": Field(utterance.path)})
    probe(whole)
    return whole.num_samples or 0
