"""Our own rows, perhaps edited: a row's key, text, split and meta win over what is stored."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, UnsetType

from ..base import limits
from ..base.errors import DataError
from ..base.text import check_depth, too_deep
from ..core.field import NOT_FEATURES, Field
from ..core.probe import meta_of
from ..core.roles import roles_of
from ..core.sample import Item, Sample, make_key
from ..sets import index
from .settings import Settings


class _Row(msgspec.Struct, kw_only=True):
    key: str
    text: str | UnsetType | None = UNSET
    split: str | UnsetType | None = UNSET
    meta: dict[str, Any] | UnsetType | None = UNSET
    fields: Annotated[dict[str, Field], msgspec.Meta(min_length=1)]
    # Lengths are always measured again.
    duration: Any = None
    num_samples: Any = None
    sample_rate: Any = None
    channels: Any = None
    num_frames: Any = None


class _UsualRow(_Row, forbid_unknown_fields=True):
    pass


_decode_usual = msgspec.json.Decoder(_UsualRow).decode


def _decode(line: str) -> tuple[_Row, dict[str, Any]]:
    """The row, and the keys that another program has added to it."""
    try:
        return _decode_usual(line), {}
    except msgspec.ValidationError:
        row, given = msgspec.json.decode(line, type=_Row), msgspec.json.decode(line)
        return row, {name: given[name] for name in given if name not in _Row.__struct_fields__}


def read(
    lines: Iterable[tuple[int, str]], label: str, folder: str, settings: Settings
) -> Iterable[Item]:
    settings.check_options("manifest", label)
    return settings.naming().apply(_samples(lines, label, folder, settings))


def _samples(
    lines: Iterable[tuple[int, str]], label: str, folder: str, settings: Settings
) -> Iterator[Item]:
    split_of = cache(_split_of)
    for number, line in lines:
        try:
            yield sample_of(line, folder, settings, split_of)
        except DataError as error:
            yield error.at(path=label, line=number)


def _split_of(shard: str) -> str | None:
    with suppress(DataError):
        folder, name = os.path.split(shard)
        if (set_index := index.load(folder)) and (entry := set_index.entry(name)):
            return entry.split
    return None


def sample_of(
    line: str, folder: str, settings: Settings, split_of: Callable[[str], str | None] = _split_of
) -> Sample:
    try:
        row, added = _decode(line)
    except RecursionError:
        raise too_deep() from None
    except msgspec.ValidationError as error:
        raise DataError(f"not a manifest row: {error}") from None
    except ValueError as error:
        remedy = "a manifest has one object a line, as `jq -c` writes"
        raise DataError(f"invalid JSON: {error}", remedy=remedy) from None
    sample = Sample(key=make_key(row.key), fields={})
    _check_segment(row)
    for name, field in row.fields.items():
        if name.lower() in sample.fields or not name or "/" in name or "\0" in name:
            raise DataError(f"{name!r} cannot name a field, or names one twice", key=row.key)
        sample.fields[name.lower()] = _locator(field, folder, settings)
    if row.split is not UNSET:
        sample.split = row.split
    elif field.path is not None and field.offset is not None:
        sample.split = split_of(field.path)
    if row.text is not UNSET:
        if row.text and "\0" in row.text:
            raise DataError("the text holds NUL characters", key=row.key)
        sample.set_text(row.text)
    if row.meta is not UNSET:
        sample.set_meta(row.meta)
    if added:
        sample.set_meta(meta_of(sample, settings.encoding) | added)
    if line.count("[") + line.count("{") > limits.JSON_DEPTH:
        check_depth(sample.meta)
    return sample


def _check_segment(row: _Row) -> None:
    """Whatever else follows the recording in time would no longer match a segment of it."""
    fields = row.fields
    if len(fields) > 1 and any(field.span for field in fields.values()):
        audio = roles_of(tuple(fields)).audio
        for name, field in fields.items():
            is_features = field.shape is not None and field.time_axis != NOT_FEATURES
            if is_features or (name in audio and field.span is None):
                cause = f"the audio has a span, but {name} is of the whole recording"
                how = "`pack --fbank` makes features anew" if is_features else "or give it one too"
                raise DataError(
                    cause, key=row.key, remedy=f"delete it from the row's fields; {how}"
                )


def _locator(field: Field, folder: str, settings: Settings) -> Field:
    if field.data is not None and not (field.path or field.command):
        return msgspec.structs.replace(Field.carried(field.data), time_axis=field.time_axis)
    field.data = field.fetched = field.version = field.shape = field.declared = None
    if field.literal is not None:
        data = field.literal.encode()
        return Field(size=len(data), data=data, literal=field.literal)
    if field.command is not None:
        settings.check_command(field.command)
    if field.path is not None:
        if "\0" in field.path:
            raise DataError("a path holds NUL characters")
        field.path = settings.resolve(field.path, folder)
    if field.offset is None:
        field.xxh3 = field.compression = None  # A whole file has a stamp instead.
    elif field.size is None or field.path is None:
        raise DataError("a field with an offset needs its path and size too")
    return field
