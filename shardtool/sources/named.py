"""The splits that the names of sources tell."""

from .. import storage
from ..core.roles import roles_of
from ..sets import index
from .splits import split_in, split_of


def splits_among(paths: list[str]) -> dict[str, str]:
    """By path, where the parts in which they differ name different splits."""
    if len(paths) < 2:
        return {}
    first, last = min(paths), max(paths)
    ends = (end for end in range(len(first) + 1) if first[end - 1 : end] == "/")
    shared = max((end for end in ends if last.startswith(first[:end])), default=0)
    splits = {path: split_named_by(path, shared) for path in paths}
    is_telling = len(set(splits.values())) > 1
    return {path: split for path, split in splits.items() if split and is_telling}


def split_named_by(path: str, start: int) -> str | None:
    """Of a folder, table, shard or archive, by its path from `start` on."""
    folder, _, name = path[start:].rpartition("/")
    if roles_of((name.rpartition(".")[2].lower(),)).audio:
        return split_of(folder)
    if storage.is_folder(path):
        return split_of(path[start:])
    stem = index.name_prefix(name)
    return split_in(name.replace(".tar.", ".") if stem is None else f"{stem}.") or split_of(folder)
