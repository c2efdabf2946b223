"""Shards: a folder of them, with or without an index, or some by name."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from itertools import groupby

from .. import storage
from ..errors import DataError
from ..notes import Note
from ..shards import index
from ..shards.index import REBUILD
from ..shards.shard import Shard
from .settings import Found, Settings

UNLISTED = "tar file(s) ignored as no part of the indexed set"

_SPLIT_WORDS = r"(train|dev|val|test|eval)"


def read_folder(folder: str, settings: Settings, but: Container[str] = ()) -> Iterator[Found]:
    """Every shard of one set. `but` has the paths of tars that are none."""
    settings.check_options("shards", folder)
    names = [name for name in index.tar_names(folder) if f"{folder}/{name}" not in but]
    return _read(folder, names, settings, whole=True)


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
        splits = _splits(names)
        yield from (Shard(os.path.join(folder, name), split=splits.get(name)) for name in names)
        return
    if storage.is_folder(index.side_path(folder, index.NEXT)):
        yield Note(
            f"an --append or --overwrite of {folder} is unfinished, so this is the set before it; "
            f"run it again, or remove {index.side_path(folder, index.NEXT)}"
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
                yield Note(UNLISTED, name)
                continue
            yield DataError(
                "an extra shard that the index does not list", path=path, remedy=REBUILD
            )
        yield Shard(path, entries.get(name))


def _splits(names: list[str]) -> dict[str, str]:
    """With no index, names like `train-000000.tar` beside `dev-000000.tar` tell the splits."""
    prefixes = {name: prefix for name in names if (prefix := index.name_prefix(name))}
    words = [prefix.split("-") for prefix in set(prefixes.values())]
    shared = 0  # Words at the front that name the whole set, as in `ljspeech-train`.
    for column in zip(*words, strict=False):
        if len(set(column)) > 1 or re.match(_SPLIT_WORDS, column[0]):
            break
        shared += 1
    splits = {name: "-".join(prefix.split("-")[shared:]) for name, prefix in prefixes.items()}
    if len(words) > 1 and any(re.match(_SPLIT_WORDS, split) for split in splits.values()):
        return {name: split for name, split in splits.items() if split}
    return {}
