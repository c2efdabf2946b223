"""AISHELL-1: one list of transcripts for `wav/SPLIT/SPEAKER/`, or for the tars that hold those."""

from collections.abc import Iterator

from ...core.sample import Item, Sample
from ..cells import describe
from ..stems import AudioByStem
from ..table import Table
from . import Layout


def recognises(table: Table) -> bool:
    return table.name.startswith("aishell_transcript_")


def read(table: Table) -> Iterator[Item]:
    audio = AudioByStem(table.corpus, table.folder.rpartition("/")[0] + "/wav")
    speakers = table.side_table("resource_aishell/speaker.info", r"\s", "gender")

    def make(line: str) -> Sample:
        key, *words = line.split()
        meta = {"speaker": key[6:11], "language": "zh"} | speakers.get(key[7:11], {})
        return describe(audio.sample(key), " ".join(words), meta)

    return table.each(table.lines(), make)


LAYOUT = Layout(recognises, read)
