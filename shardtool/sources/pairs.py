"""Loose files, gathered into samples by name: `a.wav` collects `a.txt` and `a.npy.gz`."""

import os
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache

from .. import storage
from ..audio.names import AUDIO_EXTENSIONS
from ..errors import DataError
from ..field import Field
from ..notes import Note
from ..roles import TRANSCRIPTS, extension
from ..sample import Item, Sample, make_key
from ..text import is_utf8
from .files import DISK, Files
from .splits import split_of
from .walk import Listing

IGNORED = "file(s) ignored, as no audio has the same name"

AUDIO = frozenset(AUDIO_EXTENSIONS)


class Pairs:
    """The samples of the listings below one root."""

    def __init__(self, root: str, files: Files) -> None:
        self._locate = files.locator_below(root)
        self._root = root.removesuffix("/")
        self._renamed: dict[str, str] = {}

    def samples(self, listing: Listing) -> Iterator[Item]:
        prefix, locate = listing.prefix, self._locate
        folder, split = f"{self._root}/{prefix}", split_of(prefix)
        has_audio = None
        for first, endings in _families(listing.names):
            if not (arrangement := _arrange(endings)):
                if has_audio is None:
                    has_audio = any(map(is_audio_name, listing.siblings))
                arrangement = _arrange_features(endings, has_audio)
            for rest, fields in arrangement:
                if rest is None:
                    yield from (Note(IGNORED, prefix + first + ending) for _, ending in fields)
                    continue
                key, stem = prefix + first + rest, folder + first
                located = {name: locate(stem + ending) for name, ending in fields}
                if rest or self._renamed or len(located) < len(fields) or not stem.isascii():
                    paths = [stem + ending for _, ending in fields]
                    yield self._checked(key, split, located, paths)
                else:
                    yield Sample(key=key, split=split, fields=located)

    def _checked(
        self, name: str, split: str | None, fields: dict[str, Field], paths: list[str]
    ) -> Item:
        key = make_key(name)
        if not all(map(is_utf8, paths)):
            return DataError("the name is not UTF-8", path=paths[0], remedy="rename it")
        if len(fields) < len(paths):
            cause = f"names differ only in letter case among {', '.join(paths)}"
            return DataError(cause, key=key, remedy="remove or rename one")
        # A dot sorts before an underscore, so the renamed one of two is always met first.
        if (other := self._renamed.get(key)) is not None:
            cause = f"{other} and {paths[0]} have the same key, as dots become underscores"
            return DataError(cause, key=key, remedy="rename one")
        if key != name:
            self._renamed[key] = paths[0]
        return Sample(key=key, split=split, fields=fields)


def of_file(path: str) -> Iterator[Item]:
    """The sample that one audio file anchors, with the files beside it that share its name."""
    folder, name = os.path.split(path)
    # A bucket keeps its own listings, and a web server has none.
    names = (
        DISK.names(folder)
        if storage.is_url(folder)
        else _names_in(folder, storage.status_of(folder))
    )
    names = names or [name]
    first = name.partition(".")[0]
    family = names[bisect_left(names, first + ".") : bisect_left(names, first + "/")]
    listing = Listing("", [name for name in family if not name.endswith("/")], names)
    for item in Pairs(folder, DISK).samples(listing):
        paths = [field.path for field in item.fields.values()] if isinstance(item, Sample) else []
        if path in paths or isinstance(item, DataError):
            yield item


@lru_cache(maxsize=4)
def _names_in(folder: str, status: storage.Status) -> list[str]:
    """A glob brings many files of one folder."""
    return DISK.names(folder)


def is_audio_name(name: str) -> bool:
    return name[:1] != "." and "." in name and extension(name.lower()) in AUDIO


def _families(names: list[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Sorted names by what comes before their first dot, with their endings from that dot on."""
    family, endings = "", list[str]()
    for name in names:
        first, dot, ending = name.partition(".")
        if first != family:
            if endings:
                yield family, tuple(endings)
            family, endings = first, []
        endings.append(dot + ending)
    if endings:
        yield family, tuple(endings)


Arrangement = list[tuple[str | None, list[tuple[str, str]]]]
"""Each sample's stem beyond the first dot, and its (field, ending) pairs; None for the rest."""


@lru_cache(maxsize=256)
def _arrange(endings: tuple[str, ...]) -> Arrangement:
    """Most families have the same endings, so this is worked out once."""
    stems = {_stem(ending) for ending in endings if is_audio_name("_" + ending)}
    return _collect(stems, endings) if stems else []


@lru_cache(maxsize=256)
def _arrange_features(endings: tuple[str, ...], has_audio: bool) -> Arrangement:
    """Arrays anchor samples too; among audio only with a transcript, which `cmvn.npy` lacks."""
    arrays = [_stem(ending) for ending in endings if extension(ending.lower()) == "npy"]
    texts = {
        stem
        for ending in endings
        if ending[len(stem := _stem(ending)) + 1 :].lower() in TRANSCRIPTS
    }
    stems = set()
    for array in arrays:
        if (transcribed := _longest(texts, array + ".")) is not None:
            stems.add(transcribed)
        elif _longest(set(arrays), array) is None and not has_audio:
            stems.add(array)
    return _collect(stems, endings)


def _collect(stems: set[str], endings: tuple[str, ...]) -> Arrangement:
    samples: dict[str | None, list[tuple[str, str]]] = {}
    for ending in endings:
        stem = _longest(stems, _stem(ending) + ".") if ending[-1:].strip(".") else None
        samples.setdefault(stem, []).append((ending[len(stem or "") + 1 :].lower(), ending))
    return list(samples.items())


def _stem(ending: str) -> str:
    """Without its extension, and without `.gz` after that."""
    return (ending[:-3] if ending[-3:].lower() == ".gz" else ending).rpartition(".")[0]


def _longest(stems: set[str], name: str) -> str | None:
    """The longest of `stems` that `name` begins with, followed by a dot."""
    while name:
        name = name.rpartition(".")[0]
        if name in stems:
            return name
    return None
