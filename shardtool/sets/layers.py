"""A layer's rows are whole, and point into its own tars and at the files below it.

Every field has a hash, but for a transcript or metadata that is only in its row.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import chain

from .. import storage
from ..base.errors import DataError
from ..core.field import Field
from ..core.sample import Sample, from_json
from . import index
from .index import MAKE_AGAIN, ShardEntry


def relative(path: str, layer: str) -> str:
    """A path as the layer records it, so that the two can move together. Both must be real."""
    (store, rest), (own_store, own) = _within_store(path), _within_store(layer)
    return os.path.relpath(rest, own) if store == own_store else path


def _within_store(path: str) -> tuple[str, str]:
    if not storage.is_url(path):
        return "", path
    scheme, _, host, *rest = path.split("/", 3)
    return f"{scheme}//{host}", "/" + "".join(rest)


@lru_cache(maxsize=4096)
def resolved(written: str, layer: str) -> str:
    return storage.resolve(written, layer)


def place(samples: list[Sample], tar: str, layer: str) -> list[Sample]:
    """Give rows their paths, and the fields that they hold themselves."""
    for sample in samples:
        roles = sample.roles
        for field in sample.fields.values():
            if field.literal is not None:
                field.data = field.literal.encode()
            elif field.path is not None:
                field.path = resolved(field.path, layer)
            elif field.xxh3 is not None:
                field.path = tar
        if roles.text and sample.fields[roles.text].xxh3 is None:
            sample.set_text(sample.text or "")
        if roles.meta and sample.fields[roles.meta].xxh3 is None:
            sample.set_meta(sample.meta or {})
    return samples


def is_in_row(sample: Sample, name: str, field: Field) -> bool:
    """Whether its bytes are made from what the row says."""
    roles = sample.roles
    is_told = name == roles.text or (name == roles.meta and sample.meta is not None)
    return field.data is not None and (is_told or field.literal is not None)


def identity(tar: str) -> tuple[int, str]:
    """A shard's size, and the hash of its rows if it has an index."""
    folder, name = os.path.split(tar)
    entry = (listing := index.load(folder)) and listing.entry(name)
    return storage.status_of(tar).size, entry.rows_xxh3 if entry else ""


def check_parents(entries: Iterable[ShardEntry], layer: str) -> tuple[DataError | None, set[str]]:
    """One error for the shards below that are not as they were, and who needs them, by name."""
    needed = {entry.name: (entry.parents or {}).items() for entry in entries}
    parents = dict.fromkeys(chain.from_iterable(needed.values()))
    for folder in {os.path.dirname(resolved(path, layer)) for path, _ in parents}:
        with suppress(DataError, storage.DeniedError):
            if storage.is_url(folder):
                storage.names(folder)  # One listing then tells of them all.
    faults = {p: fault for p in parents if (fault := _fault(resolved(p[0], layer), *p[1]))}
    if not faults:
        return None, set()
    more = f", and {len(faults) - 1:,} more are not as they were" * (len(faults) > 1)
    cause = f"the layer's parent {next(iter(faults.values()))}{more}"
    error = DataError(cause, path=layer, remedy=f"put it back as it was, or {MAKE_AGAIN}")
    return error, {name for name, own in needed.items() if not faults.keys().isdisjoint(own)}


def _fault(tar: str, size: int, rows: str) -> str | None:
    if not storage.exists(tar):
        return f"{tar} is missing"
    size_now, rows_now = identity(tar)
    is_same = size_now == size and (rows_now == rows or not (rows and rows_now))
    return None if is_same else f"{tar} has been rewritten"


def has_rows_of_one(folder: str) -> bool:
    """Whether its rows tell of more than its tars hold. That shows even with no `set.json`."""
    for name in index.with_rows(folder):
        with suppress(DataError, ValueError):
            first = storage.read_all(index.rows_path(folder, name)).partition(b"\n")[0]
            return any(f.path or f.xxh3 is None for f in from_json(first).fields.values())
    return False


def folders(source: str) -> list[str]:
    """Those of a layer's parents, from the lowest up, and its own. Any other source has none."""
    source = os.path.dirname(source) or "." if index.is_tar_name(source) else source
    with suppress(DataError):
        if source[0] not in "-<" and (listing := index.load(layer := storage.real(source))):
            chains = [entry.parents for entry in listing.shardlist if entry.parents is not None]
            below = (os.path.dirname(resolved(path, layer)) for each in chains for path in each)
            return [*reversed(dict.fromkeys(below)), layer] if chains else []
    return []
