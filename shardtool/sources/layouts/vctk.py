"""VCTK: `txt/p225/p225_001.txt`, and audio of that name from one microphone or two."""

from collections.abc import Iterator

from ...base.report import Note
from ...core.sample import Item
from ..cells import describe
from ..stems import AudioByStem
from ..table import Table
from . import Layout

_AUDIO = ("wav48_silence_trimmed/", "wav48/")


def recognises(table: Table) -> bool:
    return table.name == "speaker-info.txt" and any(map(table.beside, _AUDIO))


def read(table: Table) -> Iterator[Item]:
    """Each microphone's file is a sample, as is audio whose text was lost."""
    corpus, folder = table.corpus, next(filter(None, map(table.beside, _AUDIO)))
    audio = AudioByStem(corpus, folder.path[:-1])
    speakers = table.side_table(table.name, r"\s", "age", "gender", "accent")
    if any(stem.endswith("_mic2") for stem in audio.paths):
        yield Note("VCTK has each utterance from two microphones; --where mic=1 takes one")
    for stem in audio.paths:
        sample, speaker = audio.sample(stem), stem.partition("_")[0]
        name, _, mic = stem.partition("_mic")
        if text := corpus.take(f"{table.folder}/txt/{speaker}/{name}.txt"):
            sample.fields["txt"] = text
        meta = {"speaker": speaker, "language": "en"} | ({"mic": mic} if mic else {})
        yield describe(
            sample, None, meta | (speakers.get(speaker) or speakers.get(speaker[1:], {}))
        )


LAYOUT = Layout(recognises, read)
