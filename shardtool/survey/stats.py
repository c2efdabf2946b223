"""Statistics of any source. They come from rows alone, so with an index no audio is read."""

import math
import os
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import compress, groupby, islice
from operator import itemgetter
from typing import Any

import msgspec

from ..base.errors import DataError, UsageError
from ..core.meta import as_text, speaker_in
from ..core.sample import Sample
from ..dataset import Dataset, Sources, opened
from ..sets import index, layers
from ..sets.index import Run
from ..stages.select import COLUMNS, column
from ..storage import size_of
from .numbers import EXTREMES, NumberColumns, Numbers, numbers_in
from .spread import Spread, keep_extremes, spread_of
from .transcripts import TextStatistics, Transcripts

TALLIES = (
    *("splits", "speakers", "labels", "sample_rates"),
    *("channels", "codecs", "fields", "metadata"),
)
"""The lists of shares in `Statistics`, in the order in which they are shown."""

_ROWS_AT_ONCE = 2048
_NUMBERS_SHOWN = 24

_Value = str | int | None
_Kind = tuple[Any, ...]
"""What a sample is tallied by. Many share it, so it is taken apart once for them all."""
_Row = tuple[str, float | None, str | None, int | None, int, _Kind, dict[str, float] | None]
"""The key, duration, text, frames, bytes, kind and numbers. Tuples cross processes fastest."""
_NAMES = (*COLUMNS, "speaker", "codec", "shard", "folder")


class Share(msgspec.Struct, gc=False):
    """The samples that have one value. None stands for those that have none."""

    value: _Value
    samples: int
    hours: float


class ShardShare(msgspec.Struct, gc=False):
    path: str
    samples: int
    hours: float
    bytes: int


class Clip(msgspec.Struct):
    key: str
    duration: float


class Statistics(msgspec.Struct, kw_only=True):
    """What `stats --json` prints. Each list of shares has the most samples first."""

    samples: int
    hours: float
    bytes: int
    """Of the fields as stored, without tar headers. Segments count their recording once."""
    duration: Spread | None
    shortest: list[Clip]
    longest: list[Clip]
    frames: Spread | None
    """Of the samples that have features but no audio."""
    numbers: dict[str, Numbers]
    """Of each metadata key that holds a quantity."""
    sample_rates: list[Share]
    channels: list[Share]
    codecs: list[Share]
    fields: list[Share]
    metadata: list[Share]
    splits: list[Share]
    speakers: list[Share]
    labels: list[Share]
    shards: list[ShardShare]
    text: TextStatistics | None
    by: dict[str, list[Share]]
    runs: dict[str, list[Run]]
    """How each set was made, by its folder."""

    def shown_numbers(self) -> dict[str, Numbers]:
        """As many as a screen or a page has room for, with those that vary first."""
        ranked = sorted(self.numbers.items(), key=lambda item: item[1].min == item[1].max)
        return dict(ranked[:_NUMBERS_SHOWN])

    def spreads(self) -> dict[str, Spread]:
        """Those that there are, by title."""
        spreads = {
            "Duration, seconds": self.duration,
            "Frames, where there is no audio": self.frames,
            "Characters per second": self.text and self.text.characters_per_second,
            "Text length, characters": self.text and self.text.length,
            **self.shown_numbers(),
        }
        return {title: spread for title, spread in spreads.items() if spread}

    def tallies(self) -> dict[str, list[Share]]:
        """Those that there are, by title, but for what a column of `by` tells as well."""
        tallies = {name.replace("_", " ").capitalize(): getattr(self, name) for name in TALLIES}
        return {title: s for title, s in tallies.items() if s and s not in self.by.values()}


def stats(source: Sources | Dataset, *, by: str | Iterable[str] = (), **options: Any) -> Statistics:
    """`by` names further columns to tally, and `options` are those of `Dataset`."""
    columns = (by,) if isinstance(by, str) else tuple(dict.fromkeys(by))
    dataset = opened(source, options)
    rows = dataset.map(partial(_row, columns), content=False)
    totals = _Totals(columns)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        totals.add(*zip(*some, strict=True))
    return totals.result(dataset.sources)


def _row(columns: tuple[str, ...], sample: Sample) -> _Row:
    size, recording, codec, numbers = 0, None, None, None
    for field in sample.fields.values():
        if field.codec is not None:
            codec = field.codec if codec is None else _group_of(sample, "codec")
        if field.span is not None:
            recording = field.path, field.offset, field.size
        elif field.offset is not None:
            size += field.size or 0
        else:
            size += field.size or size_of(field.path)
    names, shard = tuple(sample.fields), _shard_of(sample)
    kind: _Kind = names, shard, recording, sample.sample_rate, sample.channels, codec, sample.split
    if sample.meta or columns:
        meta = sample.meta or {}
        present = tuple([name for name, value in meta.items() if value not in (None, "")])
        numbers = numbers_in(meta, present) or None
        groups = [_group_of(sample, name) for name in columns] if columns else ()
        kind += present, as_text(speaker_in(meta)), as_text(meta.get("label")), *groups
    return sample.key, sample.duration, sample.text, sample.num_frames, size, _shared(kind), numbers


@lru_cache(maxsize=256)
def _shared(kind: _Kind) -> _Kind:
    """One object for equal kinds, which a worker then sends only once."""
    return kind


def _runs_of(sources: Iterable[str], shards: list[str]) -> dict[str, list[Run]]:
    runs, stacked = {}, [folder for source in sources for folder in layers.folders(source)]
    for folder in dict.fromkeys([*stacked, *map(os.path.dirname, shards)]):
        with suppress(DataError):  # Reading the shards has reported it.
            if (found := index.load(folder)) and found.runs:
                runs[folder] = found.runs
    return runs


class _Tally:
    def __init__(self) -> None:
        self._samples = Counter[_Value]()
        self._seconds = defaultdict[_Value, float](float)

    def add(self, value: _Value, samples: int, seconds: float) -> None:
        if value is not None:
            self._samples[value] += samples
            self._seconds[value] += seconds

    def shares(self, of: Share | None = None) -> list[Share]:
        """Given the whole, what it has beyond these shares comes last."""
        ranked = sorted(self._samples.items(), key=lambda item: (-item[1], item[0]))
        shares = [Share(value, count, self._seconds[value] / 3600) for value, count in ranked]
        if shares and of and (rest := of.samples - self._samples.total()):
            hours = of.hours - math.fsum(share.hours for share in shares)
            shares.append(Share(None, rest, max(0.0, round(hours, 12))))
        return shares


class _Totals:
    def __init__(self, columns: tuple[str, ...]) -> None:
        self._samples = self._bytes = 0
        self._durations, self._frames = array("d"), array("q")
        self._extremes: list[tuple[float, str]] = []
        self._recordings: set[tuple[str | None, int | None, int | None]] = set()
        self._transcripts, self._numbers = Transcripts(), NumberColumns()
        self._fields, self._shards, self._metadata = _Tally(), _Tally(), _Tally()
        self._basics = {name: _Tally() for name in ("sample_rates", "channels", "codecs", "splits")}
        self._from_meta = {name: _Tally() for name in ("speakers", "labels")}
        self._by = {name: _Tally() for name in columns}

    def add(
        self,
        keys: Sequence[str],
        durations: Sequence[Any],
        texts: Sequence[Any],
        frames: Sequence[int | None],
        sizes: Sequence[int],
        kinds: Sequence[_Kind],
        numbers: Sequence[dict[str, float] | None],
    ) -> None:
        self._samples += len(keys)
        self._bytes += sum(sizes)
        self._tally(kinds, durations)
        self._numbers.add(keys, numbers)
        timed, names = list(filter(None, durations)), list(compress(keys, durations))
        self._durations.extend(timed)
        keep_extremes(self._extremes, EXTREMES, timed, lambda n: (timed[n], names[n]))
        if not all(durations):
            pairs = zip(frames, durations, strict=True)
            self._frames.extend(n for n, duration in pairs if n is not None and not duration)
        if None in texts:
            has_text = [text is not None for text in texts]
            keys, texts, durations = (list(compress(c, has_text)) for c in (keys, texts, durations))
        self._transcripts.add(keys, texts, durations)

    def _tally(self, kinds: Sequence[_Kind], durations: Sequence[float | None]) -> None:
        alike = defaultdict[_Kind, list[float | None]](list)
        for kind, run in groupby(zip(kinds, durations, strict=True), itemgetter(0)):
            alike[kind] += map(itemgetter(1), run)
        for (names, shard, recording, *values), lengths in alike.items():
            amount = len(lengths), math.fsum(filter(None, lengths))
            if recording is not None:
                self._recordings.add(recording)
            self._shards.add(shard, *amount)
            for name in names:
                self._fields.add(name, *amount)
            if len(values) > len(self._basics):  # The names in the metadata come next.
                for name in values.pop(len(self._basics)):
                    self._metadata.add(name, *amount)
            tallies = *self._basics.values(), *self._from_meta.values(), *self._by.values()
            for tally, value in zip(tallies, values, strict=False):
                tally.add(value, *amount)

    def result(self, sources: Iterable[str]) -> Statistics:
        whole = Share(None, self._samples, math.fsum(self._durations) / 3600)
        by = {name: tally.shares(whole) for name, tally in self._by.items()}
        for name, shares in by.items():
            if self._samples and not shares and name not in _NAMES:
                known = [str(share.value) for share in self._metadata.shares()[:20]]
                remedy = f"use one of {', '.join(dict.fromkeys([*known, *_NAMES]))}"
                cause = f"unknown column {name!r}: no sample has a value in it"
                raise UsageError(cause, remedy=remedy)
        shards = sorted((str(s.value), s.samples, s.hours) for s in self._shards.shares())
        return Statistics(
            samples=whole.samples,
            hours=whole.hours,
            bytes=self._bytes + sum(size or size_of(path) for path, _, size in self._recordings),
            duration=spread_of(self._durations),
            shortest=[Clip(key, duration) for duration, key in self._extremes[:EXTREMES]],
            longest=[Clip(key, duration) for duration, key in self._extremes[::-1][:EXTREMES]],
            frames=spread_of(self._frames, whole=True),
            numbers=self._numbers.result({s.value: s.samples for s in self._metadata.shares()}),
            fields=self._fields.shares(),
            metadata=self._metadata.shares(),
            shards=[ShardShare(*shard, size_of(shard[0])) for shard in shards],
            text=self._transcripts.result(),
            by=by,
            runs=_runs_of(sources, [shard[0] for shard in shards]),
            **{name: t.shares(whole) for name, t in (self._basics | self._from_meta).items()},
        )


def _group_of(sample: Sample, name: str) -> str | None:
    """A column or metadata key as text; failing that, its codec, shard or folder."""
    if (value := as_text(column(sample, name))) is not None:
        return value
    match name:
        case "codec" if audio := sample.audio_field:
            return sample.fields[audio].codec
        case "shard":
            return _shard_of(sample)
        case "folder":
            return os.path.dirname(sample.key) or None
    return None


def _shard_of(sample: Sample) -> str | None:
    """The tar that holds the sample. A zip is only a folder in one file."""
    for field in (sample.main_field, *sample.fields.values()):
        if field and field.offset is not None and field.compression != "zip":
            return field.path
    return None
