"""Common Voice Spontaneous Speech: `ss-corpus-LOCALE.tsv` beside `audios/`."""

import re
from collections.abc import Iterator

from ...core.sample import Item
from .. import columns
from ..rows import Row, changed
from ..table import Table
from . import Layout
from .commonvoice import unquoted_rows

_NAME = re.compile(r"(?i)(?<![^/])ss-corpus-([\w-]+)\.tsv$")


def recognises(table: Table) -> bool:
    return _NAME.search(table.path) is not None


def read(table: Table) -> Iterator[Item]:
    bases, named = table.bases("audios"), _NAME.search(table.path)

    def adapted(row: Row) -> Row:
        """Many answers are not transcribed yet, and only validated ones have a split."""
        row |= {"language_name": row.get("language"), "language": named and named[1]}
        text, split = row.get("transcription") or None, row.get("split") or "unassigned"
        return row | {"transcription": text, "split": split}

    return columns.read(table, bases, changed(unquoted_rows(table, bases), adapted), confined=True)


LAYOUT = Layout(recognises, read)
