"""Lhotse Shar: `cuts.000000.jsonl.gz`, with a tar or table of that number for each other field."""

import re
from collections.abc import Iterator
from contextlib import suppress
from copy import copy

from ...base.errors import DataError
from ...core.field import Field
from ...core.sample import Item, Sample, make_key
from ..archive import members_of
from ..cells import declare
from ..rows import Row, json_rows
from ..table import Table
from . import Layout
from .lhotse import Cut, cut_of, supervise

_NAME = re.compile(r"(\w+)\.(\d+)\.(tar|jsonl|jsonl\.gz)")
_NOT_DATA = ("json", "nodata", "nometa")
_MAIN = ("recording", "features")


def recognises(table: Table) -> bool:
    """`lhotse split` names its parts alike, but their cuts lead to loose files."""
    found = _NAME.fullmatch(table.name)
    if not found or found[1] != "cuts" or not table.has_keys("id"):
        return False
    with suppress(DataError):
        if _is_stored(cut_of(table.first_row)):
            return True
    return any(kind == "tar" for _, kind, _ in _parts(table))


def _is_stored(cut: Cut) -> bool:
    """Whether its audio is in a tar of the set."""
    return cut.recording is not None and any(s.type == "shar" for s in cut.recording.sources)


def read(table: Table) -> Iterator[Item]:
    stored: dict[str, dict[str, Field]] = {}
    customs: dict[str, Row] = {}
    for role, kind, path in _parts(table):
        if kind == "tar":
            for name, field in members_of(table.corpus, path).items():
                cut, _, ending = name.rpartition(".")
                if ending not in _NOT_DATA:
                    field_name = ending if role in _MAIN else f"{role}.{ending}"
                    stored.setdefault(cut, {})[field_name] = field
            continue
        for line, row in json_rows(Table(table.corpus, path)):
            if isinstance(row, DataError):
                yield row.at(path=path, line=line)
            else:
                customs.setdefault(str(row.pop("cut_id", None)), {}).update(row)

    def make(row: Row) -> Sample:
        cut = cut_of(row)
        fields = {name.lower(): copy(field) for name, field in stored.get(cut.id, {}).items()}
        sample = Sample(key=make_key(cut.id), split=table.split, fields=fields)
        if not fields or (_is_stored(cut) and sample.audio_field is None):
            tar = f"recording.{table.name.split('.')[1]}.tar"
            raise DataError(f"the cut's audio is missing: no {tar} holds it", key=sample.key)
        declare(sample, cut.duration)
        cut.custom = (cut.custom or {}) | customs.get(cut.id, {})
        return supervise(sample, cut)

    yield from table.each(json_rows(table), make)


def _parts(table: Table) -> Iterator[tuple[str, str, str]]:
    """The role, kind and path of the other files with the table's number."""
    number = table.name.partition(".")[2].partition(".")[0]
    for name in table.corpus.names_in(table.folder).values():
        found = number in name and _NAME.fullmatch(name)
        if found and found[2] == number and found[1] != "cuts":
            yield found[1], found[3], f"{table.folder}/{name}"


LAYOUT = Layout(recognises, read, outranks=("shards",))
