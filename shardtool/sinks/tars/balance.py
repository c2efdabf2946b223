"""Exactly so many shards, even in count and in duration, for trainers that give them to ranks."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator

from ...base.errors import DataError
from ...base.report import counted
from ...core.rows import RowFile
from ...core.sample import Sample, from_json, to_json
from ...stages.order import seconds

_EVEN_ENOUGH = 0.001
_USUAL_RANKS = 8


def by_number(
    samples: Iterable[Sample], count: int | None, max_count: int
) -> Iterator[list[Sample]]:
    """`count` shards, or as many as suit NeMo and `max_count`. Each keeps its samples' order."""
    rows = RowFile()
    lengths: list[float] = []
    splits: dict[str | None, list[int]] = {}
    for sample in samples:
        splits.setdefault(sample.split, []).append(len(rows))
        lengths.append(seconds(sample))
        rows.append(to_json(sample))
    is_for_nemo, count = count is None, count or _for_ranks(len(rows), max_count)
    if rows and not len(splits) <= count <= len(rows):
        cause = f"{len(rows)} samples in {counted(len(splits), 'split(s)')} cannot fill "
        cause += f"exactly {counted(count, 'shard(s)')}"
        raise DataError(cause, remedy="change --shards")
    shares = _apportion(count, [len(places) for places in splits.values()]) if rows else []
    for places, share in zip(splits.values(), shares, strict=True):
        groups = distribute(places, lengths, share)
        for group in _spread(groups) if is_for_nemo else groups:
            yield [from_json(rows[place]) for place in sorted(group)]


def _for_ranks(samples: int, max_count: int) -> int:
    """A power of two if the samples allow, as NeMo never reads `shards % ranks` of the shards."""
    needed = -(-samples // max_count)
    count = 1 << (max(needed, _USUAL_RANKS) - 1).bit_length()
    while count > samples:
        count //= 2
    return max(count, needed)


def _spread(groups: list[list[int]]) -> list[list[int]]:
    """With the fuller ones evenly apart, as NeMo gives each rank a run of neighbouring shards."""
    count, fuller = len(groups), sum(map(len, groups)) % len(groups)
    by_size = deque(sorted(groups, key=len))
    return [
        by_size.pop() if n * fuller % count < fuller else by_size.popleft() for n in range(count)
    ]


def _apportion(count: int, sizes: list[int]) -> list[int]:
    """One shard for each split, and each further one where the shards are fullest."""
    shares = [1] * len(sizes)
    for _ in range(count - len(sizes)):
        shares[max(range(len(sizes)), key=lambda split: sizes[split] / shares[split])] += 1
    return shares


def distribute(places: list[int], lengths: list[float], count: int) -> list[list[int]]:
    """In each round the longest sample goes to the shortest group; swaps then close the gap."""
    groups: list[list[int]] = [[] for _ in range(count)]
    totals = [0.0] * count
    # The short round goes first, so that all the others can make up for it.
    for end in range(len(places) % count or count, len(places) + 1, count):
        longest_first = sorted(places[max(0, end - count) : end], key=lambda place: -lengths[place])
        shortest_first = sorted(range(count), key=totals.__getitem__)
        for place, group in zip(longest_first, shortest_first, strict=False):
            groups[group].append(place)
            totals[group] += lengths[place]
    for _ in range(8):
        ranked = sorted(range(count), key=totals.__getitem__)
        if totals[ranked[-1]] - totals[ranked[0]] <= _EVEN_ENOUGH * totals[ranked[-1]]:
            break
        for light, heavy in zip(ranked[: count // 2], reversed(ranked), strict=False):
            wanted = (totals[heavy] - totals[light]) / 2
            moved = _swap(groups[heavy], groups[light], lengths, wanted)
            totals[heavy] -= moved
            totals[light] += moved
    return groups


def _swap(heavy: list[int], light: list[int], lengths: list[float], wanted: float) -> float:
    """Exchange the two samples whose difference is nearest to `wanted`, and return it."""
    light.sort(key=lengths.__getitem__)
    best, pair = 0.0, None
    for ours, place in enumerate(heavy):
        near = bisect_left(light, lengths[place] - wanted, key=lengths.__getitem__)
        for theirs in range(max(0, near - 1), min(near + 1, len(light))):
            moved = lengths[place] - lengths[light[theirs]]
            if abs(moved - wanted) < abs(best - wanted):
                best, pair = moved, (ours, theirs)
    if pair is not None:
        heavy[pair[0]], light[pair[1]] = light[pair[1]], heavy[pair[0]]
    return best
