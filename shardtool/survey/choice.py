"""Which samples a report shows: the outliers, and others at random."""

import heapq
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import zip_longest

from ..core.sample import Sample, to_json
from ..dataset import Dataset
from ..stages.order import chance
from ..verify.finding import Finding
from .stats import Statistics

_ODD_OF_A_KIND = 20


def oddities(statistics: Statistics, findings: list[Finding]) -> dict[str, list[str]]:
    """Why each outlier is one, by key. The worst of every kind come first."""
    kinds = [
        [(f.key, _tag(f)) for f in findings if f.key and f.severity == severity]
        for severity in ("error", "warning")
    ]
    if statistics.duration and statistics.duration.min < statistics.duration.max:
        count = min(max(statistics.samples // 100, 1), 3)
        kinds.append([(clip.key, "shortest") for clip in statistics.shortest[:count]])
        kinds.append([(clip.key, "longest") for clip in statistics.longest[:count]])
    if text := statistics.text:
        for reason, is_fast in (("text too long", True), ("text too short", False)):
            odd = (o for o in text.outliers if (o.characters_per_second > o.usual) == is_fast)
            kinds.append([(outlier.key, reason) for outlier in odd])
        kinds.append([(key, "empty transcript") for key in text.empty_keys])
        kinds.append([(rare.key, f"rare {rare.code}") for rare in text.rare_characters[:5]])
    reasons: dict[str, list[str]] = {}
    for turn in zip_longest(*(kind[:_ODD_OF_A_KIND] for kind in kinds)):
        for key, reason in filter(None, turn):
            reasons[key] = list(dict.fromkeys([*reasons.get(key, ()), reason]))
    return reasons


def _tag(finding: Finding) -> str:
    return (
        finding.code.replace("-", " ")
        if finding.code and finding.severity == "warning"
        else finding.severity
    )


def choose(dataset: Dataset, odd: Iterable[str], count: int, total: int) -> list[bytes]:
    """Outliers and others in turn, so that a full page has some of both."""
    places = {key: place for place, key in enumerate(odd)}
    # Workers send only what has a chance; too few fall below this once in 10^12 runs.
    likely = (2 * count + len(places) + 60) / max(total, 1)
    outliers: dict[str, bytes] = {}

    def others() -> Iterator[tuple[float, bytes]]:
        candidate = partial(_candidate, frozenset(places), dataset.seed, likely)
        for luck, key, row in filter(None, dataset.map(candidate, content=False)):
            if key in places:
                outliers.setdefault(key, row)
            else:
                yield luck, row

    lucky = [row for _, row in heapq.nsmallest(count + 1, others())][:count]
    ordered = [outliers[key] for key in places if key in outliers]
    return [row for pair in zip_longest(ordered, lucky) for row in pair if row]


def _candidate(
    wanted: frozenset[str], seed: int, likely: float, sample: Sample
) -> tuple[float, str, bytes] | None:
    luck = chance("report", seed, sample.key)
    if luck >= likely and sample.key not in wanted:
        return None
    return luck, sample.key, to_json(sample)
