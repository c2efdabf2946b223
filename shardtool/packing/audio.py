"""A sample's audio as it is stored: converted as asked, readable by others, and rightly named."""

import msgspec

from .. import gz
from ..audio import mend
from ..audio.convert import Conversion, convert
from ..audio.probe import probe as probe_audio
from ..audio.view import View
from ..errors import DataError, ShardtoolError
from ..field import LARGE_BYTES, Field
from ..notes import Note, counted
from ..probe import audible, plain, probe
from ..roles import extension
from ..sample import Sample
from .spill import discard, new_field

_CLIPPED = "sample(s) clipped, as resampling or decoding took them past full scale"
_MENDED = "audio file(s) mended or converted, as other readers would get them wrong"
_RENAMED = "audio file(s) renamed to their true format"

_COPY_BYTES = 1 << 20


def is_ready(name: str, field: Field, length: int | None) -> bool:
    """At a glance, whether the field can be copied as it is. `length` is the probed one."""
    if field.span is not None or field.channel is not None:
        return False
    head = field.data or field.peek()
    return mend.is_usual(name, head, field.size or 0, field.read_at, field.codec, length)


def store_audio(
    sample: Sample, conversion: Conversion | None, formats: tuple[str, ...], spills: bool
) -> list[Note]:
    """`formats` are the only ones allowed, if any. With `spills`, large results go to files."""
    audio = audible(sample.roles.audio, sample.fields) or sample.roles.audio
    stored = dict[str, Field]()
    seconds, rate = sample.duration or 0, (conversion and conversion.rate) or sample.sample_rate
    is_large = 2 * seconds * (rate or 0) * (sample.channels or 0) > LARGE_BYTES
    storing = _Storing(sample, conversion, formats, spills and is_large, [])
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
    on_disk: bool
    notes: list[Note]

    def stored(self, name: str) -> tuple[str, Field]:
        """How the field's name is to end, and the field itself if its bytes stay as they are."""
        field, conversion = self.sample.fields[name], self.conversion
        content = plain(name, field)
        if field.is_cut:
            return self._converted(content, conversion or Conversion())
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
            is_same_format = ending == codec.partition("/")[0]
            if not (is_same_format and conversion.keeps_sound(*self._sound(name, view))):
                return self._converted(content, conversion)
        if extension(name) not in suitable:
            example = f"{self.sample.key} ({extension(name)} to {ending})"
            self.notes.append(Note(_RENAMED, example, matters=True))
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

    def _converted(self, content: Field, conversion: Conversion) -> tuple[str, Field]:
        source = content.source()
        with new_field(on_disk=self.on_disk) as (field, file):
            format, _, clipped = convert(source, conversion, content.span, content.channel, file)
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
