"""FLEURS: for each language and split, a table without a header and a folder or tar of audio."""

import re
from collections.abc import Iterator

from ...core.sample import Item, Sample
from ..cells import describe, known
from ..stems import AudioByStem
from ..table import Table
from . import Layout

_ROW = re.compile(r"\d+\t\d+\.wav(\t[^\t]*){3}\t\d+\t[A-Z]+\s*")


def recognises(table: Table) -> bool:
    return any(map(_ROW.fullmatch, table.head[:5]))


def read(table: Table) -> Iterator[Item]:
    split, language = table.name.partition(".")[0], table.folder.rpartition("/")[2]
    audio = AudioByStem(table.corpus, f"{table.folder}/audio/{split}", f"{table.folder}/{split}")
    if not audio.paths:
        yield table.absent()
        return

    def make(cells: list[str]) -> Sample:
        sentence, name, raw, text, _, _, gender = cells
        sample = audio.sample(name)
        sample.split = None if table.is_named else split
        meta = known(sentence_id=sentence, raw_text=raw, language=language, gender=gender)
        return describe(sample, text, meta)

    yield from table.each(table.cells(7), make)


LAYOUT = Layout(recognises, read)
