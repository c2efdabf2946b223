"""Recordings as clips: by voice activity, in even windows, or by joining cues."""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any

import msgspec
import numpy as np

from ..base.errors import DataError, UsageError
from ..base.report import EVENTS, Note
from ..base.tasks import advance
from ..core.meta import speaker_in
from ..core.probe import probe
from ..core.sample import Sample
from ..core.waves import within
from ..dsp import pauses, vad
from ..dsp.measures import DIGITS
from ..dsp.pauses import FRAME_SECONDS, Lengths, Span
from ..engine.chunk import Chunk, Place, Stage, flattened
from ..engine.run import Task
from ..sources.corpus import name_part
from ..sources.timed import shared_meta

_PIECE_FRAMES = 4000
_WARM_UP_FRAMES = 125
_LONGEST_CUE_GAP = 1.0  # Seconds. A longer one may hold words that no cue has.


def _part(whole: Sample, span: Span) -> Sample:
    """Its audio alone, from one place in it to another."""
    fields = {name: copy(whole.fields[name]) for name in whole.roles.audio}
    for field in fields.values():
        field.span = within(field, *span)
    return Sample(key=whole.key, split=whole.split, fields=fields)


def _span(sample: Sample) -> Span:
    return within(sample.fields[sample.field_name(None)], 0, sample.num_samples or 0)


class Recordings(Stage):
    """Lets through only what can be cut."""

    keeps_text: bool

    place = Place.COORDINATOR

    def each(self, sample: Sample) -> list[Any] | None:
        sample.release()
        if sample.sample_rate is None:
            raise DataError("the sample has no audio")
        if sample.text and not self.keeps_text:
            remedy = "join timed text with --cues, or leave the text behind with --no-text"
            raise UsageError("its clips would lose its transcript", remedy=remedy)
        if self.keeps_text and sample.fields[sample.field_name(None)].span is None:
            raise UsageError("--cues is for parts of recordings, and this is a whole one")
        if sample.fields.keys() - {*sample.roles.audio, sample.roles.text, sample.roles.meta}:
            what = "recording(s) with other fields, which their clips do not get"
            return [Note(what, sample.key, matters=True), sample]
        return None


class _Piece(Task):
    """Frames of a recording, from `first` on. Pieces are the same for any number of workers."""

    first: int = 0
    is_last: bool = False
    speech: Any = None
    """The probability in each frame, or else a DataError."""


class Pieces(Stage):
    place = Place.COORDINATOR

    def each(self, sample: Sample) -> Iterator[_Piece]:
        # The last piece takes in a rest of under a second, which might be too short to resample.
        frames = max(int(((sample.duration or 0) - 1) / FRAME_SECONDS), 1)
        for first in range(0, frames, _PIECE_FRAMES):
            yield _Piece([sample], 0.2, first, first + _PIECE_FRAMES >= frames)


class FindSpeech(Stage):
    place = Place.WORKERS

    def apply(self, chunk: Chunk) -> Chunk:
        for piece in (item for item in chunk.items if type(item) is _Piece):
            whole, warm_up = piece.items[0], min(piece.first, _WARM_UP_FRAMES)
            step = FRAME_SECONDS * whole.sample_rate
            stop = whole.num_samples if piece.is_last else (piece.first + _PIECE_FRAMES) * step
            span = round((piece.first - warm_up) * step), round(stop)
            try:
                speech = vad.speech_in(_part(whole, span).waveform(vad.RATE))[warm_up:]
                piece.speech = speech if piece.is_last else speech[:_PIECE_FRAMES]
            except DataError as error:
                piece.speech = error.with_traceback(None)
        return chunk


class _Cutting(Stage):
    """Makes the clips, and tells at the end what became of the audio."""

    least: float
    most: float
    seconds: dict[str, float] = msgspec.field(default_factory=dict)

    place = Place.COORDINATOR
    is_prompt = True

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        yield from (Chunk([item]) for item in self._cut(flattened(chunks)))
        if total := sum(self.seconds.values()):
            shares = (f"{s:,.1f} s ({s / total:.1%}) {why}" for why, s in self.seconds.items() if s)
            yield Chunk([Note(f"of {total:,.1f} s of audio: {', '.join(shares)}", matters=True)])

    def _cut(self, items: Iterator[Any]) -> Iterator[Any]:
        raise NotImplementedError

    def _lengths(self, sample: Sample) -> Lengths:
        rate = sample.sample_rate or 0
        return Lengths(max(round(self.least * rate), 1), max(round(self.most * rate), 2))

    def _count(self, sample: Sample, why: str, samples: int) -> None:
        self.seconds[why] = self.seconds.get(why, 0) + samples / (sample.sample_rate or 1)

    def _clip(self, whole: Sample, span: Span, meta: dict[str, Any], text: str = "") -> Sample:
        clip, rate = _part(whole, span), whole.sample_rate or 1
        start, stop = within(whole.fields[whole.field_name(None)], *span)
        clip.key = re.sub(r"(-ch\d+)?-{}-{}(-\d+)?$".format(*_span(whole)), "", clip.key)
        name_part(clip)
        own = {"start": round(start / rate, 6), "end": round(stop / rate, 6)}
        clip.set_meta(
            {"recording": whole.key} | {n: meta[n] for n in meta if n not in DIGITS} | own
        )
        clip.set_text(text or None)
        probe(clip)
        self._count(whole, "kept", stop - start)
        return clip

    def _clips(self, whole: Sample, spans: list[Span]) -> Iterator[Sample | Note]:
        advance(1)
        meta = shared_meta(whole, None)
        yield from (self._clip(whole, span, meta) for span in spans)
        if not spans:
            yield Note("recording(s) gave no clip", whole.key, matters=True)


class CutInPauses(_Cutting):
    def _cut(self, items: Iterator[Any]) -> Iterator[Any]:
        found = []
        for item in items:
            if type(item) is not _Piece:
                yield item
                continue
            found.append(item.speech)
            if item.is_last:
                problems = [each for each in found if isinstance(each, DataError)]
                yield from problems[:1] or self._of_speech(item.items[0], np.concatenate(found))
                found = []

    def _of_speech(self, whole: Sample, speech: Any) -> Iterator[Sample | Note]:
        length = whole.num_samples or 0
        spans, lost = pauses.clips(speech, length, whole.sample_rate or 1, self._lengths(whole))
        yield from self._clips(whole, spans)
        self._count(whole, "without speech", length - lost - sum(b - a for a, b in spans))
        self._count(whole, "too short", lost)


class CutEvenly(_Cutting):
    def _cut(self, items: Iterator[Any]) -> Iterator[Any]:
        for item in items:
            if type(item) is not Sample:
                yield item
                continue
            length, (least, most) = item.num_samples or 0, self._lengths(item)
            spans = [(at, min(at + most, length)) for at in range(0, length - least + 1, most)]
            yield from self._clips(item, spans)
            self._count(item, "too short", length - (spans[-1][1] if spans else 0))


class JoinCues(_Cutting):
    def _cut(self, items: Iterator[Any]) -> Iterator[Any]:
        cues: list[Sample] = []
        for item in items:
            is_cue = type(item) is Sample
            if cues and not (self._follows(cues, item) if is_cue else isinstance(item, EVENTS)):
                yield self._joined(cues)
                cues = []
            if is_cue:
                cues.append(item)
            else:
                yield item
        if cues:
            yield self._joined(cues)

    def _follows(self, cues: list[Sample], cue: Sample) -> bool:
        (start, stop), first, end = _span(cue), _span(cues[0])[0], max(_span(c)[1] for c in cues)
        is_near = _span(cues[-1])[0] <= start <= end + _LONGEST_CUE_GAP * (cue.sample_rate or 0)
        fits = max(stop, end) - first <= self._lengths(cue).most
        return _kind(cue) == _kind(cues[0]) and is_near and fits

    def _joined(self, cues: list[Sample]) -> Sample | Note:
        advance(len(cues))
        first, (least, most) = cues[0], self._lengths(cues[0])
        length = max(_span(cue)[1] for cue in cues) - _span(first)[0]
        if not least <= length <= most:
            why = "too short" if length < least else "too long"
            self._count(first, why, length)
            return Note(f"clip(s) left out as {why}", first.key, matters=True)
        meta = shared_meta(first, None)
        agreed = {n: v for n, v in meta.items() if all((c.meta or {}).get(n) == v for c in cues)}
        text = " ".join(filter(None, (cue.text for cue in cues)))
        return self._clip(first, (0, length), agreed, text)


def _kind(cue: Sample) -> tuple[Any, ...]:
    """What cues must share to be joined. Those with no text tell only who speaks."""
    audio, said = cue.fields[cue.field_name(None)], bool(cue.text) or speaker_in(cue.meta)
    return audio.path, audio.offset, audio.cell, audio.command, audio.channel, cue.split, said
