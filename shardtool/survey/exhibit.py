"""One sample as the report shows it."""

from typing import Any

import msgspec

from ..audio.convert import Conversion, convert
from ..base.errors import DataError, MissingExtraError, encodable
from ..core.meta import as_text
from ..core.probe import plain
from ..core.sample import Sample
from ..core.waves import within
from .columns import speaker_of
from .sketch import sketch, thinned
from .thumbnail import png, stretched

CLIP_SECONDS = 30
TEXT_CHARACTERS = 2000

_META_KEYS = 20
_META_CHARACTERS = 200
_COLUMNS, _ROWS = 360, 64


class Exhibit(msgspec.Struct, omit_defaults=True, kw_only=True):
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


def exhibit(reasons: dict[str, list[str]], sample: Sample) -> Exhibit:
    meta = [(name, text) for name, value in (sample.meta or {}).items() if (text := as_text(value))]
    shown = Exhibit(
        key=bounded(sample.key),
        reasons=reasons.get(sample.key, []),
        duration=sample.duration,
        pace=len(sample.text) / sample.duration if sample.text and sample.duration else None,
        frames=sample.num_frames,
        text=bounded(sample.text),
        split=bounded(sample.split),
        speaker=bounded(speaker_of(sample), _META_CHARACTERS),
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
    except (DataError, MissingExtraError) as error:
        shown.error = bounded(error.cause)
    return shown


def bounded(value: Any, most: int = TEXT_CHARACTERS) -> Any:
    """Plain data with no string longer than `most`, and none that UTF-8 cannot hold."""
    match value:
        case str():
            text = value if len(value) <= most else value[: most - 1] + "…"
            return encodable(text)
        case list() | tuple():
            return [bounded(item, most) for item in value]
        case dict():
            return {name: bounded(item, most) for name, item in value.items()}
    return value
