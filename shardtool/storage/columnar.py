"""Parquet and Arrow files, a column of one row group at a time."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache
from typing import Any, BinaryIO

import msgspec

from .. import storage
from ..base.errors import DataError, import_extra
from . import Scratch

_PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_COPY_BYTES = 1 << 24

_versions: dict[str, int] = {}
"""Of each file, when it was last looked at."""


@cache
def arrow() -> Any:
    return import_extra("pyarrow", "formats", "Parquet or Arrow")


def parquet() -> Any:
    return import_extra("pyarrow.parquet", "formats", "Parquet")


@contextmanager
def arrow_errors(path: str) -> Iterator[None]:
    known = arrow().ArrowException, OSError, LookupError, OverflowError, TypeError, ValueError
    try:
        yield
    except known as error:
        raise DataError(f"cannot read it as Parquet or Arrow: {error}", path=path) from None


def as_plain(values: Any) -> list[Any]:
    """A column as values that JSON can hold. Times keep their microseconds."""
    if getattr(kind := values.type, "unit", None) == "ns":
        zone = [kind.tz] if hasattr(kind, "tz") else []
        values = values.cast(getattr(arrow(), str(kind).partition("[")[0])("us", *zone), safe=False)
    return list(msgspec.to_builtins(values.to_pylist(), enc_hook=str))


class ArrowFile:
    """It is mapped into memory, so a column costs nothing until its values are used."""

    def __init__(self, path: str) -> None:
        mapped, ipc = arrow().memory_map(path), arrow().ipc
        if mapped.read_at(len(_ARROW_FILE), 0) == _ARROW_FILE:
            table = ipc.open_file(mapped).read_all()
        else:
            mapped.seek(0)
            table = ipc.open_stream(mapped).read_all()
        self.schema, self._batches = table.schema, table.to_batches()
        self.sizes = [len(batch) for batch in self._batches]

    def column(self, group: int, name: str, part: str | None = None) -> Any:
        values = self._batches[group].column(name)
        values.validate()  # A damaged offset would lead out of the file.
        return values if part is None else values.field(part)

    def start_of(self, name: str, count: int) -> Any:
        return self.column(0, name)[:count]

    def is_filled(self, group: int, name: str, part: str | None = None) -> bool:
        return not (
            self.column(group, name).null_count or self.column(group, name, part).null_count
        )


class ParquetFile:
    def __init__(self, source: str | BinaryIO) -> None:
        self._file = parquet().ParquetFile(source, page_checksum_verification=True)
        self._footer = self._file.metadata
        self.schema = self._file.schema_arrow
        self.sizes = [self._footer.row_group(n).num_rows for n in range(self._file.num_row_groups)]

    def column(self, group: int, name: str, part: str | None = None) -> Any:
        """Of a struct's `part`, the other parts are not read."""
        read = self._file.read_row_group(group, [_leaf(name, part)], use_threads=False).column(name)
        values = read.chunk(0) if read.num_chunks == 1 else read
        return values if part is None else values.flatten()[0]

    def start_of(self, name: str, count: int) -> Any:
        return next(self._file.iter_batches(count, columns=[name], use_threads=False)).column(name)

    def is_filled(self, group: int, name: str, part: str | None = None) -> bool:
        """Whether the footer shows that no cell is null."""
        if (place := self._leaves.get(_leaf(name, part))) is None:
            return False
        counts = self._footer.row_group(group).column(place).statistics
        return counts is not None and counts.has_null_count and not counts.null_count

    @cached_property
    def _leaves(self) -> dict[str, int]:
        return {self._footer.schema.column(n).path: n for n in range(self._footer.num_columns)}


Columnar = ArrowFile | ParquetFile


def _leaf(name: str, part: str | None) -> str:
    return name if part is None else f"{name}.{part}"


def open_columnar(path: str) -> Columnar:
    _versions[path] = storage.status_of(path).version
    with arrow_errors(path):
        return _open(path, _versions[path], os.getpid())


@lru_cache(maxsize=16)
def _open(path: str, version: int, process: int) -> Columnar:
    start = storage.read_range(path, 0, 64)
    if start.startswith(_PARQUET):
        return ParquetFile(_remote(path) if storage.is_url(path) else path)
    if start.startswith((_ARROW_FILE, _ARROW_STREAM)):
        return ArrowFile(_local_copy(path, version) if storage.is_url(path) else path)
    if start.startswith(b"version https://git-lfs"):
        raise DataError("it is only a pointer of Git LFS", path=path, remedy="run `git lfs pull`")
    raise DataError("it is neither Parquet nor Arrow", path=path)


def _remote(url: str) -> BinaryIO:
    size = storage.status_of(url).size
    return storage.window(lambda offset, count: storage.read_range(url, offset, count), size)


def _local_copy(url: str, version: int) -> str:
    def write(file: BinaryIO) -> None:
        for offset in range(0, storage.status_of(url).size, _COPY_BYTES):
            file.write(storage.read_range(url, offset, _COPY_BYTES))

    return Scratch.copy(f"{url} {version}", write)


class _Column(msgspec.Struct):
    """Of one row group."""

    place: tuple[str, int, int, str]
    """The file's path and version, the row group and the column."""
    values: Any
    uses: int = 0
    next_row: int = 0


class _Cells:
    """Keeps each column of the latest row group, since Parquet can be read in no smaller parts.

    Reading out of order would cost a row group for each cell. So one that is needed again, after
    little of it was used, is saved as Arrow for all workers.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[str, _Column] = {}
        self._barely_used: set[object] = set()

    def get(self, path: str, group: int, row: int, name: str) -> tuple[Any, int]:
        with self._lock:
            kept = self._latest.get(name)
            # Asking for the file's version at each row would take a tenth of the time.
            if not (kept and row == kept.next_row and path in _versions):
                _versions[path] = storage.status_of(path).version
            if kept is None or kept.place != (path, _versions[path], group, name):
                if kept and 2 * kept.uses < len(kept.values):
                    self._barely_used.add(kept.place)
                self._latest.pop(name, None)
                del kept  # Its memory is free before the next is read.
                kept = self._latest[name] = self._read(path, group, name)
            kept.uses, kept.next_row = kept.uses + 1, row + 1
            return kept.values[row], kept.place[1]

    def _read(self, path: str, group: int, name: str) -> _Column:
        file, place = open_columnar(path), (path, _versions[path], group, name)
        if place not in self._barely_used or isinstance(file, ArrowFile):
            return _Column(place, file.column(group, name))

        def write(copy: BinaryIO) -> None:
            table = arrow().table({name: file.column(group, name)})
            with arrow().ipc.new_stream(copy, table.schema) as writer:
                writer.write_table(table)

        mapped = arrow().memory_map(Scratch.copy(repr(place), write))
        return _Column(place, arrow().ipc.open_stream(mapped).read_all().column(0))


_cells = _Cells()
os.register_at_fork(after_in_child=_cells.__init__)  # type: ignore[misc]


def cell(path: str, group: int, row: int, column: str) -> tuple[Any, int]:
    """As an Arrow scalar, and the version of the file that it is from."""
    return _cells.get(path, group, row, column)
