"""Which samples make each shard of a layer, and which shards are there already."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_128

from ... import storage
from ...base.errors import DataError, ShardtoolError, UsageError
from ...base.report import Note, Report
from ...base.tasks import advance
from ...core.sample import Sample, to_json
from ...engine.run import Task
from ...sets import index, layers
from ...sets.commit import Destination, MisfitError, Receipt
from ...sets.shard import Shard
from ..tars.options import DEFAULT_COUNT

_PART = "part"
"""Begins the names of shards that follow no parent's."""

Parents = dict[str, tuple[int, str]]


class End(Task):
    """Follows the samples of one shard through the stages. As a task, it waits for no others."""

    name: str = ""
    split: str | None = None
    fingerprint: str = ""
    parents: Parents = msgspec.field(default_factory=dict)


class Plan:
    """Which samples make each shard, and which shards are there already."""

    def __init__(
        self,
        shards: list[Shard],
        is_in_order: bool,
        to: Destination,
        layer: str,
        recipe: str,
        report: Report,
        on_kept: Callable[[Sample], object] | None,
    ) -> None:
        self._to, self._layer, self._recipe = to, layer, recipe
        self._report, self._on_kept = report, on_kept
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
        return {recorded_path(path, self._layer): layers.identity(path) for path in paths}

    def items(self, samples: Iterable[Sample]) -> Iterator[Any]:
        """The samples of each shard that is to be made, and then its `End`."""
        for stem, group in self._groups(samples):
            by_split = defaultdict[str | None, list[Sample]](list)
            for sample in group:
                by_split[sample.split].append(sample)
            for split, some in by_split.items():
                name = f"{stem}.{split or 'unsplit'}.tar" if len(by_split) > 1 else f"{stem}.tar"
                end = End([], 0, name, split, self._fingerprint(some), self._parents(stem, some))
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
        pointed_at = {recorded_path(tar, self._layer): layers.identity(tar) for tar in sorted(tars)}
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
                path = field.path and recorded_path(field.path, self._layer)
                fields[name] = replace(field, path=path, version=None, stamp=None)
                if field.path and field.xxh3 is None:
                    unhashed[field.path] = None
            digest.update(to_json(replace(sample, fields=fields)))
        for path in unhashed:
            digest.update(str(storage.status_of(path).version & 0xFFFFFFFF).encode())
        return digest.hexdigest()

    def _is_there(self, end: End) -> bool:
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
def recorded_path(path: str, layer: str) -> str:
    folder, name = os.path.split(path)
    return layers.relative(os.path.join(_real(folder), name), layer)


_real = lru_cache(maxsize=256)(storage.real)
