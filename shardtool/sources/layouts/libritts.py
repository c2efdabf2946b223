"""LibriTTS and LibriTTS-R: in each chapter's folder, a `.trans.tsv` of ids and two texts."""

from collections.abc import Iterator

from ...core.sample import Item, Sample
from ..cells import describe
from ..table import Table
from . import Layout


def recognises(table: Table) -> bool:
    return table.name.endswith(".trans.tsv")


def read(table: Table) -> Iterator[Item]:
    speakers = table.side_table("speakers.tsv", "\t", "gender")
    speakers = table.side_table("SPEAKERS.txt", r"\|", "gender") or speakers
    table.corpus.take(table.path.removesuffix("trans.tsv") + "book.tsv")  # Times in the source MP3.

    def make(cells: list[str]) -> Sample:
        key, raw, text = cells
        sample = table.sample(key, [table.folder], key, confined=True)
        for name in ("original.txt", "normalized.txt"):  # They repeat the table.
            field = table.corpus.take(f"{table.folder}/{key}.{name}")
            if field and name == table.settings.text_column:
                sample.fields[name] = field
        speaker, chapter, *_ = [*key.split("_"), ""]
        meta = {"speaker": speaker, "chapter": chapter, "language": "en", "raw_text": raw}
        return describe(sample, text, meta | speakers.get(speaker, {}))

    return table.each(table.cells(3), make)


LAYOUT = Layout(recognises, read)
