"""Which samples to keep: conditions on rows and metadata, and lists of keys."""

import operator
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from ..base.errors import DataError, MissingKeyError, ShardtoolError, UsageError
from ..base.report import EVENTS, Note, Seen
from ..core.meta import speaker_in
from ..core.sample import Sample
from ..engine.chunk import Chunk, Place, Stage
from ..sources.matching import spellings

NUMBERS = ("duration", "num_samples", "sample_rate", "channels", "num_frames")
COLUMNS = ("key", *NUMBERS, "text", "split")

_FEW_KEYS = 20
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
        self.expression = expression
        self.name, self._operator, operand = found.groups()
        self._words = {word.strip() for word in operand.split(",")} | {operand.strip()}
        self._numbers = {number for word in self._words if (number := _number(word)) is not None}
        if "~" in self._operator:
            try:
                self._pattern = re.compile(operand)
            except (re.error, OverflowError, RecursionError) as error:
                raise UsageError(f"bad regular expression in {expression!r}: {error}") from None
        elif self._operator in _ORDERINGS or self.name in NUMBERS:
            words = [operand] if self._operator in _ORDERINGS else operand.split(",")
            if any(_number(word) is None for word in words):
                raise UsageError(f"the condition {expression!r} needs a number")
        is_equality = self._operator in ("=", "==", "!=")
        self._named = [word.strip() for word in operand.split(",")] if is_equality else []

    def holds(self, value: Any) -> bool:
        """An absent value equals nothing, matches nothing, and is neither less nor greater."""
        if self._operator in _ORDERINGS:
            if (number := _number(value)) is None and value not in (None, ""):
                cause = f"{self.name} is {value!r:.60}, which cannot be compared with a number"
                raise DataError(cause, remedy="write it like 12.5")
            return number is not None and _ORDERINGS[self._operator](number, *self._numbers)
        values = value if isinstance(value, list) else [value]
        return any(map(self._matches, values)) != self._operator.startswith("!")

    def holds_for_each(self, numbers: Any) -> Any:
        """For an array of numbers, an array of whether it holds. None unless it is an ordering."""
        compare = _ORDERINGS.get(self._operator)
        return compare and compare(numbers, *self._numbers)

    def _matches(self, value: Any) -> bool:
        if value is None:
            return False
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if "~" in self._operator:
            return self._pattern.search(text) is not None
        is_number = type(value) in (int, float)
        return text.strip() in self._words or (is_number and value in self._numbers)

    def unknown_split(self, splits: set[str | None]) -> str | None:
        """A name or pattern that is none of these splits, and so surely a mistake."""
        if self.name != "split":
            return None
        if "~" in self._operator:
            return None if any(map(self._matches, splits)) else self._pattern.pattern
        return next((name for name in self._named if name not in splits), None)


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


class Selection:
    """Which samples to keep. Whatever it names must exist."""

    def __init__(
        self,
        where: Iterable[str] = (),
        keys: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
    ) -> None:
        self.conditions = [Condition(expression) for expression in where]
        self._kept = [] if keys is None else list(map(str, keys))
        self._excluded = list(map(str, exclude))
        self._keys = None if keys is None else _spelled_every_way(self._kept)
        self._exclude = _spelled_every_way(self._excluded)
        self.by_key = self._keys is not None or bool(self._exclude)
        self.is_partial = self.by_key or bool(self.conditions)
        self.names_splits = any(condition.name == "split" for condition in self.conditions)
        is_by_keys_alone = not (self._exclude or self.conditions)
        self.few_keys = self._keys if is_by_keys_alone and len(self._kept) <= _FEW_KEYS else None
        """The keys to look up, where that beats reading every row."""

    def described(self) -> dict[str, Any]:
        """By option. Lists can be long, so they give only their lengths."""
        lists = {"keys": self._kept, "exclude": self._excluded}
        where = [condition.expression for condition in self.conditions]
        return {"where": where or None} | {name: len(lists[name]) or None for name in lists}

    def takes_key(self, key: str, seen: Seen) -> bool:
        """Remembers that the key exists."""
        if key in self._exclude:
            seen.excluded.add(key)
        if self._keys is not None and key in self._keys:
            seen.kept.add(key)
        return (self._keys is None or key in self._keys) and key not in self._exclude

    def holds(self, sample: Sample, seen: Seen) -> bool:
        """Whether every condition holds. Remembers which of their names the sample has."""
        holds = True
        for condition in self.conditions:
            value = column(sample, condition.name)
            if value is not None or condition.name in (sample.meta or ()):
                seen.names.add(condition.name)
            holds = holds and condition.holds(value)
        return holds

    def mistake(self, seen: Seen) -> ShardtoolError | None:
        """What is wrong with the selection, if the source holds no more than has been seen."""
        for condition in self.conditions:
            if condition.name not in seen.names and condition.name not in COLUMNS:
                return UsageError(
                    f"unknown name {condition.name!r} in a condition: no sample has it",
                    remedy=f"use a key of the metadata, or one of {', '.join(COLUMNS)}",
                )
        if self._kept and not seen.kept:
            return MissingKeyError(
                "no such key" + ", nor any other that is given" * (len(self._kept) > 1),
                key=self._kept[0],
            )
        if self._excluded and not seen.excluded:
            return UsageError(
                f"no sample has any of the keys to exclude, such as {self._excluded[0]!r:.200}",
                remedy="`manifest --format keys` lists the keys",
            )
        return self.unknown_split(seen.splits)

    def unknown_split(self, splits: set[str | None]) -> UsageError | None:
        for condition in self.conditions:
            if (name := condition.unknown_split(splits)) is not None:
                known = f"the splits are {split_names(splits)}" if any(splits) else "it has none"
                return UsageError(f"the source has no split {name!r}: {known}")
        return None

    def unmatched(self, seen: Seen) -> Iterator[Note]:
        for what, entries, met in (
            ("key(s) asked for but not found", self._kept, seen.kept),
            ("key(s) to exclude not found", self._excluded, seen.excluded),
        ):
            for entry in dict.fromkeys(entries):
                if entry not in met and met.isdisjoint(spellings(entry)):
                    yield Note(what, entry, matters=True)


class ChooseKeys(Stage):
    """In every pass, as it counts the samples too."""

    selection: Selection

    @property
    def selects(self) -> bool:  # type: ignore[override]
        return self.selection.by_key

    def apply(self, chunk: Chunk) -> Chunk:
        selection = self.selection
        samples = [item for item in chunk.items if type(item) is Sample]
        seen = Seen(len(samples))
        if selection.names_splits:
            seen.splits = {sample.split for sample in samples}
        if selection.by_key:
            keyed = ((item, getattr(item, "key", None)) for item in chunk.items)  # Problems too.
            chunk.items = [
                item for item, key in keyed if key is None or selection.takes_key(key, seen)
            ]
        chunk.items.insert(0, seen)
        return chunk


class Where(Stage):
    selection: Selection
    seen: Seen = msgspec.field(default_factory=Seen)

    selects = True

    def apply(self, chunk: Chunk) -> Chunk:
        counting = Where(self.selection)  # A cluster's threads may share this stage.
        Stage.apply(counting, chunk).items.insert(0, counting.seen)
        return chunk

    def each(self, sample: Sample) -> tuple[()] | None:
        if self.selection.holds(sample, self.seen):
            return None
        self.seen.left_out += 1
        return ()


class TellSplits(Stage):
    """Each just before its first sample, so that problems before that are told first."""

    def apply(self, chunk: Chunk) -> Chunk:
        splits = [item.split if type(item) is Sample else False for item in chunk.items]
        for place in sorted(map(splits.index, set(splits) - {False}), reverse=True):
            chunk.items.insert(place, Seen(chosen_splits={chunk.items[place].split}))
        return chunk


class Limit(Stage):
    """Past the last sample it reads on only for what may still change the verdict.

    That is the rest of a shard whose end vouches for its samples, and whatever the selection names.
    """

    count: int
    selection: Selection
    rescan: bool

    place = Place.COORDINATOR
    selects = True

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        left, seen, finishes_shard = self.count, Seen(), False
        for chunk in chunks:
            items, chunk.items = chunk.items, []
            for item in items:
                if isinstance(item, Seen):
                    seen.add(item)
                    finishes_shard = finishes_shard and seen.open_shards > 0
                elif not left:
                    if not (finishes_shard and isinstance(item, DataError) and item.key is None):
                        continue
                elif not isinstance(item, EVENTS) and not (left := left - 1):
                    field = item.main_field
                    is_streamed = field and field.compression and field.flush is None
                    finishes_shard = seen.open_shards > 0 and bool(self.rescan or is_streamed)
                    chunk.items.append(Seen(is_cut_short=True))
                chunk.items.append(item)
            yield chunk
            if not (left or finishes_shard or self.selection.mistake(seen)):
                return


def split_names(splits: Iterable[str | None]) -> str:
    return ", ".join(sorted(split or "(none)" for split in splits))


def _spelled_every_way(entries: list[str]) -> frozenset[str]:
    return frozenset(key for entry in entries for key in spellings(entry))
