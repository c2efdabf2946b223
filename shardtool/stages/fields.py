"""Which fields a shard gets, and in what form."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from ..base import gz, limits
from ..base.errors import DataError, UsageError
from ..core.field import Field
from ..core.probe import audible, plain, probe
from ..core.roles import roles_of
from ..core.sample import Sample
from ..engine.chunk import Chunk, Needs, Place, Stage
from ..sets.scan import split_name
from .spool import discard

AUDIO = "audio"
"""In a list of fields, stands for the audio in whatever format."""


@lru_cache(maxsize=1024)
def is_named(name: str, wanted: str, among: tuple[str, ...] = ()) -> bool:
    """Whether a user who lists the field `wanted` means this one, `among` those of its sample."""
    if wanted == AUDIO:
        return name in roles_of(among or (name,)).audio
    return wanted in (name, name.removesuffix(".gz"))


class KeepFields(Stage):
    """A field may be named as it is in the source, or as it will be stored."""

    wanted: list[str]
    audio_format: str | None
    must_exist: bool
    met: set[str] = msgspec.field(default_factory=set)

    place = Place.COORDINATOR

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        yield from map(self.apply, chunks)
        for name in self.wanted if self.must_exist and self.met else ():
            if name not in self.met:
                raise UsageError(f"--fields names {name}, which no sample has")

    def each(self, sample: Sample) -> None:
        becomes, unwanted = {sample.roles.text: "txt", sample.audio_field: self.audio_format}, []
        for name in (names := tuple(sample.fields)):
            matches = [n for n in self.wanted if is_named(name, n, names) or becomes.get(name) == n]
            self.met.update(matches)
            unwanted += [] if matches else [name]
        if len(unwanted) == len(sample.fields):
            raise DataError(f"it has none of the fields {', '.join(self.wanted)}")
        sample.drop(unwanted)


class Normalise(Stage):
    """Check the key, measure the sample, and give it its text and metadata as clean UTF-8."""

    encoding: str | None
    expands: bool
    """Whether gzipped fields are stored plain, for readers that know nothing of them."""

    needs = Needs.ALL
    place = Place.WORKERS

    def each(self, sample: Sample) -> list[Any] | None:
        key, fields = sample.key, sample.fields
        if "." in key or "__" in key or key[-1:] in "/" or not key.isprintable():
            _check_key(key)
        note = probe(sample, self.encoding)
        for name in [name for name in fields if name.endswith(".gz")] if self.expands else ():
            field = fields.pop(name)
            fields[name[:-3]] = plain(name, field)
            fields[name[:-3]].codec = field.codec
        _, text, meta, _ = roles_of(tuple(fields))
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
        return [note, sample] if note else None


def _check_key(key: str) -> None:
    """Readers must find the key again, and `tar -x` must stay in its folder."""
    if ".." in key.split("/"):
        fault = "leads out of its folder"
    elif re.search(r"[\x00-\x1f\x7f]", key):
        fault = "holds control characters"
    elif split_name(f"{key}.x") != (key, "x"):
        fault = "is empty, or one that readers pass over"
    else:
        return
    raise DataError(f"the key {fault}", remedy="rename it, or edit its row in a manifest")


class RequireFields(Stage):
    names: list[str]

    def each(self, sample: Sample) -> None:
        for wanted in self.names:
            names = audible(sample.roles.audio, sample.fields) if wanted == AUDIO else sample.fields
            if not any(is_named(name, wanted) for name in names):
                raise DataError(f"the required field {wanted} is missing")


class GzipFields(Stage):
    names: list[str]

    needs = Needs.CONTENT
    cost = 1e-4

    def each(self, sample: Sample) -> None:
        for name in (names := tuple(sample.fields)):
            if not name.endswith(".gz") and any(is_named(name, n, names) for n in self.names):
                if f"{name}.gz" in sample.fields:
                    raise DataError(f"{name} cannot be gzipped, as there is a {name}.gz already")
                field = sample.fields.pop(name)
                packed = Field.inline(gz.compress(field.stored(limits.EXPANDED_BYTES)))
                packed.codec, packed.shape = field.codec, field.shape
                packed.time_axis, sample.fields[f"{name}.gz"] = field.time_axis, packed
                discard(field)
