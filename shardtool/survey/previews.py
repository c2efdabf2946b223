"""Which samples a report shows, the outliers and others at random, and how it shows each."""

import heapq
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import zip_longest
from typing import Any

import msgspec

from ..audio.convert import Conversion, convert
from ..base.errors import DataError, encodable
from ..core.meta import as_text, speaker_in
from ..core.probe import plain
from ..core.sample import Sample, from_json, to_json
from ..core.waves import within
from ..dataset import Dataset
from ..stages.order import chance
from ..verify.finding import Finding
from .numbers import Extreme, Numbers
from .sketch import png, sketch, stretched, thinned
from .stats import Statistics

_ODD_OF_A_KIND = 20
CLIP_SECONDS = 30
TEXT_CHARACTERS = 2000

_META_KEYS = 20
_META_CHARACTERS = 200
_COLUMNS, _ROWS = 360, 64


def oddities(statistics: Statistics, findings: list[Finding]) -> dict[str, list[str]]:
    """Why each outlier is one, by key. The worst of every kind come first."""
    errors = [(f.key, "error") for f in findings if f.key and f.severity == "error"]
    warnings = [(f.key, f.code or "warning") for f in findings if f.key and f.severity != "error"]
    kinds = [errors, [(key, code.replace("-", " ")) for key, code in warnings]]
    if statistics.duration and statistics.duration.min < statistics.duration.max:
        count = _at_each_end(statistics.samples)
        kinds.append([(clip.key, "shortest") for clip in statistics.shortest[:count]])
        kinds.append([(clip.key, "longest") for clip in statistics.longest[:count]])
    if text := statistics.text:
        for reason, is_fast in (("text too long", True), ("text too short", False)):
            odd = (o for o in text.outliers if (o.characters_per_second > o.usual) == is_fast)
            kinds.append([(outlier.key, reason) for outlier in odd])
        kinds.append([(key, "empty transcript") for key in text.empty_keys])
        kinds.append([(rare.key, f"rare {rare.code}") for rare in text.rare_characters[:5]])
    for name, numbers in statistics.shown_numbers().items():
        for end, found in extremes(numbers).items():
            kinds.append([(e.key, f"{end} {bounded(name, _META_CHARACTERS)}") for e in found])
    reasons: dict[str, list[str]] = {}
    for turn in zip_longest(*(kind[:_ODD_OF_A_KIND] for kind in kinds)):
        for key, reason in filter(None, turn):
            reasons[key] = list(dict.fromkeys([*reasons.get(key, ()), reason]))
    return reasons


def extremes(numbers: Numbers) -> dict[str, list[Extreme]]:
    """Those worth hearing. Where most samples share a value, such as no clipping, it is not."""
    count, median = _at_each_end(numbers.count), numbers.percentiles["50"]
    return {
        "lowest": [low for low in numbers.lowest[:count] if low.value < median],
        "highest": [high for high in numbers.highest[:count] if high.value > median],
    }


def _at_each_end(samples: int) -> int:
    return min(max(samples // 100, 1), 3)


def choose(dataset: Dataset, odd: Iterable[str], count: int, total: int) -> list[bytes]:
    """Outliers and others in turn, so that a full page has some of both."""
    places = {key: place for place, key in enumerate(odd)}
    # Workers send only what has a chance; too few fall below this once in 10^12 runs.
    likely = (2 * count + len(places) + 60) / max(total, 1)
    outliers: dict[str, bytes] = {}

    def others() -> Iterator[tuple[float, bytes]]:
        candidate = partial(_candidate, frozenset(places), dataset.seed, likely)
        for draw, key, row in filter(None, dataset.map(candidate, content=False)):
            if key in places:
                outliers.setdefault(key, row)
            else:
                yield draw, row

    drawn = [row for _, row in heapq.nsmallest(count + 1, others())][:count]
    ordered = [outliers[key] for key in places if key in outliers]
    return [row for pair in zip_longest(ordered, drawn) for row in pair if row]


def _candidate(
    wanted: frozenset[str], seed: int, likely: float, sample: Sample
) -> tuple[float, str, bytes] | None:
    draw = chance("report", seed, sample.key)
    if draw >= likely and sample.key not in wanted:
        return None
    return draw, sample.key, to_json(sample)


class Preview(msgspec.Struct, omit_defaults=True, kw_only=True):
    key: str
    reasons: list[str] = []
    """Why it is an outlier."""
    duration: float | None = None
    pace: float | None = None
    frames: int | None = None
    text: str | None = None
    split: str | None = None
    speaker: str | None = None
    meta: list[tuple[str, str]] = []
    sample_rate: int | None = None
    channels: int | None = None
    codec: str | None = None
    mp3: bytes | None = None
    png: bytes | None = None
    error: str | None = None


def preview(reasons: dict[str, list[str]], row: bytes) -> Preview:
    sample = from_json(row)
    meta = [(name, text) for name, value in (sample.meta or {}).items() if (text := as_text(value))]
    shown = Preview(
        key=bounded(sample.key),
        reasons=reasons.get(sample.key, []),
        duration=sample.duration,
        pace=len(sample.text) / sample.duration if sample.text and sample.duration else None,
        frames=sample.num_frames,
        text=bounded(sample.text),
        split=bounded(sample.split),
        speaker=bounded(as_text(speaker_in(sample.meta)), _META_CHARACTERS),
        meta=bounded(meta[:_META_KEYS], _META_CHARACTERS),
        sample_rate=sample.sample_rate,
        channels=sample.channels,
    )
    try:
        if (name := sample.audio_field) and sample.num_samples and sample.sample_rate:
            shown.codec = sample.fields[name].codec
            length = min(sample.num_samples, CLIP_SECONDS * sample.sample_rate)
            content = plain(name, sample.fields[name])
            content.check()  # A part is read past the hash.
            clip = msgspec.structs.replace(content, span=within(content, 0, length))
            # Every browser plays MP3.
            compact = Conversion(16000 if sample.sample_rate <= 16000 else 24000, True, "mp3")
            converted = convert(clip.source(), compact, clip.span, clip.channel)
            decibels = sketch("", clip, length, _COLUMNS).decibels
            assert decibels is not None
            shown.mp3, shown.png = converted[1], png(decibels, _ROWS)
        elif name := sample.features_field:
            _, values = thinned(name, sample.fields[name], 2 * _ROWS, _COLUMNS)
            shown.png = png(stretched(values), _ROWS) if values.size else None
    except DataError as error:
        shown.error = bounded(error.cause)
    return shown


def bounded(value: Any, most: int = TEXT_CHARACTERS) -> Any:
    """Plain data with no string longer than `most`, and none that UTF-8 cannot hold."""
    match value:
        case str():
            return encodable(value if len(value) <= most else value[: most - 1] + "…")
        case list() | tuple():
            return [bounded(item, most) for item in value]
        case dict():
            return {name: bounded(item, most) for name, item in value.items()}
    return value
