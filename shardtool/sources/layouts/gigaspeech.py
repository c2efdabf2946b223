"""GigaSpeech and WenetSpeech: one JSON file of recordings, each with its segments."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ...base.report import Note
from ...core.sample import Item, Sample
from ..cells import describe, known
from ..corpus import ABSENT
from ..rows import as_type, json_items
from ..table import Table
from . import Layout

_LANGUAGES = {"gigaspeech": "en", "wenetspeech": "zh"}
_TRAINING = {"XS", "S", "M", "L", "XL"}


class _Segment(msgspec.Struct):
    sid: str
    begin_time: float
    end_time: float
    subsets: list[str] = []
    text: str | None = None
    text_tn: str | None = None
    text_raw: str | None = None
    speaker: str = "N/A"
    confidence: float | None = None


class _Recording(msgspec.Struct):
    aid: str
    path: str
    source: str | None = None
    segments: list[Any] = []


def recognises(table: Table) -> bool:
    return table.is_json and _language(table) is not None


def _language(table: Table) -> str | None:
    found = re.search(r'"dataset"\s*:\s*"(\w+)"', "".join(table.head[:20]))
    return _LANGUAGES.get(found[1].lower() if found else table.name.removesuffix(".json"))


def read(table: Table) -> Iterator[Item]:
    """A download of a subset has all of the JSON, and only some of the folders."""
    language, bases, corpus = _language(table), table.bases(), table.corpus

    def segments() -> Iterator[tuple[int, tuple[_Recording, Any]]]:
        for number, row in json_items(table, "audios"):
            recording = as_type(row, _Recording)
            if corpus.has_folder(folder := f"{bases[0]}/{recording.path}".rpartition("/")[0]):
                yield from ((number, (recording, segment)) for segment in recording.segments)
            else:
                absent[corpus.below(folder)] = None

    def make(pair: tuple[_Recording, Any]) -> Sample:
        recording, segment = pair[0], as_type(pair[1], _Segment)
        sample = table.sample(recording.path, bases, segment.sid, confined=True)
        corpus.cut(sample, segment.begin_time, segment.end_time, one_format=True)
        subsets = [name.strip("{}") for name in segment.subsets]
        sample.split = _split(subsets)
        speaker = None if segment.speaker == "N/A" else segment.speaker
        meta = known(recording=recording.aid, speaker=speaker, language=language, subsets=subsets)
        meta |= known(source=recording.source, confidence=segment.confidence)
        meta |= {} if segment.text_raw is None else {"raw_text": segment.text_raw or None}
        return describe(sample, segment.text_tn or segment.text, meta)

    absent: dict[str, None] = {}
    yield from table.each(segments(), make)
    yield from (Note(ABSENT, folder, matters=True) for folder in absent)


def _split(subsets: list[str]) -> str:
    """What is in no official subset, such as WenetSpeech's weak labels, stays out of `train`."""
    held_out = (name.lower() for name in subsets if name.startswith(("DEV", "TEST")))
    return next(held_out, "unassigned" if _TRAINING.isdisjoint(subsets) else "train")


LAYOUT = Layout(recognises, read)
