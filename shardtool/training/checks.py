"""What is harmless in one sample, and ruins training when it is true of many."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ..base.errors import DataError, UsageError
from ..base.report import Note, Report
from .batching import check_share
from .example import Step
from .steps import Tokenize

MAX_DROPPED = 0.5

_SLACK = 500
"""Unknown symbols allowed beyond the share until all is read, as a few odd texts may come first."""

Kind = tuple[int | None, int | None]
"""The rate and width of inputs."""
Missing = tuple[int, list[str]]
"""How many symbols a text has, and those that the table lacks."""


def refuse_framing(options: Mapping[str, Any]) -> None:
    for name in sorted(options.keys() & {"frame_length", "frame_shift"}):
        raise UsageError(f"{name} has no effect on batches", remedy="give Fbank a `framing`")


class Checks:
    """Is told of each sample that is kept or dropped, and refuses what the set must not be."""

    def __init__(self, steps: Iterable[Step], report: Report, max_dropped: float) -> None:
        tokenizers = [step for step in steps if isinstance(step, Tokenize)]
        self.vocabulary = tokenizers[-1].vocabulary if tokenizers else None
        self._max_unknown = tokenizers[-1].max_unknown if tokenizers else 1
        self._max_dropped = check_share("max_dropped", max_dropped)
        self.report = report
        self.kept = self._dropped = self._symbols = self._unknown = 0
        self._lacking = Counter[str]()
        self._first: tuple[str, Kind] | None = None

    def drop(self, key: str) -> None:
        self._dropped += 1
        self.report.notes.add(Note("sample(s) dropped by a step", key, matters=True))

    def keep(self, key: str, kind: Kind, missing: Missing | None) -> None:
        """Refuses inputs that a model would take for the same thing, though they are not."""
        self._first = first_key, first = self._first or (key, kind)
        if kind != first:
            rates_differ = kind[0] and first[0] and kind[0] != first[0]
            raise DataError(
                f"its inputs are {_described(*kind)}, those of {first_key} {_described(*first)}",
                key=key,
                remedy="begin the steps with Resample" if rates_differ else "select one kind",
            )
        self.kept += 1
        if missing is not None:
            self._symbols += missing[0]
            if lacking := missing[1]:
                self._unknown += len(lacking)
                self._lacking.update(lacking)

    def check_dropped(self) -> None:
        """Refuses if the dropped samples and the bad ones together are too many."""
        problems, kept = self.report.problems, self.kept
        lost = self._dropped + len(problems)
        if lost > self._max_dropped * (lost + kept):
            ways = [f"{self._dropped:,} dropped by a step"] if self._dropped else []
            ways += [f"{len(problems):,} bad, such as {problems[0]}"] if problems else []
            raise UsageError(
                f"only {kept:,} of {lost + kept:,} samples are left ({', and '.join(ways)})",
                remedy=f"if that is meant, raise max_dropped, which is {self._max_dropped:g}",
            )

    def check_unknown(self, *, is_complete: bool = True) -> None:
        """Refuses if the table of the last `Tokenize` lacks too many symbols."""
        count, most = self._unknown, self._max_unknown
        if count > most * self._symbols + (0 if is_complete else _SLACK):
            commonest = ", ".join(f"{symbol!r:.40}" for symbol, _ in self._lacking.most_common(5))
            raise UsageError(
                f"the symbol table lacks {count / self._symbols:.1%} of the symbols in the "
                f"transcripts, most often {commonest}",
                remedy="make a table with `shardtool vocab`, change the text in an earlier step "
                f"that has an `outline`, or raise Tokenize's max_unknown, which is {most:g}",
            )


def _described(rate: int | None, width: int | None) -> str:
    if rate is None:
        return f"stored features of width {width}"
    return f"features of width {width} from {rate} Hz" if width else f"audio at {rate} Hz"
