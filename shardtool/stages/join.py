"""Transcripts and columns from a list or table that is no part of the source."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from ..base.errors import DataError, ShardtoolError, UsageError
from ..base.report import Note
from ..core.field import Field
from ..core.probe import meta_of
from ..core.rows import RowFile
from ..core.sample import Sample, from_json, to_json
from ..engine.chunk import Chunk, Needs, Place, Stage, chunked, flattened
from ..sources.cells import describe
from ..sources.matching import match, spellings, tail
from ..sources.splits import as_split


class Join(Stage):
    """Samples flow through until one may be meant by its stem. The rest wait for all the keys."""

    entries: Mapping[str, Any]
    """By name: a transcript, or a row whose `text` and `split` are the sample's."""
    table: str | None
    """None for transcripts alone, each of which must find its sample."""
    encoding: str | None
    waits: bool
    """Whether all must wait, as the pass may end early."""

    place = Place.COORDINATOR

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        return chunked(self._joined(flattened(chunks)), Needs.ROWS)

    def _joined(self, items: Iterable[Any]) -> Iterator[Any]:
        names, stems, folders = self._by_key(), set(map(tail, self.entries)), set[str]()
        keys, files = list[str](), defaultdict[str, list[str]](list)
        # A row that names a recording is about all of its segments, unless it has a transcript.
        takes_parts = self.table and not any("text" in row for row in self.entries.values())
        rows, waits = RowFile(), self.waits
        for item in items:
            if type(item) is not Sample:
                keys += filter(None, [getattr(item, "key", None)])  # A bad sample is no stray.
                yield item
                continue
            key, field = item.key, item.main_field or Field()
            path = field.member or field.path or ""
            folders.add(key.rpartition("/")[0])
            if key in names or tail(key) in stems:
                keys.append(key)
                waits = waits or key not in names
            elif (takes_parts or not field.is_cut) and tail(path) in stems:
                files[path].append(key)
                waits = True
            if waits:
                rows.append(to_json(item))
            else:
                yield from self._filled(item, names.get(key))
        found, doubts = match(self.entries, chain(keys, files), folders)
        for unclear, alike in doubts:
            cause = f"which of {', '.join(alike[:3])} is meant by {' or '.join(unclear[:3])}"
            remedy = "give its folders, or its whole key"
            raise ShardtoolError(f"{cause} is unclear", path=self.table, remedy=remedy)
        names = {key: name for name, met in found.items() for key in files.get(met, [met])}
        yield from self._strays([name for name in self.entries if name not in found])
        for sample in map(from_json, rows):
            yield from self._filled(sample, names.get(sample.key))

    def _by_key(self) -> dict[str, str]:
        names: dict[str, str] = {}
        for name in self.entries:
            for key in spellings(name):
                if names.setdefault(key, name) != name and key not in self.entries:
                    cause = f"{names[key]!r} and {name!r} name the same sample"
                    raise ShardtoolError(cause, path=self.table, remedy="remove one")
        return names | {name: name for name in self.entries}

    def _strays(self, names: list[str]) -> Iterator[Note]:
        if names and self.table is None:
            raise UsageError(f"a new text is given for {names[0]!r}, but no sample has that key")
        if len(names) == len(self.entries):
            cause = f"no row names a sample, such as {names[0]!r:.200}"
            raise UsageError(cause, path=self.table, remedy="`manifest --format keys` lists them")
        return (Note("row(s) of --join that name no sample", name, matters=True) for name in names)

    def _filled(self, sample: Sample, name: str | None) -> Iterator[Any]:
        try:
            if name is None:
                if self.table is not None:
                    yield Note("sample(s) without a row in --join", sample.key, matters=True)
            elif self.table is None:
                describe(sample, self.entries[name])
            else:
                row = dict(self.entries[name])
                sample.split = as_split(str(row.pop("split", None) or "")) or sample.split
                text = row.pop("text", None)
                describe(sample, text, row and meta_of(sample, self.encoding) | row)
            yield sample
        except DataError as error:
            yield sample.locate(error)


class DropText(Stage):
    def each(self, sample: Sample) -> None:
        sample.set_text(None)
