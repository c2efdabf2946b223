"""Metadata as columns that each have one type, and rows of them as Parquet."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any, BinaryIO

import msgspec

from ...base.errors import import_extra
from ...base.report import Note

MOST_COLUMNS = 200
"""Metadata with more keys than this stays one column of JSON, or the table would be mostly gaps."""

_GROUP_ROWS = 1 << 15

Types = dict[str, type]


class MetaColumns:
    """Is shown all the metadata first, and then makes cells of it."""

    def __init__(self) -> None:
        self._met: defaultdict[str, set[type]] = defaultdict(set)
        self._types: Types | None = None

    def add(self, meta: dict[str, Any] | None) -> None:
        if meta and len(self._met) <= MOST_COLUMNS:
            for name, value in meta.items():
                if value is not None:
                    is_huge = type(value) is int and abs(value) > 2**53
                    self._met[name].add(str if is_huge else type(value))

    @property
    def types(self) -> Types:
        if self._types is None:
            self._types = {name: _common(types) for name, types in self._met.items()}
        return {"json": str} if len(self._types) > MOST_COLUMNS else self._types

    def notes(self) -> list[Note]:
        """Of the keys that hold text beside other values, which a column cannot tell apart."""
        what = "metadata key(s) of mixed types written as text"
        mixed = (name for name, types in self._met.items() if len(types) > 1)
        return [Note(what, name, matters=True) for name in mixed if self.types.get(name) is str]

    def cells(self, meta: dict[str, Any] | None) -> list[Any]:
        if len(self._met) > MOST_COLUMNS:
            return [_cell(meta, str)]
        return [_cell((meta or {}).get(name), kind) for name, kind in self.types.items()]


def _common(types: set[type]) -> type:
    """Lists, objects and mixtures become text."""
    if types == {int, float}:
        return float
    return next(iter(types)) if types in ({int}, {float}, {bool}) else str


def _cell(value: Any, kind: type) -> Any:
    if value is None or type(value) is kind:
        return value
    return float(value) if kind is float else msgspec.json.encode(value).decode()


def require_parquet() -> tuple[Any, Any]:
    arrow, parquet = (import_extra(n, "formats", "Parquet") for n in ("pyarrow", "pyarrow.parquet"))
    return arrow, parquet


def write_parquet(file: BinaryIO, types: Types, rows: Iterable[list[Any]]) -> None:
    """A group of rows at a time."""
    arrow, parquet = require_parquet()
    kinds = {str: "string", int: "int64", float: "float64", bool: "bool"}
    schema = arrow.schema([(name, kinds[kind]) for name, kind in types.items()])
    rows = iter(rows)
    with parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, _GROUP_ROWS)):
            writer.write_table(arrow.table(list(zip(*group, strict=True)), schema=schema))
