"""Lists without a header whose first cell names the audio.

LJSpeech's is `id|text|normalised text`. Those of VITS, Piper and StyleTTS2 look the same, but
have a speaker before or after the text.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from ...base.errors import DataError, ShardtoolError, UsageError
from ...base.report import Note
from ...core.meta import SPEAKER_KEYS, TEXT_KEYS, take_speaker
from ...core.sample import Item, Sample
from .. import columns, rows
from ..cells import describe, is_normalised, is_number, mostly
from ..corpus import name_part, stem_of
from ..pairs import is_audio_name
from ..rows import Dialect, Header, Row, cells_of
from ..table import TITLE_LINES, Table, first_lines
from . import Layout

_TITLE = re.compile(r"(?i)|.* .*|id|name|file_?id|utt(erance)?(_?id)?")
_QUOTED_AGAIN = re.compile(r'"[^"]*(""[^"]*)+"')
_SENTENCE = re.compile(r"\S\s+\S|[^\x00-\x7f]|\w[.!?]$")
_NAME = re.compile(r"\w[\w.-]*( \w[\w.-]*)?(?<!\.)")
_NUMBERS = "name the text by number, as in --text-column 2, and any speaker with --speaker-column"


class _Columns(NamedTuple):
    """Places in a row, from 0."""

    text: int
    speaker: int | None
    names: list[str]


def recognises(table: Table) -> bool:
    if (table.settings.drop_metadata and not table.is_named) or table.is_json:
        return False
    if (header := columns.header_of(table)) is None:
        return _first_row(table) is not None
    # A transcript may well hold a word such as `file` between commas.
    name, bar, _ = table.head[header.place].partition("|")
    return bool(bar) and table.has_file(name.strip(), _bases(table))


def _first_row(table: Table) -> Header | None:
    """Its separator is the one that splits off a file's name, or with no such file the bar."""
    lines = table.head[:TITLE_LINES]
    splits = [
        Header(place, separator, cells)
        for place, line in enumerate(lines)
        for separator in "|\t;,"
        if "".join((cells := cells_of(line, separator))[1:]).strip()
    ]
    bases = _bases(table)
    found = next((row for row in splits if table.has_file(row.cells[0].strip(), bases)), None)
    if found is None:
        barred = [row for row in splits if row.separator == "|"]
        return barred[0] if barred and 2 * len(barred) >= len(lines) else None
    # A row above it is no title if it has an id: then its file is missing.
    alike = (row for row in splits if row.separator == found.separator)
    return next(row for row in alike if row is found or not _is_title(row.cells[0]))


def _is_title(cell: str) -> bool:
    return _TITLE.fullmatch(cell) is not None and not is_audio_name(cell)


def _bases(table: Table) -> list[str]:
    """A list that the user names may lie apart from its audio, as in `filelists/`."""
    bases = table.bases("wavs", "wav")
    return list(dict.fromkeys([*bases, *table.outer_bases()])) if table.is_named else bases


def read(table: Table) -> Iterator[Item]:
    start, lines = first_lines(table.lines(keep_blank=True))
    if (first := _first_row(table)) is None:
        raise DataError("no line is like `id|text`")
    bases, separator, top = _bases(table), first.separator, start[first.place]
    # A spreadsheet that saves it with another separator adds quoting.
    quoting = separator != "|" or top[1][0] == '"'
    dialect = Dialect(separator, quoting, False, range(2, 99), partial(table.has_file, bases=bases))
    records = (
        (number, cells if isinstance(cells, DataError) else [_unquoted(cell) for cell in cells])
        for number, cells in dialect.records(dropwhile(top.__ne__, lines))
        if isinstance(cells, DataError) or "".join(cells).strip()
    )
    ahead = list(islice(records, rows.FIRST_ROWS))
    shown = [cells for _, cells in ahead if isinstance(cells, list)] or [first.cells]
    titles = cells_of(start[first.place - 1][1], separator) if first.place else []
    titles = titles if "".join(titles[1:]).strip() else []
    places = _columns(table, shown, titles)
    least = 2 if places is None else max(places.text, places.speaker or 0) + 1
    shape = dialect._replace(widths=range(least, len(places.names) + 1 if places else 4))
    has_third = _width(shown) > 2

    def sample_of(name: str) -> Sample:
        key = stem_of(name) if is_audio_name(name) else name
        return table.sample(name, bases, None if "/" in key else key, not table.is_named)

    def row_of(cells: list[str]) -> Row:
        return {name: cell for name, cell in zip(names, cells, strict=False) if cell}

    names = places.names if places else ["column_1"]
    parts = columns.Parts(
        table, list(map(row_of, shown)), lambda row: sample_of(row.get(names[0], ""))
    )

    def make(cells: list[str]) -> Sample:
        if problem := rows.wrong_width(cells, shape):
            raise problem
        sample = sample_of(cells[0])
        if places is not None:
            meta, text = row_of(cells), cells[places.text]
            del meta[names[0]]
            meta.pop(names[places.text], None)
            if places.speaker and (speaker := cells[places.speaker]):
                take_speaker(meta, names[places.speaker])
                if is_number(speaker):  # As pandas saves whole numbers with gaps.
                    meta["speaker"] = speaker.removesuffix(".0")
            if parts.select(sample, meta, text):
                name_part(sample)
            return describe(sample, text, meta)
        if len(cells) == 2 or not cells[2]:
            return describe(sample, cells[1])
        if not (has_third or is_normalised(cells[2], cells[1])):
            raise DataError(
                f"the row has 3 cells, but most have 2: {_shown(cells)}", key=sample.key
            )
        return describe(sample, cells[2], {"raw_text": cells[1]})

    return table.each(chain(ahead, records), make)


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"') if '""' in cell and _QUOTED_AGAIN.fullmatch(cell) else cell


def _width(first: list[list[str]]) -> int:
    """That of most rows, without the columns at the end that are empty in all."""
    counts = Counter(len(cells) for cells in first if len(cells) > 1)
    width = max(counts, key=lambda count: (counts[count], count), default=2)
    while width > 2 and not any(cells[width - 1] for cells in first if len(cells) >= width):
        width -= 1
    return width


def _columns(table: Table, first: list[list[str]], titles: list[str]) -> _Columns | None:
    """None for LJSpeech's own columns, of which the third may be missing."""
    width = _width(first)
    full = [cells for cells in first if len(cells) >= width] or [[*first[0], ""]]
    names = [rows.column_name(title) for title in titles[:width]] if len(titles) >= width else []
    text, speaker = (_named(table, role, names, full[0][:width]) for role in ("text", "speaker"))
    if text is not None and text == speaker:
        raise UsageError("--text-column and --speaker-column name the same column")
    if speaker is None and width <= 3 and text != 1:
        pairs = ((cells[2], cells[1]) for cells in full if width == 3 and cells[2])
        is_repeat = mostly(is_normalised(*pair) for pair in pairs)
        if is_repeat and not (width == 3 and _is_label(full, 2)):
            return None
    if text is None:
        text = next((names.index(n) for n in TEXT_KEYS if n in names[1:]), None)
    if speaker is None:
        speaker = next((names.index(n) for n in SPEAKER_KEYS if n in names[1:]), None)
    free = [place for place in range(1, width) if place not in (text, speaker)]
    if text is None and len(free) == 1:
        text = free[0]
    elif text is None:
        labels = [place for place in free if _is_label(full, place)]
        texts = [p for p in free if p not in labels and not all(is_number(c[p]) for c in full)]
        guessed = labels if speaker is None and not names else []
        if len(texts) != 1 or len(guessed) > 1 or not _is_plain(full, texts[0], *guessed):
            cause = f"which columns are the text and the speaker cannot be told: {_shown(full[0])}"
            raise ShardtoolError(cause, path=table.path, remedy=_NUMBERS)
        text = texts[0]
        if guessed:
            speaker = guessed[0]
            remark = f"the text is column {text + 1} and the speaker column {speaker + 1}"
            table.corpus.notes.append(Note(remark, matters=True))
    names = [name if names.count(name) == 1 else "" for name in names] or [""] * width
    return _Columns(text, speaker, [name or f"column_{n}" for n, name in enumerate(names, 1)])


def _is_plain(first: list[list[str]], text: int, speaker: int | None = None) -> bool:
    """Whether these columns can be read in no other way."""
    texts = {cells[text] for cells in first}
    if not any(_SENTENCE.search(t) and not (t.istitle() and t[-1].isalpha()) for t in texts):
        return False  # They may be names.
    if speaker is None:
        return True
    speakers = {cells[speaker] for cells in first} - {""}
    # After the text, a word without digits is as often a language or an emotion.
    is_placed = speaker < text or all(re.search(r"\d", name) for name in speakers)
    return is_placed and (len(texts) == len(first) or len(texts) > len(speakers))


def _named(table: Table, role: str, names: list[str], cells: list[str]) -> int | None:
    """The place of the column that an option gives by its number, or by a title above it."""
    if (wanted := getattr(table.settings, f"{role}_column")) is None:
        return None
    for place in range(1, len(cells)):
        if rows.column_name(wanted) in (str(place + 1), *names[place : place + 1]):
            return place
    cause = f"--{role}-column {wanted} is none of the columns after the audio: {_shown(cells)}"
    raise ShardtoolError(cause, path=table.path, remedy=_NUMBERS)


def _is_label(first: list[list[str]], place: int) -> bool:
    """Whether a column holds whole numbers, or names of which one recurs with other text."""
    beside = defaultdict(set)
    for cells in first:
        if cells[place]:
            others = enumerate(cells[1:], 1)
            beside[cells[place]].add(tuple(c for p, c in others if p != place and not is_number(c)))
    if all(name.removesuffix(".0").isdecimal() for name in beside):
        return bool(beside)
    are_names = all(_NAME.fullmatch(name) and not is_number(name) for name in beside)
    return are_names and any(len(others) > 1 for others in beside.values())


def _shown(cells: list[str]) -> str:
    return ", ".join(f"{place}: {cell[:40]!r}" for place, cell in enumerate(cells[:12], 1))


LAYOUT = Layout(recognises, read, outranks=("pairs",))
