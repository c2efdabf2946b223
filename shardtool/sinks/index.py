"""An index for shards that were made elsewhere, or that have changed."""

import os
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import filter as matching
from itertools import groupby
from typing import Any

import msgspec

from .. import storage
from ..base import limits
from ..base.errors import DataError, ShardtoolError, UsageError
from ..base.report import Note, Notes
from ..core.sample import Sample, from_json
from ..dataset import Dataset, Source
from ..sets import catalog, index, layers
from ..sets.commit import WORK, claim
from ..sets.index import Run, SetIndex, ShardEntry
from ..sources.patterns import expand
from ..storage.tar.seekable import flush_points


def shard_folders(sources: Iterable[Source]) -> list[str]:
    """The folders that hold the shards named, or that lie at or below the folders named."""
    folders: dict[str, None] = {}
    for path in (path for source in sources for path in expand(os.fspath(source))):
        found = _with_shards(path) if storage.is_folder(path) else [os.path.dirname(path)]
        folders |= dict.fromkeys(found)
    if not folders:
        raise DataError("no shards found", path=", ".join(map(str, sources)))
    return list(folders)


def _with_shards(folder: str) -> list[str]:
    names = storage.names(folder)
    if any(map(index.is_tar_name, names)):
        return [folder]
    below = (f"{folder}/{name[:-1]}" for name in names if name[-1] == "/" and name[0] != ".")
    return [found for path in below if not os.path.islink(path) for found in _with_shards(path)]


def write_index(
    folder: Source,
    *,
    rebuild: bool = False,
    encoding: str | None = None,
    time_axis: int | None = None,
    **workers: Any,
) -> tuple[SetIndex, Notes]:
    """Index the shards in one folder. An index that is there is checked, unless `rebuild`.

    `workers` are `jobs` and `executor`. The notes say what a rebuild has changed.
    """
    folder = storage.absolute(os.fspath(folder))
    storage.forget()
    names = index.tar_names(folder)
    if not names:
        raise UsageError("no files here are named like shards, such as *.tar", path=folder)
    is_new, was_unfinished = not index.is_set(folder), index.is_unfinished(folder)
    with claim(folder):
        if not (is_new or rebuild):
            if encoding is not None or time_axis is not None:
                cause = "--encoding and --time-axis cannot change an index that is there"
                raise UsageError(cause, path=folder, remedy="add --rebuild")
            dataset = Dataset(folder, kind="shards", **workers).with_settings(as_stored=True)
            return _refresh(folder, dataset), dataset.notes
        beside = storage.names(folder)
        if matching(beside, "cuts.*.jsonl*") or matching(beside, "tarred_*.json"):
            cause = "these tars hold no text: a NeMo or Shar set's own manifests are its index"
            remedy = f"it reads as it is, once {index.side_path(folder, '')} is removed"
            raise ShardtoolError(cause, path=folder, remedy=None if is_new else remedy)
        old, is_layer = None, layers.has_rows_of_one(folder)
        with suppress(DataError):
            old = index.load(folder)
            is_layer = is_layer if old is None else old.is_layer
            if old is not None and time_axis is None:
                time_axis = _chosen_axis(folder, old)
        if is_layer:
            cause = "a layer's rows cannot be made from its tars"
            remedy = "run its command again" if was_unfinished else "remove it, and make it again"
            raise ShardtoolError(cause, path=folder, remedy=remedy)
        dataset = Dataset(folder, encoding=encoding, time_axis=time_axis, **workers)
        dataset = dataset.with_settings(use_index=False, as_stored=True)
        run = Run(command="index", options=dataset.options | ({"rebuild": True} if rebuild else {}))
        built = _build(folder, names, dataset, old or SetIndex.of([]), run)
    if was_unfinished:
        dataset.notes.add(Note("the set was unfinished, so it may lack samples"))
    if old:
        dataset.notes.add(*_changes(old, built))
    return built, dataset.notes


def _changes(old: SetIndex, new: SetIndex) -> Iterator[Note]:
    before, after = ({e.name: e.rows_xxh3 for e in built.shardlist} for built in (old, new))
    for name in sorted(before | after):
        if before.get(name) != after.get(name):
            change = "new" if name not in before else "changed" if name in after else "gone"
            yield Note(f"shard(s) {change} since the old index", name)


def _chosen_axis(folder: str, old: SetIndex) -> int | None:
    """The time axis that the old index gives its arrays, which the tars may not tell."""
    for entry in old.shardlist[:1]:
        samples = map(from_json, index.load_rows(folder, entry).splitlines())
        axes = {f.time_axis for sample in samples for f in sample.fields.values() if f.shape}
        if axes in ({0}, {1}):
            return axes.pop()
    return None


def _refresh(folder: str, dataset: Dataset) -> SetIndex:
    """Once every hash has been checked, shards that were only copied need no more scanning."""
    deque(dataset.map(Sample.check, probed=False, rescan=True), 0)
    built = index.load(folder)
    assert built is not None
    return _save(folder, built)


def _save(folder: str, built: SetIndex) -> SetIndex:
    """Record that the rows are those of the shards as they are now."""
    index.tar_names(folder)  # In a bucket, one listing then tells of them all.
    for entry in built.shardlist:
        path = os.path.join(folder, entry.name)
        if (written := storage.status_of(path).modified) and not entry.is_current(path):
            os.utime(index.rows_path(folder, entry.name), ns=(written, written))
    shards = [entry.stamped(folder) for entry in built.shardlist]
    built = msgspec.structs.replace(built, shardlist=shards)
    catalog.Writer().write(folder, built, None)
    index.save(built, folder)
    return built


def _build(folder: str, names: list[str], dataset: Dataset, old: SetIndex, run: Run) -> SetIndex:
    """The old index stays whole until every shard has been read."""
    staging = index.side_path(folder, "reindex")
    entries: dict[str, ShardEntry] = {}
    splits = {entry.name: entry.split for entry in old.shardlist}

    def describe(name: str, samples: list[Sample]) -> None:
        path = os.path.join(folder, name)
        _relocate(path, samples, splits.get(name))
        entries[name], rows = index.describe(name, storage.status_of(path).size, samples)
        storage.write_all(os.path.join(staging, name), rows)

    def move_in(name: str) -> None:
        storage.move(os.path.join(staging, name), index.rows_path(folder, name))

    try:
        for path, samples in groupby(dataset.map(_hashed), _shard_of):
            describe(os.path.basename(path), list(samples))
        for name in sorted({*names} - {*entries}):
            describe(name, [])
        storage.concurrently(move_in, list(entries), folder)
    finally:
        storage.remove_tree(staging)
    built = SetIndex.of(entries.values())
    run.samples = built.samples
    built.side_files, built.runs = old.side_files, [*old.runs, run]
    built = _save(folder, built)
    storage.remove(index.side_path(folder, index.UNFINISHED))
    storage.remove_tree(index.side_path(folder, WORK))
    for name in index.with_rows(folder) - {*names}:
        storage.remove(index.rows_path(folder, name))
    return built


def _hashed(sample: Sample) -> Sample:
    for field in sample.fields.values():
        field.xxh3 = field.xxh3 or field.hashed()
    return sample


def _shard_of(sample: Sample) -> str:
    return next(iter(sample.fields.values())).path or ""


def _relocate(path: str, samples: list[Sample], split: str | None) -> None:
    """Make the samples rows of an index: no paths, and flush points where the file has them."""
    with storage.open_file(path) as file:
        points = flush_points(file)
    if len(points) == 1 and storage.size_of(path) > limits.MIB:
        points = []  # Its start alone is no help: such a shard is better streamed.
    for sample in samples:
        sample.split = split or sample.split
        for field in sample.fields.values():
            field.path = None
            if points:
                after = bisect_right(points, field.offset or 0, key=lambda point: point[1])
                field.flush = points[after - 1]
