"""Things worth telling the user that are not problems, counted by kind."""

from collections import Counter
from collections.abc import Iterator

import msgspec

_EXAMPLES = 3


class Note(msgspec.Struct, gc=False):
    what: str
    """The kind, worded to follow a count: `file(s) ignored`."""
    example: str | None = None
    """None for a remark, which is told once and not counted."""
    matters: bool = False
    """Whether it tells of data that was left out or altered, so that -q does not hide it."""


class Notes:
    def __init__(self) -> None:
        self.counts = Counter[str]()
        self._examples: dict[str, list[str]] = {}
        self._mattering: set[str] = set()

    def add(self, note: Note) -> None:
        self.counts[note.what] += 1
        if note.matters:
            self._mattering.add(note.what)
        examples = self._examples.setdefault(note.what, [])
        if note.example is not None and len(examples) < _EXAMPLES:
            examples.append(note.example)

    def __iter__(self) -> Iterator[str]:
        """A line for each kind."""
        return map(self._line, self._examples)

    def shown(self, quiet: bool) -> list[str]:
        """The lines, or if `quiet` those that matter."""
        return [self._line(what) for what in self._examples if not quiet or what in self._mattering]

    def take(self, what: str) -> str | None:
        """Remove one kind, and return its line."""
        line = self._line(what) if self.counts[what] else None
        del self.counts[what]
        self._examples.pop(what, None)
        return line

    def _line(self, what: str) -> str:
        count, examples = self.counts[what], self._examples[what]
        more = ", ..." if count > len(examples) else ""
        return f"{counted(count, what)}: {', '.join(examples)}{more}" if examples else what


def counted(count: int, what: str) -> str:
    """`2 files`, from `file(s)`."""
    return f"{count:,} {what.replace('(s)', '' if count == 1 else 's')}"
