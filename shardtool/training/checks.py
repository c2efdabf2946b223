"""What is harmless in one sample, and ruins training when it is true of many."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ..base.errors import UsageError
from ..base.report import Note, Report
from .batching import check_share
from .example import Step
from .steps import Tokenize

MAX_DROPPED = 0.5

_SLACK = 500
"""Unknown symbols allowed beyond the share until all is read, as a few odd texts may come first."""

Missing = tuple[int, list[str]]
"""How many symbols a text has, and those that the table lacks."""


def refuse_framing(options: Mapping[str, Any]) -> None:
    for name in sorted(options.keys() & {"frame_length", "frame_shift"}):
        raise UsageError(f"{name} has no effect on batches", remedy="give Fbank a `framing`")


class Dropped:
    """Counts the samples that steps drop, and refuses if those and the bad ones are too many."""

    def __init__(self, report: Report, max_dropped: float) -> None:
        self._report = report
        self._most = check_share("max_dropped", max_dropped)
        self._count = 0

    def add(self, key: str) -> None:
        self._count += 1
        self._report.notes.add(Note("sample(s) dropped by a step", key, matters=True))

    def check(self, kept: int) -> None:
        problems = self._report.problems
        lost = self._count + len(problems)
        if lost > self._most * (lost + kept):
            ways = [f"{self._count:,} dropped by a step"] if self._count else []
            ways += [f"{len(problems):,} bad, such as {problems[0]}"] if problems else []
            raise UsageError(
                f"only {kept:,} of {lost + kept:,} samples are left ({', and '.join(ways)})",
                remedy=f"if that is meant, raise max_dropped, which is {self._most:g}",
            )


class Unknown:
    """Counts the symbols that the table of the last `Tokenize` lacks, and refuses too many."""

    def __init__(self, steps: Iterable[Step]) -> None:
        tokenizers = [step for step in steps if isinstance(step, Tokenize)]
        self.vocabulary = tokenizers[-1].vocabulary if tokenizers else None
        self._most = tokenizers[-1].max_unknown if tokenizers else 1
        self._symbols = self._count = 0
        self._lacking = Counter[str]()

    def add(self, missing: Missing) -> None:
        symbols, lacking = missing
        self._symbols += symbols
        if lacking:
            self._count += len(lacking)
            self._lacking.update(lacking)

    def check(self, *, is_complete: bool = True) -> None:
        if self._count > self._most * self._symbols + (0 if is_complete else _SLACK):
            commonest = ", ".join(f"{symbol!r:.40}" for symbol, _ in self._lacking.most_common(5))
            raise UsageError(
                f"the symbol table lacks {self._count / self._symbols:.1%} of the symbols in the "
                f"transcripts, most often {commonest}",
                remedy="make a table with `shardtool vocab`, change the text in an earlier step "
                f"that has an `outline`, or raise Tokenize's max_unknown, which is {self._most:g}",
            )
