"""Samples or dicts that a program gives, such as those of its own generator."""

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any

import msgspec

from .. import storage
from ..audio.probe import probe
from ..base.errors import DataError
from ..core.encoders import encoded, plain
from ..core.field import Field
from ..core.probe import read_meta
from ..core.roles import extension, roles_of
from ..core.sample import Item, Sample, make_key, to_json
from . import manifest
from .cells import describe
from .settings import Settings


def read(objects: Iterable[Any], settings: Settings) -> Iterator[Item]:
    for number, given in enumerate(objects, 1):
        try:
            yield _sample_of(given, settings)
        except DataError as error:
            yield error.at(line=number)


def _sample_of(given: Any, settings: Settings) -> Sample:
    """The given one stays as it is."""
    if not isinstance(given, Sample | Mapping):
        raise DataError(f"a {type(given).__name__} is neither a Sample nor a dict")
    try:
        if isinstance(given, Sample):
            sample = _copy_of(given)
        elif isinstance(given.get("fields"), Mapping):
            sample = manifest.sample_of(encoded("json", given).decode(), os.getcwd(), settings)
        else:
            sample = _from_dict({str(n): value for n, value in given.items() if value is not None})
        to_json(msgspec.structs.replace(sample, fields={}))  # Surrogates cannot be encoded.
    except (TypeError, ValueError) as error:
        raise DataError(f"it cannot be stored: {error}") from None
    if not sample.fields:
        raise DataError("it has no audio, array or text", key=sample.key)
    for name in sample.fields:
        if not (name and name.isprintable() and name == name.lower()) or "/" in name:
            raise DataError(f"{name!r} cannot name a field", key=sample.key)
    return sample


def _copy_of(given: Sample) -> Sample:
    """Without its lengths, which may be of other audio or of another framing."""
    sample = Sample(key=make_key(str(given.key)), split=given.split, fields={})
    for name, field in given.fields.items():
        if not isinstance(field, Field):
            raise DataError(f"{name} is no Field; give a dict instead", key=sample.key)
        sample.fields[name] = msgspec.structs.replace(field, fetched=None, shape=None)
    return describe(sample, given.text, plain(given.meta))


def _from_dict(rest: dict[str, Any]) -> Sample:
    key = rest.pop("__key__" if "__key__" in rest else "key", None)
    if not isinstance(key, str | Integral):
        raise DataError("the dict has no key", remedy="give each a string as `key`")
    split, text = rest.pop("split", None), rest.pop("text" if "text" in rest else "txt", None)
    sample = Sample(key=make_key(str(key)), split=split and str(split), fields={})
    meta: dict[str, Any] = {}
    try:
        for name, value in rest.items():
            if name in ("meta", "json") and isinstance(value, Mapping):
                meta |= value
            elif made := _field_of(name.lower(), value):
                if sample.fields.setdefault(*made) is not made[1]:
                    raise DataError(f"the field {made[0]} is given twice")
            elif not name.startswith("__"):  # Such as webdataset's `__url__`.
                meta[name] = value
        if meta and (stored := sample.roles.meta):
            if (more := read_meta(stored, sample.fields[stored], None)) is None:
                raise DataError(f"{stored} is no object, so {', '.join(meta)} cannot join it")
            meta = more | meta
        return describe(sample, text.decode() if isinstance(text, bytes) else text, plain(meta))
    except (TypeError, ValueError) as error:
        raise DataError(f"it cannot be stored: {error}", key=sample.key) from None
    except DataError as error:
        raise error.at(key=sample.key) from None


def _field_of(name: str, value: Any) -> tuple[str, Field] | None:
    """The field's name and the field, or None for a value that is metadata."""
    is_audio = name == "audio" or bool(roles_of((name,)).audio)
    if is_audio and isinstance(value, Mapping):  # As Hugging Face gives it.
        waveform = value.get("array"), value.get("sampling_rate")
        value = value.get("bytes") or (value.get("path") if waveform[0] is None else waveform)
    if is_audio and isinstance(value, tuple | list) and len(value) == 2:
        return f"{name.removesuffix(extension(name))}wav", Field.inline(encoded("wav", value))
    if isinstance(value, bytes):
        field = Field.inline(value)
    elif isinstance(value, os.PathLike) or (is_audio and isinstance(value, str)):
        field = Field(storage.absolute(os.fspath(value)))
        if not storage.is_url(field.path or ""):  # A generator may write each clip to one path.
            field.stamp = field.make_stamp()
    elif is_audio:
        raise DataError(f"{name} must be a path, bytes, or a waveform and its rate")
    elif getattr(value, "ndim", 0) or extension(name) == "npy":
        name = name if extension(name) == "npy" else f"{name}.npy"
        return name, Field.inline(encoded("npy", value))
    elif "." in name or name in ("cls", "json"):
        return name, Field.inline(encoded("txt" if isinstance(value, str) else "json", value))
    else:
        return None
    if name == "audio":
        container = probe(field.peek(), field.size or 0, field.read_at).codec.partition("/")[0]
        name = container if roles_of((container,)).audio else "wav"  # Packing mends a wrong name.
    return name, field
