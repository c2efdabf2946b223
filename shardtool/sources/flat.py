"""The flat tables that `manifest --format csv` and `--format parquet` write, perhaps edited."""

from collections.abc import Iterator, Sequence

import msgspec

from ..base.errors import DataError
from ..base.formulas import unguarded
from ..base.text import parse_json
from ..core.sample import Item, Sample
from . import manifest
from .cells import channel_number, describe, seconds
from .rows import Row, Rows
from .table import Table


def is_flat(row: Row) -> bool:
    return row.keys() >= {"key", "num_frames", "path", "recording"}


def read(table: Table, rows: Rows, bases: Sequence[str]) -> Iterator[Item]:
    def from_fields(row: Row) -> Sample:
        known: Row = {name: row[name] for name in ("key", "text", "split") if name in row}
        known |= {"meta": _meta(row), "fields": parse_json(str(row["fields"]))}
        return manifest.sample_of(msgspec.json.encode(known).decode(), table.folder, table.settings)

    def from_path(row: Row) -> Sample:
        if not table.name.endswith(".parquet"):
            row = {name: unguarded(str(cell)) for name, cell in row.items() if cell or cell == 0}
        key = str(row.get("key") or "")
        if not (path := row.get("path") or row.get("recording")):
            remedy = "make the manifest with --format jsonl or parquet, which say where it is"
            raise DataError("the row's audio is in no loose file", key=key, remedy=remedy)
        sample = table.sample(path, bases, key)
        channel = row.get("channel")
        if channel is not None:
            table.corpus.select_channel(sample, channel_number(channel))
        if row.get("start") is not None or not (row.get("path") or channel is not None):
            start, end = (seconds(row.get(edge), edge) for edge in ("start", "end"))
            table.corpus.cut(sample, start, end)
        sample.split = str(row.get("split") or "") or None
        return describe(sample, row.get("text"), _meta(row))

    return table.each(rows, lambda row: from_fields(row) if row.get("fields") else from_path(row))


def _meta(row: Row) -> Row | None:
    cells = ((name.partition("meta."), cell) for name, cell in row.items() if cell is not None)
    return {name: cell for (before, _, name), cell in cells if name and not before} or None
