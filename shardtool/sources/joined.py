"""A table whose rows add to the samples that they name."""

import os
import re

from msgspec.structs import replace

from .. import storage
from ..base.errors import DataError
from ..core.meta import take_speaker
from . import columns, rows
from .corpus import Corpus
from .settings import Settings
from .table import Table

_NAMING = ("key", *columns.AUDIO_COLUMNS, *columns.ID_COLUMNS, "name")
_NAME_LIKE = re.compile(r"(?i)\D*(name|file|path|key|utterance|clip|stem|recording|video|sample)s?")


class Joined:
    """Its rows are named by the column with the most usual name, or else by one like those."""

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
        key = columns.first_named(names, *_NAMING) or next(filter(_NAME_LIKE.fullmatch, names), "")
        if not key or len(names) < 2:
            cause = "it needs a header, with a column that names the samples and another"
            raise DataError(cause, path=self.path, remedy="name that column `key`")
        self.rows: dict[str, rows.Row] = {}
        for line, row in found:
            try:
                if isinstance(row, DataError):
                    raise row
                self._add(row.pop(key, None), row, named.split)
            except DataError as error:
                raise error.at(path=self.path, line=line) from None

    def left_of(self, settings: Settings) -> Settings:
        """A column that an option names is this table's, if it has one."""
        if self.text:
            settings = replace(settings, text_column=None, is_given_text=True)
        settings = replace(settings, speaker_column=None) if self.speaker else settings
        return replace(settings, needs_text=False)

    def _add(self, name: object, row: rows.Row, split: str | None) -> None:
        if type(name) not in (str, int) or not (name := str(name).strip()):
            raise DataError("the row names no sample")
        row = {column: cell for column, cell in row.items() if cell not in (None, "")}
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
