"""What becomes of each sample on its way into a shard."""

import io
import re
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from .. import gz, limits
from ..audio.convert import Conversion, convert
from ..errors import DataError, ShardtoolError
from ..field import Field
from ..notes import Note
from ..probe import plain, probe
from ..roles import extension, roles_of
from ..sample import Sample
from ..shards.scan import split_name
from .layouts import LAYOUTS

AUDIO = "audio"
"""In a list of fields, stands for the audio in whatever format."""


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    encoding: str | None = None
    conversion: Conversion | None = None
    fbank: bool = False
    drops_audio: bool = False
    layout: str = "webdataset"
    require: tuple[str, ...] = ()
    gzip_fields: tuple[str, ...] = ()

    @property
    def is_costly(self) -> bool:
        return self.conversion is not None or self.fbank or bool(self.gzip_fields)

    def apply(self, sample: Sample) -> Note | None:
        """Give the sample the fields, lengths and text that it will have in the shard."""
        _check_key(sample)
        note = probe(sample, self.encoding)
        layout, fields = LAYOUTS[self.layout], sample.fields
        if layout.is_trainers:
            _expand(sample)
        audio, text, meta, _ = roles_of(tuple(fields))
        if meta is not None and sample.meta is not None:
            start = plain(meta, fields[meta]).peek()[:1]
            if self.encoding or start in (b"\xef", b"\xfe", b"\xff"):
                sample.set_meta(sample.meta)  # Readers take JSON for UTF-8 with no byte order mark.
        if text is not None:
            field, data = fields[text], (sample.text or "").encode()
            if text == "txt.gz" and field.offset is not None:
                data = gz.compress(data)  # A shard that gzips its transcripts goes on doing so.
            elif text != "txt":
                fields["txt"] = fields.pop(text)
            field.data, field.size = data, len(data)
        conversion = self.conversion
        for name in audio:
            if layout.is_trainers and name not in layout.audio_formats:
                conversion = conversion or Conversion()
                conversion = replace(conversion, format=conversion.format or "wav")
            if conversion is not None or fields[name].is_cut:
                _convert(sample, conversion or Conversion())
                break
        if self.fbank:
            _add_fbank(sample, self.drops_audio)
        for wanted in self.require:
            if not any(is_named(name, wanted) for name in fields):
                raise DataError(f"the required field {wanted} is missing")
        if self.gzip_fields:
            self._gzip(sample)
        if layout.is_trainers:
            layout.finish(sample)
        return note

    def _gzip(self, sample: Sample) -> None:
        for name in list(sample.fields):
            if not name.endswith(".gz") and any(is_named(name, n) for n in self.gzip_fields):
                if f"{name}.gz" in sample.fields:
                    raise DataError(f"{name} cannot be gzipped, as there is a {name}.gz already")
                field = sample.fields.pop(name)
                data = gz.compress(field.stored(limits.EXPANDED_BYTES))
                sample.fields[f"{name}.gz"] = Field(
                    size=len(data),
                    codec=field.codec,
                    shape=field.shape,
                    time_axis=field.time_axis,
                    data=data,
                )


@lru_cache(maxsize=1024)
def is_named(name: str, wanted: str) -> bool:
    """Whether a user who lists the field `wanted` means this one."""
    if wanted == AUDIO:
        return bool(roles_of((name,)).audio)
    return wanted in (name, name.removesuffix(".gz"))


def _expand(sample: Sample) -> None:
    """Trainers' readers know nothing of gzipped fields."""
    for name in [name for name in sample.fields if name.endswith(".gz")]:
        field = sample.fields.pop(name)
        expanded = sample.fields[name.removesuffix(".gz")] = plain(name, field)
        expanded.codec = field.codec


def _convert(sample: Sample, conversion: Conversion) -> None:
    audio, stored = sample.roles.audio, {}
    for name in audio:
        new_name, field = name, sample.fields[name]
        try:
            source = plain(name, field).source()
            converted = convert(source, conversion, field.span, field.channel)
        except ShardtoolError as error:
            raise sample.locate(error, name) from None
        # Audio that fits may still be misnamed, as a FLAC called `.wav`.
        if format := converted[0] if converted else conversion.format:
            new_name = name.removesuffix(".gz").removesuffix(extension(name)) + format
            new_name += ".gz" if converted is None and name.endswith(".gz") else ""
        if new_name in stored:
            cause = f"{' and '.join(audio)} would both become {new_name}"
            raise DataError(cause, remedy="keep one with --fields")
        stored[new_name] = Field(size=len(converted[1]), data=converted[1]) if converted else field
    sample.drop(audio)
    sample.fields.update(stored)
    probe(sample)


def _add_fbank(sample: Sample, drops_audio: bool) -> None:
    """Of the audio as it is stored, so that the two agree whatever was converted."""
    import numpy as np

    from ..analysis.features import BINS, Features

    pieces = Features(from_audio=True).blocks(sample)
    features = np.concatenate([np.empty((0, BINS), np.float32), *pieces])
    if drops_audio:
        sample.drop(sample.roles.audio)
    buffer = io.BytesIO()
    np.save(buffer, features)
    sample.fields["npy"] = Field(size=buffer.tell(), shape=features.shape, time_axis=0)
    sample.fields["npy"].data = buffer.getvalue()
    sample.num_frames = len(features)


def _check_key(sample: Sample) -> None:
    """Readers must find the key again, and `tar -x` must stay in its folder."""
    key = sample.key
    if key and key[-1] != "/" and "." not in key and "__" not in key and key.isprintable():
        return
    if ".." in key.split("/"):
        fault = "leads out of its folder"
    elif re.search(r"[\x00-\x1f\x7f]", key):
        fault = "holds control characters"
    elif split_name(f"{key}.x") != (key, "x"):
        fault = "is empty, or one that readers pass over"
    else:
        return
    raise DataError(f"the key {fault}", remedy="rename it, or edit its row in a manifest")
