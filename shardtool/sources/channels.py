"""A table's `channel` column, where it names one channel of a recording that has several."""

from ..base.errors import ShardtoolError
from ..core.sample import Sample
from .rows import Row
from .table import Table

_SIDES = {"a": 0, "l": 0, "left": 0, "b": 1, "r": 1, "right": 1}


class ChannelColumn:
    def __init__(self, table: Table, name: str, first: list[Row]) -> None:
        self._table, self._name = table, name
        self._counts_from_0 = any(self._cell(row) == "0" for row in first)

    def _cell(self, row: Row) -> str:
        return str(row.get(self._name)).strip().lower().removesuffix(".0")  # As pandas saves it.

    def select(self, sample: Sample, row: Row) -> bool:
        """Whether the row made the sample one channel. A cell such as `BBC` is only metadata."""
        cell, corpus = self._cell(row), self._table.corpus
        is_number = cell.isdecimal() and len(cell) <= 2
        if not (is_number or cell in _SIDES) or (count := corpus.recording(sample).channels) == 1:
            return False
        if is_number and not self._counts_from_0:
            raise ShardtoolError(
                f"the channel {cell} of a file with {count} may be counted from 0 or from 1",
                path=self._table.path,
                key=sample.key,
                remedy="write left or right, or rename the column channel_ to keep all channels",
            )
        corpus.select_channel(sample, int(cell) if is_number else _SIDES[cell])
        return True
