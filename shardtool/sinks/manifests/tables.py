"""Flat tables, with metadata as columns of one type each: CSV and Parquet."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, BinaryIO

import msgspec

from ...base.formulas import guarded
from ...base.report import Note
from ...core.rows import RowFile
from ...core.sample import Sample, from_json
from ...dataset import Dataset
from ...storage.columnar import arrow, parquet
from .utterance import loose_path, seconds

Types = dict[str, type]

_OWN: Types = {
    "key": str,
    "duration": float,
    "num_samples": int,
    "sample_rate": int,
    "channels": int,
    "num_frames": int,
    "text": str,
    "split": str,
}
_PLACE: Types = {"path": str, "recording": str, "start": float, "end": float, "channel": int}
MOST_COLUMNS = 200
"""Metadata with more keys than this stays one column of JSON, or the table would be mostly gaps."""

ARROW_TYPES = {str: "string", int: "int64", float: "float64", bool: "bool", object: "string"}

_GROUP_ROWS = 1 << 15


def csv_lines(dataset: Dataset) -> Iterator[bytes]:
    types, rows = _table(dataset, with_fields=False)
    echo = SimpleNamespace(write=str)  # The writer then returns each line.
    writer = csv.writer(echo, lineterminator="\r\n")  # So that it quotes either line break.
    for row in chain([list(types)], rows):
        cells = [guarded(cell) if type(cell) is str else cell for cell in row]
        yield writer.writerow(cells)[:-2].encode()


def write_parquet(dataset: Dataset, file: BinaryIO) -> None:
    parquet()
    write_rows(file, *_table(dataset, with_fields=True))


def _table(dataset: Dataset, with_fields: bool) -> tuple[Types, Iterator[list[Any]]]:
    """The rows wait, on disk if they are many, until all of the metadata's keys are known."""
    rows, meta, report = RowFile(), MetaColumns(), dataset.new_report()
    for row in dataset.rows(report):
        meta.add(from_json(row).meta)
        rows.append(row)
    report.notes.add(*meta.notes())

    def cells(sample: Sample) -> list[Any]:
        own = [getattr(sample, name) for name in _OWN]
        fields = [msgspec.json.encode(sample.fields).decode()] if with_fields else []
        return [*own, *_place(sample), *meta.cells(sample.meta), *fields]

    types = _OWN | _PLACE | {f"meta.{name}": kind for name, kind in meta.types.items()}
    return types | ({"fields": str} if with_fields else {}), map(cells, map(from_json, rows))


def _place(sample: Sample) -> list[str | float | None]:
    """Part of a recording has no `path`, or whoever reads only that would take all of it."""
    if (name := sample.audio_field) is None:
        return [None] * len(_PLACE)
    field, rate = sample.fields[name], sample.sample_rate or 1
    if not field.is_cut:
        return [loose_path(name, field), None, None, None, None]
    times = [seconds(edge, rate) for edge in field.span] if field.span else [None, None]
    return [None, loose_path(name, field), *times, field.channel]


class MetaColumns:
    """Is shown all the metadata first, and then makes cells of it."""

    def __init__(self, keeps_types: bool = False) -> None:
        """If it `keeps_types`, what would be made text is all JSON, in a column of `object`."""
        self._other = object if keeps_types else str
        self._met: defaultdict[str, set[type]] = defaultdict(set)

    def add(self, meta: dict[str, Any] | None) -> None:
        if meta and len(self._met) <= MOST_COLUMNS:
            for name, value in meta.items():
                if value is not None:
                    is_huge = type(value) is int and abs(value) > 2**53
                    self._met[name].add(object if is_huge else type(value))

    @cached_property
    def types(self) -> Types:
        types = {name: _common(met) or self._other for name, met in self._met.items()}
        return {"json": self._other} if self.is_whole else types

    @property
    def is_whole(self) -> bool:
        return len(self._met) > MOST_COLUMNS

    def notes(self) -> list[Note]:
        """Of the keys that hold text beside other values, which a column cannot tell apart."""
        what = "metadata key(s) of mixed types written as text"
        mixed = (name for name, types in self._met.items() if len(types) > 1)
        return [Note(what, name, matters=True) for name in mixed if self.types.get(name) is str]

    def cells(self, meta: dict[str, Any] | None) -> list[Any]:
        if self.is_whole:
            return [_cell(meta, self._other)]
        return [_cell((meta or {}).get(name), kind) for name, kind in self.types.items()]


def _common(types: set[type]) -> type | None:
    """None for lists, objects and mixtures."""
    if types == {int, float}:
        return float
    return next(iter(types)) if types in ({int}, {float}, {bool}, {str}) else None


def _cell(value: Any, kind: type) -> Any:
    if value is None or type(value) is kind:
        return value
    return float(value) if kind is float else msgspec.json.encode(value).decode()


def write_rows(file: BinaryIO, types: Types, rows: Iterable[list[Any]]) -> None:
    """As Parquet, a group of rows at a time."""
    schema = arrow().schema([(name, ARROW_TYPES[kind]) for name, kind in types.items()])
    rows = iter(rows)
    with parquet().ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, _GROUP_ROWS)):
            writer.write_table(arrow().table(list(zip(*group, strict=True)), schema=schema))
