"""The layouts that corpora come in. A layout's module is imported only once a name hints at it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING

import msgspec

from ...base.errors import DataError
from ...core.sample import Item
from ..settings import WITH_COLUMNS

if TYPE_CHECKING:
    from ..corpus import Corpus
    from ..table import Choose, Table

_JSON = (".json", ".jsonl", ".json.gz", ".jsonl.gz")

ENDINGS = {
    "spontaneous": (".tsv",),
    "libritts": (".trans.tsv",),
    "vctk": ("speaker-info.txt",),
    "mls": ("transcripts.txt",),
    "aishell": ("aishell_transcript_v#.#.txt",),
    "fleurs": ("train.tsv", "dev.tsv", "test.tsv"),
    "voxpopuli": (".tsv", ".tsv.gz"),
    "gigaspeech": ("speech.json",),
    "tedlium": (".stm",),
    "peoples-speech": (".json",),
    "emilia": ("_b#####.jsonl",),
    "voxceleb": ("id#####/",),
    "speech-commands": ("validation_list.txt",),
    "esc50": ("esc##.csv",),
    "commonvoice": (".tsv",),
    "ljspeech": ("metadata.csv",),
    "audiofolder": ("metadata.csv", "metadata.jsonl", "metadata.parquet"),
    "parquet": (".parquet", ".arrow"),
    "kaldi": ("wav.scp",),
    "librispeech": (".trans.txt",),
    "timit": (".phn",),
    "ctc": ("inputs/",),
    "shar": (".jsonl", ".jsonl.gz"),
    "lhotse": _JSON,
    "nemo": _JSON,
    "wenet": (".list", *_JSON),
    "speechbrain": (".csv", ".json"),
    "table": (".csv", ".tsv", ".jsonl", ".parquet"),
}
"""Each layout, and how the names of its tables end, with `#` for a digit.

The first to recognise a table gets it.
"""

_DIGITS = str.maketrans("0123456789", "#" * 10)
_ALL_ENDINGS = tuple({ending for endings in ENDINGS.values() for ending in endings})
_HINTS = [e for e in _ALL_ENDINGS if not any(other in e for other in _ALL_ENDINGS if other != e)]
_MISSES = 64  # After so many files in a row that are no tables, no more of their kind are opened.


class Layout(msgspec.Struct, frozen=True):
    """What a layout's module offers, as `LAYOUT`."""

    recognises: Callable[["Table"], bool]
    read: Callable[["Table"], Iterable[Item]]
    choose: "Choose" = list
    """Which to read of a source's tables."""
    gives_way_to: tuple[str, ...] = ()
    """What is read in its stead if the source holds both: other layouts, `pairs` or `shards`."""
    outranks: tuple[str, ...] = ()
    """`pairs` or `shards`, if this layout's own files may look like those."""


def load(name: str) -> Layout:
    layout: Layout = import_module(f".{name.replace('-', '_')}", __name__).LAYOUT
    return layout


def read(name: str, table: "Table") -> Iterator[Item]:
    """A table that cannot be read on is one problem, and other tables are still read."""
    table.settings.check_options(name, table.path)
    try:
        items = load(name).read(table)
        yield from items if name in WITH_COLUMNS else table.settings.naming().apply(items)
    except DataError as error:
        yield error.at(path=table.path)
    table.forget_head()


def recognise(table: "Table", names: Iterable[str] = ENDINGS) -> str | None:
    return next((name for name in names if load(name).recognises(table)), None)


def hints_at_table(family: list[str]) -> bool:
    """Of a tar's adjacent members with one key. A JSON member among others is metadata."""
    names = list(map(_form, family))
    endings = _ALL_ENDINGS if len(names) == 1 else (".phn", "wav.scp", "metadata.csv", ".trans.tsv")
    return any(name.endswith(endings) or "/inputs/" in f"/{name}" for name in names)


def _form(name: str) -> str:
    return name.lower().translate(_DIGITS)


def candidates(names: list[str]) -> list[str]:
    """The names in a folder that tables may have. This is all that a plain folder pays."""
    listed = _form("\0".join(names))
    if not any(map(listed.__contains__, _HINTS)):
        return []
    endings = tuple(ending for ending in _ALL_ENDINGS if ending in listed)
    from ..pairs import is_audio_name

    found = [name for name in names if name[0] != "." and _form(name).endswith(endings)]
    audio = {name.partition(".")[0] for name in names if is_audio_name(name)}
    return [n for n in found if n.partition(".")[0] not in audio or n[-4:].lower() == ".phn"]


def find(corpus: "Corpus", folder: str, names: list[str]) -> Iterator[tuple[str, "Table"]]:
    """The tables among a folder's `candidates`, each with its layout."""
    from ..table import Table

    kind, misses = corpus.settings.kind, Counter[str]()
    for name in names:
        extension = name.rpartition(".")[2]
        if misses[extension] == _MISSES:
            continue
        kinds = [kind] if kind in ENDINGS else ENDINGS
        table = Table(corpus, folder + name)
        if found := recognise(table, (k for k in kinds if _form(name).endswith(ENDINGS[k]))):
            table.forget_head()
            yield found, table
        misses[extension] = 0 if found else misses[extension] + 1
