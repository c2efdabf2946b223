"""Duplicates within a source or between its splits, and overlap between two sources."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from itertools import chain, groupby
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from ..base.errors import UsageError
from ..base.report import counted
from ..core.meta import SPEAKER_KEYS, as_text, speaker_in
from ..core.rows import RowFile
from ..core.sample import Sample, from_json, to_json
from ..dataset import Dataset, Sources, opened
from ..engine.run import run
from ..folding import fold
from ..stages.apply import Apply

KINDS = ("audio", "text", "speaker", "key")

_EXCERPT = 2048
_EXCERPTED_FROM = 1 << 16
"""Samples. Longer clips are told apart by an excerpt, and decoded whole only if it is the same."""
_HELD_OUT = ("test|eval", "dev|val(?!idated)")  # Common Voice's "validated" is the whole corpus.


class Member(msgspec.Struct, omit_defaults=True, gc=False):
    key: str
    source: str
    """A or B."""
    drop: bool
    """Whether it is one of those to leave out, to be rid of the leak."""
    split: str | None = None


class Leak(msgspec.Struct, omit_defaults=True, gc=False):
    """Samples that have something in common."""

    by: str
    value: str
    """The folded text, speaker or key; for audio, "same bytes" or "same sound"."""
    samples: list[Member]

    @property
    def splits(self) -> list[str | None]:
        return list(dict.fromkeys(member.split for member in self.samples))


class Leaks(msgspec.Struct):
    groups: list[Leak]
    samples: int
    """How many were compared, from both sources."""
    compared: list[str]
    notes: list[str]
    """What could not be compared, and why."""
    keys: list[str]
    """What `pack --exclude` needs to leave the first source without leaks."""
    namesakes: int
    """Samples that need not go, but that `keys` would drop as well, as their key is used twice."""


class _Entry(msgspec.Struct, array_like=True, gc=False):
    """As much of a sample as comparing needs."""

    key: str
    split: str | None
    text: str | None = None
    speaker: str | None = None
    audio: tuple[int, int, int] | None = None
    """The length, rate and channels, which equal sounds share."""
    stored: str | None = None
    """Stands for the audio's bytes, where their hash is known."""
    sound: bytes | None = None
    locator: bytes = b""


_encode_entry = msgspec.msgpack.Encoder().encode
_decode_entry = msgspec.msgpack.Decoder(_Entry).decode


def leaks(
    a: Sources | Dataset,
    b: Sources | Dataset | None = None,
    *,
    by: str | Iterable[str] = "audio",
    between_splits: bool = False,
    **options: Any,
) -> Leaks:
    """What is repeated within `a`, or else what `a` has in common with `b`.

    `by` is any of `KINDS`. `between_splits` passes over what stays within one split, as comparing
    speakers always does. `options` are those of `Dataset`.
    """
    names = chain.from_iterable(name.split(",") for name in ([by] if isinstance(by, str) else by))
    kinds = list(dict.fromkeys(name.strip().lower() for name in names))
    if unknown := [kind for kind in kinds or [""] if kind not in KINDS]:
        raise UsageError(f"cannot compare by {unknown[0]!r}", remedy=f"use {', '.join(KINDS)}")
    if between_splits and b is not None:
        raise UsageError("--between-splits is for one source, not two")
    given = (source for source in (a, b) if source is not None)
    datasets = [opened(source, options).with_settings(needs_time_axis=False) for source in given]
    search = _Search(datasets, kinds, between_splits)
    obstacles = {kind: reason for kind in kinds if (reason := search.obstacle(kind))}
    notes = [f"not compared by {kind}: {reason}" for kind, reason in obstacles.items()]
    if not (compared := [kind for kind in kinds if kind not in obstacles]):
        raise UsageError("; ".join(notes), remedy="choose something else with --by")
    for kind in compared:
        if lacking := sum(getattr(entry, kind) is None for entry in search.entries):
            notes.append(f"not compared by {kind}: {counted(lacking, 'sample(s)')} without any")
    groups = search.find(compared)
    return Leaks(groups, len(search.entries), compared, notes, *search.keys_to_drop())


class _Search:
    """Samples are known by their places in `entries`, where those of A come first."""

    def __init__(self, datasets: list[Dataset], kinds: list[str], between_splits: bool) -> None:
        self.entries: list[_Entry] = []
        self._datasets = datasets
        self._between_splits = between_splits
        self._locators = RowFile()
        self._dropped: set[int] = set()
        self._ends: list[int] = []
        self._reports = [dataset.new_report() for dataset in datasets]
        for dataset, report in zip(datasets, self._reports, strict=True):
            entries = dataset.map(partial(_entry, kinds), content=False, report=report)
            for entry in map(_decode_entry, entries):
                self._locators.append(entry.locator)
                entry.locator = b""
                self.entries.append(entry)
            self._ends.append(len(self.entries))

    def obstacle(self, kind: str) -> str | None:
        """Why finding nothing would mean nothing."""
        for dataset, start, end in zip(self._datasets, [0, *self._ends], self._ends, strict=False):
            if start == end:
                return f"no sample of {', '.join(dataset.sources)} is selected"
            if all(getattr(entry, kind) is None for entry in self.entries[start:end]):
                what = f"{' or '.join(SPEAKER_KEYS)} in its metadata" if kind == "speaker" else kind
                return f"no sample of {', '.join(dataset.sources)} has {what}"
        if self._needs_splits(kind) and len({entry.split for entry in self.entries}) < 2:
            return "that needs a second source, or a source with splits"
        return None

    def find(self, kinds: list[str]) -> list[Leak]:
        groups = [(kind, group) for kind in kinds for group in self._groups(kind)]
        # What one group would keep another may drop, so all are settled before any is described.
        self._dropped = {n for kind, group in groups for n in self._to_drop(group, kind)}
        return [self._leak(kind, group) for kind, group in groups]

    def keys_to_drop(self) -> tuple[list[str], int]:
        keys = Counter(self.entries[n].key for n in sorted(self._dropped))
        hit = sum(entry.key in keys for entry in self.entries[: self._ends[0]])
        return list(keys), hit - keys.total()

    def _groups(self, kind: str) -> list[list[int]]:
        def mark(place: int) -> Any:
            value = getattr(self.entries[place], kind)
            # Writers differ on spaces: "e-mail" is folded to "e mail", and must meet "email".
            return value.replace(" ", "") if value and kind == "text" else value

        groups = self._alike(range(len(self.entries)), mark, kind)
        return sorted(self._same_sound(groups) if kind == "audio" else groups)

    def _leak(self, kind: str, group: list[int]) -> Leak:
        entries = self.entries
        members = [
            Member(entries[n].key, "AB"[self._side(n)], n in self._dropped, entries[n].split)
            for n in group
        ]
        if kind != "audio":
            return Leak(kind, getattr(entries[group[0]], kind), members)
        stored = {entries[n].stored for n in group}
        is_copies = len(stored) == 1 and None not in stored
        return Leak(kind, "same bytes" if is_copies else "same sound", members)

    def _side(self, place: int) -> int:
        return int(place >= self._ends[0])

    def _needs_splits(self, kind: str) -> bool:
        return len(self._datasets) == 1 and (self._between_splits or kind == "speaker")

    def _alike(
        self, places: Iterable[int], mark: Callable[[int], Hashable | None], kind: str = "audio"
    ) -> list[list[int]]:
        """The groups with equal marks that would count as a leak."""
        firsts: dict[Hashable, int] = {}
        groups: dict[int, list[int]] = {}
        for place in places:
            if (value := mark(place)) is None:
                continue
            if (first := firsts.setdefault(value, place)) != place:
                groups.setdefault(first, [first]).append(place)
        if len(self._datasets) == 2:
            return [g for g in groups.values() if self._side(g[0]) != self._side(g[-1])]
        if self._needs_splits(kind):
            return [g for g in groups.values() if len({self.entries[n].split for n in g}) > 1]
        return list(groups.values())

    def _same_sound(self, groups: list[list[int]]) -> list[list[int]]:
        """Narrow down groups of equal length, reading no more than it takes."""
        entries = self.entries
        for excerpt in (True, False):
            settled, doubtful = list[list[int]](), list[list[int]]()
            for group in groups:
                first = entries[group[0]]
                is_copies = first.stored and all(entries[n].stored == first.stored for n in group)
                # Audio that came through a pipe is gone, and only its whole hash is left.
                is_short = (first.audio or (0,))[0] < _EXCERPTED_FROM
                skips = excerpt and (is_short or any(entries[n].sound for n in group))
                (settled if is_copies or skips else doubtful).append(group)
            hashes = self._hash_sounds(chain.from_iterable(doubtful), excerpt)
            groups = settled + [part for g in doubtful for part in self._alike(g, hashes.get)]
        return groups

    def _hash_sounds(self, places: Iterable[int], excerpt: bool) -> dict[int, bytes]:
        """A hash of each sound. Of equal bytes, one copy is decoded. Bad samples get none."""
        entries, hashes = self.entries, dict[int, bytes]()
        firsts: dict[str | int, int] = {}
        first_of = {n: firsts.setdefault(entries[n].stored or n, n) for n in sorted(places)}
        unhashed = [n for n in firsts.values() if entries[n].sound is None]
        for side, some in groupby(unhashed, self._side):
            samples = map(self._sample, some)
            stages, workers = [Apply(partial(_hash_sound, excerpt))], self._datasets[side].workers
            for place, sound, stored in run(samples, stages, workers, self._reports[side]):
                hashes[place] = sound
                entries[place].stored = stored
        sounds = ((n, entries[first].sound or hashes.get(first)) for n, first in first_of.items())
        return {place: sound for place, sound in sounds if sound is not None}

    def _sample(self, place: int) -> Sample:
        sample = from_json(self._locators[place])
        sample.meta = {"place": place}
        return sample

    def _to_drop(self, group: list[int], kind: str) -> set[int]:
        """What is held out stays whole: B, else a test split, else a dev split."""
        if len(self._datasets) == 2:
            return {n for n in group if not self._side(n)}
        kept = min(group, key=lambda n: _rank(self.entries[n].split))
        if self._needs_splits(kind):
            return {n for n in group if self.entries[n].split != self.entries[kept].split}
        return set(group) - {kept}


def _rank(split: str | None) -> tuple[int, str]:
    name = (split or "").lower()
    ranks = (n for n, words in enumerate(_HELD_OUT) if re.search(f"(?<![a-z])({words})", name))
    return next(ranks, len(_HELD_OUT)), name


def _entry(kinds: list[str], sample: Sample) -> bytes:
    entry = _Entry(sample.key, sample.split)
    if "text" in kinds and sample.text:
        entry.text = fold(sample.text) or None
    if "speaker" in kinds:
        entry.speaker = as_text(speaker_in(sample.meta))
    if "audio" in kinds and (name := sample.audio_field):
        field = sample.fields[name]
        entry.audio = sample.num_samples or 0, sample.sample_rate or 0, sample.channels or 0
        entry.stored = _stored(sample, name)
        if field.data is not None:
            from .sound import digest

            entry.sound = digest(name, field)
        else:
            bare = Sample(key=sample.key, num_samples=sample.num_samples, fields={name: field})
            entry.locator = to_json(bare)
    return _encode_entry(entry)


def _stored(sample: Sample, name: str) -> str | None:
    field = sample.fields[name]
    data = field.data or field.fetched
    is_whole = data is not None and len(data) == field.size
    hashed = xxh3_64_hexdigest(data or b"") if is_whole else field.xxh3
    return f"{hashed} {field.span} {field.channel}" if hashed and field.is_cut else hashed


def _hash_sound(excerpt: bool, sample: Sample) -> tuple[int, bytes, str | None]:
    from ..core.waves import within
    from .sound import digest

    assert sample.meta is not None
    ((name, field),) = sample.fields.items()
    if excerpt:
        middle = (sample.num_samples or 0) // 2
        field = msgspec.structs.replace(field, span=within(field, middle, middle + _EXCERPT))
    return sample.meta["place"], digest(name, field), _stored(sample, name)
