"""Who speaks in a sample, by whichever name its metadata has for that."""

from typing import Any

import msgspec

SPEAKER_KEYS = ("speaker", "speaker_id", "spk", "spk_id", "client_id", "speaker_name")
"""The earliest of these that has a value is taken."""


def speaker_in(meta: dict[str, Any] | None) -> Any:
    """As it is stored, which may be a number; None if there is none."""
    if meta:
        for name in SPEAKER_KEYS:
            if (speaker := meta.get(name)) not in (None, ""):
                return speaker
    return None


def as_text(value: Any) -> str | None:
    """So that speaker 19 of one table is speaker "19" of another. An empty cell is no value."""
    if value is None or isinstance(value, str):
        return value or None
    return msgspec.json.encode(value).decode()
