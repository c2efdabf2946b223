"""Recordings as clips: by voice activity, in even windows, or by joining cues."""

import os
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
from ..sources.corpus import name_part
from ..sources.timed import shared_meta
from .pieces import Listen, Piece, of_recordings, part_of

NO_CLIP = "recording(s) gave no clip"

_LONGEST_CUE_GAP = 1.0  # Seconds. A longer one may hold words that no cue has.


def _span(sample: Sample) -> Span:
    return within(sample.fields[sample.field_name(None)], 0, sample.num_samples or 0)


def _origin(sample: Sample) -> tuple[Any, float]:
    """The recording that it is from, and the second of that at which its file begins."""
    meta, audio = sample.meta or {}, sample.fields[sample.field_name(None)]
    if "recording" in meta and isinstance(start := meta.get("start"), int | float):
        return meta["recording"], start - _span(sample)[0] / (sample.sample_rate or 1)
    file = audio.span and (audio.member or audio.path or audio.command)
    return os.path.splitext(os.path.basename(file))[0] if file else sample.key, 0


class Recordings(Stage):
    """Lets through only what can be cut."""

    way: str | None
    """`cues` or `align`, which keep the text."""

    place = Place.COORDINATOR

    def each(self, sample: Sample) -> list[Any] | None:
        sample.release()
        if sample.sample_rate is None:
            raise DataError("the sample has no audio")
        if sample.text and not self.way:
            remedy = "use --align, or --cues for timed text, or leave it behind with --no-text"
            raise UsageError("its clips would lose its transcript", remedy=remedy)
        if self.way == "align" and not sample.text:
            raise DataError("there is no transcript to align")
        if self.way == "cues" and sample.fields[sample.field_name(None)].span is None:
            cause = "--cues is for parts of recordings, and this is a whole one"
            raise UsageError(cause, remedy="give the recordings and their timed text, unpacked")
        for name in sample.roles.audio[1:]:
            probe(other := Sample(key=sample.key, fields={name: copy(sample.fields[name])}))
            if (other.sample_rate, other.num_samples) != (sample.sample_rate, sample.num_samples):
                raise DataError("its audio fields differ in rate or length, so no cut fits both")
        if sample.fields.keys() - {*sample.roles.audio, sample.roles.text, sample.roles.meta}:
            what = "recording(s) with other fields, which their clips do not get"
            return [Note(what, sample.key, matters=True), sample]
        return None


class FindSpeech(Listen):
    """Pieces must begin and end at whole frames."""

    def hear(self, audio: Sample, piece: Piece) -> Any:
        speech = vad.speech_in(audio.waveform(vad.RATE))
        return speech[round((piece.start - piece.begins) / FRAME_SECONDS) :]


class Cutting(Stage):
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
        clip, rate = part_of(whole, span), whole.sample_rate or 1
        start, stop = within(whole.fields[whole.field_name(None)], *span)
        clip.key = re.sub(r"(-ch\d+)?-{}-{}(-\d+)?$".format(*_span(whole)), "", clip.key)
        name_part(clip)
        recording, shift = _origin(whole)
        own = {"start": round(shift + start / rate, 6), "end": round(shift + stop / rate, 6)}
        clip.set_meta(
            {"recording": recording} | {n: meta[n] for n in meta if n not in DIGITS} | own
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
            yield Note(NO_CLIP, whole.key, matters=True)


class CutInPauses(Cutting):
    def _cut(self, items: Iterator[Any]) -> Iterator[Any]:
        return of_recordings(items, self._of_speech)

    def _of_speech(self, whole: Sample, heard: list[Any]) -> Iterator[Sample | Note]:
        speech, length = np.concatenate(heard), whole.num_samples or 0
        spans, lost = pauses.clips(speech, length, whole.sample_rate or 1, self._lengths(whole))
        yield from self._clips(whole, spans)
        self._count(whole, "without speech", length - lost - sum(b - a for a, b in spans))
        self._count(whole, "too short", lost)


class CutEvenly(Cutting):
    def _cut(self, items: Iterator[Any]) -> Iterator[Any]:
        for item in items:
            if type(item) is not Sample:
                yield item
                continue
            length, (least, most) = item.num_samples or 0, self._lengths(item)
            spans = [(at, min(at + most, length)) for at in range(0, length - least + 1, most)]
            yield from self._clips(item, spans)
            self._count(item, "too short", length - (spans[-1][1] if spans else 0))


class JoinCues(Cutting):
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
