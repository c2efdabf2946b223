"""A layer: the rows of a source's samples after some stages, and tars of the new fields."""

import os
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache, partial
from itertools import chain, islice, pairwise
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_128, xxh3_128_hexdigest

from .. import storage
from ..base.errors import DataError, ShardtoolError, UsageError, encodable
from ..base.report import Note, Report, counted
from ..base.tasks import advance, telling
from ..core.field import Field
from ..core.sample import Sample, to_json
from ..dataset import Dataset, Source
from ..engine.chunk import Chunk, Needs, Place, Stage, flattened
from ..engine.run import Task, run
from ..engine.workers import Workers
from ..sets import index, layers
from ..sets.commit import Destination, MisfitError, Receipt, WorkArea, claim
from ..sets.index import Run
from ..sets.shard import Shard
from ..stages.spool import SPOOL, Spool, is_spilled
from ..stages.unique import UniqueKeys
from ..storage.tar.writer import Writer
from .tars import guard
from .tars.archive import Packer
from .tars.options import DEFAULT_COUNT
from .tars.shard import Written, remove_spools
from .tars.summary import PackSummary

_PART = "part"
"""Begins the names of shards that follow no parent's."""

Parents = dict[str, tuple[int, str]]


class Work(msgspec.Struct, kw_only=True):
    """What a layer does to the samples of its source."""

    command: str
    options: dict[str, Any]
    """For the record. With `identity`, they decide whether earlier results still hold."""
    identity: str = ""
    stages: Sequence[Stage] = ()
    choosing: Sequence[Stage] = ()
    """Stages that come first, and run even for shards that are there already."""
    on_kept: Callable[[Sample], object] | None = None
    """Is shown the samples of those shards."""
    check: Callable[[list[index.ShardEntry]], object] = len
    """May refuse the result before it is committed."""


class _End(Task):
    """Follows the samples of one shard through the stages. As a task, it waits for no others."""

    name: str = ""
    split: str | None = None
    fingerprint: str = ""
    parents: Parents = msgspec.field(default_factory=dict)


def write_layer(dataset: Dataset, out: Source, work: Work, overwrite: bool) -> PackSummary:
    folder, real = storage.absolute(os.fspath(out)), storage.real(os.fspath(out))
    sources = [name if name[0] in "-<" else storage.real(name) for name in dataset.sources]
    _check_folder(os.fspath(out), sources)
    for source in dataset.sources if overwrite else ():
        guard.refuse_pipe(source)
    report, recipe = dataset.new_report(), [work.command, work.options, work.identity]
    named = [source if source[0] in "-<" else layers.relative(source, real) for source in sources]
    origin = xxh3_128_hexdigest(ascii([named, recipe]).encode())
    with claim(folder):
        is_there = index.load(folder) is not None
        mode = "overwrite" if overwrite else "append" if is_there else "new"
        to = Destination(folder, mode, origin, is_layer=True)  # type: ignore[arg-type]
        with to.writing():
            choosing = [*guard.stages(real, overwrite), *work.choosing, UniqueKeys()]
            is_indexed = bool(shards := _shards_of(dataset)) and all(s.entry for s in shards)
            samples = dataset.run([*[_OnWorkers()] * (not is_indexed), *choosing], report)
            plan = _Plan(shards, dataset.order is None, to, real, ascii(recipe), report, work)
            with closing(samples):
                receipts = [*_write(plan.items(samples), work, to, real, dataset.workers, report)]
            plan.check_complete()
            receipts += plan.resumed
            for receipt in receipts:
                report.problems += [DataError(**row) for row in receipt.rejected]
                report.notes.add(*receipt.notes)
            entries = sorted([*plan.listed, *(r.entry for r in receipts)], key=lambda e: e.url)
            if not any(entry.nsamples for entry in entries):
                report.refuse_all_bad()
                raise MisfitError("no samples are left for the layer")
            work.check(entries)
            if receipts:
                options = dataset.options | work.options
                record = Run(
                    command=work.command, sources=[*map(encodable, sources)], options=options
                )
                rejected = [problem.as_dict() for problem in report.problems]
                to.commit(receipts, rejected, iter(()), record)
            else:
                to.abandon()
    summary = PackSummary.of(entries, [os.path.join(out, entry.name) for entry in entries])
    summary.kept = len(plan.listed) + len(plan.resumed)
    summary.bytes += sum(storage.size_of(index.rows_path(folder, e.name)) for e in entries)
    if left_out := report.seen.left_out:
        report.notes.add(Note(counted(left_out, "sample(s) left out by --where")))
    summary.tell(report)
    return summary


def _check_folder(out: str, sources: list[str]) -> None:
    if out in ("", "-"):
        raise UsageError(f"{out!r} cannot name a layer's folder")
    real = storage.real(out)
    for read in chain(sources, *map(layers.folders, sources)):
        if storage.lies_in(real, read) or storage.lies_in(read, real):
            raise UsageError("a layer and what it is made from cannot lie in each other", path=out)
    if index.is_set(os.path.dirname(real)):
        raise UsageError("a layer cannot lie in a set", path=out, remedy="put it beside the set")
    if storage.is_folder(real) and storage.names(real) and not index.is_set(real):
        raise UsageError("it holds other files", path=out, remedy="give a layer its own folder")


def _shards_of(dataset: Dataset) -> list[Shard]:
    """All of the source, if it is nothing but shards."""
    shards = []
    for item in dataset.unopened():
        if isinstance(item, Sample):
            return []
        shards += [item] if isinstance(item, Shard) else []
    return shards


class _OnWorkers(Stage):
    """Has the samples probed on every core."""

    place = Place.WORKERS


class _Plan:
    """Which samples make each shard, and which shards are there already."""

    def __init__(
        self,
        shards: list[Shard],
        is_in_order: bool,
        to: Destination,
        layer: str,
        recipe: str,
        report: Report,
        work: Work,
    ) -> None:
        self._to, self._layer, self._recipe = to, layer, recipe
        self._report, self._on_kept = report, work.on_kept
        self._below = defaultdict[str, Parents](dict)
        for shard in shards:
            self._below[_stem(shard.path)] |= self._chain(shard)
        stems = [_stem(shard.path) for shard in shards]
        is_one_set = len({os.path.dirname(shard.path) for shard in shards}) == 1
        has_parts = any(s.layer and _stem(s.path).startswith(_PART) for s in shards)
        is_sorted = all(f"{a}.tar" <= f"{b}.tar" for a, b in pairwise(stems))
        self._follows_shards = is_in_order and is_one_set and is_sorted and not has_parts
        self._unmet = {e.name: e for e in to.listed} if to.mode == "append" else {}
        recorded = {path for entry in self._unmet.values() for path in entry.parents or ()}
        below = (item for parents in self._below.values() for item in parents.items())
        self._unrecorded = {path: was for path, was in below if path not in recorded}
        """With no shard of the source to follow, the first new one answers for them all."""
        self.listed: list[index.ShardEntry] = []
        self.resumed: list[Receipt] = []

    def _chain(self, shard: Shard) -> Parents:
        below = [
            layers.resolved(p, shard.layer or "")
            for p in (shard.entry and shard.entry.parents) or ()
        ]
        paths = filter(storage.exists, [shard.path, *below])
        return {_recorded(path, self._layer): layers.identity(path) for path in paths}

    def items(self, samples: Iterable[Sample]) -> Iterator[Any]:
        """The samples of each shard that is to be made, and then its `_End`."""
        for stem, group in self._groups(samples):
            by_split = defaultdict[str | None, list[Sample]](list)
            for sample in group:
                by_split[sample.split].append(sample)
            for split, some in by_split.items():
                name = f"{stem}.{split or 'unsplit'}.tar" if len(by_split) > 1 else f"{stem}.tar"
                end = _End([], 0, name, split, self._fingerprint(some), self._parents(stem, some))
                if not self._follows_shards and name not in self._unmet:
                    end.parents, self._unrecorded = self._unrecorded | end.parents, {}
                if self._is_there(end):
                    advance(len(some))
                else:
                    yield from some
                    yield end

    def _groups(self, samples: Iterable[Sample]) -> Iterator[tuple[str, list[Sample]]]:
        stem, group = "", list[Sample]()
        for number, sample in enumerate(samples):
            own = f"{_PART}-{number // DEFAULT_COUNT:06d}"
            if self._follows_shards:
                own = _stem(next(filter(None, _paths(sample)), stem))
            sample.release()
            if f"{own}.tar" > f"{stem}.tar" or not stem:
                yield from [(stem, group)] * bool(group)
                stem, group = own, []
            group.append(sample)
        yield from [(stem, group)] * bool(group)

    def _parents(self, stem: str, samples: list[Sample]) -> Parents:
        fields = (field for sample in samples for field in sample.fields.values())
        tars = {f.path for f in fields if f.path and f.offset is not None}
        pointed_at = {_recorded(tar, self._layer): layers.identity(tar) for tar in sorted(tars)}
        return (self._below[stem] if self._follows_shards else {}) | pointed_at

    def _fingerprint(self, samples: list[Sample]) -> str:
        """Of what a shard is made from, wherever that lies. A file's time stands for its hash."""
        digest, unhashed = xxh3_128(self._recipe.encode()), dict[str, None]()
        for sample in samples:
            fields = {}
            for name, field in sample.fields.items():
                if field.command:
                    cause = "a layer cannot point at the output of a command"
                    raise UsageError(cause, key=sample.key, remedy="`pack` the source first")
                path = field.path and _recorded(field.path, self._layer)
                fields[name] = replace(field, path=path, version=None, stamp=None)
                if field.path and field.xxh3 is None:
                    unhashed[field.path] = None
            digest.update(to_json(replace(sample, fields=fields)))
        for path in unhashed:
            digest.update(str(storage.status_of(path).version & 0xFFFFFFFF).encode())
        return digest.hexdigest()

    def _is_there(self, end: _End) -> bool:
        if entry := self._unmet.pop(end.name, None):
            if entry.fingerprint != end.fingerprint:
                raise self._different()
            self._check_sound(entry)
            self.listed.append(entry)
            return True
        earlier = self._to.area.receipt(end.name)
        if not (earlier and earlier.entry.fingerprint == end.fingerprint):
            return False
        if earlier.entry.parents != end.parents or (earlier.rejected and not self._report.skip_bad):
            return False
        self.resumed.append(earlier)
        for sample in self._to.rows(earlier.entry) if self._on_kept else ():
            self._on_kept(sample)  # type: ignore[misc]
        return True

    def _check_sound(self, entry: index.ShardEntry) -> None:
        shard = Shard(os.path.join(self._to.folder, entry.name), entry, layer=self._layer)
        changed = layers.check_parents([entry], self._layer)[0]
        for item in chain([changed], shard.items()):
            if isinstance(item, DataError):
                raise MisfitError(item.cause, path=item.path, remedy=item.remedy)
        if entry.rejected:
            if not self._report.skip_bad:
                remedy = "add --skip-bad to keep it, or --overwrite to try them again"
                raise MisfitError(
                    "it lacks samples that an earlier run skipped",
                    path=self._to.folder,
                    remedy=remedy,
                )
            what = "shard(s) lack samples that an earlier run skipped"
            self._report.notes.add(Note(what, entry.name, matters=True))

    def check_complete(self) -> None:
        if self._unmet:
            raise self._different()

    def _different(self) -> ShardtoolError:
        cause = "it holds a layer made from other samples, options or another function"
        return MisfitError(cause, path=self._to.folder, remedy="add --overwrite to replace it")


def _paths(sample: Sample) -> Iterator[str | None]:
    return (field.path for field in (sample.main_field, *sample.fields.values()) if field)


@lru_cache(maxsize=256)
def _stem(tar: str) -> str:
    """What a shard has in common with those of the layers above it."""
    name = re.sub(r"(?i)\.(tar(\.\w+)?|t[gbx]z2?)$", "", os.path.basename(tar))
    return re.sub(r"(?<=\d)\.[^\W\d][^.]*$", "", name)


@lru_cache(maxsize=4096)
def _recorded(path: str, layer: str) -> str:
    folder, name = os.path.split(path)
    return layers.relative(os.path.join(_real(folder), name), layer)


_real = lru_cache(maxsize=256)(storage.real)


def _write(
    items: Iterable[Any], work: Work, to: Destination, layer: str, workers: Workers, report: Report
) -> Iterator[Receipt]:
    """New bytes wait in spools, so that only rows pass through this process.

    The catalog is left to the commit, which gives it the same bytes after a run that resumed.
    """
    is_far = storage.is_url(to.folder) and not workers.executor
    spools, taken = storage.Scratch.path() if is_far else to.area.staging, Counter[str]()
    first = list(islice(items := iter(items), 1))
    has_hashes = all(f.xxh3 or f.data for sample in first for f in sample.fields.values())
    reads = not has_hashes or any(stage.needs >= Needs.CONTENT for stage in work.stages)
    sealing = _Hash(Place.WORKERS if reads else Place.ANYWHERE)
    stages = [*work.stages, sealing, Spool(spools), _Gather(report.skip_bad)]
    stages.append(_Write(to.area, layer, Place.WORKERS if workers.executor else Place.COORDINATOR))
    with closing(run(chain(first, items), stages, workers, report)) as shards:
        for written in shards:
            remove_spools(written.spooled, taken, spools)
            yield written.receipt


class _Hash(Stage):
    """A layer knows the bytes below it by their hashes, so those with none are read once."""

    place: Place = Place.WORKERS

    def each(self, sample: Sample) -> None:
        for field in sample.fields.values():
            if field.xxh3 is None and field.data is None and not is_spilled(field):
                field.xxh3 = field.hashed()
        sample.release()


class _ShardTask(Task):
    end: _End | None = None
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
            elif isinstance(item, _End):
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
        self, task: _ShardTask, end: _End, file: BinaryIO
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
            field.path = field.path and _recorded(field.path, self.layer)
            field.data = field.version = field.stamp = field.declared = None
        return new
