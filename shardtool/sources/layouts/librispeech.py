"""LibriSpeech: in each chapter's folder, a `.trans.txt` of ids and their text."""

from collections.abc import Iterator

from ...core.sample import Item, Sample
from ..cells import describe
from ..table import Table
from . import Layout


def recognises(table: Table) -> bool:
    return table.name.endswith(".trans.txt")


def read(table: Table) -> Iterator[Item]:
    def make(line: str) -> Sample:
        key, *text = line.split(maxsplit=1)
        sample = table.sample(key, [table.folder], key, confined=True)
        parts = key.split("-")
        meta = {"speaker": parts[0], "chapter": parts[1]} if len(parts) == 3 else None
        return describe(sample, "".join(text), meta)

    return table.each(table.lines(), make)


LAYOUT = Layout(recognises, read)
