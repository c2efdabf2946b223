"""A table whose rows add to the samples that they name."""

import os

from msgspec.structs import replace

from .. import storage
from ..base.errors import DataError
from ..core.meta import take_speaker
from . import columns, rows
from .corpus import Corpus
from .settings import Settings
from .table import Table

_NAMING = ("key", *columns.AUDIO_COLUMNS, *columns.ID_COLUMNS, "name")


class Joined:
    """Its rows are named by the column with the most usual name, or else by the first."""

    def __init__(self, path: str, settings: Settings) -> None:
        self.path = storage.absolute(path)
        storage.status_of(self.path)
        table = Table(
            Corpus(os.path.dirname(self.path), Settings(encoding=settings.encoding)), self.path
        )
        first, found = rows.peek(rows.of_table(table, _score))
        names = tuple(dict.fromkeys(name for row in first for name in row))
        named = columns.columns_of(names, None, settings.text_column, settings.speaker_column)
        self.text, self.speaker = named.text, named.speaker
        if self.text and not settings.text_column:
            columns.check_rivals(table, first, self.text, list(names))
        key = columns.first_named(names, *_NAMING) or next(iter(names), "")
        self.rows: dict[str, rows.Row] = {}
        for line, row in found:
            try:
                if isinstance(row, DataError):
                    raise row
                self._add(row.pop(key, None), row, named.split)
            except DataError as error:
                raise error.at(path=self.path, line=line) from None
        if len(names) < 2:
            raise DataError("it needs a header, a column of keys and another", path=self.path)

    def left_of(self, settings: Settings) -> Settings:
        """A column that an option names is this table's, if it has one."""
        if self.text:
            settings = replace(settings, text_column=None, is_given_text=True)
        settings = replace(settings, speaker_column=None) if self.speaker else settings
        return replace(settings, needs_text=False)

    def _add(self, name: object, row: rows.Row, split: str | None) -> None:
        if type(name) not in (str, int) or not (name := str(name).strip()):
            raise DataError("the row names no sample")
        if self.speaker in row:
            take_speaker(row, self.speaker)
        if self.text != "text" and "text" in row:
            row["original_text"] = row.pop("text")
        if self.text in row:
            row["text"] = row.pop(self.text)
        if split in row:
            row["split"] = row.pop(split)
        if self.rows.setdefault(name, row) != row:
            raise DataError(f"{name:.200} has two rows that differ", remedy="remove one")


def _score(names: list[str]) -> int:
    return len(names) > 1 and columns.first_named(tuple(names), *_NAMING) is not None
