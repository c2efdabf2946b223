"""TIMIT: `TRAIN/DR1/FCJF0/SA1.WAV`, with `.TXT`, `.WRD` and `.PHN` of times and text."""

import re
from collections.abc import Iterator

from ...base.errors import DataError
from ...core.sample import Item, Sample
from ..cells import describe
from ..table import Table
from . import Layout

_TIMED = re.compile(r"\s*\d+\s+\d+(?:\s+(.*))?")


def recognises(table: Table) -> bool:
    """A plain transcript beside a `.phn` makes them loose files."""
    if not table.name.endswith(".phn"):
        return False
    first = (_part(table, "txt") or table).head[:1]
    return bool(first and _TIMED.fullmatch(first[0]))


def read(table: Table) -> Iterator[Item]:
    *_, region, speaker, sentence = ("/" + table.path[:-4]).split("/")

    def make(_: None) -> Sample:
        audio = _part(table, "wav")
        name = audio.path.rpartition("/")[2] if audio else sentence
        sample = table.sample(name, [table.folder], f"{speaker}_{sentence}")
        for ending in ("phn", "wrd"):
            if part := _part(table, ending):
                sample.fields[ending] = part.field()
        meta = {"speaker": speaker}
        if re.fullmatch(r"dr\d", region, re.IGNORECASE):
            meta["dialect"] = region
        return describe(sample, _text(_part(table, "txt")), meta)

    return table.each([(1, None)], make)


def _part(table: Table, ending: str) -> Table | None:
    return table.beside(table.name[:-3] + ending)


def _text(transcript: Table | None) -> str | None:
    if transcript is None:
        return None
    lines = [_TIMED.fullmatch(line) for _, line in transcript.lines()]
    if None in lines:
        raise DataError("a line is not a start, an end and text", path=transcript.path)
    return " ".join(line[1].strip() for line in lines if line and line[1])


LAYOUT = Layout(recognises, read, outranks=("pairs",))
