"""Splits by a seeded hash, so that a sample keeps its own when the corpus grows."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate

from ..base.errors import DataError, UsageError
from ..core.meta import as_text
from ..core.sample import Sample
from ..engine.chunk import Place, Stage
from ..sets.index import is_name
from .order import chance
from .select import column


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


class AssignSplits(Stage, dict=True):
    """Samples with the same value of the column `by` stay together."""

    shares: dict[str, float]
    by: str | None
    seed: int
    resplit: bool

    place = Place.COORDINATOR

    @cached_property
    def _bounds(self) -> tuple[list[str], list[float]]:
        names = sorted(self.shares)  # So that the order in which they were written does not matter.
        return names, list(accumulate(self.shares[name] for name in names))

    def each(self, sample: Sample) -> None:
        if sample.split is not None and not self.resplit:
            cause = f"the source has splits already, such as {sample.split}"
            raise UsageError(cause, remedy="add --resplit to discard them")
        if (group := as_text(column(sample, self.by)) if self.by else sample.key) is None:
            raise DataError(f"the sample has no {self.by} to split by")
        names, bounds = self._bounds
        place = bisect_right(bounds, chance("split", self.seed, group) * bounds[-1])
        sample.split = names[min(place, len(names) - 1)]
