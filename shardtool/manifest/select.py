"""Which samples to keep: conditions on rows and metadata, and lists of keys."""

import operator
import re
from collections.abc import Iterable
from typing import Any

from ..errors import UsageError
from ..sample import Sample
from .speaker import speaker_in

NUMBERS = ("duration", "num_samples", "sample_rate", "channels", "num_frames")
COLUMNS = ("key", *NUMBERS, "text", "split")

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def column(sample: Sample, name: str) -> Any:
    """A row's key or else a metadata key, with dots to go deeper; None where it is absent."""
    if name in COLUMNS:
        return getattr(sample, name)
    if name == "speaker":
        return speaker_in(sample.meta)
    value: Any = sample.meta
    name = name.removeprefix("meta.")
    if value is not None and name in value:
        return value[name]
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


class Condition:
    """`NAME OP VALUE`, parsed and never evaluated as code."""

    def __init__(self, expression: str) -> None:
        found = re.fullmatch(r"\s*([^<>=!~]+?)\s*(<=|>=|==|!=|!~|[<>=~])(.*)", expression, re.S)
        if found is None:
            raise UsageError(
                f"cannot understand the condition {expression!r}",
                remedy="write it like 'duration<=8', 'speaker=a,b' or 'text~REGEX'",
            )
        self.name, self._operator, operand = found.groups()
        self._words = {word.strip() for word in operand.split(",")} | {operand.strip()}
        self._numbers = {number for word in self._words if (number := _number(word)) is not None}
        if "~" in self._operator:
            try:
                self._pattern = re.compile(operand)
            except re.error as error:
                raise UsageError(f"bad regular expression in {expression!r}: {error}") from None
        elif self._operator in _ORDERINGS or self.name in NUMBERS:
            words = [operand] if self._operator in _ORDERINGS else operand.split(",")
            if any(_number(word) is None for word in words):
                raise UsageError(f"the condition {expression!r} needs a number")

    def holds(self, value: Any) -> bool:
        """An absent value equals nothing, matches nothing, and is neither less nor greater."""
        if self._operator in _ORDERINGS:
            number = _number(value)
            return number is not None and _ORDERINGS[self._operator](number, *self._numbers)
        values = value if isinstance(value, list) else [value]
        return any(map(self._matches, values)) != self._operator.startswith("!")

    def _matches(self, value: Any) -> bool:
        if value is None:
            return False
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if "~" in self._operator:
            return self._pattern.search(text) is not None
        return text in self._words or (type(value) in (int, float) and value in self._numbers)


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


class Selection:
    def __init__(
        self, where: Iterable[str], keys: Iterable[str] | None, exclude: Iterable[str]
    ) -> None:
        self.conditions = [Condition(expression) for expression in where]
        self.keys = None if keys is None else frozenset(keys)
        self.exclude = frozenset(exclude)
        self.by_key = self.keys is not None or bool(self.exclude)
        self.is_partial = self.by_key or bool(self.conditions)

    def wants_key(self, key: str) -> bool:
        return (self.keys is None or key in self.keys) and key not in self.exclude

    def holds(self, sample: Sample, known: set[str]) -> bool:
        """Whether every condition holds. The names that the sample has are added to `known`."""
        holds = True
        for condition in self.conditions:
            if (value := column(sample, condition.name)) is not None:
                known.add(condition.name)
            holds = holds and condition.holds(value)
        return holds

    def check_names(self, known: set[str]) -> None:
        for condition in self.conditions:
            if condition.name not in known and condition.name not in COLUMNS:
                raise UsageError(
                    f"unknown name {condition.name!r} in a condition: no sample has it",
                    remedy=f"use a key of the metadata, or one of {', '.join(COLUMNS)}",
                )
