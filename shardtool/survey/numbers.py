"""Which metadata are quantities, with the spread and the extremes of each."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from ..core.meta import SPEAKER_KEYS, TEXT_KEYS
from .spread import Spread, keep_extremes, spread_of

EXTREMES = 5

_ID_WORDS = frozenset(
    """id idx index uid uuid key hash name code label class category version speaker spk spkid
    speakerid reader utt uttid utterance chapter book session recording episode channel shard fold
    file filename path""".split()  # noqa: SIM905
)
_LARGEST = 1e15
"""A float cannot hold every digit of a longer number, so it is no quantity."""
_FIRST_CHARACTERS = frozenset("0123456789+-. ")


class Extreme(msgspec.Struct):
    key: str
    value: float


class Numbers(Spread):
    """The spread of one metadata key."""

    lowest: list[Extreme]
    highest: list[Extreme]


def numbers_in(meta: dict[str, Any], names: tuple[str, ...]) -> dict[str, float]:
    """Those of `names` whose values are numbers. NaN marks an id, such as "007"."""
    numbers = {}
    for name in _not_ids(names):
        value = meta[name]
        if type(value) is str and value[0] in _FIRST_CHARACTERS:  # Exceptions are slow.
            if value[0] == "0" and len(value) > 1 and value.isdigit():
                numbers[name] = math.nan
                continue
            try:
                value = None if "_" in value else float(value)  # Python reads 19_198 as 19198.
            except ValueError:
                continue
        if (type(value) is float or type(value) is int) and -_LARGEST < value < _LARGEST:
            numbers[name] = value
    return numbers


@lru_cache(maxsize=256)
def _not_ids(names: tuple[str, ...]) -> tuple[str, ...]:
    """By the last word, so `speakerId` is an id and `speaker_age` is not."""

    def is_id(name: str) -> bool:
        words = re.findall("[A-Z]?[a-z]+|[A-Z]+", name) or [""]
        return words[-1].lower() in _ID_WORDS or name in SPEAKER_KEYS or name in TEXT_KEYS

    return tuple(name for name in names if not is_id(name))


class NumberColumns:
    """Takes samples many at a time, and keeps 8 bytes of each number."""

    def __init__(self) -> None:
        self._values = defaultdict[str, "array[float]"](lambda: array("d"))
        self._extremes = defaultdict[str, list[tuple[float, str]]](list)

    def add(self, keys: Sequence[str], rows: Sequence[dict[str, float] | None]) -> None:
        columns = defaultdict[str, tuple[list[str], list[float]]](lambda: ([], []))
        for key, row in zip(keys, rows, strict=True) if any(rows) else ():
            for name, value in row.items() if row else ():
                owners, values = columns[name]
                owners.append(key)
                values.append(value)
        for name, column in columns.items():
            self._add(name, *column)

    def _add(self, name: str, keys: list[str], values: list[float]) -> None:
        self._values[name].extend(values)
        keep_extremes(self._extremes[name], EXTREMES, values, lambda n: (values[n], keys[n]))

    def result(self, present: Mapping[Any, int]) -> dict[str, Numbers]:
        """Of the keys where most values are numbers. `present` counts the values of any kind."""
        found = {}
        for name, values in self._values.items():
            if 2 * len(values) <= present[name] or any(map(math.isnan, values)):
                continue
            finest = max(max(values), -min(values), 1) * 1e-9
            spread = spread_of(values, whole=all(map(float.is_integer, values)), finest=finest)
            assert spread is not None
            ends = [Extreme(key, float(value)) for value, key in self._extremes[name]]
            lowest, highest = ends[:EXTREMES], ends[::-1][:EXTREMES]
            found[name] = Numbers(**msgspec.structs.asdict(spread), lowest=lowest, highest=highest)
        return found
