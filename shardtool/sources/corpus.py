"""The files below a source: their keys and segments, and which of them no row has used."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from typing import Any, cast

from .. import storage
from ..audio.info import AudioInfo, check_channel, lossless_format
from ..audio.probe import probe
from ..base.errors import DataError
from ..base.report import Note
from ..base.tasks import T
from ..core.field import Field
from ..core.probe import plain
from ..core.roles import extension
from ..core.sample import Sample
from .files import DISK, Files
from .pairs import AUDIO, composed, is_audio_name
from .settings import Settings

UNLISTED = "audio file(s) without a row"
UNUSED = "other file(s) ignored"
ABSENT = "listed part(s) of the corpus left out, as their folders are not there"
CLIPPED = "segment(s) ended after their recording, and were clipped"

OVERSHOOT = 0.5
"""Seconds by which a segment may pass the end of its recording, as in Kaldi."""

_ROUNDING = 0.01


class Corpus:
    """The files below one source, and which of them no row has used yet."""

    def __init__(self, root: str, settings: Settings, files: Files = DISK) -> None:
        self.root = root.removesuffix("/")
        self.settings = settings
        self.files = files
        self.notes: list[Note] = []
        self.listed_as: dict[str, str] = {}
        """By key, what a list of cues calls a recording."""
        self._inside = self.root + "/"
        self._visited: set[str] = set()
        """Folders beyond the walk that rows led to. Only their audio is accounted for."""
        self._prefixes: dict[str, str] = {}
        self._unused: dict[str, set[str]] = {}
        self._listed: tuple[str | None, dict[str, str]] = None, {}
        self._spellings: dict[str, dict[str, str]] = {}
        self._recordings: dict[object, AudioInfo] = {}
        self._worked_out: dict[object, Any] = {}

    def names_in(self, folder: str) -> dict[str, str]:
        """What a folder holds, by its names in lower case."""
        if self._listed[0] != folder:
            self._listed = folder, {name.lower(): name for name in self.files.names(folder + "/")}
        return self._listed[1]

    def once(self, name: object, work_out: Callable[[], T]) -> T:
        """What several tables need, such as a list of speakers."""
        if name not in self._worked_out:
            self._worked_out[name] = work_out()
        return cast("T", self._worked_out[name])

    def expect(self, folder: str, names: Iterable[str]) -> None:
        """Files to account for, whether or not a row leads to their folder."""
        self._unused.setdefault(folder.removesuffix("/"), set()).update(names)

    def take(self, path: str) -> Field | None:
        """The file at a normalised path, if it is there. One listing saves a `stat` for each."""
        folder, _, name = path.rpartition("/")
        unused = self._unused.get(folder)
        if unused is None:
            unused = self._unused[folder] = set()
            with suppress(DataError, storage.DeniedError):  # A bucket may allow reading alone.
                unused.update(self.files.names(folder + "/"))
                self._visited.add(folder)
        if name in unused:
            unused.remove(name)
        elif (stored := self._as_stored(path)) != path:
            return self.take(stored)
        elif not self.files.has(path):
            return None
        return self.files.locator(path)

    def has(self, path: str) -> bool:
        return self.files.has(self._as_stored(path))

    def has_folder(self, folder: str) -> bool:
        """Whether there is anything in it."""
        with suppress(DataError):
            return self.once(("folder", folder), lambda: bool(self.files.names(folder + "/")))
        return False

    def _as_stored(self, path: str) -> str:
        """The path with its accents composed or not as the files' are: macOS decomposes them."""
        if path.isascii() or "/" not in path:
            return path
        folder, _, name = path.rpartition("/")
        folder = self._as_stored(folder)
        if not name.isascii():
            if folder not in self._spellings:
                listed: list[str] = []
                with suppress(DataError, storage.DeniedError):
                    listed = self.files.names(folder + "/")
                names = [each.rstrip("/") for each in listed if not each.isascii()]
                self._spellings[folder] = {composed(n): n for n in names} | {n: n for n in names}
            known = self._spellings[folder]
            name = known.get(name) or known.get(composed(name), name)
        return f"{folder}/{name}"

    def leftovers(self) -> Iterator[Note]:
        yield from self.notes
        for folder, names in self._unused.items():
            prefix = f"{folder}/".removeprefix(self._inside)
            if folder in self._visited:
                names = {n for n in names if is_audio_name(n)}
            for name in sorted(names):
                is_audio = is_audio_name(name)
                yield Note(UNLISTED if is_audio else UNUSED, prefix + name, matters=is_audio)

    def below(self, path: str) -> str:
        """A path below the source; for one outside it, below the folder that the two share."""
        if path.startswith(self._inside):
            return path[len(self._inside) :]
        return re.sub(r"^(\.\.(/|$))+", "", os.path.relpath(path, self._inside))

    def key_of(self, path: str) -> str:
        """The path below --root or the source, without its extension."""
        folder, _, name = path.rpartition("/")
        if (prefix := self._prefixes.get(folder)) is None:
            root = os.path.join(storage.absolute(self.settings.root or self._inside), "")
            is_rooted = f"{folder}/".startswith(root)
            prefix = folder[len(root) :] if is_rooted else self.below(f"{folder}/").rstrip("/")
            prefix = self._prefixes[folder] = prefix and f"{prefix}/"
        return prefix + stem_of(name).replace(".", "_")

    def audio_name(self, path: str, field: Field) -> str:
        """The field's name for an audio file: its extension, or else what its content is."""
        name = path.rpartition(".")[2].lower()
        if name in AUDIO:
            return name
        if name == "gz" and (name := extension(path.lower())) in AUDIO:
            return f"{name}.gz"
        container = self._measure("", field).codec.partition("/")[0]
        return container if container in AUDIO else "wav"

    def recording(self, sample: Sample) -> AudioInfo:
        """All of the recording that a sample's audio is, or is part of."""
        name = sample.field_name(None)
        return self._measure(name, sample.fields[name])

    def cut(
        self,
        sample: Sample,
        start: float,
        end: float | None,
        one_format: bool = False,
        may_overshoot: bool = False,
    ) -> None:
        """Make a sample's audio a segment, given in seconds.

        All of a recording stays as it is, unless it is to have `one_format` with its parts.
        """
        for name in sample.roles.audio:
            info = self._measure(name, sample.fields[name])
            span = self._span(sample.key, info, start, end, may_overshoot)
            differs = one_format and extension(name) != lossless_format(info.codec)
            if differs or span != (0, info.num_samples):
                sample.fields[name].span = span
                _store_as_cut(sample, name, info)

    def _span(
        self, key: str, info: AudioInfo, start: float, end: float | None, may_overshoot: bool
    ) -> tuple[int, int]:
        rate, count = info.sample_rate, info.num_samples
        length = count / rate
        end = length if end is None else end
        is_within = 0 <= start < min(end, length) and (may_overshoot or end <= length + OVERSHOOT)
        span = (round(start * rate), min(count, round(end * rate))) if is_within else (0, 0)
        if span[0] == span[1]:
            cause = f"the segment {start:g}-{end:g} s is empty or not within the {length:g} s there"
            raise DataError(cause, key=key)
        if end > length + _ROUNDING:
            self.notes.append(Note(CLIPPED, key, matters=True))
        return span

    def select_channel(self, sample: Sample, channel: int) -> None:
        """Make a sample's audio one channel, counted from 0. A mono recording stays as it is."""
        name, info = sample.field_name(None), self.recording(sample)
        try:
            check_channel(channel, info.channels)
        except DataError as error:
            raise error.at(key=sample.key) from None
        if info.channels > 1:
            sample.fields[name].channel = channel
            _store_as_cut(sample, name, info)

    def _measure(self, name: str, field: Field) -> AudioInfo:
        place = field.path, field.cell or field.member, field.command
        if place not in self._recordings:
            field = copy(field)
            field.span = (0, 0)  # Has a command's output or a zip's member kept for the segments.
            try:
                field = plain(name, field)
                self._recordings[place] = probe(field.peek(), field.size or 0, field.read_at)
            except DataError as error:
                raise error.at(path=place[0]) from None
        return self._recordings[place]


def name_part(sample: Sample) -> None:
    """End the key in the channel and span, so that the parts of one recording differ."""
    field = sample.fields[sample.field_name(None)]
    if field.channel is not None:
        sample.key += f"-ch{field.channel}"
    if field.span is not None:
        sample.key += f"-{field.span[0]}-{field.span[1]}"


def _store_as_cut(sample: Sample, name: str, info: AudioInfo) -> None:
    if name.endswith(".gz"):
        raise DataError("gzipped audio cannot be cut", key=sample.key, remedy="gunzip it")
    role, dot, _ = name.rpartition(".")
    sample.fields[role + dot + lossless_format(info.codec)] = sample.fields.pop(name)


def stem_of(path: str) -> str:
    stem, dot, ending = path.removesuffix(".gz").rpartition(".")
    return stem if dot and "/" not in ending else path
