"""Our own rows, perhaps edited: a row's key, text, split and meta win over what is stored."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, UnsetType

from .. import limits
from ..errors import DataError
from ..field import Field
from ..sample import Item, Sample, make_key
from ..shards import index
from ..text import check_depth, too_deep
from .settings import Settings


class _Row(msgspec.Struct, kw_only=True):
    """Lengths are not here, as they are always measured again."""

    key: str
    text: str | UnsetType | None = UNSET
    split: str | UnsetType | None = UNSET
    meta: dict[str, Any] | UnsetType | None = UNSET
    fields: Annotated[dict[str, Field], msgspec.Meta(min_length=1)]


_decode = msgspec.json.Decoder(_Row).decode


def read(
    lines: Iterable[tuple[int, str]], label: str, folder: str, settings: Settings
) -> Iterator[Item]:
    settings.check_options("manifest", label)
    split_of = cache(_split_of)
    for number, line in lines:
        try:
            yield sample_of(line, folder, settings, split_of)
        except DataError as error:
            yield error.at(path=label, line=number)


def _split_of(shard: str) -> str | None:
    with suppress(DataError):
        return entry.split if (entry := index.entry_of(shard)) else None
    return None


def sample_of(
    line: str, folder: str, settings: Settings, split_of: Callable[[str], str | None] = _split_of
) -> Sample:
    try:
        row = _decode(line)
    except RecursionError:
        raise too_deep() from None
    except msgspec.ValidationError as error:
        raise DataError(f"not a manifest row: {error}") from None
    except ValueError as error:
        remedy = "a manifest has one object a line, as `jq -c` writes"
        raise DataError(f"invalid JSON: {error}", remedy=remedy) from None
    sample = Sample(key=make_key(row.key), fields={})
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
        if line.count("[") + line.count("{") > limits.JSON_DEPTH:
            check_depth(row.meta)
        sample.set_meta(row.meta)
    return sample


def _locator(field: Field, folder: str, settings: Settings) -> Field:
    field.data = field.head = field.version = field.shape = field.declared = None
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
        field.xxh3 = field.compression = None  # A whole file is taken as it is now.
    elif field.size is None or field.path is None:
        raise DataError("a field with an offset needs its path and size too")
    return field
