"""The rows of a table: CSV in any dialect, JSON lines, or Parquet."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple

import msgspec

from .. import storage
from ..base import limits
from ..base.errors import DataError, ShardtoolError
from ..base.tasks import T
from ..base.text import decoded_chunks, parse_json
from .pairs import is_audio_name
from .settings import Lines
from .table import TITLE_LINES, Table, first_lines

Row = dict[str, Any]
Rows = Iterator[tuple[int, Row | DataError]]
Score = Callable[[list[str]], int]
"""How much like a header some names are; 0 for not at all."""

FIRST_ROWS = 200
"""What each column holds is told from so many rows."""

_OFTEN_UNQUOTED = "\t|"
"""Tables with these separators are often written with no quoting, so that a quote is text."""


class Header(NamedTuple):
    place: int
    separator: str
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [column_name(cell) for cell in self.cells]


def column_name(cell: str) -> str:
    return "_".join(cell.lower().split())


def cells_of(line: str, separator: str) -> list[str]:
    """Of one line whose dialect is not known yet."""
    try:
        return next(csv.reader([line], delimiter=separator, strict=True, skipinitialspace=True))
    except csv.Error:
        return line.split(separator)


def find_header(lines: list[str], score: Score) -> Header | None:
    """The line and separator that give the most header-like names."""
    headers = (
        Header(place, separator, cells_of(line, separator))
        for place, line in enumerate(lines[:TITLE_LINES])
        for separator in ",\t;|"
    )
    best = max(headers, key=lambda header: (score(header.names), len(header.cells)), default=None)
    return best if best and score(best.names) else None


def peek(rows: Rows) -> tuple[list[Row], Rows]:
    """The sound ones of the first rows, and all the rows again."""
    first = list(islice(rows, FIRST_ROWS))
    return [row for _, row in first if isinstance(row, dict)], chain(first, rows)


def changed(rows: Rows, change: Callable[[Row], Row]) -> Rows:
    return ((line, change(row) if isinstance(row, dict) else row) for line, row in rows)


def no_column(table: Table, role: str, names: list[str]) -> ShardtoolError:
    wanted = getattr(table.settings, f"{role}_column")
    cause = f"no column is named {wanted}" if wanted else "no column has a usual name for audio"
    remedy = f"name one with --{role}-column"
    if not (table.is_named or wanted):
        remedy += ", or pass the table over with --drop-metadata"
    cause += f" (there are: {', '.join(names)[:300] or 'none'})"
    return ShardtoolError(cause, path=table.path, remedy=remedy)


def json_rows(table: Table) -> Rows:
    for number, line in table.lines():
        try:
            row = parse_json(line)
        except DataError as error:
            row = error.at(remedy="each line must be one object, as `jq -c` writes")
        if not isinstance(row, dict | DataError):
            row = DataError("the line is not a JSON object", remedy="try `jq -c '.[]'` on the file")
        yield number, row


def toolkit_rows(table: Table) -> Rows:
    """A toolkit's JSON lines with their keys in lower case, among them any that options name."""
    first, rows = peek(changed(json_rows(table), lambda row: {n.lower(): row[n] for n in row}))
    names = list(dict.fromkeys(chain.from_iterable(first)))
    for role in ("text", "speaker"):
        wanted = getattr(table.settings, f"{role}_column")
        if wanted and first and wanted.lower() not in names:
            raise no_column(table, role, names)
    return rows


def json_items(table: Table, within: str | None) -> Rows:
    """Of one JSON object of any size: the items of its list `within`, or else its own values.

    Those get their keys as `id`. Each has its number in place of a line's.
    """
    import ijson

    chunks = decoded_chunks(table.reader(), table.settings.encoding)
    source = ijson.from_iter(chunk.encode() for chunk in chunks if chunk)
    if within is None:
        pairs = ijson.kvitems(source, "", use_float=True)
        items = ({"id": key} | item if isinstance(item, dict) else item for key, item in pairs)
    else:
        items = ijson.items(source, f"{within}.item", use_float=True)
    try:
        for number, item in enumerate(items, 1):
            yield number, item if isinstance(item, dict) else DataError("the item is no object")
    except (ijson.JSONError, UnicodeError) as error:
        raise DataError(f"invalid JSON: {str(error).splitlines()[0]}", path=table.path) from None


def _parquet_rows(table: Table) -> Rows:
    from ..storage.columnar import arrow_errors, as_plain, parquet

    (field := table.field()).peek()
    with arrow_errors(table.path):
        file = parquet().ParquetFile(storage.window(field.read_at, field.size or 0))
        names = file.schema_arrow.names
        batches = (zip(*map(as_plain, b.columns), strict=True) for b in file.iter_batches(1024))
        for number, cells in enumerate(chain.from_iterable(batches), 1):
            yield number, dict(zip(names, cells, strict=True))


def of_table(
    table: Table,
    score: Score,
    quoting: bool = True,
    has_file: Callable[[str], bool] = lambda cell: False,
) -> Rows:
    """In any format with names for its columns. Where no line scores, the first is the header."""
    if table.name.endswith(".parquet"):
        return _parquet_rows(table)
    if table.name.endswith(".jsonl") or (table.head and table.head[0].lstrip()[0] == "{"):
        return json_rows(table)
    first, lines = first_lines(table.lines(keep_blank=True))
    texts = [line for _, line in first]
    if (header := find_header(texts, score) or find_header(texts[:1], len)) is None:
        raise DataError("it is empty", path=table.path)
    lines = dropwhile(lambda line: line != first[header.place], lines)
    return separated_rows(lines, header, quoting, has_file)


def as_type(row: object, kind: type[T]) -> T:
    if isinstance(row, DataError):
        raise row
    try:
        return msgspec.convert(row, kind)
    except msgspec.ValidationError as error:
        raise DataError(f"not a {kind.__name__.strip('_').lower()}: {error}") from None


def with_columns(*wanted: str) -> Score:
    """For a table whose columns are known."""
    return lambda names: set(names).issuperset(wanted)


class Dialect(NamedTuple):
    separator: str
    quoting: bool
    is_padded: bool
    """Whether spaces stand beside the separators."""
    widths: range
    """How many cells a row may have."""
    has_file: Callable[[str], bool]
    """Whether a cell names audio, without its extension."""

    def records(self, lines: Lines) -> Iterator[tuple[int, list[str] | DataError]]:
        """The cells of each row that is not empty, with the number of its first line."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.TEXT_BYTES))
        separator, quoting = self.separator, self.quoting
        for number, line in lines:
            if not (quoting and '"' in line):
                if line.strip():
                    yield number, line.split(separator)
            elif cells := self._parse([line]):
                yield number, cells
            else:
                yield from self._spanning(number, line, lines)

    def _spanning(
        self, number: int, line: str, lines: Lines
    ) -> Iterator[tuple[int, list[str] | DataError]]:
        """A row that goes on in the next lines. If it is not CSV, each of its lines is a row."""
        taken = [(number, line)]

        def texts() -> Iterator[str]:
            yield line + "\n"
            for following in lines:
                taken.append(following)
                yield following[1] + "\n"

        cells = self._parse(texts())
        if cells is not None and not (len(taken) > 1 and self._are_rows(taken, cells)):
            yield number, cells
            return
        for number, line in taken:
            cells = self._parse([line])
            if cells is None and self.separator in _OFTEN_UNQUOTED:
                cells = line.split(self.separator)
            if cells is None:
                is_open = self._parse([line + '"']) is not None
                fault = "has text after its closing quote"
                cause = f"a quoted cell {'is not closed on its line' if is_open else fault}"
                remedy = 'quote the cell, and write each " in it as ""'
                yield number, DataError(cause, remedy=remedy)
            elif line.strip():
                yield number, cells

    def _parse(self, texts: Iterable[str]) -> list[str] | None:
        reader = csv.reader(
            texts, delimiter=self.separator, strict=True, skipinitialspace=self.is_padded
        )
        try:
            cells = next(reader)
        except csv.Error:
            return None
        is_short = len(cells) < self.widths.start
        return None if is_short and self.separator in _OFTEN_UNQUOTED else cells

    def _are_rows(self, lines: list[tuple[int, str]], cells: list[str]) -> bool:
        """Whether several of a record's lines are rows, which two stray quotes have joined."""
        is_file = is_audio_name if any(map(is_audio_name, cells)) else self.has_file
        typed = (line.split(self.separator) for _, line in lines)
        rows = (row for row in typed if len(row) in self.widths)
        return sum(any(is_file(cell.strip()) for cell in row) for row in rows) > 1


def separated_rows(
    lines: Lines, header: Header, quoting: bool, has_file: Callable[[str], bool]
) -> Rows:
    """The rows of lines that begin with the header, with their cells as typed."""
    names, separator = header.names, header.separator
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise DataError(f"two columns are named {repeated[0]:.60}", remedy="rename one")
    unnamed = [f"column_{place}" for place, name in enumerate(names, 1) if not name]
    keys = [name or f"column_{place}" for place, name in enumerate(names, 1)]
    width = len(keys)
    least = max(place for place, name in enumerate(names, 1) if name)
    header_line = next(lines)[1]
    padded = re.search(rf"\s{re.escape(separator)}|{re.escape(separator)} ", header_line)
    dialect = Dialect(separator, quoting, bool(padded), range(least, width + 1), has_file)
    titles = [cell.strip() for cell in header.cells] if padded else header.cells
    for number, cells in dialect.records(lines):
        if isinstance(cells, DataError):
            yield number, cells
            continue
        if padded:
            cells = [cell.strip() for cell in cells]
        if cells == titles or not (cells[0].strip() or "".join(cells).strip()):
            continue
        if len(cells) != width and (problem := wrong_width(cells, dialect)):
            yield number, problem
            continue
        row = dict(zip(keys, cells, strict=False))
        for key in unnamed:
            if not row.get(key):
                row.pop(key, None)
        yield number, row


def wrong_width(cells: list[str], dialect: Dialect) -> DataError | None:
    """Empty cells at the end do not count."""
    least, most = dialect.widths[0], dialect.widths[-1]
    if len(cells) < least:
        return DataError(f"the row has {len(cells)} cells, but the table has {least} columns")
    if "".join(cells[most:]).strip():
        cause = f"the row has {len(cells)} cells, but the table has {most} columns"
        return DataError(cause, remedy=f"quote cells that hold {dialect.separator!r}")
    return None
