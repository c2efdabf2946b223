"""WeNet's raw lists: JSON lines of `key`, `wav` and `txt`, perhaps with `start` and `end`."""

from collections.abc import Iterator

from ...core.meta import take_speaker
from ...core.sample import Item, Sample
from ..cells import declare, describe, seconds
from ..columns import Parts
from ..rows import Row, peek, toolkit_rows
from ..table import Table, one_for_each_split
from . import Layout


def recognises(table: Table) -> bool:
    return table.has_keys("key", "wav")


def read(table: Table) -> Iterator[Item]:
    bases = table.outer_bases()
    column = (table.settings.text_column or "txt").lower()
    first, rows = peek(toolkit_rows(table))
    parts = Parts(table, first, lambda row: table.sample(row.get("wav"), bases), own="start")

    def make(row: Row) -> Sample:
        key, text = row.pop("key", None), row.pop(column, None)
        sample = table.sample(row.pop("wav", None), bases, None if key is None else str(key))
        parts.select(sample, row, text)
        start, end = row.pop("start", None), row.pop("end", None)
        if start is not None or end is not None:
            table.corpus.cut(sample, seconds(start, "start"), seconds(end, "end"))
        declare(sample, row.pop("duration", None))
        if speaker := table.settings.speaker_column:
            take_speaker(row, speaker.lower())
        return describe(sample, text, row)

    return table.each(rows, make)


# A recipe makes its `data.list` from the Kaldi files beside it.
LAYOUT = Layout(recognises, read, one_for_each_split, gives_way_to=("kaldi",))
