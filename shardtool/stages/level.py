"""The cut of `--trim` and the gain of `--loudness`, found before any audio is encoded."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from ..audio.convert import Conversion, converted_blocks
from ..audio.reader import BLOCK_VALUES, Span
from ..base.errors import ShardtoolError
from ..base.report import Note
from ..core.roles import extension
from ..core.sample import Sample
from ..core.timed_labels import TIMED_FORMATS
from ..core.waves import blocks, listening, within
from ..dsp.measures import loudness, measures, silence

MARGIN_SECONDS = 0.1
CEILING_DB = -1.0
"""Leaves room for the peaks between samples, and for those that a lossy codec adds."""

_CUTS_A_SECOND = 50  # Each falls on a sample at the usual rates, so pairs stay aligned.
_LENGTH_SLACK_SECONDS = 0.05
_TOLERANCE_DB = 0.05
_MOST_PASSES = 4
_LEVELS = ("peak", "loudness", "dc_offset", "bandwidth", "leading_silence", "trailing_silence")
"""Not `snr` and `clipped`: they tell of the recording, and conversion only hides the evidence."""

_TOO_QUIET = "sample(s) left under --loudness, as more gain would clip them"
_UNMEASURED = "sample(s) too short or too quiet to measure for --loudness"
_MEASURED = "sample(s) had the measures in their metadata taken again, from the stored audio"
_NO_SOUND = "sample(s) not trimmed, as no sound was found in them"
_UNEQUAL = "sample(s) not trimmed, as their audio fields differ in length"
_TIMED = "sample(s) trimmed at the start, while their timed labels count from the old start"


class Adjustment(msgspec.Struct):
    """What is done alike to all the audio of a sample."""

    gain: float = 1.0
    spans: dict[str, Span] = {}
    """What is left of each field that is trimmed, as a span of its recording."""
    notes: list[Note] = []


def find_adjustment(
    sample: Sample, names: tuple[str, ...], conversion: Conversion, lufs: float | None, trim: bool
) -> Adjustment:
    found = Adjustment()
    if trim:
        tracks = [_Track(sample, name, Conversion(mono=conversion.mono)) for name in names]
        found.spans = _find_spans(sample, tracks, found.notes)
    if lufs is not None:
        tracks = [_Track(sample, name, conversion, found.spans.get(name)) for name in names]
        found.gain = _find_gain(sample, tracks, lufs, found.notes)
    return found


def measure_again(sample: Sample, untrimmed: float | None) -> list[Note]:
    """Bring up to date what the metadata says of audio that has changed.

    `untrimmed` is the duration before a trim. Only floats are replaced, as the types of the set's
    columns are settled by now.
    """
    old, new = sample.meta or {}, dict[str, Any]()
    if names := [name for name in _LEVELS if type(old.get(name)) is float]:
        found = measures(blocks(sample), sample.sample_rate or 0)
        new = {name: found[name] for name in names}
    told = old.get("duration")
    if untrimmed and type(told) is float and abs(told - untrimmed) <= _LENGTH_SLACK_SECONDS:
        new["duration"] = sample.duration
    if old | new == old:
        return []
    sample.set_meta(old | new)
    return [Note(_MEASURED, sample.key)]


class _Track:
    """One audio field as a conversion leaves it. An ordinary clip is decoded only once."""

    def __init__(
        self, sample: Sample, name: str, conversion: Conversion, span: Span | None = None
    ) -> None:
        self.name, self.field = name, sample.fields[name]
        self._sample, self._conversion, self._span = sample, conversion, span or self.field.span
        self.rate, self.length, self.peak = 0, 0, 0.0
        self._kept: list[Any] | None = []
        values = 0
        for block in self._decoded():
            self.length += len(block)
            self.peak = max(self.peak, float(np.abs(block).max(initial=0)))
            values += block.size
            self._kept = [*(self._kept or ()), block] if values <= 4 * BLOCK_VALUES else None

    @property
    def seconds(self) -> float:
        return self.length / self.rate

    def blocks(self) -> Iterator[Any]:
        return self._decoded() if self._kept is None else iter(self._kept)

    def _decoded(self) -> Iterator[Any]:
        try:
            with listening(self.name, self.field) as reader:
                self.rate = self._conversion.rate or reader.sample_rate
                yield from converted_blocks(reader, self._span, self._conversion)
        except ShardtoolError as error:
            raise self._sample.locate(error, self.name) from None


def _find_spans(sample: Sample, tracks: list[_Track], notes: list[Note]) -> dict[str, Span]:
    """Only what is silent in every track goes."""
    lengths = [track.seconds for track in tracks]
    if max(lengths) - min(lengths) > _LENGTH_SLACK_SECONDS:
        notes.append(Note(_UNEQUAL, sample.key, matters=True))
        return {}
    starts, ends = [], []
    for track in tracks:
        leading, trailing = silence(track.blocks(), track.rate)
        if leading is not None and trailing is not None and leading < track.seconds:
            starts.append(leading)
            ends.append(track.seconds - trailing)
    if not starts:
        notes.append(Note(_NO_SOUND, sample.key, matters=True))
        return {}
    first = max(math.floor((min(starts) - MARGIN_SECONDS) * _CUTS_A_SECOND), 0)
    last = math.ceil((max(ends) + MARGIN_SECONDS) * _CUTS_A_SECOND)
    if first and _has_times(sample):
        notes.append(Note(_TIMED, sample.key, matters=True))
    spans = {}
    for track in tracks:
        start, stop = (cut * track.rate // _CUTS_A_SECOND for cut in (first, last))
        if start or stop < track.length:
            spans[track.name] = within(track.field, start, min(stop, track.length))
    return spans


def _has_times(sample: Sample) -> bool:
    kinds = {*TIMED_FORMATS, "phn", "wrd"}
    has_labels = any(extension(name) in kinds or "timed" in name for name in sample.fields)
    return has_labels or bool((sample.meta or {}).get("alignment"))


def _find_gain(sample: Sample, tracks: list[_Track], lufs: float, notes: list[Note]) -> float:
    """The first track is measured, and none may clip."""
    main, peak = tracks[0], max(track.peak for track in tracks)
    most_db = CEILING_DB - 20 * math.log10(peak) if peak else 0.0
    db = 0.0
    # A gain moves pauses across the gate at -70 LUFS, so its result is measured in turn.
    for attempt in range(_MOST_PASSES):
        level = loudness((block * _factor(db) for block in main.blocks()), main.rate)
        if level is None:
            if not attempt:
                notes.append(Note(_UNMEASURED, sample.key, matters=True))
                db = min(db, most_db)
            break
        wanted = min(db + lufs - level, most_db)
        if abs(wanted - db) <= _TOLERANCE_DB:
            if lufs - level > 2 * _TOLERANCE_DB:
                notes.append(Note(_TOO_QUIET, f"{sample.key} ({level:.1f} LUFS)", matters=True))
            break
        db = wanted
    return _factor(db) if abs(db) > _TOLERANCE_DB else 1.0


def _factor(db: float) -> float:
    return math.pow(10, db / 20)
