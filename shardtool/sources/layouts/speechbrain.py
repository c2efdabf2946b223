"""SpeechBrain's manifests: a CSV with an `ID` column, or one JSON object of rows by their ids."""

import re
from collections.abc import Iterator
from contextlib import suppress

from ...core.meta import TEXT_KEYS
from ...core.sample import Item
from .. import columns, rows
from ..table import Table, one_for_each_split
from . import Layout

_JSON = re.compile(r'\s*\{\s*"[^"]+"\s*:\s*\{.*?"(\w+_)?wav(_path)?"\s*:\s*["{]', re.DOTALL)
_AUDIO = re.compile(r"(?:(\w+)_)?wav(?:_path)?|audio_path")
_ROOT = re.compile(r"^(\$\w+|\{\w+\})/+")


def recognises(table: Table) -> bool:
    if table.is_json:
        start = "".join(table.head[:40])[:4096]
        return _JSON.match(start) is not None and not any(map(_is_whole_row, table.head[1:2]))
    header = rows.find_header(table.head, _score)
    return header is not None and "ID" in map(str.strip, header.cells)


def _is_whole_row(line: str) -> bool:
    return line.startswith("{")


def _score(names: list[str]) -> int:
    return {"id", "duration"} <= set(names) and any(map(_AUDIO.fullmatch, names))


def read(table: Table) -> Iterator[Item]:
    found = rows.json_items(table, None) if table.is_json else rows.of_table(table, _score)
    first, found = rows.peek(found)
    counts_samples = table.settings.times is None and not any(map(_is_in_seconds, first))
    adapted = rows.changed(found, lambda row: _adapted(row, counts_samples))
    return columns.read(table, table.outer_bases(), adapted, key_column="id")


def _is_in_seconds(row: rows.Row) -> bool:
    """SpeechBrain itself counts samples, but a recipe may do otherwise."""
    with suppress(KeyError, TypeError, ValueError):
        return abs(float(row["stop"]) - float(row["start"]) - float(row["duration"])) < 0.1
    return False


def _adapted(row: rows.Row, counts_samples: bool) -> rows.Row:
    """Under the usual names. `$data_root` and its kin stand for --root."""
    if isinstance(inner := row.get("wav"), dict) and "file" in inner:
        row |= {"wav" if name == "file" else name: cell for name, cell in inner.items()}
    row |= dict(re.findall(r"(start|stop):(\d+)", str(row.get("wav_opts"))))
    adapted: rows.Row = {}
    for name, cell in row.items():
        if isinstance(cell, str) and (audio := _AUDIO.fullmatch(name)):
            adapted[f"{audio[1]}_file_name" if audio[1] else "file_name"] = _ROOT.sub("", cell)
        elif name in ("start", "stop") and counts_samples and re.fullmatch(r"\d*", str(cell)):
            adapted[f"{name}_sample"] = (
                None if name == "stop" and cell == row.get("start") else cell
            )
        elif name == "words" and row.keys().isdisjoint(TEXT_KEYS):
            adapted["text"] = cell
        elif not name.endswith(("_format", "_opts")):
            adapted["duration" if name == "length" else name] = cell
    return adapted


LAYOUT = Layout(recognises, read, one_for_each_split, gives_way_to=("pairs", "shards"))
