"""The manifest as a flat table: CSV for spreadsheets, Parquet for data frames."""

import csv
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

import msgspec

from ...base.formulas import guarded
from ...core.rows import RowFile
from ...core.sample import Sample, from_json
from ...dataset import Dataset
from . import columns
from .columns import MetaColumns, Types
from .utterance import loose_path, seconds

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


def csv_lines(dataset: Dataset) -> Iterator[bytes]:
    types, rows = _table(dataset, with_fields=False)
    writer = csv.writer(_Echo(), lineterminator="\r\n")  # So that it quotes either line break.
    for row in chain([list(types)], rows):
        cells = [guarded(cell) if type(cell) is str else cell for cell in row]
        yield writer.writerow(cells)[:-2].encode()


class _Echo:
    """Has `csv.writer` return each line."""

    def write(self, line: str) -> str:
        return line


def write_parquet(dataset: Dataset, file: BinaryIO) -> None:
    columns.require_parquet()
    columns.write_parquet(file, *_table(dataset, with_fields=True))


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
