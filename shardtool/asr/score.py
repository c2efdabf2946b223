"""Word and character error rates."""

from collections.abc import Sequence
from typing import NamedTuple

from ..base.errors import import_extra
from ..folding import fold, words

_levenshtein = import_extra("rapidfuzz.distance.Levenshtein", "asr", "scoring transcripts")


class Errors(NamedTuple):
    edits: int = 0
    length: int = 0
    """Of the transcript."""

    @property
    def rate(self) -> float:
        """Above 1 where much was inserted. An empty transcript counts as one unit long."""
        return self.edits / max(self.length, 1)

    def plus(self, other: "Errors") -> "Errors":
        return Errors(self.edits + other.edits, self.length + other.length)


class Score(NamedTuple):
    words: Errors = Errors()
    characters: Errors = Errors()

    def plus(self, other: "Score") -> "Score":
        return Score(self.words.plus(other.words), self.characters.plus(other.characters))


def score(text: str, hypothesis: str) -> Score:
    text, hypothesis = fold(text), fold(hypothesis)
    return Score(_errors(words(text), words(hypothesis)), _errors(text, hypothesis))


def _errors(text: Sequence[str], hypothesis: Sequence[str]) -> Errors:
    return Errors(_levenshtein.distance(text, hypothesis), len(text))
