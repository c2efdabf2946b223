"""A file that lists samples: reading its lines, and finding the audio that they name."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

from .. import storage
from ..base.errors import DataError, ShardtoolError
from ..base.report import Note
from ..base.tasks import T
from ..base.text import decode_start, is_utf8, parse_json, read_lines
from ..core.field import Field
from ..core.sample import Item, Sample, make_key
from ..storage.tar.streams import Read, Stream, after, compression_of
from .corpus import ABSENT, Corpus
from .pairs import AUDIO, is_audio_name
from .settings import Lines
from .splits import split_in, split_of
from .unread import not_read

TITLE_LINES = 30
"""A header is among so many lines."""

_HEAD_BYTES = 1 << 16
_SHOWN_PATH = 500
_IF_TRUSTED = "if you trust it, name the table itself, with --from table if it has a header"
_USUAL_AUDIO = ("wav", "flac", "mp3", "opus", "ogg", "m4a", "sph", "WAV")
_USUAL_PATH = re.compile(r"(?:[\w-]++/)*+[\w-]++\.(wav|flac|mp3|opus|ogg)").fullmatch


class Stored(NamedTuple):
    """Stands in a row for the name of a file, where the sample's fields are found already."""

    key: str
    fields: dict[str, Field]


class Table:
    """A file that lists samples. One that the user named comes as a `stream` of lines."""

    def __init__(self, corpus: Corpus, path: str, stream: Lines | None = None) -> None:
        self.corpus = corpus
        self.settings = corpus.settings
        self.path = path
        self.is_named = stream is not None
        """Whether the user named it, or else it was found in a folder."""
        self.folder, _, name = path.rpartition("/")
        self.name = name.lower()
        self.split = split_of(corpus.below(self.folder + "/"))
        self._stream: Lines | None = None
        self._base: str | None = None
        if stream is not None:
            first, self._stream = first_lines(stream)
            self.head = [line for _, line in first]
            self.folder, self.split = corpus.root, None

    @cached_property
    def head(self) -> list[str]:
        """The first lines, to tell the layout by. Faults in them are left for `lines` to find."""
        try:
            data = self._open(self.corpus.files.locator(self.path))(_HEAD_BYTES)
        except DataError:
            return []
        text = decode_start(data, self.settings.encoding)
        return [line for line in re.split(r"[\r\n]+", text.replace("\0", "")) if line.strip()]

    @cached_property
    def first_row(self) -> dict[str, Any]:
        """Of JSON lines that are not our own rows; else it is empty."""
        lines = self.head[:5]
        if len(lines) == 1 and self.name.endswith(".jsonl") and not self.is_named:
            with suppress(DataError):  # The row may be longer than the head.
                read = self._open(self.corpus.files.locator(self.path))
                whole = read_lines(read, self.path, self.settings.encoding)
                lines = [line for _, line in islice(whole, 1)]
        for line in lines:
            with suppress(DataError):
                if line.lstrip()[0] == "{" and isinstance(row := parse_json(line), dict):
                    return {} if "key" in row and isinstance(row.get("fields"), dict) else row
        if not self.is_json:
            return {}
        # An indented file, an array or a very long row: its keys say which reader is to judge it.
        keys = re.findall(r'"([^"\\]+)"\s*:', "".join(self.head[:20]))
        return {} if "fields" in keys else dict.fromkeys(keys)

    @property
    def is_json(self) -> bool:
        return bool(self.head) and self.head[0].lstrip()[0] in "{["

    def forget_head(self) -> None:
        vars(self).pop("head", None)
        vars(self).pop("first_row", None)

    def has_keys(self, *keys: str) -> bool:
        return {key.lower() for key in self.first_row}.issuperset(keys)

    def lines(self, keep_blank: bool = False) -> Lines:
        if self._stream is None:
            return read_lines(self.reader(), self.path, self.settings.encoding, keep_blank)
        return self._stream if keep_blank else (line for line in self._stream if line[1].strip())

    def reader(self) -> Read:
        """Of its bytes, once they are decompressed."""
        if self._stream is None or storage.is_file(self.path):
            return self._open(self.field())
        return lambda _: "".join(f"{line}\n" for _, line in islice(self.lines(), 64)).encode()

    def field(self) -> Field:
        self.settings.check_file(self.path)
        return self.corpus.take(self.path) or Field(self.path)

    def _open(self, field: Field) -> Read:
        position = 0

        def read(count: int) -> bytes:
            nonlocal position
            data = field.read_at(position, count)
            position += len(data)
            return data

        start = read(512)
        stream = Stream(after(start, read), compression_of(start))
        return lambda count: stream.read(count, stream.position)

    def beside(self, name: str) -> "Table | None":
        """The file of this name, in any letter case, in the same folder."""
        found = self.corpus.names_in(self.folder).get(name.lower())
        return Table(self.corpus, f"{self.folder}/{found}") if found else None

    def above(self, name: str) -> "Table | None":
        """The nearest file of this name in the same folder or above it, within the source."""
        corpus, folder = self.corpus, self.folder
        while not corpus.once(("has", folder, name), partial(corpus.has, f"{folder}/{name}")):
            if not folder.startswith(corpus.root + "/"):
                return None
            folder = folder.rpartition("/")[0]
        return Table(corpus, f"{folder}/{name}")

    def absent(self) -> Note:
        """For the table of a part that was not downloaded."""
        self.corpus.take(self.path)
        return Note(ABSENT, self.corpus.below(self.path), matters=True)

    def side_table(self, name: str, separator: str, *names: str) -> dict[str, dict[str, str]]:
        """A list `above`, such as that of speakers: by its first cell, the next under `names`."""
        if (table := self.above(name)) is None:
            return {}

        def read() -> dict[str, dict[str, str]]:
            rows = (re.split(rf"\s*{separator}\s*", line.strip()) for _, line in table.lines())
            named = ((first, zip(names, rest, strict=False)) for first, *rest in rows)
            return {first: {n: cell for n, cell in cells if n and cell} for first, cells in named}

        return self.corpus.once(table.path, read)

    def cells(self, count: int) -> Iterator[tuple[int, list[str] | DataError]]:
        """Of a list with tabs between its cells, and no header or quoting."""
        for number, line in self.lines():
            cells = line.split("\t")
            if len(cells) < count or "".join(cells[count:]).strip():
                yield number, DataError(f"the row has {len(cells)} cells between tabs, not {count}")
            else:
                yield number, [cell.strip() for cell in cells[:count]]

    def each(
        self, rows: Iterable[tuple[int, T | DataError]], make: Callable[[T], Sample | Note]
    ) -> Iterator[Item]:
        """A sample for each row, or in its place a problem that names the line."""
        for line, row in rows:
            try:
                if isinstance(row, DataError):
                    raise row
                yield make(row)
            except DataError as error:
                if error.path not in (None, self.path):
                    error.cause = f"{error.path}: {error.cause}"
                error.path, error.line, error.offset = self.path, line, None
                yield error

    def bases(self, *within: str) -> list[str]:
        """Where relative paths may start: --root, or else the table's folder."""
        folder = storage.absolute(self.settings.root or self.folder or "/").removesuffix("/")
        return [*(f"{folder}/{name}" for name in within), folder]

    def outer_bases(self) -> list[str]:
        """Recipes also write paths from a folder above the table, where they are run."""
        bases = self.bases()
        if self.settings.root is None:
            while bases[-1].startswith(self.corpus.root + "/"):
                bases.append(bases[-1].rpartition("/")[0])
            bases.append(os.getcwd())
        return list(dict.fromkeys(bases))

    def locate(self, written: object, bases: Sequence[str], confined: bool) -> tuple[str, Field]:
        """The path and field of a file that a row names. All rows use the base that first fits."""
        if not isinstance(written, str) or not (name := written.strip().replace("\\", "/")):
            raise DataError(f"the row names no file, but has {written!r:.60}")
        if ".ark:" in name:
            raise not_read("ark")
        if "\0" in name:
            raise DataError(f"{name!r:.60} is no path of a file")
        is_plain = name[0] not in "./" and "/." not in name and "//" not in name
        is_absolute = name[0] == "/" or storage.is_url(name)
        tried = []
        for base in bases if self._base is None else (self._base,):
            path = f"{base}/{name}"
            if not is_plain:
                path = storage.absolute(storage.resolve(name, base or "/"))
                inside = self.corpus.root + "/", bases[-1] + "/"
                if confined and (is_absolute or not path.startswith(inside)):
                    raise DataError(f"the path {name:.200} leaves the corpus", remedy=_IF_TRUSTED)
            if not is_utf8(base):
                raise DataError("the folder's name is not UTF-8", remedy="rename it")
            if found := self._take(path):
                self._base = self._base if is_absolute else base
                return found
            tried.append(path)
        for path in filter(storage.is_url, tried):
            storage.check_access(path)
        if len(name) > _SHOWN_PATH:
            raise DataError(f"the file is missing: there is no {name:.60}...")
        key = self.corpus.key_of(tried[0])
        remedy = None if self._base or is_absolute else "if it is elsewhere, give --root"
        cause = f"the file is missing: there is no {' or '.join(dict.fromkeys(tried))}"
        raise DataError(cause, key=key, remedy=remedy)

    def has_file(self, name: str, bases: Sequence[str]) -> bool:
        """Whether a name, perhaps without its extension, is that of audio."""
        if len(name) > _SHOWN_PATH:
            return False
        names = [name] if is_audio_name(name) else [f"{name}.{ending}" for ending in _USUAL_AUDIO]
        return any(self.corpus.has(f"{base}/{name}") for base in bases for name in names)

    def _take(self, path: str) -> tuple[str, Field] | None:
        is_audio = path.rpartition(".")[2] in AUDIO
        for candidate in (path,) if is_audio else (path, *(f"{path}.{e}" for e in _USUAL_AUDIO)):
            if field := self.corpus.take(candidate):
                return candidate, field
        return None

    def sample(
        self, written: object, bases: Sequence[str], key: str | None = None, confined: bool = False
    ) -> Sample:
        """The sample of one audio file, under the layout's own id or else its path."""
        corpus, key = self.corpus, key and make_key(key)
        if isinstance(written, Stored):
            return Sample(key=key or written.key, split=self.split, fields=written.fields)
        if self._base is not None and type(written) is str and (usual := _USUAL_PATH(written)):
            path = f"{self._base}/{written}"
            if field := corpus.take(path):  # Most rows need none of the care below.
                key = key or corpus.key_of(path)
                return Sample(key=key, split=self.split, fields={usual[1]: field})
        try:
            path, field = self.locate(written, bases, confined)
            fields = {self.corpus.audio_name(path, field): field}
        except DataError as error:
            error.key = key or error.key
            raise
        return Sample(key=key or corpus.key_of(path), split=self.split, fields=fields)

    def command_sample(self, command: str, key: str) -> Sample:
        """The sample of the audio that a shell command prints, in --root or the current folder."""
        self.settings.check_command(command)
        folder = shlex.quote(os.path.abspath(self.settings.root or "."))
        audio = Field(command=f"cd {folder} || exit; {command}")
        return Sample(key=make_key(key), split=self.split, fields={"wav": audio})


Choose = Callable[[list[Table]], list[Table]]


def first_lines(lines: Lines) -> tuple[list[tuple[int, str]], Lines]:
    """The lines that a header may be among, and all the lines again, with the blank ones."""
    seen, filled = [], []
    for line in lines:
        seen.append(line)
        if line[1].strip():
            filled.append(line)
            if len(filled) == TITLE_LINES:
                break
    return filled, chain(seen, lines)


def in_each_folder(choose: Choose) -> Choose:
    """Of a source's tables, what `choose` takes of those in each folder."""

    def chosen(tables: list[Table]) -> list[Table]:
        by_folder = groupby(tables, lambda table: table.folder)
        return [table for _, found in by_folder for table in choose(list(found))]

    return chosen


@in_each_folder
def one_for_each_split(tables: list[Table]) -> list[Table]:
    """Tables in one folder are its splits. Any others may well list the same audio twice."""
    if len(tables) > 1:
        splits = [split_in(table.name) for table in tables]
        if None in splits or len(set(splits)) < len(splits):
            raise several(tables)
    for table in tables:
        table.split = split_in(table.name) or table.split
    return tables


def several(tables: list[Table]) -> ShardtoolError:
    names = ", ".join(os.path.basename(table.path) for table in tables[:5])
    cause = f"several tables may list the same audio: {names}"
    return ShardtoolError(cause, path=tables[0].folder, remedy="name the ones to read")
