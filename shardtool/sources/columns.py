"""The one reader of tables with a header: what each column is for, and a sample for each row."""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

from ..base.errors import DataError, ShardtoolError, UsageError
from ..base.report import Note
from ..core.meta import SPEAKER_KEYS, TEXT_KEYS, take_speaker
from ..core.roles import TRANSCRIPTS
from ..core.sample import Item, Sample, make_key
from . import flat, rows, unread
from .cells import declare, describe, is_normalised, mostly
from .corpus import name_part, stem_of
from .loader_names import CHANNEL, file_stem, meta_key
from .pairs import is_audio_name
from .rows import Row, Rows
from .settings import Settings
from .splits import as_split, split_of
from .table import Table
from .times import time_columns

AUDIO_COLUMNS = (
    *("file_name", "audio_filepath", "audio_path", "audio_file", "audio_filename"),
    *("wav_filename", "wav_path", "wav", "audio", "path", "file_path", "file"),
)
ID_COLUMNS = ("__key__", "utt_id", "utterance_id", "segment_id", "audio_id", "id", "utt")
"""In each of these lists, the earliest that a table has is taken."""

STORED = "<audio>"
"""Names the column of `Stored` values."""

_FILE_NAMES = re.compile(r"(?:(.+)_)?file_names?", re.IGNORECASE)

_SIDES = {"a": 0, "l": 0, "left": 0, "b": 1, "r": 1, "right": 1}


class Columns(NamedTuple):
    audio: str | None
    files: tuple[str, ...]
    """Columns such as `noisy_file_name` and `file_names`."""
    text: str | None
    speaker: str | None
    duration: str | None
    key: str | None
    split: str | None
    has_escapes: bool


class ChannelColumn:
    """A `channel` column, where it names one channel of a recording that has several."""

    def __init__(self, table: Table, name: str, first: list[Row]) -> None:
        self._table, self._name = table, name
        self._counts_from_0 = any(self._cell(row) == "0" for row in first)

    def _cell(self, row: Row) -> str:
        return str(row.get(self._name)).strip().lower().removesuffix(".0")  # As pandas saves it.

    def select(self, sample: Sample, row: Row) -> bool:
        """Whether the row made the sample one channel. A cell such as `BBC` is only metadata."""
        cell, corpus = self._cell(row), self._table.corpus
        is_number = cell.isdecimal() and len(cell) <= 2
        if not (is_number or cell in _SIDES) or (count := corpus.recording(sample).channels) == 1:
            return False
        if is_number and not self._counts_from_0:
            raise ShardtoolError(
                f"the channel {cell} of a file with {count} may be counted from 0 or from 1",
                path=self._table.path,
                key=sample.key,
                remedy="write left or right, or rename the column channel_ to keep all channels",
            )
        corpus.select_channel(sample, int(cell) if is_number else _SIDES[cell])
        return True


class Parts:
    """Makes a sample the span and the channel of its recording that its row names."""

    def __init__(
        self, table: Table, first: list[Row], sample_of: Callable[[Row], Sample], own: str = ""
    ) -> None:
        """Rows with the key `own` have a toolkit's own times, by which its reader cuts them."""
        self._table, self._own = table, own
        self._seen = set(chain.from_iterable(first))
        self._texts: dict[object, object] = {}
        self._channels = self._channel_column(first)
        others = [row for row in first if row.get(own) is None]
        if first and not others and table.settings.times not in (None, "seconds"):
            raise UsageError(f"--times does not apply: {own} is in seconds", path=table.path)
        self._times = time_columns(table, others)
        if self._times:
            self._times.look_ahead(others, sample_of)

    def select(self, sample: Sample, row: Row, text: object) -> bool:
        """Whether the sample is now a part."""
        is_cut = row.get(self._own) is not None
        if not self._seen.issuperset(row):  # JSON rows may bring new keys at any point.
            self._channels = self._channels or self._channel_column([row])
            if not is_cut:
                self._seen.update(row)
                self._times = self._times or time_columns(self._table, [row])
        is_part = self._channels is not None and self._channels.select(sample, row)
        is_part |= not is_cut and self._times is not None and self._times.cut(sample, row)
        if len(self._texts) < rows.FIRST_ROWS and text and not (is_part or is_cut):
            self._require_one_text(sample, text)
        return is_part

    def _channel_column(self, first: list[Row]) -> ChannelColumn | None:
        name = min(filter(CHANNEL.fullmatch, chain.from_iterable(first)), key=len, default=None)
        return ChannelColumn(self._table, name, first) if name else None

    def _require_one_text(self, sample: Sample, text: object) -> None:
        """This finds times under any name."""
        files = tuple((f.path, f.cell or f.member, f.channel) for f in sample.fields.values())
        if self._texts.setdefault(files, text) != text and not self._table.settings.times:
            raise ShardtoolError(
                "several rows give one file different texts, and no segment",
                path=self._table.path,
                key=sample.key,
                remedy="name the columns of times start and end, "
                "or give --times metadata if each text is of the whole file",
            )


def _bare(name: str) -> str:
    """A closing `_` stays, as it keeps a column such as `text_` from its usual role."""
    return re.sub(r"[\s-]|_(?!_*$)", "", name.lower())


def first_named(names: Sequence[str], *wanted: str) -> str | None:
    """Case and spacing do not count, and a number is a place from 1."""
    known = {str(place): name for place, name in enumerate(names, 1)}
    known |= {_bare(name): name for name in reversed(names)}
    return next((known[name] for name in map(_bare, wanted) if name in known), None)


@lru_cache(maxsize=256)
def columns_of(
    names: tuple[str, ...],
    audio: str | None,
    text: str | None,
    speaker: str | None = None,
    key: str = "key",
) -> Columns:
    """`audio`, `text` and `speaker` are names that the user gave."""
    first = partial(first_named, names)
    files = [name for name in names if _FILE_NAMES.fullmatch(name)]
    main = first(audio) if audio else first(*AUDIO_COLUMNS[: 1 if files else None])
    return Columns(
        main,
        tuple(name for name in files if name != main and not audio),
        first(text) if text else first(*TEXT_KEYS),
        first(speaker) if speaker else first(*SPEAKER_KEYS),
        first("duration"),
        first(key),
        first("split"),
        any(meta_key(name) != name for name in names),
    )


def score(settings: Settings, names: Sequence[str]) -> int:
    """0 without a column of files, 2 with one of transcripts too, else 1."""
    columns = columns_of(tuple(names), settings.audio_column, settings.text_column)
    return 1 + (columns.text is not None) if columns.audio or columns.files else 0


def header_of(table: Table) -> rows.Header | None:
    return rows.find_header(table.head, partial(score, table.settings))


def rows_of(table: Table, bases: Sequence[str], quoting: bool = True) -> Rows:
    has_file = partial(table.has_file, bases=bases)
    return rows.of_table(table, partial(score, table.settings), quoting, has_file)


def read(
    table: Table,
    bases: Sequence[str],
    found: Rows | None = None,
    *,
    key_column: str = "key",
    is_audiofolder: bool = False,
    confined: bool = False,
) -> Iterator[Item]:
    """`found` are the rows, where a layout has its own way to them.

    `confined` paths stay within the corpus. So do an audio folder's, which also tell the splits.
    """
    corpus, settings, confined = table.corpus, table.settings, confined or is_audiofolder
    first, found = rows.peek(found or rows_of(table, bases))
    if first and flat.is_flat(first[0]) and not (confined or settings.names_columns):
        return flat.read(table, found, bases)
    is_stored = bool(first) and STORED in first[0]
    audio_column = STORED if is_stored else settings.audio_column
    key_column = key_column and (settings.key_column or key_column)
    if key_column == settings.key_column and first and not first_named([*first[0]], key_column):
        raise rows.no_column(table, "key", list(first[0]))
    named = audio_column, settings.text_column, settings.speaker_column, key_column
    values = first[0].values() if first and not is_stored else ()
    is_nested = any(isinstance(value, dict | list) for value in values)
    if first:
        has_nested_files = is_nested and any(_files_in(deepcopy(first[0]), (), ""))
        _check_columns(table, first, audio_column, has_nested_files)

    def main_sample(row: Row) -> Sample:
        column = columns_of(tuple(row), *named).audio
        return table.sample(row.get(column or ""), bases, None, confined)

    parts = Parts(table, first, main_sample)
    takes_any_key = settings.key_column or not is_audiofolder

    def make(row: Row) -> Sample:
        columns = columns_of(tuple(row), *named)
        listed = list(_files_in(row, columns.files, "")) if columns.files or is_nested else ()
        name = row.get(columns.audio or "")
        if columns.audio is not None and (name or not listed):
            sample = table.sample(row.pop(columns.audio), bases, None, confined)
        elif listed:
            sample = Sample(key="", split=table.split, fields={})
        else:
            raise DataError("the row names no file")
        for prefix, written in listed:
            path, field = table.locate(written, bases, confined)
            sample.fields[prefix + path[len(stem_of(path)) + 1 :].lower()] = field
            sample.key = sample.key or corpus.key_of(path)
        text = row.pop(columns.text) if columns.text else None
        if is_part := parts.select(sample, row, text):
            name_part(sample)
        elif text is None and not is_stored:
            _add_transcript_file(table, sample)
        split = str(row.pop(columns.split)) if columns.split and row[columns.split] else None
        key = str(row[columns.key] or "") if columns.key else ""
        if columns.key and key and (takes_any_key or _is_named_for(key, name, split, table)):
            sample.key = make_key(str(row.pop(columns.key)))
        elif is_audiofolder:
            sample.split = split_of(sample.key.rpartition("/")[0]) or table.split
        if split:
            sample.split = as_split(split)
        if columns.speaker:
            take_speaker(row, columns.speaker)
        if columns.duration and not is_part:
            declare(sample, row[columns.duration])
        if is_audiofolder and columns.has_escapes:
            row = {meta_key(column): cell for column, cell in row.items()}
        return describe(sample, text, row)

    return unread.unless_passed_over(table.each(found, make), settings, table.path)


def _is_named_for(key: str, name: object, split: str | None, table: Table) -> bool:
    """Whether `unpack` would name a file so. Other `key` columns hold such things as `C major`."""
    splits = (split, table.folder.rpartition("/")[2], None)
    return isinstance(name, str) and any(file_stem(key, each) == stem_of(name) for each in splits)


def _check_columns(table: Table, first: list[Row], audio: str | None, is_nested: bool) -> None:
    settings, names = table.settings, list(dict.fromkeys(chain.from_iterable(first)))
    columns = columns_of(tuple(names), audio, settings.text_column, settings.speaker_column)
    if not (columns.audio or columns.files or (is_nested and not audio)):
        raise rows.no_column(table, "audio", names)
    for role in ("text", "speaker"):
        if getattr(settings, f"{role}_column") and getattr(columns, role) is None:
            raise rows.no_column(table, role, names)
    if columns.text and not (settings.text_column or settings.no_text):
        check_rivals(table, first, columns.text, names)


def check_rivals(table: Table, first: list[Row], text: str, names: list[str]) -> None:
    """Of several usual columns of text one is taken only if they say the same."""
    rivals = [name for name in names if name != text and _bare(name) in map(_bare, TEXT_KEYS)]
    for rival in rivals:
        pairs = [(str(row.get(text) or ""), str(row[rival])) for row in first if row.get(rival)]
        if _bare(text) == "normalizedtext":
            agree = mostly(bool(one) for one, _ in pairs)
        else:
            agree = mostly(is_normalised(*pair) or is_normalised(*pair[::-1]) for pair in pairs)
        if not agree:
            one, other = next(pair for pair in pairs if pair[0] != pair[1])
            cause = f"the transcript may be {text} ({one!r:.60}) or {rival} ({other!r:.60})"
            raise ShardtoolError(cause, path=table.path, remedy="choose with --text-column")
    if rivals:
        remark = f"the text is the column {text}; --text-column can choose {', '.join(rivals)}"
        table.corpus.notes.append(Note(remark))


def _files_in(row: Row, columns: Sequence[str], prefix: str) -> Iterator[tuple[str, Any]]:
    """Take the file names out of a row, each with how its field's name begins, as `noisy.`."""
    for name, value in list(row.items()):
        found = _FILE_NAMES.fullmatch(name) if prefix or name in columns else None
        label = (found[1] or "") if found else name
        start = prefix + (re.sub(r"\W", "_", label.lower()) + "." if label else "")
        is_list = isinstance(value, list)
        if found:
            del row[name]
        for place, item in enumerate(value if is_list else [value]):
            numbered = f"{start}{place}." if is_list else start
            if isinstance(item, dict):
                yield from _files_in(item, (), numbered)
            elif found and item:
                yield numbered, item


def _add_transcript_file(table: Table, sample: Sample) -> None:
    """For a row without text, `a.txt` beside `a.wav` still is its transcript."""
    audio = next(iter(sample.fields.values()))
    path = f"{audio.path}/{audio.member}" if audio.member else audio.path or ""
    if is_audio_name(path):
        for name in TRANSCRIPTS[::2]:
            if field := table.corpus.take(f"{stem_of(path)}.{name}"):
                sample.fields[name] = field
                return
