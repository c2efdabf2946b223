"""Which axis of a source's arrays is time."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import chain, islice

import msgspec

from ..base.errors import ShardtoolError
from ..base.tasks import drain
from ..core.ahead import ahead, wanted_by
from ..core.field import NOT_FEATURES
from ..core.probe import probe, set_time_axes
from ..core.sample import Sample
from ..sets.shard import Shard
from .settings import Found

_AXIS_SAMPLES = 64
_MOST_AXIS_SAMPLES = 512
_LONGEST_HOP = 0.05  # Seconds. Clips that differ by less may have equally long features.
_USUAL_WIDTHS = {13, 23, 26, 39, 40, 64, 80, 83, 100, 120, 123, 128, 257, 513, 768, 1024, 1025}


class _Array(msgspec.Struct, frozen=True):
    """One sample's array, and the length and rate of its audio."""

    shape: tuple[int, ...]
    num_samples: int | None
    rate: int | None


def with_time_axes(
    found: Iterator[Found], known: dict[str, int], is_needed: bool
) -> tuple[dict[str, int], Iterator[Found]]:
    """The time axes that a source's first samples tell, and the source with those set.

    Where they do not tell one that `is_needed`, and it is not `known` already, this asks for it.
    """
    read = deque[Found]()

    def first_samples() -> Iterator[Sample]:
        for item in found:
            read.append(item)
            if isinstance(item, Shard):
                if item.entry is not None:
                    return
                yield from (sample for sample in item.items() if isinstance(sample, Sample))
            elif isinstance(item, Sample):
                yield deepcopy(item) if item.roles.arrays else item
            elif len(read) > 100 * _MOST_AXIS_SAMPLES:
                return

    first = islice(first_samples(), _MOST_AXIS_SAMPLES)
    fetched = ahead(first, lambda s: wanted_by(s, whole=False) if s.roles.arrays else [])
    axes = dict(known)
    for name, seen in _arrays_of(fetched).items():
        if (axis := _by_variation(seen)) is None and name not in known:
            axis = _by_length(seen[0])
            if axis is None and (axis := _by_shape(seen)) is None and is_needed:
                raise _unknown(name, seen)
        if axis is not None:
            axes[name] = axis

    def with_axes(item: Found) -> Found:
        if isinstance(item, Sample):
            set_time_axes(item, axes)
        elif isinstance(item, Shard):
            item.time_axes = axes
        return item

    again = chain(drain(read), found)
    return axes, map(with_axes, again) if axes else again


def _arrays_of(samples: Iterable[Sample]) -> dict[str, list[_Array]]:
    """By field. Past the first few, samples are taken only while nothing has varied."""
    arrays: dict[str, list[_Array]] = {}
    for count, sample in enumerate(samples, 1):
        fields = sample.fields
        if names := [name for name in sample.roles.arrays if fields[name].time_axis is None]:
            sample.text, sample.meta = "", {}  # Of no interest, and perhaps in another encoding.
            with suppress(ShardtoolError):  # Reading the sample reports it.
                probe(sample)
        for name in names:
            if (shape := fields[name].shape) is not None:
                seen = _Array(shape, sample.num_samples, sample.sample_rate)
                arrays.setdefault(name, []).append(seen)
        if count % _AXIS_SAMPLES == 0 and None not in map(_by_variation, arrays.values()):
            break
    return arrays


def _by_variation(seen: list[_Array]) -> int | None:
    """The time axis is the one that varies.

    An array that keeps its shape while the audio's length varies is something else, such as a
    speaker embedding.
    """
    if len(shapes := {each.shape for each in seen}) > 1:
        return 1 if len({rows for rows, _ in shapes}) == 1 else 0
    seconds = [each.num_samples / each.rate for each in seen if each.num_samples and each.rate]
    return NOT_FEATURES if seconds and max(seconds) - min(seconds) > _LONGEST_HOP else None


def _by_length(seen: _Array) -> int | None:
    """The one axis that has as many frames as a usual hop makes of the audio."""
    shape, count, rate = seen.shape, seen.num_samples, seen.rate
    if not count or not rate:
        return None
    # By frames a second and by hops in samples, with the ways that each treats the ends.
    usual = {count * 100 // rate + ends for ends in (-2, -1, 0, 1)}
    usual |= {count * 50 // rate + ends for ends in (-1, 0, 1)}
    usual |= {count * 80 // rate + 1}
    usual |= {count // hop + ends for hop in (256, 512) for ends in (0, 1)}
    axes = [axis for axis, size in enumerate(shape) if size in usual and size > 1]
    return axes[0] if len(axes) == 1 else None


def _by_shape(seen: list[_Array]) -> int | None:
    """For a single row or column, and a lone array that is plainly frames by bins."""
    rows, columns = seen[0].shape
    if min(rows, columns) <= 1:
        return NOT_FEATURES if seen[0].num_samples and min(rows, columns) else 0
    is_plain = rows not in _USUAL_WIDTHS and (columns in _USUAL_WIDTHS or rows > columns)
    return 0 if len(seen) == 1 and is_plain else None


def _unknown(name: str, seen: list[_Array]) -> ShardtoolError:
    rows, columns = seen[0].shape
    return ShardtoolError(
        f"the arrays are all {rows} x {columns}, and nothing tells which axis is time",
        field=name,
        remedy=f"give --time-axis 0 for {rows} frames, or --time-axis 1 for {columns}",
    )
