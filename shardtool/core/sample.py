"""Every source yields samples, and a manifest row is a sample as JSON."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from ..base import gz
from ..base.errors import DataError, MissingKeyError, ShardtoolError
from ..base.report import Note
from ..base.text import clean_transcript
from .field import NOT_FEATURES, Field
from .roles import METADATA, TRANSCRIPTS, Roles, roles_of

if TYPE_CHECKING:
    from ..decode import Decoder
    from ..dsp.framing import Floats

E = TypeVar("E", bound=ShardtoolError)


class Sample(msgspec.Struct, omit_defaults=True, kw_only=True, gc=False):
    """A key, what is known about it, and named fields. What does not apply is None."""

    key: str
    duration: float | None = None
    num_samples: int | None = None
    sample_rate: int | None = None
    channels: int | None = None
    num_frames: int | None = None
    text: str | None = None
    split: str | None = None
    meta: dict[str, Any] | None = None
    fields: dict[str, Field]

    @property
    def roles(self) -> Roles:
        return roles_of(tuple(self.fields))

    @property
    def audio_field(self) -> str | None:
        audio = self.roles.audio
        return audio[0] if audio else None

    @property
    def main_field(self) -> Field | None:
        """The one that says best where the sample is: its audio, or else its first."""
        fields = self.fields
        return fields.get("wav") or fields.get(self.audio_field or next(iter(fields), ""))

    @property
    def features_field(self) -> str | None:
        """The name of the 2-D float array that follows the audio in time, if there is one."""
        for name in self.roles.arrays:
            field = self.fields[name]
            if field.shape is not None and field.time_axis not in (None, NOT_FEATURES):
                return name
        return None

    def read(self, name: str | None = None) -> bytes:
        """The bytes of one field; of the audio by default."""
        name = self.field_name(name)
        try:
            return self.fields[name].read()
        except ShardtoolError as error:
            raise self.locate(error, name) from None

    def pieces(self, name: str | None = None) -> Iterator[bytes]:
        """The same bytes as `read`, in bounded memory. All are checked before the first comes."""
        name = self.field_name(name)
        field = self.fields[name]
        try:
            if (data := field.read() if field.is_cut else field.fetch()) is not None:
                yield data
            else:
                field.check()
                yield from field.pieces()
        except ShardtoolError as error:
            raise self.locate(error, name) from None

    def check(self) -> None:
        """Raise unless every field matches its hash, where it has one."""
        for name, field in self.fields.items():
            try:
                field.check()
            except ShardtoolError as error:
                raise self.locate(error, name) from None

    def field_name(self, name: str | None) -> str:
        """The field that a user means by `name`."""
        found = self.audio_field if name is None else name.lower()
        if found is None or found not in self.fields:
            cause = "the sample has no audio" if name is None else f"no field {name!r}"
            raise MissingKeyError(cause, key=self.key, remedy=f"it has {', '.join(self.fields)}")
        return found

    def decode(self, decoder: "Decoder | None" = None) -> dict[str, Any]:
        """Every field decoded by its extension, with the key under `__key__`."""
        decoder = decoder or _default_decoder()
        decoded: dict[str, Any] = {"__key__": self.key}
        for name in self.fields:
            try:
                decoded[name] = decoder.decode_field(name, self.read(name))
            except ShardtoolError as error:
                raise self.locate(error, name) from None
        return decoded

    def waveform(self, rate: int | None = None) -> "Floats":
        """The audio as float32, shaped (N,): the mean of its channels, at `rate` or its own."""
        from .waves import waveform

        try:
            return waveform(self, rate)
        except ShardtoolError as error:
            raise self.locate(error, self.audio_field) from None

    def set_text(self, text: str | None) -> None:
        """Replace the transcript, or remove it."""
        self.text = None if text is None else clean_transcript(text)
        data = None if self.text is None else self.text.encode()
        self._replace(TRANSCRIPTS, data)

    def set_meta(self, meta: dict[str, Any] | None) -> None:
        """Replace the metadata, or remove it."""
        self.meta = meta
        self._replace(METADATA, None if meta is None else msgspec.json.encode(meta))

    def drop(self, names: Iterable[str]) -> None:
        """Remove fields, and with them whatever was known from them."""
        roles = self.roles
        for name in names:
            del self.fields[name]
            if name == roles.text:
                self.text = None
            elif name == roles.meta:
                self.meta = None
            elif name in roles.audio or name in roles.arrays:
                self.duration = self.num_samples = self.num_frames = None
                self.sample_rate = self.channels = None

    def _replace(self, names: tuple[str, ...], data: bytes | None) -> None:
        if data is None:
            for name in names:
                self.fields.pop(name, None)
            return
        for name in names:
            if name in self.fields:
                field = self.fields[name]
                field.data = gz.compress(data) if name.endswith(".gz") else data
                field.size = len(field.data) if field.offset is None else field.size
                return
        self.fields[names[0]] = Field.inline(data)

    def locate(self, error: E, name: str | None = None) -> E:
        """Tell an error which sample it is about, and which field."""
        field = self.fields.get(name) if name else self.main_field
        if field is not None:
            error.at(path=field.path, offset=field.offset)
        return error.at(key=self.key, field=name)

    def release(self) -> None:
        """Let go of the bytes that were read for it."""
        for field in self.fields.values():
            field.fetched = None


@cache
def _default_decoder() -> "Decoder":
    from ..decode import Decoder

    return Decoder()


Item = Sample | DataError | Note
"""What a source yields. A problem takes the place of its sample, so that reading can go on."""


def make_key(name: str) -> str:
    """A key that every reader splits off whole: they cut the last part at its first dot."""
    folder, slash, last = name.rpartition("/")
    return f"{folder}{slash}{last.replace('.', '_')}"


_encode = msgspec.json.Encoder().encode
from_json = msgspec.json.Decoder(Sample).decode
from_json_lines = msgspec.json.Decoder(Sample).decode_lines


def to_row(sample: Sample) -> bytes:
    """The sample's manifest row. Of inline bytes it keeps those that are `Field.carried`."""
    for name, field in sample.fields.items():
        is_file = field.offset is None and field.path and field.data is None
        if is_file and (field.codec or field.shape):
            field.stamp = field.make_stamp()
        field.fetched = field.version = field.declared = None
        if field.data is not None and not _is_carried(sample, name, field):
            field.data = None
    return _encode(sample)


def _is_carried(sample: Sample, name: str, field: Field) -> bool:
    is_told = name in TRANSCRIPTS or (name in METADATA and sample.meta is not None)
    return bool(field.xxh3) and not (is_told or field.path or field.command or field.literal)


def to_json(sample: Sample) -> bytes:
    """All of the sample, for `from_json`, but for bytes that can be read again."""
    sample.release()
    return _encode(sample)
