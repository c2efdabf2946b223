"""Parquet and Arrow files that hold their audio, as the Hugging Face Hub has them."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from ...base.errors import DataError, MissingExtraError, UsageError
from ...base.text import parse_json
from ...core.sample import Item, Sample, make_key
from ...storage.columnar import arrow_errors, open_columnar
from .. import columns, hub
from ..cells import describe
from ..corpus import Corpus
from ..embedded import Embedded, arrays_in, holds_bytes, name_in, values_of
from ..loader_names import meta_key
from ..pairs import is_audio_name
from ..rows import Row, changed, no_column
from ..settings import Settings
from ..splits import COLUMNAR, PART_NUMBER, shared_folder
from ..table import Table
from . import Layout
from . import read as read_layout

_FILES_THAT_TELL = 2
"""Of each split, to see whether a column's values are unique."""


def recognises(table: Table) -> bool:
    """One that cannot be opened counts unless audio lies beside it, so that reading says why."""
    if not table.name.endswith(COLUMNAR) or table.is_named:
        return False
    try:
        file = open_columnar(table.path)
        if any(holds_bytes(column.type) for column in file.schema):
            return True
        with arrow_errors(table.path):
            return not columns.score(table.settings, file.schema.names) and bool(arrays_in(file))
    except (DataError, MissingExtraError):
        return not any(map(is_audio_name, table.corpus.names_in(table.folder)))


def choose(tables: list[Table]) -> list[Table]:
    if chosen := hub.choose(tables):
        _plan(chosen)
    return chosen


class _Plan(NamedTuple):
    """What is the same for all the files."""

    key: str | None
    arrays: list[str]
    has_splits: bool
    """Whether the files are of several splits. A column then tells only where a row came from."""


def _plan(tables: list[Table]) -> _Plan:
    def work_out() -> _Plan:
        by_split = groupby(tables, lambda table: (table.folder, table.split))
        paths = [t.path for _, group in by_split for t in list(group)[:_FILES_THAT_TELL]]
        has_splits = len({table.split for table in tables}) > 1
        if not (paths := list(filter(_can_open, paths))):
            return _Plan(None, [], has_splits)
        with arrow_errors(paths[0]):
            schema, arrays = (file := open_columnar(paths[0])).schema, arrays_in(file)
        if wanted := tables[0].settings.key_column:
            if (key := columns.first_named(schema.names, wanted)) is None:
                raise no_column(tables[0], "key", schema.names)
            return _Plan(key, arrays, has_splits)
        light = [column.name for column in schema if not holds_bytes(column.type)]
        named = (columns.first_named(light, name) for name in ("key", *columns.ID_COLUMNS))
        with_paths = (c.name for c in schema if c.name not in light and "path: " in str(c.type))
        candidates = [*filter(None, named), *list(with_paths)[:1]]
        key = next((name for name in candidates if _is_unique(name, paths)), None)
        return _Plan(key, arrays, has_splits)

    return tables[0].corpus.once("plan", work_out)


def _can_open(path: str) -> bool:
    try:
        return any(open_columnar(path).sizes)
    except DataError:
        return False


def _is_unique(column: str, paths: list[str]) -> bool:
    seen = set[str]()
    for path in paths:
        file = open_columnar(path)
        for group in range(len(file.sizes)):
            with arrow_errors(path):
                values = values_of(file, group, column) if column in file.schema.names else [None]
            for name in map(name_in, values):
                if name is None or (key := make_key(name)) in seen:
                    return False
                seen.add(key)
    return True


def read(table: Table) -> Iterator[Item]:
    table.settings.check_file(table.path)
    if (field := table.corpus.take(table.path)) and field.offset is not None:
        raise DataError("Parquet within an archive cannot be read", remedy="unpack it")
    key, arrays, has_splits = _plan([table])
    embedded = Embedded(table, key, arrays)
    if (own := embedded.own) is None:
        found = changed(embedded.rows(), _without_split) if has_splits else embedded.rows()
        return columns.read(table, [], found, key_column="")
    if table.settings.times or table.settings.audio_column:
        raise UsageError("--times and --audio-column do not apply to what `pack` wrote")
    if table.split is None or table.split.lower() == own["named"].lower():  # Or it was moved.
        table.split = own["split"]

    def make(row: Row) -> Sample:
        sample, text = table.sample(row.pop(columns.STORED), []), row.pop("text", None)
        row |= {name: parse_json(row[name]) for name in own["json"] if row[name] is not None}
        meta = row.pop("json") if own["is_whole"] else {meta_key(n): row[n] for n in row}
        has_meta = meta and any(value is not None for value in meta.values())
        return describe(sample, text, meta if has_meta else None)

    return iter(table.settings.naming().apply(table.each(embedded.rows(), make)))


def _without_split(row: Row) -> Row:
    return {"original_split" if name.lower() == "split" else name: row[name] for name in row}


def read_named(
    paths: list[str], splits: dict[str, str], settings: Settings
) -> Iterator[Item] | None:
    """Files that the user names are one data set. None if they are tables of paths."""
    corpus = Corpus(shared_folder(paths), settings)
    tables = [Table(corpus, path) for path in paths]
    if not (settings.kind or recognises(tables[0])):
        return None
    if settings.config:
        settings.check_options("table", paths[0])
    for table in tables:
        table.split = splits.get(table.path)
    if len({re.sub(PART_NUMBER, "", table.name.rpartition(".")[0]) for table in tables}) > 1:
        hub.name_splits(tables)
    _plan(tables)
    return (item for table in tables for item in read_layout("parquet", table))


LAYOUT = Layout(recognises, read, choose)
