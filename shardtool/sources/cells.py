"""What a row says about its sample: the transcript, the metadata and times."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..base.errors import DataError
from ..core.sample import Sample

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def describe(sample: Sample, text: object, meta: dict[str, Any] | None = None) -> Sample:
    """Give a sample whichever of its transcript and metadata it has."""
    if text is not None:
        if type(text) is int:
            text = str(text)
        if not isinstance(text, str) or "\0" in text:
            raise DataError(f"the transcript is not text: {text!r:.60}", key=sample.key)
        sample.set_text(text)
    if meta:
        sample.set_meta(meta)
    return sample


def known(**meta: Any) -> dict[str, Any]:
    """Metadata without the keys that have no value."""
    return {name: value for name, value in meta.items() if value not in (None, "")}


def seconds(value: Any, what: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if abs(number := float(value)) < 1e9:
            return number
    raise DataError(f"the {what} {value!r:.60} is not a number of seconds")


def channel_number(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text := str(value).strip()):
        raise DataError(f"the channel {value!r:.60} is not one number, counted from 0")
    return int(text)


def is_normalised(text: str, raw: str) -> bool:
    """Whether `text` is `raw` but for case, punctuation, and numbers or abbreviations in full."""
    if text == raw:
        return True
    words, spelt = (re.findall(r"[^\W\d_]+", each.casefold()) for each in (raw, text))
    # A number may as well be a speaker or a duration.
    if re.fullmatch(r"[\d._-]+", raw) or is_number(raw):
        return raw.isdecimal() and len(raw) == 1 and spelt == [_DIGITS[int(raw)]]
    if not spelt:
        return False
    if "".join(words) == "".join(spelt):
        return True
    if not re.search(r"[\d&%]|\w\. ", raw):
        return False
    kept, short = set(spelt), set(re.findall(r"\b(\w{1,4})\. ", raw.casefold()))
    # Chinese and Japanese put no spaces round a number that is written out.
    kept.update(word for word in words if not word.isascii() and word in text)
    return mostly(word in kept for word in words if word not in short)


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?\d+([.,]\d+)?", cell) is not None


def mostly(votes: Iterable[bool]) -> bool:
    """Whether half or more are true, as they are of none."""
    return sum(1 if vote else -1 for vote in votes) >= 0


def declare(sample: Sample, duration: Any) -> None:
    """Have a duration checked against the audio. As none is believed, a bad one does no harm."""
    if duration is not None and (name := sample.audio_field):
        with suppress(DataError):
            sample.fields[name].declared = seconds(duration, "duration")
