"""The sizes of a source's samples in the order of their keys, and the way back to each sample."""

import os
import struct
from array import array
from collections.abc import Callable, Iterable
from itertools import compress, islice
from math import nan
from operator import eq
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64, xxh32_intdigest

from ..base.errors import DataError
from ..core.rows import RowFile, Sorter
from ..core.sample import Sample
from ..dataset import Dataset
from ..dsp.framing import Doubles
from ..sets import catalog, index
from ..sets.catalog import COLUMNS, Catalog
from ..sets.shard import Shard
from ..storage import is_url
from .batching import Budget, Integers

Size = tuple[str, int, float]
"""A sample's key, frames and seconds."""

_ROW_PLACE = struct.Struct("<4I")  # The first columns of a catalog.
_ONCE = "give each sample once, or each source a prefix"
_PLAIN_OPTIONS = {"where", "all_splits", "skip_bad", "kind", "seed"}


class Sizes(NamedTuple):
    frames: Integers
    seconds: Doubles
    """NaN for features that come without audio."""
    keys_hash: int


def size(budget: Budget, key: str, frames: int, seconds: float | None) -> Size:
    if seconds is None and budget.max_seconds is not None:
        raise DataError(
            "the sample has no audio to count seconds of",
            key=key,
            remedy="limit the frames instead",
        )
    return key, frames, nan if seconds is None else seconds


def gather(found: Iterable[Size], keys: list[str] | None = None) -> tuple[Sizes, "array[int]"]:
    """By key, so that a plan depends on the samples and not on how they are stored.

    Also returns where each came in `found`, and adds their keys to `keys`.
    """
    sorter, numbered = Sorter[tuple[str, int, float, int]](), enumerate(found)
    while some := [(*each, place) for place, each in islice(numbered, 4096)]:
        sorter.extend(some)
    frames, seconds, places = array("i"), array("d"), array("I")
    in_order, digest, last = iter(sorter), xxh3_64(), ""
    while some := list(islice(in_order, 4096)):
        names, more_frames, more_seconds, more_places = zip(*some, strict=True)
        if twice := list(compress(names, map(eq, names, (last, *names)))):
            raise DataError("the key is used twice", key=twice[0], remedy=_ONCE)
        frames.extend(more_frames)
        seconds.extend(more_seconds)
        places.extend(more_places)
        digest.update(array("I", map(xxh32_intdigest, map(str.encode, names))))
        last = names[-1]
        if keys is not None:
            keys += names
    if not places:
        raise DataError("no samples are left to make batches of", remedy="loosen the filters")
    return Sizes(np.asarray(frames), np.asarray(seconds), digest.intdigest()), places


class IndexedSamples:
    """The samples of a set, read from its own rows when they are needed."""

    def __init__(self, shards: list[Shard | None]) -> None:
        self._shards = shards
        self.places = RowFile()
        """A copy of the catalog's, so that they hold if the set is appended to."""

    def sample(self, place: int) -> Sample:
        number, *row = _ROW_PLACE.unpack(self.places.read(place * _ROW_PLACE.size, _ROW_PLACE.size))
        shard = self._shards[number]
        assert shard is not None
        data = catalog.read_row(index.rows_path(*os.path.split(shard.path)), *row)
        (sample,) = shard.completed(shard.samples(data))
        assert isinstance(sample, Sample)
        return sample


def from_catalog(
    dataset: Dataset, outline: Callable[[int, int], tuple[int, float]]
) -> tuple[Sizes, IndexedSamples]:
    """Without reading a row. Raises a DataError wherever only the rows can tell.

    `outline` gives the frames and seconds of audio of some length and rate.
    """
    shards = dataset.indexed() if dataset.options.keys() <= _PLAIN_OPTIONS else []
    by_path, folders = {s.path: s for s in shards}, {os.path.dirname(s.path) for s in shards}
    if len(folders) != 1 or len(by_path) < len(shards) or is_url(folder := folders.pop()):
        raise DataError("the source is not one indexed set")
    table = Catalog(folder, index.load(folder) or index.SetIndex.of([]))
    for entry in [s.entry for s in shards if s.entry and dataset.skip_bad]:
        index.load_rows(folder, entry)  # Only the other route can pass over damaged ones.
    splits = {s.path: (s.entry and s.entry.split) or s.split for s in shards}
    if dataset.selection.unknown_split(set(splits.values())):
        raise DataError("the split is unknown")
    on_split = [c for c in dataset.selection.conditions if c.name == "split"]
    on_lengths = [c for c in dataset.selection.conditions if c.name != "split"]
    chosen = {path: s for path, s in splits.items() if all(c.holds(s) for c in on_split)}
    if len(set(chosen.values())) > 1 and not dataset.may_merge_splits:
        raise DataError("the splits may be mixed")
    paths = [f"{folder}/{name}" for name in table.shards]
    samples = IndexedSamples([by_path.get(path) for path in paths])
    is_chosen, digest = np.array([path in chosen for path in paths]), xxh3_64()
    frames, seconds = array("i"), array("d")
    for block in table.blocks():
        records = np.frombuffer(block, "<u4").reshape(-1, len(COLUMNS))
        column = dict(zip(COLUMNS, records.T, strict=True))
        kept = is_chosen.take(column["shard"], mode="clip")
        if not column["sample_rate"][kept].all():
            raise DataError("some samples have no audio")
        with np.errstate(all="ignore"):
            column["duration"] = column["num_samples"] / column["sample_rate"]
        for condition in on_lengths:
            is_known = condition.name in ("duration", *COLUMNS[-3:])
            if not is_known or (holds := condition.holds_for_each(column[condition.name])) is None:
                raise DataError("the condition needs the rows")
            kept &= holds
        audio = column["sample_rate"][kept].astype(np.uint64) << 32 | column["num_samples"][kept]
        distinct, which = np.unique(audio, return_inverse=True)
        pairs = (outline(each & 0xFFFFFFFF, each >> 32) for each in distinct.tolist())
        outlines = np.fromiter(pairs, "i,d", len(distinct))
        frames.frombytes(outlines["f0"][which].tobytes())
        seconds.frombytes(outlines["f1"][which].tobytes())
        digest.update(column["key_hash"][kept].astype("I").tobytes())
        samples.places.append(records[kept, :4].tobytes())
        samples.places.spill()
    if not frames:
        raise DataError("no sample is chosen")
    return Sizes(np.asarray(frames), np.asarray(seconds), digest.intdigest()), samples
