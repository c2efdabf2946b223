"""A file that lists samples: reading its lines, and finding the audio that they name."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import webencodings

from .. import storage
from ..errors import DataError, ShardtoolError
from ..field import Field
from ..sample import Item, Sample, make_key
from ..tar.streams import Read, Stream, after, compression_of
from ..text import is_utf8, read_lines
from .corpus import Corpus
from .pairs import AUDIO, is_audio_name
from .settings import Lines
from .splits import split_in, split_of

T = TypeVar("T")

_HEAD_BYTES = 1 << 16
_USUAL_AUDIO = ("wav", "flac", "mp3", "opus", "ogg", "m4a", "sph", "WAV")
_USUAL_PATH = re.compile(r"(?:[\w-]++/)*+[\w-]++\.(wav|flac|mp3|opus|ogg)").fullmatch


class Table:
    """A file that lists samples. One from a stream comes with its `head` and `lines`."""

    def __init__(self, corpus: Corpus, path: str, is_named: bool = False) -> None:
        self.corpus = corpus
        self.settings = corpus.settings
        self.path = path
        self.is_named = is_named
        """Whether the user named it, or else it was found in a folder."""
        self.folder, _, name = path.rpartition("/")
        self.name = name.lower()
        self.split = split_of(corpus.below(self.folder + "/"))
        self._stream: Lines | None = None
        self._base: str | None = None

    def streamed(self, head: list[str], lines: Lines, folder: str) -> None:
        self.head, self._stream = head, lines
        self.folder, self.split = folder, None

    @cached_property
    def head(self) -> list[str]:
        """The first lines, to tell the layout by. Faults in them are left for `lines` to find."""
        try:
            data = self._open(self.corpus.files.locator(self.path))(_HEAD_BYTES)
        except DataError:
            return []
        text = webencodings.decode(data, self.settings.encoding or webencodings.UTF8)[0]
        return [line for line in re.split(r"[\r\n]+", text.replace("\0", "")) if line.strip()]

    def forget_head(self) -> None:
        vars(self).pop("head", None)

    def has_keys(self, *keys: str) -> bool:
        """Whether it is JSON lines, not of our own rows, with these keys in its first row."""
        first = next((line for line in self.head[:5] if line.lstrip()[:1] == "{"), "")
        if self.head and self.head[0].lstrip()[0] == "[":  # An array, to be refused by name.
            first = "".join(self.head[:20])
        found = {key.lower() for key in re.findall(r'"(\w+)"\s*:', first)}
        return "fields" not in found and found.issuperset(keys)

    def lines(self) -> Lines:
        if self._stream is not None:
            return self._stream
        return read_lines(self._open(self.field()), self.path, self.settings.encoding)

    def field(self) -> Field:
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

    def each(
        self, rows: Iterable[tuple[int, T | DataError]], make: Callable[[T], Sample]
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
            raise DataError(f"the row names no file, but has {written!r}")
        if "\0" in name:
            raise DataError(f"{name} is no path of a file")
        is_plain = name[0] not in "./" and "/." not in name and "//" not in name
        is_absolute = name[0] == "/" or storage.is_url(name)
        tried = []
        for base in bases if self._base is None else (self._base,):
            path = (
                f"{base}/{name}"
                if is_plain
                else storage.absolute(storage.resolve(name, base or "/"))
            )
            if confined and not is_plain:
                self._confine(name, is_absolute, path, bases[-1])
            if not is_utf8(base):
                raise DataError("the folder's name is not UTF-8", remedy="rename it")
            if found := self._take(path):
                self._base = self._base if is_absolute else base
                return found
            tried.append(path)
        for path in filter(storage.is_url, tried):
            storage.check_access(path)
        key = self.corpus.key_of(tried[0])
        remedy = None if self._base or is_absolute else "if it is elsewhere, give --root"
        cause = f"the file is missing: there is no {' or '.join(dict.fromkeys(tried))}"
        raise DataError(cause, key=key, remedy=remedy)

    def has_file(self, name: str, bases: Sequence[str]) -> bool:
        """Whether a name, perhaps without its extension, is that of audio."""
        names = [name] if is_audio_name(name) else [f"{name}.{ending}" for ending in _USUAL_AUDIO]
        return any(self.corpus.files.has(f"{base}/{name}") for base in bases for name in names)

    def _confine(self, name: str, is_absolute: bool, path: str, base: str) -> None:
        if is_absolute or not path.startswith((self.corpus.root + "/", base + "/")):
            remedy = "if you trust the table, read it with --from table"
            raise DataError(f"the path {name} leaves the corpus", remedy=remedy)

    def _take(self, path: str) -> tuple[str, Field] | None:
        take = self.corpus.take
        if path.rpartition(".")[2] in AUDIO:
            return (path, field) if (field := take(path)) else None
        for candidate in (path, *(f"{path}.{ending}" for ending in _USUAL_AUDIO)):
            if field := take(candidate):
                return candidate, field
        return None

    def sample(
        self, written: object, bases: Sequence[str], key: str | None = None, confined: bool = False
    ) -> Sample:
        """The sample of one audio file, under the layout's own id or else its path."""
        corpus = self.corpus
        if self._base is not None and type(written) is str and (usual := _USUAL_PATH(written)):
            path = f"{self._base}/{written}"
            if field := corpus.take(path):  # Most rows need none of the care below.
                key = make_key(key) if key else corpus.key_of(path)
                return Sample(key=key, split=self.split, fields={usual[1]: field})
        try:
            path, field = self.locate(written, bases, confined)
            fields = {self.corpus.audio_name(path, field): field}
        except DataError as error:
            error.key = make_key(key) if key else error.key
            raise
        key = make_key(key) if key else self.corpus.key_of(path)
        return Sample(key=key, split=self.split, fields=fields)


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
