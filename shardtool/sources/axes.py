"""Which axis of a source's arrays is time."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from ..ahead import ahead
from ..errors import ShardtoolError
from ..field import NOT_FEATURES
from ..probe import probe, probe_wants
from ..sample import Sample, dump, load
from ..shards.shard import Shard
from ..workers import drain
from .settings import Found

_AXIS_SAMPLES = 64
_MOST_AXIS_SAMPLES = 512
_LONGEST_HOP = 0.05  # Seconds. Clips that differ by less may have equally long features.


def time_axes_of(found: Iterator[Found]) -> tuple[dict[str, int], Iterator[Found]]:
    """The time axes among a source's first samples, and the source from its start."""
    read = deque[Found]()

    def first_samples() -> Iterator[Sample]:
        for item in found:
            read.append(item)
            if isinstance(item, Shard):
                if item.entry is not None:
                    return
                yield from (sample for sample in item.items() if isinstance(sample, Sample))
            elif isinstance(item, Sample):
                yield load(dump(item)) if item.roles.arrays else item
            elif len(read) > 100 * _MOST_AXIS_SAMPLES:
                return

    first = islice(first_samples(), _MOST_AXIS_SAMPLES)
    fetched = ahead(first, lambda sample: probe_wants(sample) if sample.roles.arrays else [])
    axes = _told_by(fetched)
    return axes, chain(drain(read), found)


def _told_by(samples: Iterable[Sample]) -> dict[str, int]:
    """The time axis of each array field that the samples tell, or NOT_FEATURES.

    The time axis is the one that varies. An array that keeps its shape while the audio's length
    varies is something else, such as a speaker embedding. Past the first few, more are taken
    only while nothing has varied. They are used up.
    """
    shapes: dict[str, set[tuple[int, ...]]] = {}
    durations: dict[str, list[float]] = {}
    for count, sample in enumerate(samples, 1):
        fields = sample.fields
        if arrays := [name for name in sample.roles.arrays if fields[name].time_axis is None]:
            sample.text, sample.meta = "", {}  # Of no interest, and perhaps in another encoding.
            with suppress(ShardtoolError):  # It is reported when its turn comes.
                probe(sample)
        for name in arrays:
            if (shape := fields[name].shape) is not None:
                shapes.setdefault(name, set()).add(shape)
                durations.setdefault(name, []).extend(filter(None, [sample.duration]))
        if count >= _AXIS_SAMPLES and all(
            _axis(shapes[n], durations[n]) is not None for n in shapes
        ):
            break
    axes = {name: _axis(shapes[name], durations[name]) for name in shapes}
    return {name: axis for name, axis in axes.items() if axis is not None}


def _axis(shapes: set[tuple[int, ...]], durations: list[float]) -> int | None:
    if len(shapes) > 1:
        return 1 if len({rows for rows, _ in shapes}) == 1 else 0
    return NOT_FEATURES if durations and max(durations) - min(durations) > _LONGEST_HOP else None
