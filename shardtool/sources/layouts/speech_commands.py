"""Speech Commands: `WORD/SPEAKER_nohash_0.wav`, and lists of the files that are held out."""

import re
from collections.abc import Iterator

from ...core.sample import Item, Sample
from ..cells import describe, known
from ..labels import class_field
from ..pairs import is_audio_name
from ..table import Table
from . import Layout

_LISTS = {"validation": "validation_list.txt", "test": "testing_list.txt"}
_NOISE = "_background_noise_"


def recognises(table: Table) -> bool:
    first = table.name == _LISTS["validation"] and "".join(table.head[:1]).strip()
    return bool(first and re.fullmatch(r"\w+/\w+_nohash_\d+\.wav", first))


def read(table: Table) -> Iterator[Item]:
    """The long recordings of noise are a split of their own, as they hold no command."""
    names, splits = table.corpus.files.names, dict[str, str]()
    for split, name in _LISTS.items():
        listed = Table(table.corpus, f"{table.folder}/{name}").lines()
        splits |= {line.strip(): split for _, line in listed}
    folders = [name for name in names(table.folder + "/") if name[-1] == "/" and name[0] != "."]
    clips = {f[:-1]: list(filter(is_audio_name, names(f"{table.folder}/{f}"))) for f in folders}
    words = [word for word in clips if clips[word] and word != _NOISE]

    def make(path: str) -> Sample:
        word, _, name = path.partition("/")
        sample = table.sample(path, [table.folder], path.rpartition(".")[0])
        sample.split = "noise" if word == _NOISE else splits.get(path, "train")
        if word == _NOISE:
            return sample
        sample.fields["cls"] = class_field(words.index(word))
        return describe(sample, word, known(label=word, speaker=name.split("_")[0], language="en"))

    return table.each(enumerate((f"{w}/{name}" for w in clips for name in clips[w]), 1), make)


LAYOUT = Layout(recognises, read)
