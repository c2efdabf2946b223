"""Any source to a layer: check the folder, plan, write, commit."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

import msgspec
from xxhash import xxh3_128_hexdigest

from ... import storage
from ...base.errors import DataError, UsageError, encodable
from ...base.report import Note, counted
from ...core.sample import Sample
from ...dataset import Dataset, Source
from ...engine.chunk import Place, Stage
from ...sets import index, layers
from ...sets.commit import Destination, MisfitError, claim
from ...sets.index import Run
from ...sets.shard import Shard
from ...stages.unique import UniqueKeys
from ..tars import guard
from ..tars.summary import PackSummary
from .plan import Plan
from .shard import write_shards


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
            plan = Plan(
                shards, dataset.order is None, to, real, ascii(recipe), report, work.on_kept
            )
            with closing(samples):
                receipts = [
                    *write_shards(
                        plan.items(samples), work.stages, to, real, dataset.workers, report
                    )
                ]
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
