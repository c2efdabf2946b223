"""A sample's speaker and language, by whichever names its metadata has for them."""

from typing import Any
from unicodedata import normalize

import msgspec

SPEAKER_KEYS = ("speaker", "speaker_id", "spk", "spk_id", "client_id", "speaker_name")
"""The earliest of these that has a value is taken."""

TEXT_KEYS = ("normalized_text", "transcription", "transcript", "text", "sentence", "txt", "wrd")

_LANGUAGE_KEYS = ("lang", "language", "locale")
"""NeMo's, Lhotse's and Common Voice's."""


def speaker_in(meta: dict[str, Any] | None) -> Any:
    """A name, or a number as it is stored; None if there is none."""
    if meta:
        for name in SPEAKER_KEYS:
            speaker = meta.get(name)
            if (speaker := _tidied(speaker) if type(speaker) is str else speaker) is not None:
                return speaker
    return None


def take_speaker(meta: dict[str, Any], name: str) -> None:
    """Move a value to `speaker`. Another of that name is kept as `original_speaker`."""
    speaker = meta.pop(name, None)
    if meta.get("speaker") not in (None, "", speaker):
        meta["original_speaker"] = meta["speaker"]
    meta["speaker"] = None if speaker == "" else speaker


def as_text(value: Any) -> str | None:
    """So that speaker 19 of one table is the "19 " or 19.0 of another. A blank is no value."""
    if value is None or isinstance(value, str):
        return _tidied(value or "")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return msgspec.json.encode(value).decode()


def _tidied(name: str) -> str | None:
    name = name.strip() if name.isascii() else normalize("NFC", name.strip("\ufeff\u200b").strip())
    return name or None


def language_in(meta: dict[str, Any] | None) -> str | None:
    values = map((meta or {}).get, _LANGUAGE_KEYS)
    return next((value for value in values if value and isinstance(value, str)), None)
