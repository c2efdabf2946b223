"""A table's columns of starts and ends: segments to cut, or only where its clips came from."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

from ..base.errors import DataError, ShardtoolError, UsageError
from ..core.sample import Sample

if TYPE_CHECKING:
    from .rows import Row
    from .table import Table

_NAME = re.compile(
    r"(?:segment|seg|utt|utterance|clip|audio|time|t|(?P<sample>sample))?"
    r"(?P<edge>start|begin|onset|offset|end|stop|finish|duration|dur)"
    r"(?:time|timestamp|ts)?(?:in)?"
    r"(?:(?P<seconds>s|secs?|seconds)|(?P<ms>ms|msec|milliseconds)|(?P<samples>samples?))?"
)
_OPENING = re.compile(r"start|(?<![a-z])(?:begin|beg|onset|from|[tx]min|st)(?![a-z])")
_CLOSING = ("end", "stop", "finish", "offset", "to", "tmax", "xmax", "et")
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):(\d\d(?:\.\d+)?)")
_DATE = re.compile(r"\s*\d+([-/.])\d+\1\d+")
_UNITS = ("seconds", "ms", "samples")
_REMEDY = (
    "say what the times are with --times seconds, ms or samples, "
    "or with --times metadata if the files are already cut"
)

_SLACK = 0.05
"""Seconds by which a file that is already cut may differ from its times."""
_CELLS_THAT_TELL = 20
"""If so many cells of a Parquet file are cut already, the rest are not read twice to see that."""
_LONGEST = 100
"""A span of this many whole units may as well be in milliseconds or samples as in seconds."""


def _parsed(name: str) -> re.Match[str] | None:
    """A closing `_` keeps a column from its role."""
    return None if name.endswith("_") else _NAME.fullmatch(re.sub(r"[\W_]", "", name.lower()))


def is_time_name(name: str) -> bool:
    """Whether a column of this name can make a row a segment."""
    found = _parsed(name)
    return not found["edge"].startswith("dur") if found else bool(_ends_for(name))


def _ends_for(name: str) -> list[str]:
    """The names that would pair with this one as its end, as `speech_end` with `speech_start`."""
    if name.endswith("_") or not _OPENING.search(name := name.lower()):
        return []
    return [_OPENING.sub(word, name) for word in _CLOSING]


def _unit_in(name: str) -> str | None:
    found = _parsed(name)
    return found and next((u for u in _UNITS if found[u]), found["sample"] and "samples")


def _number(cell: Any) -> float | None:
    """Of `1.5`, `1,5` or `0:01.5`."""
    text = str(cell).strip().replace(",", ".")
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3])
    try:
        return number if abs(number := float(text)) < 1e15 else None
    except ValueError:
        return None


def _is_empty(cell: Any) -> bool:
    return cell is None or not str(cell).strip()


class TimeColumns:
    """Without --times, each row must show what its times are, and agree with those before it."""

    def __init__(self, table: "Table", start: str, end: str, is_length: bool) -> None:
        """Either name may be empty, if the table has only the other."""
        self._table, self._start, self._end, self._is_length = table, start, end, is_length
        self._given = table.settings.times
        self._unit = self._given or _unit_in(start)
        self._has_segments = self._given is not None
        self._has_clips = False
        self._cut_cells = 0

    def look_ahead(self, first: list["Row"], sample_of: Callable[["Row"], Sample]) -> None:
        """A row that spans its file shows nothing, so one that starts later is judged first."""
        if row := next((row for row in first if _number(row.get(self._start))), None):
            with suppress(DataError):
                self._span(sample_of(row), row)

    def cut(self, sample: Sample, row: "Row") -> bool:
        """Whether the row's times made the sample a segment."""
        if (span := self._span(sample, row)) is None:
            return False
        try:
            self._table.corpus.cut(sample, *span, one_format=True)
        except DataError as error:
            raise error.at(remedy=None if self._given else _REMEDY) from None
        return sample.fields[sample.field_name(None)].span is not None

    def _span(self, sample: Sample, row: "Row") -> tuple[float, float | None] | None:
        cells = row.get(self._start) if self._start else 0, row.get(self._end)
        if _is_empty(cells[0]) and (self._is_length or _is_empty(cells[1])):
            return None
        if self._cut_cells == _CELLS_THAT_TELL:
            return None
        info = self._table.corpus.recording(sample)
        length = info.num_samples / info.sample_rate
        if not self._has_segments and self._is_clip(cells, info.sample_rate, length):
            self._cut_cells += self._has_clips and any(f.cell for f in sample.fields.values())
            return None
        span = self._seconds(cells, self._unit or "seconds", info.sample_rate)
        if not self._has_segments:
            self._require_segment(cells, *span, length)
            self._has_segments = True
        return span

    def _seconds(self, cells: tuple[Any, Any], unit: str, rate: int) -> tuple[float, float | None]:
        """The start and the end, which is None for the end of the recording."""

        def seconds(name: str, cell: Any) -> float:
            number, own = _number(cell), _unit_in(name) or unit
            if number is not None and self._unit and own != "seconds":
                # A duration is often in seconds, whatever the start is in.
                is_short = self._is_length and name == self._end and number < _LONGEST
                number = None if _is_spelt(cell) or (is_short and not _unit_in(name)) else number
            if number is None:
                raise DataError(f"the {name} {cell!r:.60} is not a plausible number of {own}")
            return number / {"ms": 1000, "samples": rate}.get(own, 1)

        start = seconds(self._start, cells[0])
        if _is_empty(cells[1]) or _number(cells[1]) == -1:
            return start, None
        return start, seconds(self._end, cells[1]) + (start if self._is_length else 0)

    def _is_clip(self, cells: tuple[Any, Any], rate: int, length: float) -> bool:
        """Whether the file is as long as the times say, and so is cut already."""
        for unit in (self._unit,) if self._unit else _UNITS:
            start, end = self._seconds(cells, unit, rate)
            if start == 0 and (end is None or abs(end - length) <= _SLACK):
                return True
            if end is not None and end > length and abs(end - start - length) <= _SLACK:
                self._has_clips = True
                return True
        return False

    def _require_segment(
        self, cells: tuple[Any, Any], start: float, end: float | None, length: float
    ) -> None:
        # Under other names, such as `keyword_start`, times may only point at something in the file.
        is_usual = _parsed(self._start) and not self._has_clips
        if is_usual and self._unit and self._end and end is None:
            return
        if is_usual and end is not None and end <= length + _SLACK:
            is_whole = start.is_integer() and end.is_integer() and not any(map(_is_spelt, cells))
            if self._unit or not is_whole or end - start < _LONGEST:
                return
        named = zip((self._start, self._end), cells, strict=True)
        shown = " and ".join(f"{name} {cell!s:.30}" for name, cell in named if name)
        cause = f"what {shown} mean for a file of {length:g} s cannot be told"
        raise ShardtoolError(cause, path=self._table.path, remedy=_REMEDY)


def _is_spelt(cell: Any) -> bool:
    """Whether it has a colon or a comma, which are understood only in seconds."""
    return isinstance(cell, str) and (":" in cell or "," in cell)


def time_columns(table: "Table", first: list["Row"]) -> TimeColumns | None:
    """Those of a table with these first rows, unless they are to be metadata."""
    names, given = list(dict.fromkeys(chain.from_iterable(first))), table.settings.times
    if given == "metadata":
        return None
    edges = {name: found["edge"] for name in names if (found := _parsed(name))}

    def named(*wanted: str) -> list[str]:
        return [name for name in edges if edges[name] in wanted and _holds_times(name, first)]

    # Beside an onset, as in lists of sound events, the offset is the end.
    has_onset = "onset" in edges.values()
    starts = named("start", "begin", "onset") or named("offset")
    ends = named("end", "stop", "finish") or (named("offset") if has_onset else [])
    is_length = bool(starts) and not ends
    ends = named("duration", "dur") if is_length else ends
    if not (starts and ends) and (pairs := _pairs(names, first)):
        starts, ends, is_length = list(pairs), list(pairs.values()), False
    if given and first and not (starts and ends):
        listed = ", ".join(names)[:300]
        cause = f"--times applies to no columns of start and end (there are: {listed})"
        raise UsageError(cause, path=table.path, remedy="name them start and end")
    if not (starts or ends):
        return None
    if len(starts) > 1:  # As `start` beside `start_sample`: the unit chooses.
        cause = f"several columns may give the segment: {', '.join(starts + ends):.300}"
        starts, ends = ([n for n in each if _unit_in(n) == given] for each in (starts, ends))
        if len(starts) != 1 or len(ends) != 1:
            remedy = "leave one start and one end, or keep whole files with --times metadata"
            raise ShardtoolError(cause, path=table.path, remedy=remedy)
    if given and _unit_in(starts[0]) not in (None, given):
        raise UsageError(f"--times {given} contradicts the column {starts[0]}", path=table.path)
    return TimeColumns(table, starts[0] if starts else "", ends[0] if ends else "", is_length)


def _pairs(names: list[str], first: list["Row"]) -> dict[str, str]:
    known = {name.lower(): name for name in names}
    pairs = ((name, known[end]) for name in names for end in _ends_for(name) if end in known)
    return dict(pair for pair in pairs if all(_holds_times(name, first) for name in pair))


def _holds_times(name: str, first: list["Row"]) -> bool:
    """Cells with digits may, unless they are dates. Empty ones may be followed by times."""
    texts = [str(row[name]) for row in first if not _is_empty(row.get(name))]
    return not texts or any(re.match(r"\s*[-+.]?\d", t) and not _DATE.match(t) for t in texts)
