"""A layer's rows are whole, and point into its own tars and at the files below it.

Every field has a hash, but for a transcript or metadata that is only in its row.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from .. import storage
from ..base.errors import DataError
from ..core.field import Field
from ..core.sample import Sample
from . import index
from .index import ShardEntry

_MAKE_AGAIN = "put it back as it was, or make the layer again"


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


def check_parents(entries: Iterable[ShardEntry], layer: str) -> None:
    """Raise for the first shard below that is not as it was."""
    parents = {path: was for entry in entries for path, was in (entry.parents or {}).items()}
    paths = [resolved(path, layer) for path in parents]
    for folder in filter(storage.is_url, set(map(os.path.dirname, paths))):
        with suppress(DataError, storage.DeniedError):
            storage.names(folder)  # In a bucket, one listing then tells of them all.
    for path, (size, rows) in zip(paths, parents.values(), strict=True):
        now = identity(path) if storage.exists(path) else None
        if now is None or now[0] != size or (rows and now[1] and now[1] != rows):
            how = "is missing" if now is None else "has been rewritten"
            raise DataError(f"the layer's parent {path} {how}", path=layer, remedy=_MAKE_AGAIN)


def folders(source: str) -> list[str]:
    """Those of a layer's parents, from the lowest up, and its own. Any other source has none."""
    with suppress(DataError):
        if source[0] not in "-<" and (listing := index.load(layer := storage.real(source))):
            chains = [entry.parents for entry in listing.shardlist if entry.parents is not None]
            below = (os.path.dirname(resolved(path, layer)) for chain in chains for path in chain)
            return [*reversed(dict.fromkeys(below)), layer] if chains else []
    return []
