"""The layouts that corpora come in. A layout's module is imported only once a name hints at it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING

import msgspec

from ...base.errors import DataError
from ...core.sample import Item

if TYPE_CHECKING:
    from ..corpus import Corpus
    from ..table import Table

_JSON = (".json", ".jsonl", ".json.gz", ".jsonl.gz")

ENDINGS = {
    "commonvoice": (".tsv",),
    "ljspeech": ("metadata.csv",),
    "audiofolder": ("metadata.csv", "metadata.jsonl", "metadata.parquet"),
    "kaldi": ("wav.scp",),
    "librispeech": (".trans.txt",),
    "timit": (".phn",),
    "ctc": ("inputs/",),
    "shar": (".jsonl", ".jsonl.gz"),
    "lhotse": _JSON,
    "nemo": _JSON,
    "wenet": (".list", *_JSON),
    "table": (".csv", ".tsv", ".jsonl"),
}
"""Each layout's module, and how the names of its tables end. The first to recognise one gets it."""

_ALL_ENDINGS = tuple({ending for endings in ENDINGS.values() for ending in endings})
_HINTS = [e for e in _ALL_ENDINGS if not any(other in e for other in _ALL_ENDINGS if other != e)]
_MISSES = 64  # After so many files in a row that are no tables, no more of their kind are opened.


class Layout(msgspec.Struct, frozen=True):
    """What a layout's module offers, as `LAYOUT`."""

    recognises: Callable[["Table"], bool]
    read: Callable[["Table"], Iterable[Item]]
    choose: Callable[[list["Table"]], list["Table"]] = list
    """Which to read of the tables in one folder."""
    gives_way_to: tuple[str, ...] = ()
    """What is read in its stead if the source holds both: other layouts, `pairs` or `shards`."""
    outranks: tuple[str, ...] = ()
    """`pairs` or `shards`, if this layout's own files may look like those."""


def load(name: str) -> Layout:
    layout: Layout = import_module(f".{name}", __name__).LAYOUT
    return layout


def read(name: str, table: "Table") -> Iterator[Item]:
    """A table that cannot be read on is one problem, and other tables are still read."""
    table.settings.check_options(name, table.path)
    try:
        yield from load(name).read(table)
    except DataError as error:
        yield error.at(path=table.path)
    table.forget_head()


def recognise(table: "Table", names: Iterable[str] = ENDINGS) -> str | None:
    return next((name for name in names if load(name).recognises(table)), None)


def hints_at_table(family: list[str]) -> bool:
    """Of a tar's adjacent members with one key. A JSON member among others is metadata."""
    names = [name.lower() for name in family]
    endings = _ALL_ENDINGS if len(names) == 1 else (".phn", "wav.scp", "metadata.csv")
    return any(name.endswith(endings) or "/inputs/" in f"/{name}" for name in names)


def candidates(names: list[str]) -> list[str]:
    """The names in a folder that tables may have. This is all that a plain folder pays."""
    listed = "\0".join(names).lower()
    if not any(map(listed.__contains__, _HINTS)):
        return []
    endings = tuple(ending for ending in _ALL_ENDINGS if ending in listed)
    from ..pairs import is_audio_name

    found = [name for name in names if name[0] != "." and name.lower().endswith(endings)]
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
        if found := recognise(table, (k for k in kinds if name.lower().endswith(ENDINGS[k]))):
            table.forget_head()
            yield found, table
        misses[extension] = 0 if found else misses[extension] + 1
