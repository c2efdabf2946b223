"""Whether a model fits the speech. If not, its scores and its text are worth nothing."""

import unicodedata
from collections import Counter

from ..base.errors import ShardtoolError
from ..core.meta import language_in
from ..core.sample import Sample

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


class Fit:
    """Refuses when most samples of one language or script are recognised poorly.

    Counts run from the start, so a stretch of wrong transcripts in a sound corpus stops nothing.
    """

    def __init__(self) -> None:
        self._judged = Counter[_Group]()
        self._poor = Counter[_Group]()
        self._examples: dict[_Group, str] = {}

    def add_scored(self, sample: Sample, cer: float) -> None:
        if script := _script(sample.text or ""):
            example = f"{sample.key} has a CER of {cer:.0%}"
            self._add((language_in(sample.meta), script), example if cer >= POOR_CER else None)

    def add_filled(self, sample: Sample, confidence: float) -> None:
        example = f"on {sample.key} its confidence is {confidence:.0%}"
        self._add((language_in(sample.meta), ""), example if confidence < POOR_CONFIDENCE else None)

    def finish(self) -> None:
        for group in self._judged:
            self._check(group, _ENOUGH_AT_END)

    def _add(self, group: _Group, poor_example: str | None) -> None:
        self._judged[group] += 1
        if poor_example is not None:
            self._poor[group] += 1
            self._examples.setdefault(group, poor_example)
            self._check(group, _ENOUGH_MIDWAY)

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
