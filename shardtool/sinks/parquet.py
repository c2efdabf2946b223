"""A folder of Parquet files with their audio inside, as `datasets.load_dataset` opens it."""

import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from ..base.errors import DataError, ShardtoolError
from ..base.report import Note
from ..base.tasks import advance, drain
from ..core.roles import extension, roles_of
from ..core.sample import Sample
from ..engine import costs
from ..engine.chunk import Chunk, Place, Stage, through
from ..engine.run import Task
from ..sets.index import ShardEntry
from ..sources.embedded import OWN
from ..sources.loader_names import meta_column
from ..stages.spool import discard
from ..storage.columnar import arrow, parquet
from .loose.files import Output
from .manifests.tables import ARROW_TYPES, MetaColumns

# The Hub's viewer reads whole row groups, and asks for 100 rows of audio in each.
_GROUP_ROWS = 100
_GROUP_BYTES = 64 << 20
_LARGEST_CELL = (1 << 31) - _GROUP_BYTES - 1


class Columns(msgspec.Struct):
    """They are the same in every file, so it is shown all the samples first."""

    audio: dict[str, None] = {}
    fields: dict[str, None] = {}
    splits: dict[str | None, None] = {}
    has_text: bool = False
    meta: MetaColumns = msgspec.field(default_factory=lambda: MetaColumns(keeps_types=True))

    def add(self, sample: Sample, gets_npy: bool, loses_audio: bool) -> None:
        self.splits[sample.split] = None
        self.has_text |= sample.roles.text is not None
        self.meta.add(sample.meta)
        for name in [*_stored_names(sample), *["npy"] * gets_npy]:
            if not roles_of((name,)).audio:
                self.fields[name] = None
            elif not loses_audio:
                self.audio[_audio_column(name)] = None

    def _meta_names(self) -> list[str]:
        names = [meta_column(name, self.has_text) for name in self.meta.types]
        if both := (self.audio.keys() | self.fields.keys()) & set(names):
            cause = f"{min(both)} names both a field and a key of the metadata"
            raise ShardtoolError(cause, remedy="leave the field out with --fields")
        return names

    def schema(self, split: str | None, named: str) -> Any:
        pa, meta = arrow(), dict(zip(self._meta_names(), self.meta.types.values(), strict=True))
        kinds = {"key": "string"} | dict.fromkeys(self.audio, "audio")
        kinds |= {"text": "string"} if self.has_text else {}
        kinds |= {name: ARROW_TYPES[kind] for name, kind in meta.items()}
        kinds |= dict.fromkeys(self.fields, "binary")
        audio = pa.struct({"bytes": pa.binary(), "path": pa.string()})
        features = {
            name: {"_type": "Audio"} if kind == "audio" else {"dtype": kind, "_type": "Value"}
            for name, kind in kinds.items()
        }
        as_json = [name for name, kind in meta.items() if kind is object]
        own = {
            "split": split,
            "named": named,
            "columns": list(kinds),
            "fields": list(self.fields),
            "json": as_json,
            "is_whole": self.meta.is_whole,
        }
        marks = {b"huggingface": {"info": {"features": features}}, OWN: own}
        types = [(name, audio if kind == "audio" else kind) for name, kind in kinds.items()]
        return pa.schema(types, {name: msgspec.json.encode(marks[name]) for name in marks})

    def row(self, sample: Sample) -> list[Any]:
        audio, fields = dict[str, Any](self.audio), dict[str, Any](self.fields)
        for name in _stored_names(sample):
            data = sample.fields[name].stored(_LARGEST_CELL)
            discard(sample.fields[name])
            if name in fields:
                fields[name] = data
            elif audio[column := _audio_column(name)] is None:
                audio[column] = {"bytes": data, "path": f"{sample.key}.{name}"}
            else:
                raise DataError(
                    f"two of its files would be {column}", remedy="keep one with --fields"
                )
        text = [sample.text] * self.has_text
        return [sample.key, *audio.values(), *text, *self.meta.cells(sample.meta), *fields.values()]


def _stored_names(sample: Sample) -> list[str]:
    """Of the fields that are no transcript or metadata. Gzipped ones are stored plain."""
    roles = sample.roles
    tabled = roles.text, None if sample.meta is None else roles.meta
    return [name.removesuffix(".gz") for name in sample.fields if name not in tabled]


def _audio_column(name: str) -> str:
    return name.removesuffix(extension(name))[:-1] or "audio"


class _FileTask(Task):
    name: str = ""


def file_tasks(
    files: Iterable[list[Sample]], columns: Columns, storing: list[Stage]
) -> Iterator[Task]:
    """`datasets` allows no hyphen in a split, and keeps the name `all` for itself."""
    unnamed = "train" if len(columns.splits) == 1 else "unsplit"
    names = {s: re.sub(r"(?i)\W|(?<=^all)$", "_", s or unnamed) for s in columns.splits}
    if len(set(names.values())) < len(names):
        raise ShardtoolError("two splits differ only in a hyphen, which `datasets` does not allow")
    numbers, cost = Counter[str](), sum(stage.cost for stage in storing)
    for samples in files:
        split = names[samples[0].split]
        seconds = len(samples) * costs.of_packing(samples[0], cost, gzips=False)
        yield _FileTask(samples, seconds, f"data/{split}-{numbers[split]:05d}.parquet")
        numbers[split] += 1


def card(entries: list[ShardEntry]) -> bytes:
    lines = ["---", "configs:", "- config_name: default", "  data_files:"]
    for split in dict.fromkeys(map(_named, entries)):
        lines += [f'  - split: "{split}"', f'    path: "data/{split}-*.parquet"']
    return "\n".join([*lines, "---\n"]).encode()


def _named(entry: ShardEntry) -> str:
    """Its split, as `datasets` knows it."""
    return entry.name.rpartition("/")[2].partition("-")[0]


class WriteParquet(Stage):
    """A task for each file in, and out its notes, its problems and a description."""

    storing: list[Stage]
    columns: Columns
    output: Output
    skip_bad: bool

    place = Place.WORKERS

    def apply(self, chunk: Chunk) -> Chunk:
        tasks, chunk.items = chunk.items, []
        for task in tasks:
            entry = ShardEntry(url=task.name, nsamples=0, filesize=0, rows_xxh3="")
            entry.split = task.items[0].split
            groups = self._groups(task.items, entry, chunk.items)
            if first := next(groups, None):
                self.output.write_together([(task.name, self._file(first, groups, entry))])
                chunk.items.append(entry)
        return chunk

    def _groups(
        self, samples: list[Sample], entry: ShardEntry, told: list[Any]
    ) -> Iterator[list[Any]]:
        rows, size, fields = list[Any](), 0, Counter[str]()
        for chunk in through(self.storing, samples):
            for item in _Rows(self.columns).apply(chunk).items:
                if isinstance(item, DataError) and not self.skip_bad:
                    raise item
                if isinstance(item, DataError | Note):
                    told.append(item)
                    continue
                sample, row = item
                rows.append(row)
                size += sum(field.size or 0 for field in sample.fields.values())
                fields.update(sample.fields.keys())
                entry.nsamples, entry.fields = entry.nsamples + 1, fields
                entry.seconds += sample.duration or 0
                entry.transcripts += sample.text is not None
                sample.fields = {}
                if len(rows) == _GROUP_ROWS or size >= _GROUP_BYTES:
                    yield rows
                    rows, size = [], 0
            chunk.release()
        if rows:
            yield rows

    def _file(
        self, first: list[Any], rest: Iterator[list[Any]], entry: ShardEntry
    ) -> Iterator[bytes]:
        schema, pieces = self.columns.schema(entry.split, _named(entry)), _Pieces()
        light = [name for name in schema.names if name not in self.columns.audio]
        with parquet().ParquetWriter(
            pieces,
            schema,
            compression=dict.fromkeys(light, "snappy"),
            use_dictionary=[name for name in light if name not in self.columns.fields],
            write_page_index=True,
            write_page_checksum=True,
        ) as writer:
            for rows in chain([first], rest):
                writer.write_table(arrow().table(list(zip(*rows, strict=True)), schema=schema))
                advance(len(rows))
                yield from drain(pieces.written)
        yield from drain(pieces.written)
        entry.filesize = pieces.size


class _Rows(Stage):
    columns: Columns

    def each(self, sample: Sample) -> list[tuple[Sample, list[Any]]]:
        return [(sample, self.columns.row(sample))]


class _Pieces(io.RawIOBase):
    def __init__(self) -> None:
        self.written, self.size = deque[bytes](), 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.written.append(bytes(data))
        self.size += len(data)
        return len(data)
