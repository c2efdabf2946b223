"""A layer's shards: the new fields in a tar, and rows that point at the rest."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Any, BinaryIO

import msgspec

from ... import storage
from ...base.errors import DataError
from ...base.report import Note, Report
from ...base.tasks import telling
from ...core.field import Field
from ...core.sample import Sample
from ...engine.chunk import Chunk, Needs, Place, Stage, flattened
from ...engine.run import Task, run
from ...engine.workers import Workers
from ...sets import index, layers
from ...sets.commit import Destination, Receipt, WorkArea
from ...stages.spool import SPOOL, Spool, is_spilled
from ...storage.tar.writer import Writer
from ..tars.archive import Packer
from ..tars.shard import Written, remove_spools
from .plan import End, recorded_path


def write_shards(
    items: Iterable[Any],
    own: Sequence[Stage],
    to: Destination,
    layer: str,
    workers: Workers,
    report: Report,
) -> Iterator[Receipt]:
    """New bytes wait in spools, so that only rows pass through this process.

    The catalog is left to the commit, which gives it the same bytes after a run that resumed.
    """
    is_far = storage.is_url(to.folder) and not workers.executor
    spools, taken = storage.Scratch.path() if is_far else to.area.staging, Counter[str]()
    first = list(islice(items := iter(items), 1))
    has_hashes = all(f.xxh3 or f.data for sample in first for f in sample.fields.values())
    reads = not has_hashes or any(stage.needs >= Needs.CONTENT for stage in own)
    sealing = _Hash(Place.WORKERS if reads else Place.ANYWHERE)
    stages = [*own, sealing, Spool(spools), _Gather(report.skip_bad)]
    stages.append(_Write(to.area, layer, Place.WORKERS if workers.executor else Place.COORDINATOR))
    with closing(run(chain(first, items), stages, workers, report)) as shards:
        for written in shards:
            remove_spools(written.spooled, taken, spools)
            yield written.receipt


class _Hash(Stage):
    """A layer knows the bytes below it by their hashes, so those with none are read once."""

    place: Place

    def each(self, sample: Sample) -> None:
        for field in sample.fields.values():
            if field.xxh3 is None and field.data is None and not is_spilled(field):
                field.xxh3 = field.hashed()
        sample.release()


class _ShardTask(Task):
    end: End | None = None
    rejected: list[dict[str, Any]] = msgspec.field(default_factory=list)
    notes: list[Note] = msgspec.field(default_factory=list)


class _Gather(Stage):
    """What is told of a shard's samples goes into its receipt, for a run that resumes."""

    skip_bad: bool

    place = Place.COORDINATOR
    is_prompt = True  # A finished shard must not wait for a slow model's next results.

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        task = _ShardTask([], 1)
        for item in flattened(chunks):
            if isinstance(item, Sample):
                task.items.append(item)
            elif isinstance(item, Note):
                task.notes.append(item)
            elif isinstance(item, DataError) and self.skip_bad:
                task.rejected.append(item.as_dict())
            elif isinstance(item, End):
                task.end = item
                yield Chunk([task])
                task = _ShardTask([], 1)
            else:
                yield Chunk([item])
        yield Chunk(task.notes)  # Those about the whole run.


class _Write(Stage):
    area: WorkArea
    layer: str
    place: Place

    def apply(self, chunk: Chunk) -> Chunk:
        for number, task in enumerate(chunk.items):
            if isinstance(task, _ShardTask) and task.end:
                paths = (field.path or "" for s in task.items for field in s.fields.values())
                spooled = Counter(path for path in paths if path.endswith(SPOOL))
                published = self.area.publish(task.end.name, partial(self._render, task, task.end))
                chunk.items[number] = Written(*published, spooled)
        return chunk

    def _render(
        self, task: _ShardTask, end: End, file: BinaryIO
    ) -> tuple[Receipt, bytes, list[Sample]]:
        samples: list[Sample] = task.items
        news = [Sample(key=sample.key, fields=self._take_new(sample)) for sample in samples]
        writer = Writer(file, False, 1)
        with telling(None):
            deque(Packer(stages=[]).write(news, writer), 0)
        for sample, new in zip(samples, news, strict=True):
            sample.fields = dict(sorted((sample.fields | new.fields).items()))
        entry, rows = index.describe(end.name, writer.size, samples)
        entry.split, entry.parents, entry.fingerprint = end.split, end.parents, end.fingerprint
        entry.rejected = len(task.rejected)
        return Receipt(entry, task.rejected, task.notes), rows, samples

    def _take_new(self, sample: Sample) -> dict[str, Field]:
        """The fields that nothing below holds. The others are made ready for a row."""
        new = {}
        for name, field in sample.fields.items():
            if layers.is_in_row(sample, name, field):
                field.xxh3 = None
            elif field.data is not None or (field.path or "").endswith(SPOOL):
                new[name] = field
                continue
            field.path = field.path and recorded_path(field.path, self.layer)
            field.data = field.version = field.stamp = field.declared = None
        return new
