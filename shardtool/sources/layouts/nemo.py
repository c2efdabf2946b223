"""NeMo manifests: JSON lines whose `audio_filepath` is a file, or a member of `audio_N.tar`."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import cache

from ...base.errors import DataError, ShardtoolError
from ...base.limits import TEXT_BYTES
from ...base.report import Note
from ...base.text import decode_text
from ...core.field import Field
from ...core.meta import take_speaker
from ...core.sample import Item, Sample, make_key
from ..archive import members_of
from ..cells import channel_number, declare, describe, seconds
from ..columns import Parts
from ..corpus import OVERSHOOT, name_part, stem_of
from ..rows import Row, Rows, peek, toolkit_rows
from ..table import Table, in_each_folder, one_for_each_split
from . import Layout

SKIPPED = "row(s) left out, as _skipme marks them"

_WHOLE_SET = "tarred_audio_manifest.json"
_MEASURED_ROWS = 20


def recognises(table: Table) -> bool:
    return table.has_keys("audio_filepath")


@in_each_folder
def choose(tables: list[Table]) -> list[Table]:
    """A tarred set lists its rows twice: all in one manifest, and in one for each shard."""
    parent, name = os.path.split(tables[0].folder)
    if name == "sharded_manifests":
        corpus = tables[0].corpus
        is_repeat = corpus.files.has(f"{parent}/{_WHOLE_SET}") and tables[0].folder != corpus.root
        return [] if is_repeat else tables
    return one_for_each_split([table for table in tables if table.name == _WHOLE_SET] or tables)


def read(table: Table) -> Iterator[Item]:
    corpus, bases = table.corpus, table.outer_bases()
    column, times = table.settings.text_column, table.settings.times
    measured = iter(range(_MEASURED_ROWS))

    @cache
    def shard(number: str) -> dict[str, Field] | DataError:
        folder = table.bases()[0].removesuffix("/sharded_manifests")
        try:
            return members_of(corpus, f"{folder}/audio_{number}.tar")
        except DataError as error:
            return error

    def tarred(name: str, number: str) -> Sample:
        key, members = make_key(stem_of(name)), shard(number)
        if isinstance(members, DataError):
            raise DataError(members.cause, path=members.path, key=key, remedy=members.remedy)
        # Further segments of one recording are listed as `a-sub1.wav`, and stored once.
        field = members.get(name) or members.get(re.sub(r"-sub\d+(?=\.\w+$)", "", name))
        if field is None:
            raise DataError(f"{name} is missing from audio_{number}.tar", key=key)
        fields = {corpus.audio_name(name, field): copy(field)}
        return Sample(key=key, split=table.split, fields=fields)

    def make(row: Row) -> Sample:
        name, number = row.pop("audio_filepath", None), row.pop("shard_id", None)
        is_tarred = number is not None and isinstance(name, str) and "/" not in name
        sample = tarred(name, str(number)) if is_tarred else table.sample(name, bases)
        text = row.pop(column.lower(), None) if column else text_of(row)
        _select_channel(table, sample, row.pop("channel_selector", None))
        if times or not is_tarred:  # A tarred set is cut for NeMo, which reads no other times.
            parts.select(sample, row, text)
        offset, duration = row.pop("offset", None), row.pop("duration", None)
        if offset is not None:
            start = seconds(offset, "offset")
            corpus.cut(sample, start, start + seconds(duration, "duration") if duration else None)
        if sample.fields[sample.field_name(None)].span is None:
            declare(sample, duration)
            if next(measured, None) is not None and times != "metadata":
                _require_whole(table, sample)
        name_part(sample)  # `-sub1` alone is no name: NeMo counts from 1 again in each tar.
        if speaker := table.settings.speaker_column:
            take_speaker(row, speaker.lower())
        return describe(sample, text, row)

    def wanted(rows: Rows) -> Rows:
        for line, row in rows:
            # As in NeMo, any value that Python takes for true marks a row, even "0".
            if isinstance(row, dict) and row.pop("_skipme", None):
                name = row.get("audio_filepath")
                corpus.notes.append(Note(SKIPPED, f"{name!s:.100}", matters=True))
                if "shard_id" not in row:
                    with suppress(DataError):  # So that its file does not count as without a row.
                        table.locate(name, bases, confined=False)
            else:
                yield line, row

    def text_of(row: Row) -> object:
        if (text := row.pop("text", None)) is not None:
            return text
        if (name := row.pop("text_filepath", None)) is not None:
            field = table.locate(name, bases, confined=False)[1]
            return decode_text(field.stored(TEXT_BYTES), table.settings.encoding)
        return row.pop("normalized_text", None)

    first, rows = peek(wanted(toolkit_rows(table)))
    first = [row for row in first if times or "shard_id" not in row]
    parts = Parts(
        table, first, lambda row: table.sample(row.get("audio_filepath"), bases), "offset"
    )
    return table.each(rows, make)


def _require_whole(table: Table, sample: Sample) -> None:
    """Without an offset, NeMo's own loader stops at the duration; its Lhotse loader does not."""
    if declared := sample.fields[sample.field_name(None)].declared:
        info = table.corpus.recording(sample)
        if (length := info.num_samples / info.sample_rate) > declared + OVERSHOOT:
            raise ShardtoolError(
                f"the duration {declared:g} may be wrong, or mean part of a file of {length:g} s",
                path=table.path,
                key=sample.key,
                remedy='add "offset": 0 to cut it, or keep whole files with --times metadata',
            )


def _select_channel(table: Table, sample: Sample, selector: object) -> None:
    """`average` keeps all the channels, which `--mono` and the loader average."""
    if isinstance(selector, list) and len(selector) == 1:
        selector = selector[0]
    if selector in (None, "average"):
        return
    if selector != list(range(table.corpus.recording(sample).channels)):
        table.corpus.select_channel(sample, channel_number(selector))


LAYOUT = Layout(recognises, read, choose, outranks=("shards",))
