"""Samples that lie in a folder, but outside what it is read as."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from ..base.errors import DataError, ShardtoolError
from ..core.sample import Sample
from ..sets import index
from ..sets.shard import Shard
from . import shards
from .files import DISK
from .pairs import Listing, Pairs, is_audio_name
from .settings import Settings
from .walk import ShardSet, walk


def stray_in_set(folder: str, avoid: str | None) -> str | None:
    """The first thing with samples that lies beside or below the shards of a set."""
    for step in walk(folder, DISK, avoid):
        if isinstance(step, ShardSet):
            return step.path
        if isinstance(step, Listing) and not step.prefix.startswith(f"{index.SHAR_FOLDER}/"):
            names = [name for name in step.names if step.prefix or not index.is_tar_name(name)]
            for path in (f"{folder}/{step.prefix}{name}" for name in names):
                name = path.rpartition("/")[2]
                if is_audio_name(name) or index.is_tar_name(name) or is_zip_of_samples(path):
                    return path
            if key := Pairs(folder, DISK).transcribed(Listing(step.prefix, names, step.siblings)):
                return f"{folder}/{key}"
    return None


def is_zip_of_samples(path: str) -> bool:
    if not path.lower().endswith(".zip"):
        return False
    from ..storage.zips import open_zip

    try:
        names = [name.rpartition("/")[2] for name in open_zip(path).namelist()]
    except DataError:  # Perhaps a download that was cut off.
        return True
    return any(is_audio_name(name) or name.lower().endswith(".npy") for name in names)


def name_of(key: str) -> str:
    """What stays of a key whichever folder above its file was packed."""
    return key.rpartition("/")[2]


def check_is_copy(path: str, names: Collection[str], kind: str) -> None:
    """Refuse a set or shard below loose files, unless it was packed from them."""
    for key in _keys_in(path):
        if name_of(key) not in names:
            raise ShardtoolError(
                f"these shards hold samples that the files around them lack, such as {key}",
                path=path,
                remedy=f"say which to read with --from {kind} or --from shards",
            )


def _keys_in(path: str) -> Iterator[str]:
    """With no index, the first of a shard stands for the rest, which are slow to find."""
    for shard in shards.read_folder(path, Settings()) if index.is_set(path) else [Shard(path)]:
        if isinstance(shard, Shard):
            samples: Iterable[Sample] = (s for s in shard.items() if isinstance(s, Sample))
            yield from (sample.key for sample in islice(samples, None if shard.entry else 1))
