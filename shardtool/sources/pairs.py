"""Loose files, gathered into samples by name: `a.wav` collects `a.txt` and `a.npy.gz`."""

import os
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache, partial
from itertools import chain

import msgspec

from .. import storage
from ..audio.names import AUDIO_EXTENSIONS, VIDEO_EXTENSIONS
from ..base.errors import DataError
from ..base.report import Note
from ..base.text import decode_start, is_utf8
from ..core.ahead import ahead
from ..core.field import Field
from ..core.probe import plain, probe
from ..core.roles import TRANSCRIPTS, extension
from ..core.sample import Item, Sample, make_key
from ..core.timed_labels import is_timed
from .files import DISK, Files
from .splits import split_of

IGNORED = "file(s) ignored, as no audio has the same name"
TIMED = "file(s) of timed labels kept as a side field, and not taken for a transcript"

AUDIO = frozenset(AUDIO_EXTENSIONS)

PAIRED = (
    *("clean", "noisy", "noise", "enhanced", "degraded", "reverb", "dry", "wet"),
    *("mix", "mixture", "both", "single", "s1", "s2", "s3", "s4"),
    *("source", "target", "src", "tgt", "input", "output", "ref", "reference"),
)
"""Words that tell the audio files of one sample apart, in their names or in their folders'."""

_NO_DATA = r"(?i)(readme|licen[cs]e|copying|changelog|notice|citation)[^/]*$|\.(md|pdf|html?)$"

composed = partial(unicodedata.normalize, "NFC")


class Siblings:
    """Everything in one folder, and what is worked out once for all of it."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        """Sorted; folders end in a slash."""
        is_composed = unicodedata.is_normalized("NFC", "/".join(names))
        self.respelt = {} if is_composed else self._find_respelt()
        self._by_family: dict[str, dict[str, list[str]]] = {}

    @cached_property
    def has_audio(self) -> bool:
        return any(map(is_audio_name, self.names))

    def _find_respelt(self) -> dict[str, dict[str, str]]:
        """Side files that write their audio's name with other code points, as macOS may.

        By the name of the audio or array: each such file's name in that spelling, and its own.
        """
        files = {name for name in self.names if name[-1] != "/" and name[0] != "."}
        audio = sorted(filter(is_audio_name, files))
        arrays = sorted(name for name in files if extension(name.lower()) == "npy")
        anchors = {composed(_stem(name)): name for name in [*arrays, *audio]}
        audio_stems, found = set(map(_stem, audio)), dict[str, dict[str, str]]()
        for name in sorted(files.difference(audio)):
            stem = name
            while stem and composed(stem) not in anchors:
                stem = stem.rpartition(".")[0]
            if stem and stem not in audio_stems:
                anchor = anchors[composed(stem)]
                if (spelling := _stem(anchor) + name[len(stem) :]) not in files:
                    found.setdefault(anchor, {})[spelling] = name
        return found

    @cached_property
    def respelt_names(self) -> set[str]:
        return {name for names in self.respelt.values() for name in names.values()}

    def sharing_name_with(self, audio: str) -> list[str]:
        """The files of the sample that an audio file anchors."""
        first, names = audio.partition(".")[0], self.names
        if (samples := self._by_family.get(first)) is None:
            family = names[bisect_left(names, first + ".") : bisect_left(names, first + "/")]
            endings = tuple(name[len(first) :] for name in family if name[-1] != "/")
            groups = (
                [first + ending for _, ending in fields] for _, fields in _arrange(endings, PAIRED)
            )
            samples = {name: group for group in groups for name in group}
            self._by_family = {first: samples}
        return samples.get(audio, [audio])


class Listing(msgspec.Struct, frozen=True):
    """Consecutive files of one folder."""

    prefix: str
    """The folder's path below the root, ending in a slash unless empty."""
    names: list[str]
    siblings: Siblings


class Pairs:
    """The samples of the listings below one root."""

    def __init__(
        self, root: str, files: Files, doubts_txt: bool = True, paired: tuple[str, ...] = ()
    ) -> None:
        self._paired = paired or PAIRED
        self._locate = files.locator_below(root)
        self._root = root.removesuffix("/")
        self._renamed: dict[str, str] = {}
        self._doubts_txt = doubts_txt
        """Reading every `.txt` here would be slow, so the first true transcript ends that."""

    def samples(self, listing: Listing) -> Iterator[Item]:
        items = self.by_name(listing)
        if _may_have(listing, ".lab"):
            return self.without_timed(ahead(items, _transcript_bytes))
        if self._doubts_txt and _may_have(listing, ".txt"):
            return chain(self.without_timed(self._while_in_doubt(items)), items)
        return items

    def transcribed(self, listing: Listing) -> str | None:
        """The key of a sample with a transcript of its own, if the listing has one."""
        if _may_have(listing, ".txt") or _may_have(listing, ".lab"):
            for item in self.samples(listing):
                if isinstance(item, Sample) and item.roles.text:
                    return item.key
        return None

    def _while_in_doubt(self, items: Iterator[Item]) -> Iterator[Item]:
        while self._doubts_txt and (item := next(items, None)) is not None:
            yield item

    def without_timed(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            while isinstance(item, Sample) and (name := item.roles.text):
                is_txt = name.startswith("txt")
                if is_txt and not self._doubts_txt:
                    break
                if not _set_aside_if_timed(item, name):
                    self._doubts_txt &= not is_txt
                    break
                yield Note(TIMED, f"{item.key}.{name}", matters=True)
            yield item

    def by_name(self, listing: Listing) -> Iterator[Item]:
        """The samples as their names alone tell, without reading a file."""
        prefix, names, siblings = listing.prefix, listing.names, listing.siblings
        folder, split, locate = f"{self._root}/{prefix}", split_of(prefix), self._locate
        paired = self._paired
        if siblings.respelt:
            names, locate = self._spelt_alike(listing)
        for first, endings in _families(names):
            arrangement = _arrange(endings, paired) or _arrange_features(
                endings, siblings.has_audio
            )
            for rest, fields in arrangement:
                if rest is None:
                    yield from (ignored(prefix + first + ending) for _, ending in fields)
                    continue
                key, stem = prefix + first + rest, folder + first
                located = {}
                for name, ending in fields:  # A comprehension would be a call.
                    located[name] = locate(stem + ending)
                if rest or self._renamed or len(located) < len(fields) or not stem.isascii():
                    paths = [stem + ending for _, ending in fields]
                    yield self._checked(key, split, located, paths)
                else:
                    yield Sample(key=key, split=split, fields=located)

    def _spelt_alike(self, listing: Listing) -> tuple[list[str], Callable[[str], Field]]:
        """The names with side files spelt as their audio is, and how to find those."""
        prefix, names, siblings = listing.prefix, listing.names, listing.siblings
        own = {new: old for name in names for new, old in siblings.respelt.get(name, {}).items()}
        folder = f"{self._root}/{prefix}"
        paths = {folder + new: folder + old for new, old in own.items()}
        names = sorted([*own, *(name for name in names if name not in siblings.respelt_names)])
        return names, lambda path: self._locate(paths.get(path, path))

    def _checked(
        self, name: str, split: str | None, fields: dict[str, Field], paths: list[str]
    ) -> Item:
        key = make_key(name)
        if not all(map(is_utf8, paths)):
            remedy = "rename it, or if it is in an archive give --encoding"
            return DataError("the name is not UTF-8", path=paths[0], remedy=remedy)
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


def ignored(name: str) -> Note:
    """For a file that is in no sample. It may be a transcript or audio under an unusual name."""
    return Note(IGNORED, name, matters=not re.search(_NO_DATA, name), code="ignored")


def of_file(path: str) -> Iterator[Item]:
    """The sample that one audio file anchors, with the files beside it that share its name."""
    folder, name = os.path.split(path)
    # A bucket keeps its own listings, and a web server has none.
    if storage.is_url(folder):
        siblings = _siblings_of(folder, tuple(DISK.names(folder)))
    else:
        siblings = _siblings_of(folder, storage.status_of(folder))
    listing = Listing("", siblings.sharing_name_with(name), siblings)
    yield from Pairs(folder, DISK, doubts_txt=False).samples(listing)


@lru_cache(maxsize=4)
def _siblings_of(folder: str, version: object) -> Siblings:
    """A glob brings many files of one folder."""
    return Siblings(DISK.names(folder))


def _transcript_bytes(item: Item) -> list[storage.Wanted]:
    if isinstance(item, Sample) and (name := item.roles.text):
        return item.fields[name].wanted()
    return []


def _set_aside_if_timed(sample: Sample, name: str) -> bool:
    """Rename a field of timed labels, so that it is no transcript in a shard or a folder either."""
    try:
        start = plain(name, sample.fields[name]).peek()[: storage.START_BYTES]
    except DataError:  # It is reported when the sample is read.
        return False
    text = decode_start(start)
    if len(start) == storage.START_BYTES:
        text = text.rpartition("\n")[0] or text
    if not (is_timed(text, name) or _is_timit(text, sample)):
        return False
    new_name = f"timed.{name}"
    while new_name in sample.fields:
        new_name = f"timed.{new_name}"
    sample.fields[new_name] = sample.fields.pop(name)
    return True


def _is_timit(text: str, sample: Sample) -> bool:
    """Whether it begins with 0 and about the audio's length in samples."""
    if not (found := text[:2] == "0 " and re.match(r"0 (\d{4,9}) ", text)):
        return False
    fields = {name: sample.fields[name] for name in sample.roles.audio}
    audio = Sample(key=sample.key, fields=fields)
    try:
        probe(audio)
    except DataError:
        return False
    return 0.95 < (audio.num_samples or 0) / max(int(found[1]), 1) < 1.05


def _may_have(listing: Listing, ending: str) -> bool:
    return bool(listing.siblings.respelt) or ending in "\0".join(listing.names).lower()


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
def _arrange(endings: tuple[str, ...], paired: tuple[str, ...]) -> Arrangement:
    """Most families have the same endings, so this is worked out once."""
    audio = [ending for ending in endings if is_audio_name("_" + ending)]
    stems = {_stem(ending) for ending in audio if extension(ending.lower()) not in VIDEO_EXTENSIONS}
    # `a.face.mp4` is a side file of `a.wav`, and a sample only by itself.
    stems |= {_stem(ending) for ending in audio if _longest(stems, ending) is None}
    # `a.clean.wav` and `a.noisy.wav` are one sample, unless either has a transcript of its own.
    for parent in {stem.rpartition(".")[0] for stem in stems if stem}:
        parts = {
            s
            for s in stems
            if s.startswith(f"{parent}.") and s[len(parent) + 1 :].lower() in paired
        }
        has_text = any(_stem(e) in parts and extension(e.lower()) in TRANSCRIPTS for e in endings)
        if len(parts) + (parent in stems) > 1 and not has_text:
            stems = (stems - parts) | {parent}
    return _collect(stems, endings) if stems else []


@lru_cache(maxsize=256)
def _arrange_features(endings: tuple[str, ...], has_audio: bool) -> Arrangement:
    """Arrays anchor samples too; among audio only with a transcript, which `cmvn.npy` lacks."""
    arrays = {_stem(ending) for ending in endings if extension(ending.lower()) == "npy"}
    texts = {
        stem
        for ending in endings
        if ending[len(stem := _stem(ending)) + 1 :].lower() in TRANSCRIPTS
    }
    stems = set()
    for array in arrays:
        if (transcribed := _longest(texts, array + ".")) is not None:
            stems.add(transcribed)
        elif _longest(arrays, array) is None and not has_audio:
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
