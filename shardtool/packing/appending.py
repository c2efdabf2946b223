"""What the samples that join a set must have in common with it."""

from collections.abc import Iterable, Iterator

from ..dataset import Dataset
from ..errors import UsageError
from ..notes import Note, counted
from ..sample import Sample
from ..shards.index import ShardEntry


class Precedent:
    """The set that is appended to."""

    def __init__(self, folder: str, entries: list[ShardEntry], new: Dataset) -> None:
        self._old = Dataset(folder, jobs=new.jobs, executor=new.executor)
        self._splits = {entry.split for entry in entries}
        self._first = next(iter(self._old))

    def keys(self) -> dict[str, str]:
        """Each with where it is."""
        keys = self._old.map(_key, content=False)
        return dict.fromkeys(keys, f"the set in {self._old.sources[0]}")

    def time_axes(self) -> dict[str, int]:
        fields = self._first.fields.items()
        return {n.removesuffix(".gz"): f.time_axis for n, f in fields if f.time_axis is not None}

    def admitted(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Among splits, a sample without one would be missed by whoever trains on `train`."""
        for sample in samples:
            if sample.split is None and None not in self._splits:
                names = sorted(map(str, self._splits))
                raise UsageError(
                    f"the set has the splits {', '.join(names)}, and this sample has none",
                    key=sample.key,
                    remedy=f"give --split, as in --split {names[-1]}=100",
                )
            yield sample

    def differences(self, new: Sample, entries: list[ShardEntry]) -> Iterator[Note]:
        """Of the shards that were added, whose first sample is `new`."""
        for split in sorted({entry.split for entry in entries if entry.split} - self._splits):
            yield Note("split(s) that the set did not have before", split)
        before, after = _described(self._first), _described(new)
        if before != after:
            yield Note(f"the set began with {before}, and the new samples with {after}")


def _key(sample: Sample) -> str:
    return sample.key


def _described(sample: Sample) -> str:
    fields = "+".join(sorted(sample.fields))
    if sample.sample_rate is None:
        return fields
    channels = counted(sample.channels or 0, "channel(s)")
    return f"{fields} at {sample.sample_rate} Hz in {channels}"
