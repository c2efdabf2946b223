"""Shards: a folder of them, with or without an index, or some by name."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from .. import storage
from ..base.errors import DataError
from ..base.report import Note
from ..sets import index, layers
from ..sets.catalog import Catalog
from ..sets.index import REBUILD
from ..sets.shard import Shard
from .settings import Found, Settings
from .splits import splits_of_shards


def read_folder(folder: str, settings: Settings) -> Iterator[Found]:
    """Every shard of one set."""
    settings.check_options("shards", folder)
    return _read(folder, index.tar_names(folder), settings, whole=True)


def read_named(paths: Iterable[str], settings: Settings) -> Iterator[Found]:
    """Single shards, each through the index beside it if that lists it."""
    for folder, group in groupby(paths, os.path.dirname):
        yield from _read(folder, [os.path.basename(path) for path in group], settings, whole=False)


def _read(folder: str, names: list[str], settings: Settings, whole: bool) -> Iterator[Found]:
    set_index, naming = None, settings.naming(finds_text=not settings.as_stored)
    if settings.use_index and index.is_unfinished(folder):
        yield DataError(
            "the shard set is unfinished: it is still being written, or its run was interrupted",
            path=folder,
            remedy="run the same command again to finish it",
        )
    elif settings.use_index:
        try:
            # One reading serves the pass, or a set that is replaced meanwhile would be mixed.
            set_index = settings.indexes.get(folder) or index.load(folder)
            settings.indexes[folder] = set_index
        except DataError as error:
            yield error
    if set_index is None:
        if settings.use_index and index.is_set(folder) and layers.has_rows_of_one(folder):
            return  # Its tars alone would pass for whole samples.
        splits = splits_of_shards({name: _prefix(name) for name in names})
        for name in names:
            yield Shard(os.path.join(folder, name), split=splits.get(name), naming=naming)
        return
    if storage.is_folder(index.side_path(folder, index.NEXT)):
        yield Note(
            f"an --append or --overwrite of {folder} is unfinished, so this is the set before it; "
            f"run it again, or remove {index.side_path(folder, index.NEXT)}",
            matters=True,
        )
    found, layer, lost = None, storage.real(folder) if set_index.is_layer else None, set[str]()
    if layer is not None:
        entries = set_index.shardlist if whole else filter(None, map(set_index.entry, names))
        changed, lost = layers.check_parents(entries, layer)
        yield from filter(None, [changed])
    if settings.few_keys is not None:
        with suppress(DataError):
            found = Catalog(folder, set_index).rows_with(settings.few_keys)
    for name in sorted({*names, *(each.name for each in set_index.shardlist)}) if whole else names:
        if name in lost:
            continue
        path, entry = os.path.join(folder, name), set_index.entry(name)
        if entry is None and whole:
            if index.name_prefix(name) is None:
                yield _unlisted(path, settings)
                continue
            yield DataError(
                "an extra shard that the index does not list", path=path, remedy=REBUILD
            )
        rows = None if found is None else found.get(name, b"")
        own = layer if entry else None
        yield Shard(path, entry, keys=settings.few_keys, rows=rows, naming=naming, layer=own)


def _unlisted(path: str, settings: Settings) -> Note | DataError:
    """For a tar that is not named like a shard, and so may be anything."""
    if settings.kind == "shards":
        what = "tar file(s) ignored as no part of the indexed set"
        return Note(what, os.path.basename(path), matters=True, code="unlisted-tar")
    remedy = "move it out of the folder, or read the set alone with --from shards"
    return DataError("an extra tar that the index does not list", path=path, remedy=remedy)


def _prefix(name: str) -> str:
    """`train` for `train-000007.tar`, `train-00007-of-00100.tar` and `train.tar`."""
    prefix = index.name_prefix(name)
    stem = name.rpartition(".")[0].removesuffix(".tar") if prefix is None else prefix
    return re.sub(r"[-_.]\d+[-_]of$", "", stem)
