"""The one reader of tables with a header: what each column is for, and a sample for each row."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cache, lru_cache, partial
from itertools import chain, islice
from typing import Any, NamedTuple

from ..errors import DataError, ShardtoolError
from ..manifest.speaker import SPEAKER_KEYS
from ..notes import Note
from ..roles import TRANSCRIPTS
from ..sample import Item, Sample, make_key
from . import flat, rows
from .cells import declare, describe
from .corpus import stem_of
from .loader_names import file_stem, meta_key
from .pairs import is_audio_name
from .rows import Row, Rows
from .settings import Settings
from .splits import as_split, split_of
from .table import Table

AUDIO_COLUMNS = (
    *("file_name", "audio_filepath", "audio_path", "audio_file", "audio_filename"),
    *("wav_filename", "wav_path", "wav", "audio", "path", "file_path", "file"),
)
TEXT_COLUMNS = (
    *("normalized_text", "transcription", "transcript", "text", "sentence", "txt", "wrd"),
)
"""In each of these lists, the earliest that a table has is taken."""

_FILE_NAMES = re.compile(r"(?:(.+)_)?file_names?", re.IGNORECASE)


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


def _bare(name: str) -> str:
    """A closing `_` stays, as it keeps a column such as `text_` from its usual role."""
    return re.sub(r"[\s-]|_(?!_*$)", "", name.lower())


@lru_cache(maxsize=256)
def columns_of(names: tuple[str, ...], audio: str | None, text: str | None) -> Columns:
    """`audio` and `text` are the names that the user gave. Case and spacing do not count."""
    known = {_bare(name): name for name in reversed(names)}

    def first(*wanted: str) -> str | None:
        return next((known[name] for name in map(_bare, wanted) if name in known), None)

    files = [name for name in names if _FILE_NAMES.fullmatch(name)]
    main = first(audio) if audio else first(*AUDIO_COLUMNS[: 1 if files else None])
    return Columns(
        main,
        tuple(name for name in files if name != main and not audio),
        first(text) if text else first(*TEXT_COLUMNS),
        first(*SPEAKER_KEYS),
        first("duration"),
        first("key"),
        first("split"),
        any(meta_key(name) != name for name in names),
    )


def score(settings: Settings, names: Sequence[str]) -> int:
    """0 without a column of files, 2 with one of transcripts too, else 1."""
    columns = columns_of(tuple(names), settings.audio_column, settings.text_column)
    return 1 + (columns.text is not None) if columns.audio or columns.files else 0


def header_of(table: Table) -> rows.Header | None:
    return rows.find_header(table.head, partial(score, table.settings))


def read(
    table: Table, bases: Sequence[str], *, is_audiofolder: bool = False, is_raw: bool = False
) -> Iterator[Item]:
    """An audio folder's paths stay within it and tell the splits. A raw table has no quoting."""
    corpus, settings = table.corpus, table.settings
    confined = is_audiofolder or is_raw

    @cache
    def checked(names: tuple[str, ...]) -> Columns:
        columns = columns_of(names, settings.audio_column, settings.text_column)
        texts = [name for name in names if _bare(name) in map(_bare, TEXT_COLUMNS)]
        if len(texts) > 1 and not settings.text_column:
            others = ", ".join(name for name in texts if name != columns.text)
            remark = f"the text is the column {columns.text}; --text-column can choose {others}"
            corpus.notes.append(Note(remark))
        return columns

    def make(row: Row) -> Sample:
        columns = checked(tuple(row))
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
        if text is None:
            _add_transcript_file(table, sample)
        split = str(row.pop(columns.split)) if columns.split and row[columns.split] else None
        key = str(row[columns.key] or "") if columns.key else ""
        if columns.key and key and (not is_audiofolder or _is_named_for(key, name, split, table)):
            sample.key = make_key(str(row.pop(columns.key)))
        elif is_audiofolder:
            sample.split = split_of(sample.key.rpartition("/")[0]) or table.split
        if split:
            sample.split = as_split(split)
        if columns.speaker:
            speaker = row.pop(columns.speaker)
            row["speaker"] = None if speaker == "" else speaker
        if columns.duration:
            declare(sample, row[columns.duration])
        if is_audiofolder and columns.has_escapes:
            row = {meta_key(column): cell for column, cell in row.items()}
        return describe(sample, text, row)

    found = _rows(table, quoting=not is_raw)
    first = list(islice(found, 1))
    is_nested = False
    if first and isinstance(row := first[0][1], dict):
        if flat.is_flat(row) and not (confined or settings.audio_column or settings.text_column):
            return flat.read(table, chain(first, found), bases)
        is_nested = any(isinstance(value, dict | list) for value in row.values())
        if not (is_nested and any(_files_in(deepcopy(row), (), ""))):
            _require_columns(table, list(row))
    return table.each(chain(first, found), make)


def _is_named_for(key: str, name: object, split: str | None, table: Table) -> bool:
    """Whether `unpack` would name a file so. Other `key` columns hold such things as `C major`."""
    splits = (split, table.folder.rpartition("/")[2], None)
    return isinstance(name, str) and any(file_stem(key, each) == stem_of(name) for each in splits)


def _rows(table: Table, quoting: bool) -> Rows:
    if table.name.endswith(".parquet"):
        return rows.parquet_rows(table)
    if table.name.endswith(".jsonl") or (table.head and table.head[0].lstrip()[0] == "{"):
        return rows.json_rows(table)
    lines = table.lines()
    first = list(islice(lines, rows.TITLE_LINES))
    texts = [line for _, line in first]
    header = rows.find_header(texts, partial(score, table.settings))
    if header is None:
        widest = rows.find_header(texts[:1], len)
        raise _no_column(table, "audio", widest.names if widest else [])
    return rows.separated_rows(chain(first, lines), header, quoting)


def _require_columns(table: Table, names: list[str]) -> None:
    found = score(table.settings, names)
    if not found or (found == 1 and table.settings.text_column):
        raise _no_column(table, "text" if found else "audio", names)
    if found == 1 and len(names) > 1:
        remark = "a table has no usual column of transcripts; --text-column can name one"
        table.corpus.notes.append(Note(remark))


def _no_column(table: Table, role: str, names: list[str]) -> ShardtoolError:
    wanted = getattr(table.settings, f"{role}_column")
    cause = f"no column is named {wanted}" if wanted else "no column has a usual name for audio"
    remedy = f"name one with --{role}-column"
    if not table.is_named:
        remedy += ", or pass the table over with --drop-metadata"
    cause += f" (there are: {', '.join(names)[:300] or 'none'})"
    return ShardtoolError(cause, path=table.path, remedy=remedy)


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
