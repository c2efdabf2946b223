"""The rows of a Parquet or Arrow file that holds its audio. No audio is read to list them."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from ..base.errors import DataError, ShardtoolError, UsageError
from ..base.text import parse_json
from ..core.field import Field
from ..core.meta import TEXT_KEYS
from ..core.roles import roles_of
from ..core.sample import make_key
from ..storage.columnar import Columnar, arrow, arrow_errors, as_plain, open_columnar
from . import columns, rows
from .corpus import stem_of
from .labels import class_field
from .pairs import AUDIO, is_audio_name
from .rows import Row, Rows
from .table import Stored, Table

OWN = b"shardtool"
"""In the schema's metadata, marks a file that `pack` wrote."""

_UNREAD = b""
"""Stands for the bytes of a cell that is not read."""
_TAKEN = object()
_FIRST_ROWS = 32
_WIDEST_LIST = 3
"""Shorter lists of numbers, such as a start and an end, are metadata and no array."""

_Steps = tuple[int | str, ...]


def holds_bytes(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    is_binary = re.match(r"(large_|fixed_size_)?binary", str(kind)) is not None
    parts = (kind.field(n).type for n in range(kind.num_fields))
    is_file = _parts(kind) == {"bytes", "path"}  # Its bytes may all be null, and so have no type.
    return is_binary or is_file or _is_waveform(kind) or any(map(holds_bytes, parts))


def _parts(kind: Any) -> set[str]:
    return {part.name for part in kind} if arrow().types.is_struct(kind) else set()


def _is_waveform(kind: Any) -> bool:
    return _parts(kind) >= {"array", "sampling_rate"}


def arrays_in(file: Columnar) -> list[str]:
    """The columns of lists of numbers whose first rows are arrays."""
    from ..core.cells import array_of

    def is_array(name: str, kind: Any) -> bool:
        inner = kind = getattr(kind, "storage_type", kind)
        while hasattr(inner, "value_type") and inner.num_fields:
            inner = inner.value_type
        if inner is kind or not re.match(r"u?int|half|float|double", str(inner)):
            return False
        with suppress(DataError):
            cells = (cell for cell in file.start_of(name, _FIRST_ROWS) if cell.is_valid)
            return max((array_of(cell).shape[-1] for cell in cells), default=0) > _WIDEST_LIST
        return False

    return [each.name for each in file.schema if any(file.sizes) and is_array(each.name, each.type)]


def values_of(file: Columnar, group: int, name: str) -> list[Any]:
    """Of one column, with `_UNREAD` for bytes where the footer shows that none is null."""
    kind, count = file.schema.field(name).type, file.sizes[group]
    if not holds_bytes(kind):
        return list(file.column(group, name).to_pylist())
    parts = _parts(kind)
    if not kind.num_fields and file.is_filled(group, name):
        return [_UNREAD] * count
    if _is_waveform(kind) and file.is_filled(group, name, "sampling_rate"):
        content: Row = {"array": _UNREAD, "sampling_rate": 0}
    elif "bytes" in parts and parts <= {"bytes", "path"} and file.is_filled(group, name, "bytes"):
        content = {"bytes": _UNREAD}
    else:
        return list(file.column(group, name).to_pylist())
    paths = file.column(group, name, "path").to_pylist() if "path" in parts else [None] * count
    return [content | {"path": path} for path in paths]


def _portable(path: str | None) -> str | None:
    """A cell's path, without the folders of whoever wrote it if it is absolute."""
    path = (path or "").replace("\\", "/").removeprefix("./")
    return (path.rpartition("/")[2] if re.search(r"^/|:|\.\.", path) else path) or None


def name_in(value: Any) -> str | None:
    """What an id, or the path of a cell's audio, gives as a key."""
    if isinstance(value, dict):
        return stem_of(_portable(value.get("path")) or "") or None
    name = str(value).strip().strip("/") if type(value) in (str, int) else ""
    return (stem_of(name) if is_audio_name(name) else name) or None


class Embedded:
    """Gives each row its fields as `Stored`, in the place of its main audio."""

    def __init__(self, table: Table, key: str | None, arrays: list[str]) -> None:
        """`key` is the column that names the samples, if one does."""
        self._table, self._key, self._arrays = table, key, arrays
        self._file = open_columnar(table.path)
        self._names: list[str] = self._file.schema.names
        marks = self._file.schema.metadata or {}
        own = parse_json(marks.get(OWN, b"{}").decode())
        self.own: Row | None = own if own.get("columns") == self._names else None
        described = parse_json(marks.get(b"huggingface", b"{}").decode())
        self._features: Row = described.get("info", {}).get("features") or {}
        self._heavy = [each.name for each in self._file.schema if holds_bytes(each.type)]
        self._heavy = [name for name in self._heavy if self.own or name.lower() not in TEXT_KEYS]
        self._has_several = sum(map(self._is_audio_feature, self._heavy)) > 1
        features = ((n, f) for n, f in self._features.items() if isinstance(f, dict))
        self._classes = {n: f["names"] for n, f in features if f.get("_type") == "ClassLabel"}
        self._endings: dict[str, str] = {}
        self._names_files = False
        wanted = table.settings.audio_column
        usual = columns.first_named(self._heavy, *columns.AUDIO_COLUMNS, *AUDIO)
        self._main = columns.first_named(self._names, wanted) if wanted else usual
        if wanted and self._main is None:
            raise rows.no_column(table, "audio", self._names)

    def rows(self) -> Rows:
        number = 0
        for group, size in enumerate(self._file.sizes):
            with arrow_errors(self._table.path):
                by_column = [self._column(group, name) for name in self._names] if size else []
            for place, values in enumerate(zip(*by_column, strict=True)):
                cells = dict(zip(self._names, values, strict=True))
                try:
                    row: Row | DataError = self._row(cells, group, place, number)
                except DataError as error:
                    row = error
                yield (number := number + 1), row
        if self._table.settings.root and not self._names_files:
            raise UsageError("--root does not apply, as it holds its audio", path=self._table.path)

    def _file_named(self, label: str, written: object) -> tuple[str, Field]:
        """Only audio may lie anywhere, since any other file would be copied unseen."""
        self._names_files, bases = True, self._table.outer_bases()
        if self._is_audio(label):
            return self._table.locate(written, bases, confined=False)
        return self._table.locate(written, self._table.bases(), confined=True)

    def _column(self, group: int, name: str) -> list[Any]:
        if name in self._arrays:
            if self._file.is_filled(group, name):
                return [_UNREAD] * self._file.sizes[group]
            return [_UNREAD if cell.is_valid else None for cell in self._file.column(group, name)]
        if name in self._heavy:
            return values_of(self._file, group, name)
        values = self._file.column(group, name)
        return as_plain(values.cast("string") if holds_bytes(values.type) else values)

    def _row(self, cells: Row, group: int, place: int, number: int) -> Row:
        key = name_in(cells[self._key]) if self._key else None
        key = make_key(key or f"{self._table.corpus.key_of(self._table.path)}-{number:06d}")
        found: dict[tuple[str, str], Field] = {}
        for name in (*self._heavy, *self._arrays):
            rest = self._take(cells[name], (group, place, name), found)
            cells[name] = _TAKEN if rest is None else msgspec.to_builtins(rest, enc_hook=str)
        fields = self._named(found, cells, key)
        self._name_classes(cells, fields)
        if isinstance(cells.get("json"), dict):  # As the Hub converts a WebDataset.
            cells = cells.pop("json") | cells
        row: Row = {}
        for name, cell in cells.items():
            if name == self._main:
                row[columns.STORED] = Stored(key, fields)
            elif cell is not _TAKEN and name != self._key and (name != "__url__" or self.own):
                row[name] = cell
        row.setdefault(columns.STORED, Stored(key, fields))
        return row

    def _take(self, value: Any, place: _Steps, found: dict[tuple[str, str], Field]) -> Any:
        """Move the bytes in a value to `found`, by label and ending, and return what is left."""
        label, path = ".".join(map(str, place[2:])), None
        if isinstance(value, dict) and value.keys() >= {"array", "sampling_rate"}:
            found[label, "wav"] = Field(self._table.path, cell=place)
        elif isinstance(value, bytes) or (isinstance(value, dict) and "bytes" in value):
            if isinstance(value, dict):
                value, path, place = value["bytes"], value.get("path"), (*place, "bytes")
            if value is not None:
                field = Field(self._table.path, member=_portable(path), cell=place)
                found[label, self._ending(label, path, field)] = field
            elif path:
                path, field = self._file_named(label, path)
                found[label, self._ending(label, path, field)] = field
        elif isinstance(value, dict):
            return {name: self._take(item, (*place, name), found) for name, item in value.items()}
        elif isinstance(value, list):
            rest = [self._take(item, (*place, n), found) for n, item in enumerate(value)]
            return rest if any(rest) else None
        else:
            return value
        return None

    def _ending(self, label: str, path: str | None, field: Field) -> str:
        """By the path, or else by the column's name, or else as the first such cell shows."""
        if label in self._arrays:
            return "npy"
        if self.own is not None and label in self.own["fields"]:
            return ""
        named = re.search(r"\.([a-z0-9]{2,5})$", (path or "").lower())
        if named and (named[1] in AUDIO or not self._is_audio(label)):
            return named[1]
        if label not in self._endings:
            self._endings[label] = "wav" if self._is_audio(label) else "" if "." in label else "bin"
            with suppress(DataError):
                self._endings[label] = self._table.corpus.audio_name("", field)
        return self._endings[label]

    def _is_audio(self, label: str) -> bool:
        return label == self._main or self._is_audio_feature(label)

    def _is_audio_feature(self, name: str) -> bool:
        return isinstance(found := self._features.get(name), dict) and found.get("_type") == "Audio"

    def _named(self, found: dict[tuple[str, str], Field], cells: Row, key: str) -> dict[str, Field]:
        """The main audio is named by its format alone, and all else after its column."""
        audio = [label for label, ending in found if ending in AUDIO]
        if self._main is None and not audio and self.own is None:
            self._main = columns.first_named(self._names, *columns.AUDIO_COLUMNS)
        elif self._main is None and len(audio) == 1 and not self._has_several and self.own is None:
            self._main = audio[0] if audio[0] in self._heavy else None
        if self._main is not None and self._main not in self._heavy:
            path, field = self._file_named(self._main, cells[self._main])
            found[self._main, self._table.corpus.audio_name(path, field)] = field
        fields: dict[str, Field] = {}
        for (label, ending), field in found.items():
            start = "" if label == self._main else re.sub(r"[^\w.-]", "_", label.lower())
            if fields.setdefault(name := ".".join(filter(None, (start, ending))), field) != field:
                raise ShardtoolError(
                    f"two columns would be the field {name}", path=self._table.path
                )
        is_expected = self._main is not None and self.own is None
        if not fields or (is_expected and not roles_of(tuple(fields)).audio):
            raise DataError("the row has no audio", key=key)
        return fields

    def _name_classes(self, cells: Row, fields: dict[str, Field]) -> None:
        """Each gets its name. The one called `label`, or else the only one, is the sample's."""
        for name, classes in self._classes.items():
            if type(number := cells.get(name)) is int:
                cells[name] = classes[number] if 0 <= number < len(classes) else None
                if cells[name] is not None and (name == "label" or len(self._classes) == 1):
                    fields["cls"] = class_field(number)
