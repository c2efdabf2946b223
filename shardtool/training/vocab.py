"""Symbol tables: made from transcripts, read from files, and turning text into labels."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Self

from .. import storage
from ..base import limits
from ..base.errors import DataError, UsageError
from ..base.report import Note
from ..base.text import read_lines
from ..dataset import Dataset
from ..folding import fold

BLANK, UNKNOWN, SPACE, ENDS = "<blank>", "<unk>", "<space>", "<sos/eos>"

_TAG = re.compile(r"(\[[^\s\[\]]+\]|<[^\s<>]+>|\{[^\s{}]+\})")
"""A sound that is not speech, such as `[noise]`."""
_WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"
_DISAMBIGUATOR = re.compile(r"#\d+")
"""Kaldi and k2 end their tables with these, and no text holds them."""
_LARGEST_ID = 2**31 - 1
_PADDLE_END = "<eos>"
_MARKS = (BLANK, ENDS, _PADDLE_END)
"""What a model uses to mark gaps and ends. No text may stand for them."""
_CONVENTIONS: dict[str | None, tuple[str, list[str], list[str]]] = {
    None: (SPACE, [BLANK, UNKNOWN], [ENDS]),
    "wenet": (_WORD_START, [BLANK, UNKNOWN, ENDS], []),
    "paddle": (SPACE, [BLANK, UNKNOWN], [_PADDLE_END]),
}
"""How a toolkit's table spells a space, and its special symbols before and after the rest."""


class Vocabulary:
    """Symbols and their ids. Calling it with a text gives the labels.

    Text is split into `words` or into characters; by default as the symbols suggest.
    """

    def __init__(self, ids: Mapping[str, int], *, words: bool | None = None) -> None:
        self.ids = dict(ids)
        if not self.ids or not all(0 <= number <= _LARGEST_ID for number in self.ids.values()):
            raise UsageError(f"a symbol table needs symbols, with ids from 0 to {_LARGEST_ID}")
        self.words = _holds_words(self.ids) if words is None else words
        self._symbols = {number: symbol for symbol, number in self.ids.items()}
        for symbol, number in self.ids.items():
            if (other := self._symbols[number]) != symbol:
                raise UsageError(
                    f"the symbols {symbol!r} and {other!r} both have the id {number}",
                    remedy="give each its own; to merge symbols, give Tokenize a function",
                )
        self._spoken = {s: n for s, n in self.ids.items() if s not in _MARKS}
        self._unknown = _id_of(self.ids, UNKNOWN, "[unk]")
        # The bar parts words in wav2vec 2.0's tables, which have no <blank>; in ours it is a bar.
        bar = [] if BLANK in self.ids else ["|"]
        if (space := _id_of(self.ids, SPACE, " ", _WORD_START, *bar)) is not None:
            self._spoken[" "] = space

    @classmethod
    def read(
        cls, path: str | os.PathLike[str], *, words: bool | None = None, encoding: str | None = None
    ) -> Self:
        """From lines of `SYMBOL ID`, or of a symbol each, which are numbered from 0."""
        path = os.fspath(path)
        data = io.BytesIO(storage.read_all(path, limits.TEXT_BYTES))
        ids: dict[str, int] = {}
        columns = 0
        for number, line in read_lines(data.read, path, encoding):
            symbol, *rest = line.split()
            columns = columns or 1 + len(rest)
            if columns == 1 and number != len(ids) + 1:
                raise DataError(
                    "the line is blank, so the ids of the symbols after it are in doubt",
                    path=path,
                    line=len(ids) + 1,
                    remedy=f"write {SPACE} if it stands for a space, or else remove it",
                )
            if len(rest) != columns - 1 or (rest and not re.fullmatch(r"\d{1,9}", " ".join(rest))):
                cause = "expected a symbol and its id on each line, or on each a symbol alone"
                raise DataError(cause, path=path, line=number)
            if symbol in ids:
                raise DataError(f"the symbol {symbol!r} is listed twice", path=path, line=number)
            ids[symbol] = int(rest[0]) if rest else len(ids)
        if not ids:
            raise DataError("the symbol table is empty", path=path)
        if _are_counts(list(ids.values())):
            raise DataError(
                "the numbers look like counts, as in fairseq's dictionaries, and not like ids",
                path=path,
                remedy="give Tokenize a dict from each symbol to the id that your model has for it",
            )
        try:
            return cls(ids, words=words)
        except UsageError as error:
            raise error.at(path=path) from None

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        *,
        words: bool = False,
        min_count: int = 1,
        toolkit: str | None = None,
    ) -> Self:
        """The symbols of a dataset's transcripts in code point order, amid the special ones.

        With a `toolkit`, "wenet" or "paddle", they are the symbols that its tokenizer looks up.
        """
        if toolkit not in _CONVENTIONS:
            raise UsageError(f"unknown toolkit {toolkit!r}", remedy="use wenet or paddle")
        space, first, last = _CONVENTIONS[toolkit]
        counts = Counter[str]()
        report, texts = dataset.new_report(), dataset.with_settings(needs_time_axis=False)
        for key, text in texts.map(
            attrgetter("key", "text"), content=False, report=report, unmixed=True
        ):
            if text is None:
                report.notes.add(Note("sample(s) without a transcript", key))
            elif toolkit is None:
                counts.update(text.split() if words else _characters(text))
            else:  # These keep no tag whole, and know no white space but the space.
                counts.update(text.split() if words else " ".join(text.split()))
                if re.search(r"[^\S ]|  " if words else r"[^\S ]", text):
                    what = f"transcript(s) with white space that {toolkit} may read as {UNKNOWN}"
                    report.notes.add(Note(what, key, matters=True))
        if not counts:
            raise DataError("no sample has a transcript", path=", ".join(dataset.sources))
        if " " in counts:
            counts[space] += counts.pop(" ")
        found = {symbol for symbol, count in counts.items() if count >= min_count}
        symbols = [*first, *sorted(found - {UNKNOWN, *_MARKS}), *last]
        return cls({symbol: number for number, symbol in enumerate(symbols)}, words=words)

    def __len__(self) -> int:
        """The outputs that a model needs: one more than the largest id."""
        return max(self._symbols) + 1

    def __call__(self, text: str) -> list[int]:
        spoken = self._spoken
        tokens = text.split() if self.words else _characters(text, spoken)
        if " " not in spoken:  # As in a table for Chinese, or of phones that are one letter each.
            tokens = [token for token in tokens if token != " "]
        try:
            return [spoken[token] for token in tokens]
        except KeyError as error:
            if self._unknown is None:
                raise DataError(
                    f"the symbol table has neither {error} nor {UNKNOWN}", remedy="add one of them"
                ) from None
            return [spoken.get(token, self._unknown) for token in tokens]

    def missing(self, text: str) -> tuple[int, list[str]]:
        """How many symbols the text has, and those of them that the table lacks."""
        spoken = self._spoken
        tokens = text.split() if self.words else _characters(text, spoken)
        if not (lacking := set(tokens).difference(spoken)):
            return len(tokens), []
        if " " in lacking and not _parts_words(text, spoken):
            lacking.remove(" ")
        return len(tokens), [token for token in tokens if token in lacking]

    def text(self, labels: Iterable[int]) -> str:
        """The reverse of calling it. Padding is left out."""
        numbers = [int(label) for label in labels if label >= 0]
        if self.words:
            return " ".join(self._symbols[number] for number in numbers)
        space = self._spoken.get(" ")
        return "".join(" " if number == space else self._symbols[number] for number in numbers)

    def lines(self) -> Iterator[bytes]:
        return (f"{symbol} {number}".encode() for symbol, number in self.ids.items())


def _characters(text: str, known: Mapping[str, int] | None = None) -> Sequence[str]:
    """A run of white space is one space. A tag stays whole, unless it is not among the `known`."""
    text = " ".join(text.split())
    if "[" not in text and "<" not in text and "{" not in text:
        return text
    tokens: list[str] = []
    for place, part in enumerate(_TAG.split(text)):
        tokens += [part] if place % 2 and (known is None or part in known) else part
    return tokens


def _parts_words(text: str, symbols: Mapping[str, int]) -> bool:
    """Whether its spaces tell something, unlike those between single symbols or in Chinese."""
    words = (word for word in text.split() if len(word) > 1 and word not in symbols)
    # Folding removes the spaces beside scripts that are written without any.
    return " " in fold(" ".join("".join(filter(str.isalnum, word)) for word in words))


def _are_counts(numbers: list[int]) -> bool:
    """Counts are listed commonest first, or lie far apart. Ids leave few numbers unused."""
    if sorted(numbers) == list(range(len(numbers))):
        return False
    never_rise = len(numbers) > 1 and all(a >= b for a, b in pairwise(numbers))
    return never_rise or max(numbers) > 2 * len(numbers) + 10


def _id_of(ids: Mapping[str, int], *names: str) -> int | None:
    """Of the first of `names` that is in the table, in lower or in upper case."""
    return next((ids[s] for name in names for s in (name, name.upper()) if s in ids), None)


def _holds_words(ids: Mapping[str, int]) -> bool:
    long = [s for s in ids if len(s) > 1 and not (_TAG.fullmatch(s) or _DISAMBIGUATOR.fullmatch(s))]
    if any(symbol.startswith(_WORD_START) for symbol in long):
        raise UsageError(
            "the table holds word pieces, which only their own model can find in a text",
            remedy="give Tokenize that model's function from text to ids",
        )
    return bool(long) and _id_of(ids, SPACE, " ") is None
