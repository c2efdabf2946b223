"""Any other table with a header: CSV, TSV, JSON lines or Parquet."""

from collections.abc import Iterator
from contextlib import suppress

from ...base.errors import DataError, MissingExtraError
from ...core.sample import Item
from .. import columns
from ..table import Table, one_for_each_split
from . import ENDINGS, Layout


def recognises(table: Table) -> bool:
    """In a folder, a table of files with no transcripts may be anything, such as a log."""
    settings = table.settings
    if table.name.endswith(".parquet"):
        score = columns.score(settings, _parquet_names(table))
    elif table.is_json:
        score = columns.score(settings, list(table.first_row))
    else:
        header = columns.header_of(table)
        score = columns.score(settings, header.names) if header else 0
    if table.is_named:
        return score > 0 or table.name.endswith((".csv", ".tsv", ".parquet"))
    is_wanted = settings.kind == "table" or settings.names_columns
    return not settings.drop_metadata and score >= (1 if is_wanted else 2)


def _parquet_names(table: Table) -> list[str]:
    from ...storage.columnar import open_columnar

    with suppress(DataError, MissingExtraError):
        return list(open_columnar(table.path).schema.names)
    return []


def read(table: Table) -> Iterator[Item]:
    return columns.read(table, [*table.outer_bases(), *table.bases("audio", "wavs", "clips")])


_OTHERS = ("pairs", "shards", *(name for name in ENDINGS if name != "table"))
LAYOUT = Layout(recognises, read, one_for_each_split, gives_way_to=_OTHERS)
