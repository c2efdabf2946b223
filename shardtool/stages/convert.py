"""A sample's audio as it is stored: converted as asked, readable by others, and rightly named."""

import os
from typing import Any

import msgspec

from ..audio.convert import Conversion, convert
from ..audio.probe import is_usual
from ..audio.probe import probe as probe_audio
from ..audio.view import View
from ..base import gz
from ..base.errors import DataError, ShardtoolError
from ..base.report import Note, counted
from ..core.field import NOT_FEATURES, Field
from ..core.locators import LARGE_BYTES
from ..core.probe import audible, plain, probe
from ..core.roles import extension, roles_of
from ..core.sample import Sample
from ..engine.chunk import Needs, Stage
from .spool import discard, new_field

_CLIPPED = "sample(s) clipped, as resampling or decoding took them past full scale"
_MENDED = "audio file(s) mended or converted, as other readers would get them wrong"
_RENAMED = "audio file(s) renamed to their true format"

_COPY_BYTES = 1 << 20

Spans = dict[str, tuple[int, int]]
"""What is left of each field that is trimmed."""


class StoreAudio(Stage):
    conversion: Conversion | None
    formats: tuple[str, ...]
    """The only ones allowed, if any."""
    makes_npy: bool
    """Whether a later stage makes that field anew."""
    loudness: float | None = None
    trim: bool = False
    """These two need a `conversion`, if only an empty one."""

    needs = Needs.CONTENT

    @property
    def cost(self) -> float:  # type: ignore[override]
        return 1e-3 if self.conversion else 0

    def each(self, sample: Sample) -> list[Any] | None:
        fields, formats = sample.fields, self.formats
        audio = roles_of(tuple(fields))[0]
        for name in audio if formats else audible(audio, fields):
            field = fields[name]
            is_copied = self.conversion is None and field.span is None and field.channel is None
            if is_copied and (not formats or name in formats):
                head, size = field.peek(), field.size or 0
                if is_usual(name, head, size, field.read_at, field.codec, sample.num_samples):
                    if name == "flac":
                        _check_flac(sample, name, View(head, size, field.read_at))
                    continue
            return [*self._adjust_and_store(sample), sample]
        return None

    def _adjust_and_store(self, sample: Sample) -> list[Note]:
        audio = audible(sample.roles.audio, sample.fields) or sample.roles.audio
        conversion, spans, notes = self.conversion, Spans(), list[Note]()
        if conversion and (self.trim or self.loudness is not None):
            from .level import find_adjustment

            found = find_adjustment(sample, audio, conversion, self.loudness, self.trim)
            conversion = msgspec.structs.replace(conversion, gain=found.gain)
            spans, notes = found.spans, found.notes
        self._refuse_stale_features(sample, conversion or Conversion(), bool(spans))
        is_same = not conversion or conversion.keeps_sound(sample.sample_rate, sample.channels)
        is_same &= sample.fields[audio[0]].channel is None
        duration = sample.duration
        notes += _store(sample, audio, conversion, self.formats, spans)
        if sample.meta and (spans or not is_same):
            from .level import measure_again

            notes += measure_again(sample, duration if spans else None)
        return notes

    def _refuse_stale_features(self, sample: Sample, conversion: Conversion, trims: bool) -> None:
        """The options are at fault and not the sample, so `skip_bad` does not pass over this."""
        audio = sample.fields[sample.field_name(None)]
        is_same = conversion.keeps_sound(sample.sample_rate, sample.channels)
        for name in sample.roles.arrays:
            field = sample.fields[name]
            if field.shape is None or field.time_axis == NOT_FEATURES:
                continue
            if self.makes_npy and name == "npy":
                continue
            is_cut = audio.span is not None and field.span is None and _is_beside(field, audio)
            if is_cut or trims or not is_same or audio.channel is not None:
                change = "resampled or reduced to one channel"
                if is_cut or trims or conversion.gain != 1:
                    change = "cut" if is_cut or trims else "made louder or quieter"
                cause = f"the stored features would no longer fit the audio once it is {change}"
                remedy = "leave them out with --fields, or compute npy anew with --fbank or --mel"
                raise sample.locate(ShardtoolError(cause, remedy=remedy), name)


def _check_flac(sample: Sample, name: str, view: View) -> None:
    """It is copied without being decoded, so damage would be found only in training."""
    from ..audio import flac

    try:
        flac.check(view)
    except DataError as error:
        raise sample.locate(error, name) from None


def _is_beside(features: Field, audio: Field) -> bool:
    """Whether an array, as it is stored, is named after the whole recording."""
    array, recording = (f.path if f.offset is None else f.member for f in (features, audio))
    stem = os.path.splitext(recording or "/")[0]
    return features.data is None and (array or "").startswith(f"{stem}.")


def _store(
    sample: Sample,
    audio: tuple[str, ...],
    conversion: Conversion | None,
    formats: tuple[str, ...],
    spans: Spans,
) -> list[Note]:
    stored = dict[str, Field]()
    seconds, rate = sample.duration or 0, (conversion and conversion.rate) or sample.sample_rate
    is_large = 2 * seconds * (rate or 0) * (sample.channels or 0) > LARGE_BYTES
    storing = _Storing(sample, conversion, formats, spans, is_large, [])
    try:
        for name in audio:
            try:
                ending, field = storing.stored(name)
            except ShardtoolError as error:
                raise sample.locate(error, name) from None
            new_name = name.removesuffix(".gz").removesuffix(extension(name)) + ending
            if stored.setdefault(new_name, field) is not field:
                discard(field)
                cause = f"{' and '.join(audio)} would both become {new_name}"
                raise DataError(cause, remedy="keep one with --fields")
    except ShardtoolError:
        for field in stored.values():
            discard(field)
        raise
    if any(sample.fields.get(name) is not field for name, field in stored.items()):
        sample.drop(audio)
        sample.fields.update(stored)
        probe(sample)
    return storing.notes


class _Storing(msgspec.Struct):
    sample: Sample
    conversion: Conversion | None
    formats: tuple[str, ...]
    spans: Spans
    on_disk: bool
    notes: list[Note]

    def stored(self, name: str) -> tuple[str, Field]:
        """How the field's name is to end, and the field itself if its bytes stay as they are."""
        from ..audio import mend

        field, conversion = self.sample.fields[name], self.conversion
        content = plain(name, field)
        if field.is_cut or name in self.spans:
            return self._converted(content, conversion or Conversion(), self.spans.get(name))
        view = View(content.peek(), content.size or 0, content.read_at)
        codec = field.codec or probe_audio(view.head, view.size, view.read).codec
        suitable = mend.true_extensions(view, codec) or (extension(name),)
        ending = extension(name) if extension(name) in suitable else suitable[0]
        if conversion is None and ending != extension(name) and codec.startswith("sphere/pcm"):
            # TIMIT's is named wav. Few readers know the name `sph`, and WAV holds the same samples.
            example = f"{self.sample.key} (SPHERE named {extension(name)})"
            self.notes.append(Note(_MENDED, example, matters=True))
            conversion = Conversion()
        if conversion is None and self.formats and ending not in self.formats:
            ending = next((other for other in suitable if other in self.formats), ending)
            conversion = None if ending in self.formats else Conversion()
        if conversion is not None:
            ending = conversion.format_for(codec)
            if not (
                conversion.keeps_format(codec) and conversion.keeps_sound(*self._sound(name, view))
            ):
                return self._converted(content, conversion)
        if extension(name) not in suitable:
            example = f"{self.sample.key} ({extension(name)} to {ending})"
            self.notes.append(Note(_RENAMED, example, matters=True))
        if codec.startswith("flac"):
            _check_flac(self.sample, name, view)
        if flaw := mend.find_flaw(view, codec):
            self.notes.append(Note(_MENDED, f"{self.sample.key} ({flaw.what})", matters=True))
            if flaw.mended is None:
                return self._converted(content, conversion or Conversion())
            content.check()
            field = self._copied(flaw.mended, gzip=name.endswith(".gz"))
        return ending + ".gz" * name.endswith(".gz"), field

    def _sound(self, name: str, view: View) -> tuple[int, int]:
        """The rate and the number of channels."""
        sample = self.sample
        if name == sample.audio_field and sample.sample_rate and sample.channels:
            return sample.sample_rate, sample.channels
        info = probe_audio(view.head, view.size, view.read)
        return info.sample_rate, info.channels

    def _converted(
        self, content: Field, conversion: Conversion, span: tuple[int, int] | None = None
    ) -> tuple[str, Field]:
        source, span = content.source(), span or content.span
        with new_field(on_disk=self.on_disk) as (field, file):
            format, _, clipped = convert(source, conversion, span, content.channel, file)
        if clipped:
            example = f"{self.sample.key} ({counted(clipped, 'value(s)')})"
            self.notes.append(Note(_CLIPPED, example, matters=True))
        return format, field

    def _copied(self, view: View, *, gzip: bool) -> Field:
        if gzip:
            view = View.of(gz.compress(view.read(0, view.size)))
        with new_field(on_disk=self.on_disk) as (field, file):
            for offset in range(0, view.size, _COPY_BYTES):
                file.write(view.read(offset, _COPY_BYTES))
        return field
