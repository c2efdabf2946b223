"""Splits by a seeded hash, so that a sample keeps its own when the corpus grows."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate

from ..errors import DataError, UsageError
from ..manifest.order import chance
from ..manifest.select import column
from ..manifest.speaker import as_text
from ..sample import Sample
from .plan import is_name


def parse_shares(shares: str | Mapping[str, float]) -> dict[str, float]:
    """`train=98,dev=2`. The shares need not add up to anything."""
    wrong = UsageError(f"cannot split by {shares!r}", remedy="write it like train=98,dev=1,test=1")
    if isinstance(shares, str):
        pairs = [part.partition("=")[::2] for part in shares.split(",")]
    else:
        pairs = [(name, str(share)) for name, share in shares.items()]
    try:
        parsed = {name.strip(): float(share.rstrip("% ")) for name, share in pairs}
    except ValueError:
        raise wrong from None
    is_sound = all(is_name(name) and 0 < share < 1e100 for name, share in parsed.items())
    if not (parsed and is_sound and len(parsed) == len(pairs)):
        raise wrong
    return parsed


def assign(
    samples: Iterable[Sample],
    shares: dict[str, float],
    by: str | None,
    seed: int,
    resplit: bool,
    reject: Callable[[DataError], None],
) -> Iterator[Sample]:
    """Samples with the same value of the column `by` stay together."""
    names = sorted(shares)  # So that the order in which they were written does not matter.
    bounds = list(accumulate(shares[name] for name in names))
    for sample in samples:
        if sample.split is not None and not resplit:
            cause = f"the source has splits already, such as {sample.split}"
            raise UsageError(cause, remedy="add --resplit to discard them")
        group = as_text(column(sample, by)) if by else sample.key
        if group is None:
            reject(sample.locate(DataError(f"the sample has no {by} to split by")))
            continue
        place = bisect_right(bounds, chance("split", seed, group) * bounds[-1])
        sample.split = names[min(place, len(names) - 1)]
        yield sample
