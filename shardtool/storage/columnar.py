"""Parquet and Arrow files, a column of one row group at a time."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, BinaryIO

from .. import storage
from ..base.errors import DataError, import_extra
from . import Scratch

_PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_COPY_BYTES = 1 << 24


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
    with arrow_errors(path):
        return _open(path, storage.status_of(path).version, os.getpid())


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


_Group = tuple[str, int, int, str]
"""A file's path and version, a row group, and a column."""


class _Cells:
    """Keeps each column of the latest row group, since Parquet can be read in no smaller parts.

    Reading out of order would cost a row group for each cell. So one that is needed again, after
    little of it was used, is saved as Arrow for all workers.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[str, tuple[_Group, Any]] = {}
        self._uses: dict[str, int] = {}
        self._barely_used: set[_Group] = set()

    def get(self, place: _Group, row: int) -> Any:
        name = place[3]
        with self._lock:
            if name not in self._latest or self._latest[name][0] != place:
                self._let_go(name)
                self._latest[name], self._uses[name] = (place, self._read(place)), 0
            self._uses[name] += 1
            return self._latest[name][1][row]

    def _let_go(self, name: str) -> None:
        if name in self._latest:
            place, values = self._latest.pop(name)
            if 2 * self._uses[name] < len(values):
                self._barely_used.add(place)

    def _read(self, place: _Group) -> Any:
        path, _, group, name = place
        if place not in self._barely_used or isinstance(open_columnar(path), ArrowFile):
            return open_columnar(path).column(group, name)

        def write(file: BinaryIO) -> None:
            table = arrow().table({name: open_columnar(path).column(group, name)})
            with arrow().ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)

        copy = arrow().memory_map(Scratch.copy(repr(place), write))
        return arrow().ipc.open_stream(copy).read_all().column(0)


_cells = _Cells()
os.register_at_fork(after_in_child=_cells.__init__)  # type: ignore[misc]


def cell(path: str, version: int, group: int, row: int, column: str) -> Any:
    """As an Arrow scalar."""
    return _cells.get((path, version, group, column), row)
