"""What becomes of each sample on its way into a shard."""

import os
import re
from functools import lru_cache

import msgspec

from .. import gz, limits
from ..audio.convert import Conversion
from ..errors import DataError, ShardtoolError
from ..field import LARGE_BYTES, NOT_FEATURES, Field
from ..notes import Note
from ..probe import audible, plain, probe
from ..roles import roles_of
from ..sample import Sample
from ..shards.scan import split_name
from .audio import is_ready, store_audio
from .layouts import LAYOUTS
from .spill import discard, new_field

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

    def apply(self, sample: Sample, spills: bool = False) -> list[Note]:
        """Give the sample the fields, lengths and text that it will have in the shard.

        With `spills`, a large new field waits in a file on this machine, which `Packer` removes.
        """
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
        notes = [note] if note else []
        for name in audio if layout.is_trainers else audible(audio, fields):
            is_kept = self.conversion is None and name in (layout.audio_formats or audio)
            if not (is_kept and is_ready(name, fields[name], sample.num_samples)):
                self._refuse_stale_features(sample)
                notes += store_audio(sample, self.conversion, layout.audio_formats, spills)
                break
        if self.fbank:
            _add_fbank(sample, self.drops_audio, spills)
        for wanted in self.require:
            names = audible(sample.roles.audio, fields) if wanted == AUDIO else fields
            if not any(is_named(name, wanted) for name in names):
                raise DataError(f"the required field {wanted} is missing")
        if self.gzip_fields:
            self._gzip(sample)
        if layout.is_trainers:
            layout.finish(sample)
        return notes

    def _refuse_stale_features(self, sample: Sample) -> None:
        """The options are at fault and not the sample, so `skip_bad` does not pass over this."""
        audio, conversion = sample.fields[sample.field_name(None)], self.conversion or Conversion()
        is_same = conversion.keeps_sound(sample.sample_rate, sample.channels)
        for name in sample.roles.arrays:
            field = sample.fields[name]
            if field.shape is None or field.time_axis == NOT_FEATURES:
                continue
            if self.fbank and name == "npy":
                continue
            is_cut = audio.span is not None and field.span is None and _is_beside(field, audio)
            if is_cut or not is_same or audio.channel is not None:
                change = "cut" if is_cut else "resampled or reduced to one channel"
                cause = f"the stored features would no longer fit the audio once it is {change}"
                remedy = "leave them out with --fields, or compute npy anew with --fbank"
                raise sample.locate(ShardtoolError(cause, remedy=remedy), name)

    def _gzip(self, sample: Sample) -> None:
        for name in (names := tuple(sample.fields)):
            if not name.endswith(".gz") and any(is_named(name, n, names) for n in self.gzip_fields):
                if f"{name}.gz" in sample.fields:
                    raise DataError(f"{name} cannot be gzipped, as there is a {name}.gz already")
                field = sample.fields.pop(name)
                data = gz.compress(field.stored(limits.EXPANDED_BYTES))
                discard(field)
                sample.fields[f"{name}.gz"] = Field(
                    size=len(data),
                    codec=field.codec,
                    shape=field.shape,
                    time_axis=field.time_axis,
                    data=data,
                )


@lru_cache(maxsize=1024)
def is_named(name: str, wanted: str, among: tuple[str, ...] = ()) -> bool:
    """Whether a user who lists the field `wanted` means this one, `among` those of its sample."""
    if wanted == AUDIO:
        return name in roles_of(among or (name,)).audio
    return wanted in (name, name.removesuffix(".gz"))


def _expand(sample: Sample) -> None:
    """Trainers' readers know nothing of gzipped fields."""
    for name in [name for name in sample.fields if name.endswith(".gz")]:
        field = sample.fields.pop(name)
        expanded = sample.fields[name.removesuffix(".gz")] = plain(name, field)
        expanded.codec = field.codec


def _is_beside(features: Field, audio: Field) -> bool:
    """Whether an array, as it is stored, is named after the whole recording."""
    array, recording = (f.path if f.offset is None else f.member for f in (features, audio))
    is_as_stored = features.data is None or features.data is features.head
    return is_as_stored and (array or "").startswith(f"{os.path.splitext(recording or '/')[0]}.")


def _add_fbank(sample: Sample, drops_audio: bool, spills: bool) -> None:
    """Of the audio as it is stored, so that the two agree whatever was converted."""
    from numpy.lib.format import write_array_header_1_0

    from ..analysis.features import BINS, Features

    header = {"descr": "<f4", "fortran_order": False, "shape": (0, BINS)}
    is_large = (sample.duration or 0) * 100 * BINS * 4 > LARGE_BYTES
    with new_field(on_disk=spills and is_large) as (field, file):
        write_array_header_1_0(file, header)  # Its size leaves room for any number of frames.
        frames = 0
        for block in Features(from_audio=True).blocks(sample):
            file.write(block.astype("<f4", copy=False).tobytes())
            frames += len(block)
        file.seek(0)
        write_array_header_1_0(file, header | {"shape": (frames, BINS)})
    field.shape, field.time_axis = (frames, BINS), 0
    if drops_audio:
        for name in sample.roles.audio:
            discard(sample.fields[name])
        sample.drop(sample.roles.audio)
    sample.fields["npy"], sample.num_frames = field, frames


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
