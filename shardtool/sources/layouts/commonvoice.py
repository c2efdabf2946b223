"""Common Voice: tables without quoting, beside `clips/`."""

from collections.abc import Iterator

from ...base.report import Note
from ...core.sample import Item
from .. import columns
from ..rows import Rows
from ..table import Table, in_each_folder, one_for_each_split
from . import Layout

_SPLITS = ("train.tsv", "dev.tsv", "test.tsv")


def recognises(table: Table) -> bool:
    header = columns.header_of(table)
    if header is None or header.separator != "\t":
        return False
    return {"client_id", "path", "sentence"} <= set(header.names)


def read(table: Table) -> Iterator[Item]:
    bases = table.bases("clips")
    return columns.read(table, bases, unquoted_rows(table, bases), confined=True)


def unquoted_rows(table: Table, bases: list[str]) -> Rows:
    """A table that a program has saved again, with every cell in quotes, does have quoting."""
    header = columns.header_of(table)
    is_quoted = header is not None and table.head[header.place].startswith('"')
    return columns.rows_of(table, bases, quoting=is_quoted)


@in_each_folder
def choose(tables: list[Table]) -> list[Table]:
    """`validated` holds the splits again, and the other tables hold what failed or awaits votes."""
    splits = [table for table in tables if table.name in _SPLITS]
    validated = [table for table in tables if table.name == "validated.tsv"]
    if splits and validated:
        remark = "Common Voice's train, dev and test tables were read; name another to read that"
        tables[0].corpus.notes.append(Note(remark, matters=True))
    return one_for_each_split(splits or validated or tables)


LAYOUT = Layout(recognises, read, choose)
