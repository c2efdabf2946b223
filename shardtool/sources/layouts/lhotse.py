"""Lhotse manifests: cuts that are not mixed or transformed, or recordings and supervisions."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ...base.errors import DataError
from ...base.report import Note
from ...core.sample import Item, Sample, make_key
from ..cells import declare, describe
from ..rows import Row, as_type, json_rows
from ..splits import as_split
from ..table import Table, in_each_folder, one_for_each_split
from . import Layout

_RENDER = "have Lhotse write its audio first, with `save_audios` or `lhotse shar export`"

_PAIR = "give a file of supervisions, with one beside it that has `recordings` in its name instead"

_SLACK = 0.05
"""Seconds by which a supervision may pass an edge of its cut, as times are rounded."""


class Source(msgspec.Struct):
    type: str
    channels: list[int]
    source: Any = None


class Recording(msgspec.Struct):
    sources: list[Source]
    duration: float
    transforms: list[Any] | None = None
    id: str = ""


class Supervision(msgspec.Struct, omit_defaults=True):
    start: float
    duration: float
    channel: int | list[int] | None = None
    text: str | None = None
    speaker: Any = None
    language: Any = None
    gender: Any = None
    custom: dict[str, Any] | None = None
    alignment: Any = None


class Cut(msgspec.Struct):
    id: str
    start: float
    duration: float
    channel: int | list[int] = 0
    supervisions: list[Supervision] = []
    recording: Recording | None = None
    custom: dict[str, Any] | None = None


def recognises(table: Table) -> bool:
    """In a folder, recordings count only through their supervisions."""
    if table.has_keys("id", "supervisions"):
        return True
    if table.has_keys("recording_id", "start", "duration"):
        return table.is_named or _recordings_for(table) is not None
    return table.is_named and table.has_keys("sources")


def _recordings_for(table: Table) -> Table | None:
    before, found, after = table.name.rpartition("supervisions")
    return table.beside(f"{before}recordings{after}") if found else None


@in_each_folder
def choose(tables: list[Table]) -> list[Table]:
    """Cuts repeat the supervisions beside them."""
    return one_for_each_split([t for t in tables if t.has_keys("supervisions")] or tables)


def read(table: Table) -> Iterator[Item]:
    bases, recordings = table.outer_bases(), dict[str, Recording]()
    if not table.has_keys("supervisions") and (listed := _recordings_for(table)):
        for line, row in json_rows(listed):
            try:
                recording = as_type(row, Recording)
            except DataError as error:
                raise error.at(path=listed.path, line=line) from None
            recordings[recording.id] = recording
    unused = dict.fromkeys(recordings)

    def cut_for(row: Row) -> Cut:
        """A supervision as a cut of its own span."""
        part, name = as_type(row, Supervision), str(row.get("recording_id"))
        if name not in recordings:
            raise DataError(f"the recording {name:.100} is not among the recordings")
        unused.pop(name, None)
        whole = msgspec.structs.replace(part, start=0)
        key, channel = str(row.get("id")), part.channel or 0
        return Cut(key, part.start, part.duration, channel, [whole], recordings[name])

    def make(row: Row) -> Sample:
        cut = cut_for(row) if recordings else cut_of(row)
        recording, source = _source(cut)
        if source.type == "file":
            sample = table.sample(source.source, bases, cut.id)
        else:
            sample = table.command_sample(str(source.source), cut.id)
        if cut.start or abs(cut.duration - recording.duration) > 1e-6:
            table.corpus.cut(sample, cut.start, cut.start + cut.duration)
        else:
            declare(sample, cut.duration)
        if (channels := _listed(cut.channel)) != source.channels:
            table.corpus.select_channel(sample, source.channels.index(channels[0]))
        for part in cut.supervisions:  # Where `manifest --format lhotse` puts it.
            if part.custom and isinstance(part.custom.get("split"), str):
                sample.split = as_split(part.custom.pop("split")) or sample.split
        return supervise(sample, cut)

    yield from table.each(json_rows(table), make)
    yield from (Note("recording(s) without a supervision", name, matters=True) for name in unused)


def cut_of(row: Row) -> Cut:
    if "sources" in row or "recording_id" in row:
        raise DataError("the row is not a cut", remedy=_PAIR)
    if row.get("type") in ("MixedCut", "PaddingCut"):
        raise DataError(f"a {row['type']} is no plain cut", remedy=_RENDER)
    try:
        return msgspec.convert(row, Cut)
    except msgspec.ValidationError as error:
        raise DataError(f"not a Lhotse cut: {error}") from None


def _source(cut: Cut) -> tuple[Recording, Source]:
    """The file or command that holds the cut's one channel, or all its channels and no others."""
    channels, key = _listed(cut.channel), make_key(cut.id)
    if cut.recording is None:
        raise DataError("the cut has no recording", key=key)
    if cut.recording.transforms:
        raise DataError("the cut's recording is transformed", key=key, remedy=_RENDER)
    for source in cut.recording.sources:
        holds_the_one = len(channels) == 1 and channels[0] in source.channels
        if (source.channels == channels or holds_the_one) and source.type in ("file", "command"):
            return cut.recording, source
    cause = f"no file or command holds just the channels {channels!s:.60}"
    raise DataError(cause, key=key, remedy=_RENDER)


def _listed(channel: int | list[int]) -> list[int]:
    return channel if isinstance(channel, list) else [channel]


def _require_within(part: Supervision, cut: Cut) -> None:
    """A cut keeps the whole text of a supervision of which it holds only some speech, or none."""
    key, end = make_key(cut.id), part.start + part.duration
    if part.start < -_SLACK or end > cut.duration + _SLACK:
        cause = (
            f"a supervision at {part.start:g} to {end:g} s sticks out of the cut of "
            f"{cut.duration:g} s, so some of its text is not heard"
        )
        remedy = "cut with `trim_to_supervisions`, or with `keep_excessive_supervisions=False`"
        raise DataError(cause, key=key, remedy=remedy)
    if part.channel is not None and set(_listed(part.channel)).isdisjoint(_listed(cut.channel)):
        raise DataError("a supervision is of a channel that the cut does not have", key=key)


def supervise(sample: Sample, cut: Cut) -> Sample:
    """The text is that of the supervisions in order. Several are kept in the metadata too."""
    parts = sorted(cut.supervisions, key=lambda part: part.start)
    for part in parts:
        if part.text:
            _require_within(part, cut)
    meta = dict(cut.custom or {})
    for name in ("speaker", "language", "gender"):
        values = [getattr(part, name) for part in parts]
        if values and values[0] is not None and values.count(values[0]) == len(values):
            meta[name] = values[0]
    if len(parts) > 1:
        meta["supervisions"] = msgspec.to_builtins(parts)
    elif parts:
        meta |= parts[0].custom or {}
        if parts[0].alignment:
            meta["alignment"] = parts[0].alignment
    texts = [part.text.strip() for part in parts if part.text is not None]
    return describe(sample, " ".join(texts) if texts else None, meta)


LAYOUT = Layout(recognises, read, choose)
