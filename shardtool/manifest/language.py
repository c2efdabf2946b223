"""A sample's language, by whichever name its metadata has for that."""

from typing import Any

_KEYS = ("lang", "language", "locale")
"""NeMo's, Lhotse's and Common Voice's."""


def language_in(meta: dict[str, Any] | None) -> str | None:
    values = map((meta or {}).get, _KEYS)
    return next((value for value in values if value and isinstance(value, str)), None)
