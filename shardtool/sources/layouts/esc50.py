"""ESC-50: `meta/esc50.csv` for `audio/`. It has five folds, and no splits."""

from collections.abc import Iterator

from ...base.errors import DataError
from ...core.sample import Item, Sample
from .. import rows
from ..cells import describe
from ..corpus import stem_of
from ..labels import class_field
from ..table import Table
from . import Layout

_HEADER = rows.with_columns("filename", "fold", "target", "category")


def recognises(table: Table) -> bool:
    return rows.find_header(table.head, _HEADER) is not None


def read(table: Table) -> Iterator[Item]:
    bases = [f"{folder}/audio" for folder in (table.folder.rpartition("/")[0], table.folder)]

    def make(row: rows.Row) -> Sample:
        name, target = row.pop("filename"), row.pop("target")
        sample = table.sample(name, bases, stem_of(name))
        if not target.isdecimal():
            raise DataError(f"the target {target!r:.60} is not a class's number", key=sample.key)
        sample.fields["cls"] = class_field(int(target))
        return describe(sample, None, {"label": row.pop("category")} | row)

    return table.each(rows.of_table(table, _HEADER), make)


LAYOUT = Layout(recognises, read)
