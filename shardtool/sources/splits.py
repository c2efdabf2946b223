"""Splits, from the names of folders, tables, shards and sources."""

import re
from collections.abc import Iterable
from functools import lru_cache

from .. import storage
from ..core.roles import roles_of
from ..core.sample import Sample
from ..sets import index
from ..sets.shard import Shard
from .settings import Found

COLUMNAR = (".parquet", ".arrow")
PART_NUMBER = r"[-_.]?\d{4,}(-of-\d+.*)?$"
"""Ends the stem of each of a split's Parquet files."""

_WORDS = "training|train|validation|valid|val|dev|testing|test|evaluation|eval"
_WORD = rf"(?<![^-._ \d])({_WORDS})(?![^-._ \d])"
_IN_SHARD_NAME = rf"(?i)(?<![a-z])({_WORDS})+(set|data)?(?![a-z])"
_PLAIN_LETTERS = r"[a-z]+|[A-Z]+|k[Hh]z|[a-z]?([A-Z]+[a-z]{2,})+[A-Z]*|[A-Z][a-z]"


@lru_cache(maxsize=256)
def split_of(folder: str) -> str | None:
    """The split that a path below the source names: `dev-clean` for `LibriSpeech/dev-clean/84`."""
    if not re.search(_WORDS, folder.lower()):
        return None
    # VoxCeleb has a folder for each speaker, and in that one for each video.
    names = re.sub(r"(?<![^/])id\d{5}/[\w-]{11}(?![^/])", "", folder).split("/")
    named = [n.lower() for n in names if re.search(_WORD, n.lower()) and not _is_random_id(n)]
    # In `test_data/train` and `train/test_tones` alike, the bare word is the split.
    bare = [name for name in named if re.fullmatch(_WORDS, name)]
    return as_split(bare[0] if bare else named[-1]) if named else None


def in_split(split: str | None, found: Iterable[Found]) -> Iterable[Found]:
    """Give a split to the samples and shards that have none of their own."""

    def placed(item: Found) -> Found:
        if isinstance(item, Sample | Shard):
            item.split = item.split or split
        return item

    return found if split is None else map(placed, found)


def _is_random_id(name: str) -> bool:
    """An id of YouTube's or Spotify's form, with capitals where no word would have them."""
    if not re.fullmatch(r"[\w-]{11}|[^\W_]{22}", name, re.ASCII):
        return False
    return not all(re.fullmatch(_PLAIN_LETTERS, run) for run in re.findall("[A-Za-z]+", name))


def splits_of_shards(prefixes: dict[str, str]) -> dict[str, str]:
    """By name, where prefixes such as `train` and `dev` tell the splits of unindexed shards."""
    words = {prefix: re.split(r"(?<=[-_.])", prefix) for prefix in prefixes.values()}
    shared = 0  # Words at the front that name the whole set, as in `ljspeech-train`.
    for column in zip(*words.values(), strict=False):
        if len({word.rstrip("-_.") for word in column}) > 1 or re.match(_IN_SHARD_NAME, column[0]):
            break
        shared += 1
    splits = {prefix: as_split("".join(words[prefix][shared:])) for prefix in words}
    if len(words) < 2 or not any(re.search(_IN_SHARD_NAME, s or "") for s in splits.values()):
        return {}
    # `shard` is what samples without a split are packed under.
    return {n: split for n, p in prefixes.items() if (split := splits[p]) and split != "shard"}


def split_in(table: str) -> str | None:
    """The split that a table's name holds: `dev-clean` for `libri_dev-clean_cuts.jsonl.gz`."""
    stem = table.lower().removesuffix(".gz").rpartition(".")[0]
    stem = re.sub(r"[-._]?(manifest|cuts|supervisions)", "", stem)
    if table.lower().endswith(COLUMNAR):
        stem = re.sub(PART_NUMBER, "", stem)
    found = re.search(_WORD, stem)
    return as_split(stem[found.start() :]) if found else None


def as_split(name: str) -> str | None:
    """In a form that can begin a shard's name."""
    return re.sub(r"[^\w-]+", "_", name).strip("-_") or None


def splits_among(paths: list[str]) -> dict[str, str]:
    """By path, where the parts in which they differ name different splits."""
    if len(paths) < 2:
        return {}
    shared = len(shared_folder(paths))
    splits = {path: split_named_by(path, shared) for path in paths}
    is_telling = len(set(splits.values())) > 1
    return {path: split for path, split in splits.items() if split and is_telling}


def shared_folder(paths: list[str]) -> str:
    """With its closing slash."""
    first, last = min(paths), max(paths)
    ends = (end for end in range(len(first) + 1) if first[end - 1 : end] == "/")
    return first[: max((end for end in ends if last.startswith(first[:end])), default=0)]


def split_named_by(path: str, start: int) -> str | None:
    """Of a folder, table, shard or archive, by its path from `start` on."""
    folder, _, name = path[start:].rpartition("/")
    if roles_of((name.rpartition(".")[2].lower(),)).audio:
        return split_of(folder)
    if storage.is_folder(path):
        return split_of(path[start:])
    stem = index.name_prefix(name)
    return split_in(name.replace(".tar.", ".") if stem is None else f"{stem}.") or split_of(folder)
