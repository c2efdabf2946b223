"""Multilingual LibriSpeech: for each split, `transcripts.txt` beside `audio/SPEAKER/BOOK/`."""

import re
from collections.abc import Iterator

from ...core.sample import Item, Sample
from ..cells import describe, known
from ..table import Table
from . import Layout

_LANGUAGES = {
    "english": "en",
    "german": "de",
    "dutch": "nl",
    "spanish": "es",
    "french": "fr",
    "italian": "it",
    "portuguese": "pt",
    "polish": "pl",
}


def recognises(table: Table) -> bool:
    first = table.name == "transcripts.txt" and re.match(r"(\d+)_\d+_\d+\t", "".join(table.head))
    return bool(first and table.beside("audio/") and table.beside("segments.txt"))


def read(table: Table) -> Iterator[Item]:
    speakers = table.side_table("metainfo.txt", r"\|", "gender")
    table.corpus.take(f"{table.folder}/segments.txt")  # Times in the source MP3.
    named = re.findall(r"mls_([a-z]+)", table.folder)
    language = _LANGUAGES.get(named[-1]) if named else None
    ending = ".opus" if re.search(r"mls_[a-z]+_opus", table.folder) else ""

    def make(cells: list[str]) -> Sample:
        key, text = cells
        speaker, book, *_ = [*key.split("_"), ""]
        path = f"audio/{speaker}/{book}/{key}{ending}"
        sample = table.sample(path, [table.folder], key, confined=True)
        meta = known(speaker=speaker, book=book, language=language)
        return describe(sample, text, meta | speakers.get(speaker, {}))

    return table.each(table.cells(2), make)


LAYOUT = Layout(recognises, read)
