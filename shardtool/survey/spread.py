"""Percentiles and histograms, without numpy, whose import takes as long as reading an index."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import msgspec

PERCENTILES = (1, 5, 25, 50, 75, 95, 99)

_MOST_BINS = 16


class Histogram(msgspec.Struct):
    """As `numpy.histogram` gives for these edges: only the last bin includes its upper edge."""

    edges: list[float]
    counts: list[int]


class Spread(msgspec.Struct):
    count: int
    mean: float
    min: float
    max: float
    percentiles: dict[str, float]
    histogram: Histogram


def keep_extremes(
    rows: list[Any], count: int, values: list[float], row_at: Callable[[int], Any]
) -> None:
    """Keep `rows` sorted, with `count` at either end. Each row begins with its value."""
    low, high = (rows[count - 1][0], rows[count][0]) if len(rows) == 2 * count else (0.0, 0.0)
    rows += [row_at(n) for n, value in enumerate(values) if not low < value < high]
    rows.sort()
    del rows[count : max(count, len(rows) - count)]


def spread_of(
    values: Iterable[float], *, whole: bool = False, finest: float = 1e-4
) -> Spread | None:
    """None if there are no values. No bin is narrower than `finest`, or splits `whole` numbers."""
    ordered = sorted(values)
    if not ordered:
        return None
    edges = _edges(ordered, whole, finest)
    starts = [bisect_left(ordered, edge) for edge in edges[:-1]]
    return Spread(
        count=len(ordered),
        mean=math.fsum(ordered) / len(ordered),
        min=ordered[0],
        max=ordered[-1],
        percentiles={str(rank): percentile(ordered, rank) for rank in PERCENTILES},
        histogram=Histogram(edges, [b - a for a, b in pairwise([*starts, len(ordered)])]),
    )


def percentile(ordered: Sequence[float], rank: float) -> float:
    """Interpolated between neighbours, as numpy does by default."""
    place = (len(ordered) - 1) * rank / 100
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place % 1)


def _edges(ordered: Sequence[float], whole: bool, finest: float) -> list[float]:
    """Round numbers. A far tail gets one wide bin, so that it cannot flatten the rest."""
    least, most = ordered[0], ordered[-1]
    if least == most:
        return [least, most]
    quartile = ordered[(len(ordered) - 1) * 3 // 4]
    reach = least + 6 * (quartile - least)
    top = ordered[bisect_left(ordered, reach) - 1] if least < reach < most else most
    rough = max(((top - least) or (most - least)) / (_MOST_BINS - 2), 1 if whole else finest)
    digits = -math.floor(math.log10(rough))
    step = next(step for factor in (1, 2, 5, 10) if (step := factor / 10**digits) >= rough)
    numbers = range(math.floor(least / step) - 1, math.floor(top / step) + 3)
    grid = [round(number * step, digits) for number in numbers]
    last = bisect_right(grid, top) if whole or top < most else bisect_left(grid, top)
    edges = grid[bisect_right(grid, least) - 1 : last + 1]
    if most + whole > edges[-1]:
        edges.append(round((math.floor(most / step) + 1) * step, digits))
        edges[-1] = max(edges[-1], most)  # Division may have rounded down.
    return edges
