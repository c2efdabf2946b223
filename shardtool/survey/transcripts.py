"""Statistics of text: lengths, rare characters, and transcripts that cannot fit their audio."""

import re
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from operator import truediv

import msgspec

from .spread import Spread, keep_extremes, percentile, spread_of

EXAMPLES = 20
"""Of each kind of oddity; the counts cover all."""

_RARE_ONE_IN = 10_000
_FEWEST_TO_JUDGE = 5
_QUOTED_CHARACTERS = 200
_SYLLABLES = "[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]"
_FEW_CHARACTERS = 128


class Outlier(msgspec.Struct):
    key: str
    characters_per_second: float
    usual: float
    """The median among transcripts in the same kind of script."""
    duration: float
    text: str

    @property
    def factor(self) -> float:
        return max(self.characters_per_second / self.usual, self.usual / self.characters_per_second)


class RareCharacter(msgspec.Struct):
    character: str
    code: str
    name: str
    count: int
    key: str
    """The first sample that has it."""


class TextStatistics(msgspec.Struct, kw_only=True):
    samples: int
    empty: int
    empty_keys: list[str]
    length: Spread
    characters_per_second: Spread | None
    outlier_count: int
    outliers: list[Outlier]
    """The farthest first."""
    characters: dict[str, int]
    rare_count: int
    rare_characters: list[RareCharacter]


class Transcripts:
    """Takes samples many at a time, and keeps 16 bytes of each."""

    def __init__(self) -> None:
        self._lengths = array("q")
        self._empty_keys: list[str] = []
        self._characters = Counter[str]()
        self._first_keys: dict[str, str] = {}
        # A Chinese character takes three times as long to say as a letter, so in a mixed corpus
        # one measure would make outliers of a whole language.
        self._letters, self._syllables = _Paces(), _Paces()

    def add(
        self, keys: Sequence[str], texts: Sequence[str], durations: Sequence[float | None]
    ) -> None:
        self._lengths.extend(map(len, texts))
        joined = "".join(texts)
        self._count_characters(joined, keys, texts)
        if joined.isascii() and all(texts) and all(durations):
            self._letters.add(keys, texts, durations)  # type: ignore[arg-type]
            return
        spoken: dict[_Paces, list[tuple[str, str, float]]] = {}
        for key, text, duration in zip(keys, texts, durations, strict=True):
            if not text and len(self._empty_keys) < EXAMPLES:
                self._empty_keys.append(key)
            elif text and duration:
                paces = self._syllables if _is_syllabic(text) else self._letters
                spoken.setdefault(paces, []).append((key, text, duration))
        for paces, rows in spoken.items():
            paces.add(*zip(*rows, strict=True))

    def result(self) -> TextStatistics | None:
        if (length := spread_of(self._lengths, whole=True)) is None:
            return None
        count, outliers = self._letters.outliers()
        more, others = self._syllables.outliers()
        rare = self._rare()
        return TextStatistics(
            samples=length.count,
            empty=self._lengths.count(0),
            empty_keys=self._empty_keys,
            length=length,
            characters_per_second=spread_of(chain(self._letters.all, self._syllables.all)),
            outlier_count=count + more,
            outliers=sorted(outliers + others, key=lambda odd: -odd.factor)[:EXAMPLES],
            characters=dict(sorted(self._characters.items(), key=lambda c: (-c[1], c[0]))),
            rare_count=len(rare),
            rare_characters=list(map(self._described, rare[:EXAMPLES])),
        )

    def _count_characters(self, joined: str, keys: Sequence[str], texts: Sequence[str]) -> None:
        if joined.isascii() and len(self._characters) < _FEW_CHARACTERS:
            # A search for each known character is several times faster than a Counter.
            known = {c: joined.count(c) for c in self._characters if c.isascii()}
            if sum(known.values()) == len(joined):
                self._characters.update(known)
                return
        self._characters.update(joined)
        if new := self._characters.keys() - self._first_keys.keys():
            for key, text in zip(keys, texts, strict=True):
                self._first_keys |= dict.fromkeys(found := new.intersection(text), key)
                new -= found
                if not new:
                    break

    def _rare(self) -> list[str]:
        """Those that look like damage first, however common they are; then the rarest."""
        counts, total = self._characters, self._characters.total()
        latin = {c for c in counts if c.isascii() and c.isalpha()}
        usual = latin if 2 * sum(counts[c] for c in latin) > total else set()
        most = max(1, total // _RARE_ONE_IN)
        rare = [c for c in counts if _is_suspect(c) or (counts[c] <= most and c not in usual)]
        return sorted(rare, key=lambda c: (not _is_suspect(c), counts[c], c))

    def _described(self, character: str) -> RareCharacter:
        name = unicodedata.name(character, "").lower()
        count, key = self._characters[character], self._first_keys[character]
        return RareCharacter(character, f"U+{ord(character):04X}", name, count, key)


class _Paces:
    """Characters per second, with the samples at either extreme."""

    def __init__(self) -> None:
        self.all = array("d")
        self._extremes: list[tuple[float, str, float, str]] = []

    def add(self, keys: Sequence[str], texts: Sequence[str], durations: Sequence[float]) -> None:
        paces = list(map(truediv, map(len, texts), durations))
        self.all.extend(paces)

        def row_at(n: int) -> tuple[float, str, float, str]:
            return paces[n], keys[n], durations[n], texts[n][:_QUOTED_CHARACTERS]

        keep_extremes(self._extremes, EXAMPLES, paces, row_at)

    def outliers(self) -> tuple[int, list[Outlier]]:
        """Those past Tukey's fences on a log scale, and off the median by over a factor of two."""
        ordered = sorted(self.all)
        self.all = array("d", ordered)
        if len(ordered) < _FEWEST_TO_JUDGE:
            return 0, []
        lower, median, upper = (percentile(ordered, rank) for rank in (25, 50, 75))
        reach = (upper / lower) ** 1.5
        low, high = min(lower / reach, median / 2), max(upper * reach, median * 2)
        count = bisect_left(ordered, low) + len(ordered) - bisect_right(ordered, high)
        return count, [
            Outlier(key, pace, median, duration, text)
            for pace, key, duration, text in self._extremes
            if not low <= pace <= high
        ]


def _is_syllabic(text: str) -> bool:
    """Whether Chinese, Japanese or Korean takes most of the time to say."""
    return not text.isascii() and 4 * len(re.findall(_SYLLABLES, text)) > len(text)


def _is_suspect(character: str) -> bool:
    """Controls, invisible or unassigned characters, and what a failed decoding leaves behind."""
    is_joiner = character in "\u200c\u200d"  # Part of the spelling in Persian and Indic scripts.
    return character == "\ufffd" or (unicodedata.category(character)[0] == "C" and not is_joiner)
