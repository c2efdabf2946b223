"""Shards: a folder of them, with or without an index, or some by name."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from .. import storage
from ..errors import DataError
from ..notes import Note
from ..shards import index
from ..shards.index import REBUILD
from ..shards.shard import Shard
from .settings import Found, Settings
from .splits import splits_of_shards

UNLISTED = "tar file(s) ignored as no part of the indexed set"


def read_folder(folder: str, settings: Settings) -> Iterator[Found]:
    """Every shard of one set."""
    settings.check_options("shards", folder)
    return _read(folder, index.tar_names(folder), settings, whole=True)


def read_named(paths: Iterable[str], settings: Settings) -> Iterator[Found]:
    """Single shards, each through the index beside it if that lists it."""
    for folder, group in groupby(paths, os.path.dirname):
        yield from _read(folder, [os.path.basename(path) for path in group], settings, whole=False)


def _read(folder: str, names: list[str], settings: Settings, whole: bool) -> Iterator[Found]:
    listing = None
    if settings.use_index and index.is_unfinished(folder):
        yield DataError(
            "the shard set is unfinished: its packing is still running, or was interrupted",
            path=folder,
            remedy="run the same `shardtool pack` again to finish it",
        )
    elif settings.use_index:
        try:
            listing = index.load(folder)
        except DataError as error:
            yield error
    if listing is None:
        splits = splits_of_shards({name: _prefix(name) for name in names})
        yield from (Shard(os.path.join(folder, name), split=splits.get(name)) for name in names)
        return
    if storage.is_folder(index.side_path(folder, index.NEXT)):
        yield Note(
            f"an --append or --overwrite of {folder} is unfinished, so this is the set before it; "
            f"run it again, or remove {index.side_path(folder, index.NEXT)}",
            matters=True,
        )
    if not whole:
        paths = (os.path.join(folder, name) for name in names)
        yield from (Shard(path, index.entry_of(path)) for path in paths)
        return
    entries = {entry.name: entry for entry in listing.shardlist}
    for name in sorted({*names, *entries}):
        path = os.path.join(folder, name)
        if name not in entries:
            if index.name_prefix(name) is None:
                yield _unlisted(path, settings)
                continue
            yield DataError(
                "an extra shard that the index does not list", path=path, remedy=REBUILD
            )
        yield Shard(path, entries.get(name))


def _unlisted(path: str, settings: Settings) -> Note | DataError:
    """For a tar that is not named like a shard, and so may be anything."""
    if settings.kind == "shards":
        return Note(UNLISTED, os.path.basename(path), matters=True)
    remedy = "move it out of the folder, or read the set alone with --from shards"
    return DataError("an extra tar that the index does not list", path=path, remedy=remedy)


def _prefix(name: str) -> str:
    """`train` for `train-000007.tar`, `train-00007-of-00100.tar` and `train.tar`."""
    prefix = index.name_prefix(name)
    stem = name.rpartition(".")[0].removesuffix(".tar") if prefix is None else prefix
    return re.sub(r"[-_.]\d+[-_]of$", "", stem)
