"""Word and character error rates, and whether they show that a model fits the speech."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..base.errors import ShardtoolError, import_extra
from ..core.meta import language_in
from ..core.sample import Sample
from ..folding import fold, words

_levenshtein = import_extra("rapidfuzz.distance.Levenshtein", "asr", "scoring transcripts")
POOR_CER = 0.3
POOR_CONFIDENCE = 0.87
"""On other languages, the default model had a CER of at least 0.3 and a confidence of at most
0.86. On English it seldom did, even under noise."""

_POOR_SHARE = 0.75
_ENOUGH_MIDWAY, _ENOUGH_AT_END = 20, 3
_LEAST_SHARE = 0.1
"""Of all samples. A smaller group is more likely a few bad transcripts than part of the corpus."""

_Group = tuple[str | None, str]
"""The language that the metadata names, and the script of the transcript if there is one."""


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


def differ_in_numerals(text: str, hypothesis: str) -> bool:
    """Whisper writes `42` for `forty two`, so that the error rate says little about its fit."""
    return any(map(str.isdigit, hypothesis)) and not any(map(str.isdigit, text))


class Fit:
    """Refuses when most samples of one language or script are recognised poorly.

    The scores and text of a model that does not fit are worth nothing. Counts run from the start,
    so a stretch of wrong transcripts in a sound corpus stops nothing.
    """

    def __init__(self) -> None:
        self._judged = Counter[_Group]()
        self._poor = Counter[_Group]()
        self._examples: dict[_Group, str] = {}

    def add(self, sample: Sample, cer: float | None, confidence: float | None) -> None:
        """Judged by its transcript, or else by the confidence in the text that was filled in."""
        if cer is not None:
            script, is_poor = _script(sample.text or ""), cer >= POOR_CER
            example = f"{sample.key} has a CER of {cer:.0%}"
            if not script:
                return
        elif confidence is not None:
            script, is_poor = "", confidence < POOR_CONFIDENCE
            example = f"on {sample.key} its confidence is {confidence:.0%}"
        else:
            return
        self._judged[group := (language_in(sample.meta), script)] += 1
        if is_poor:
            self._poor[group] += 1
            self._examples.setdefault(group, example)
            self._check(group, _ENOUGH_MIDWAY)

    def finish(self) -> None:
        for group in self._judged:
            self._check(group, _ENOUGH_AT_END)

    def _check(self, group: _Group, enough: int) -> None:
        judged, poor = self._judged[group], self._poor[group]
        if poor < _POOR_SHARE * judged or judged < max(enough, _LEAST_SHARE * self._judged.total()):
            return
        language, script = group
        which = f" in the language {language!r:.40}" if language else ""
        which += f" in {script} script" if script not in ("", "LATIN") else ""
        what = "text, or the text belongs to other audio" if script else "speech"
        raise ShardtoolError(
            f"the model does not fit the {what}: {poor:,} of {judged:,} samples{which} are "
            f"recognised poorly ({self._examples[group]})",
            remedy="use a --model or --server for that language, or go on with --allow-misfit",
        )


def _script(text: str) -> str:
    """As Unicode names it, of most of the letters. Empty if there is no letter."""
    scripts = Counter(unicodedata.name(c, "?").partition(" ")[0] for c in text if c.isalpha())
    return max(scripts, key=scripts.__getitem__, default="")
