"""What a run has to tell besides its results: counts, notes and problems."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

import msgspec

from .errors import DataError
from .tasks import R

_EXAMPLES = 3


class Note(msgspec.Struct, gc=False):
    what: str
    """The kind, worded to follow a count: `file(s) ignored`."""
    example: str | None = None
    """None for a remark, which is told once and not counted."""
    matters: bool = False
    """Whether it tells of data that was left out or altered, so that -q does not hide it."""
    code: str | None = None
    """Names its kind for programs, as the words may change."""


class Notes:
    """Counted by kind."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        self._examples: dict[str, list[str]] = {}
        self._kinds: dict[str, Note] = {}

    def add(self, *notes: Note) -> None:
        for note in notes:
            self.counts[note.what] += 1
            self._kinds[note.what] = note
            examples = self._examples.setdefault(note.what, [])
            if note.example is not None and len(examples) < _EXAMPLES:
                examples.append(note.example)

    def __iter__(self) -> Iterator[str]:
        """A line for each kind."""
        return map(self._line, self._kinds)

    def shown(self, quiet: bool) -> list[str]:
        """The lines, or if `quiet` those that matter."""
        return [self._line(what) for what, note in self._kinds.items() if note.matters or not quiet]

    def take(self, code: str) -> str | None:
        """Remove one kind, and return its line."""
        what = next((what for what, note in self._kinds.items() if note.code == code), None)
        return None if what is None else self._line(self._kinds.pop(what).what)

    def _line(self, what: str) -> str:
        count, examples = self.counts[what], self._examples[what]
        more = ", ..." if count > len(examples) else ""
        return f"{counted(count, what)}: {', '.join(examples)}{more}" if examples else what


class Seen(msgspec.Struct):
    """What stages have met, sent along with the samples to be summed."""

    samples: int = 0
    """Selected or not."""
    left_out: int = 0
    """By a condition."""
    open_shards: int = 0
    is_cut_short: bool = False
    """Whether a limit ended the pass."""
    chosen_splits: set[str | None] = set()
    # Of the names that the options give:
    names: set[str] = set()
    splits: set[str | None] = set()
    kept: set[str] = set()
    excluded: set[str] = set()
    arrays: set[str] = set()

    def add(self, other: "Seen") -> None:
        for name, more in zip(self.__struct_fields__, msgspec.structs.astuple(other), strict=True):
            if more and isinstance(more, set):
                getattr(self, name).update(more)
            elif more:
                setattr(self, name, getattr(self, name) + more)


EVENTS = (Seen, Note, DataError)
"""What passes through the stages in the company of samples."""


class Report:
    def __init__(self, skip_bad: bool = False) -> None:
        self.skip_bad = skip_bad
        self.notes = Notes()
        self.problems: list[DataError] = []
        self.seen = Seen()
        self.on_seen: Callable[[Seen], None] | None = None
        """May stop the pass, before the samples that were seen are given."""

    def take(self, items: Iterable[Any]) -> Iterator[Any]:
        """The items that are results."""
        for kind, run in groupby(items, type):
            if not issubclass(kind, EVENTS):
                yield from run
                continue
            for event in run:
                if isinstance(event, DataError):
                    self.reject(event)
                elif isinstance(event, Note):
                    self.notes.add(event)
                else:
                    self.seen.add(event)
                    if self.on_seen:
                        self.on_seen(self.seen)

    def reject(self, problem: DataError) -> None:
        """Raise, or under `skip_bad` carry on."""
        if not self.skip_bad:
            raise problem
        self.problems.append(problem.with_traceback(None))

    def refuse_all_bad(self) -> None:
        """For when a job has given nothing: skipping every sample is no success."""
        if self.problems and not self.seen.left_out:
            raise DataError(f"no samples are left: every one is bad, such as {self.problems[0]}")

    def unless_all_bad(self, results: Iterable[R]) -> Iterator[R]:
        is_empty = True
        for result in results:
            is_empty = False
            yield result
        if is_empty:
            self.refuse_all_bad()


def counted(count: int, what: str) -> str:
    """`2 files`, from `file(s)`."""
    return f"{count:,} {what.replace('(s)', '' if count == 1 else 's')}"
