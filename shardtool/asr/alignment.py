"""Where the sentences of a text are, given the words that a model heard and their times.

Words are aligned with words, and not with frames, so memory grows only with their number. A stretch
that the text or the speech lacks then disturbs nothing beyond the nearest words that agree.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ..base.errors import import_extra
from ..folding import UNSPACED, fold, words

import_extra("rapidfuzz", "asr", "--align")

from rapidfuzz.distance import Indel, Levenshtein  # noqa: E402

_TOKEN = re.compile(rf"[{UNSPACED}][^\s\w]*|[^\s{UNSPACED}]+")
_OPENING = re.compile(r"(?<=\s)[\u2014\u2013\u00ab]\s*$|[\u201c\u2018\u300c\u300e\uff08]+$")
_PARAGRAPH_END = re.compile(r"\n\s*\n")
_SENTENCE_END = re.compile(r"[.!?\u2026\u3002\uff01\uff1f\u061f\u0964]\W*$")
_ABBREVIATION = re.compile(r"\W*(Mrs?|Ms|Dr|St|Prof|Capt|Col|Gen|Rev|[A-HJ-Z])\.\s*")

_SURE_LETTERS = 5  # A shorter word that agrees alone may do so by chance.
_SURE_RUN = 6
_MOST_PAIRS = 400_000_000  # Of words in a stretch, at a bit each.
_FEW_WORDS = 2  # So many that the text lacks may be a sign that is read out.
_REACH = 3  # Words on each side of where a cut is expected.

# In seconds:
_MARGIN = 0.25
_CLEAR_PAUSE = 0.6
_LONGEST_JOINED_GAP = 2.0
_COST_OF_A_WORD = 0.1
_WORTH_OF_A_COMMA = 0.3


class Heard(NamedTuple):
    word: str
    """Folded."""
    start: float
    end: float


class Clip(NamedTuple):
    text: str
    start: float
    end: float
    """No later than `start` for text that is not spoken."""
    score: float


def heard_words(spelling: list[tuple[str, float]]) -> list[Heard]:
    """From the pieces that a CTC model emitted, and when."""
    times = [time for piece, time in spelling for _ in piece]
    tokens = _TOKEN.finditer("".join(piece for piece, _ in spelling))
    return [
        Heard(word, times[token.start()], times[token.end() - 1])
        for token in tokens
        for word in words(fold(token[0]))
    ]


def _agreeing(written: list[int], said: list[int]) -> Iterator[tuple[int, int, int]]:
    """Where runs of equal words begin in each, and their sizes. The last is empty, at the ends.

    Edit distance needs little memory, but would sooner call a short run misheard than skip what
    lies on both sides of it. So between its long runs, the most words that agree are sought.
    """
    place = count = 0
    for first, own, size in Levenshtein.editops(written, said).as_matching_blocks():
        if size >= _SURE_RUN or not size:
            by = Indel if (first - place) * (own - count) <= _MOST_PAIRS else Levenshtein
            between = by.editops(written[place:first], said[count:own]).as_matching_blocks()
            yield from ((place + a, count + b, length) for a, b, length in between if length)
            yield first, own, size
            place, count = first + size, own + size


class Alignment:
    """A place is a number of the text's folded words; a cut there leaves so many before it."""

    def __init__(self, text: str, heard: list[Heard], duration: float) -> None:
        self._text, self._heard, self._duration = text, heard, duration
        self._words: list[str] = []
        self._offsets: dict[int, int] = {}
        """In the text, of each place that is not within a written word."""
        for token in _TOKEN.finditer(text):
            if found := words(fold(token[0])):
                opening = _OPENING.search(text, max(token.start() - 8, 0), token.start())
                self._offsets[len(self._words)] = (opening or token).start()
                self._words += found
        self._offsets |= {0: 0, len(self._words): len(text)}
        self._before: list[int] = []
        """For each place, how many heard words end a clip that ends there."""
        self._after: list[int] = []
        """And how many precede a clip that begins there. Those between are not in the text."""
        self._place_all()

    def clips(self, least: float, most: float) -> Iterator[Clip]:
        """Every word is in one. Where no cut can help, a clip is outside the limits."""
        joined: list[tuple[int, int]] = []
        for first, last in self._sentences():
            if joined and self._length(first, last) > 0 < (earlier := self._length(*joined[-1])):
                is_short = min(earlier, self._length(first, last)) < least
                gap = self._length(joined[-1][0], last) - earlier - self._length(first, last)
                is_near = gap <= _LONGEST_JOINED_GAP and self._after[first] == self._before[first]
                first = joined.pop()[0] if is_short and is_near else first
            joined.append((first, last))
        for first, last in joined:
            while self._length(first, last) > most and (cut := self._cut(first, last, least, most)):
                yield self._clip(first, cut, least)
                first = cut
            yield self._clip(first, last, least)

    def _place_all(self) -> None:
        numbers: dict[str, int] = {}
        said = [each.word for each in self._heard]
        coded = ([numbers.setdefault(w, len(numbers)) for w in ws] for ws in (self._words, said))
        place = count = 0
        for first, own, size in _agreeing(*coded):
            if size != 1 or len(self._words[first]) >= _SURE_LETTERS:
                self._place_between(place, first, count, own)
                self._before += range(own + 1, own + size)
                self._after += range(own + 1, own + size)
                place, count = first + size, own + size

    def _place_between(self, first: int, last: int, low: int, high: int) -> None:
        """The places `first` to `last`, whose words are unlike the heard words `low` to `high`."""
        if first == last and (high - low > _FEW_WORDS or first in (0, len(self._words))):
            self._before.append(low)
            self._after.append(high)
            return
        if first == 0 and last < len(self._words):  # A preamble is no part of the first sentence.
            low = max(low, high - 2 * last)
        elif first and last == len(self._words):
            high = min(high, low + 2 * (last - first))
        count = low
        for place in range(first, last + 1):
            expected = low + round((high - low) * (place - first) / max(last - first, 1))
            near = range(max(count, expected - _REACH), min(high, expected + _REACH) + 1)
            worth = {n: self._pause(n) - _COST_OF_A_WORD * abs(n - expected) for n in near}
            count = max(worth, key=worth.__getitem__, default=count)
            self._before.append(count)
            self._after.append(count)

    def _pause(self, count: int) -> float:
        """After so many heard words."""
        if not 0 < count < len(self._heard):
            return _CLEAR_PAUSE
        return min(self._heard[count].start - self._heard[count - 1].end, _CLEAR_PAUSE)

    def _sentences(self) -> Iterator[tuple[int, int]]:
        ends, has_capitals = [0], not self._text.islower()
        for (_, start), (place, stop) in pairwise(self._offsets.items()):
            written = self._text[start:stop]
            is_end = _SENTENCE_END.search(written) and not _ABBREVIATION.fullmatch(written)
            goes_on = has_capitals and self._text[stop : stop + 1].islower()
            is_apart = _PARAGRAPH_END.search(written) or self._after[place] > self._before[place]
            if (is_end and not goes_on) or is_apart or place == len(self._words):
                ends.append(place)
        return pairwise(ends)

    def _cut(self, first: int, last: int, least: float, most: float) -> int | None:
        worth: dict[int, float] = {}
        for place in range(first + 1, last):
            if (length := self._length(first, place)) > most:
                break
            if place in self._offsets and min(length, self._length(place, last)) >= least:
                end = self._offsets[place]
                has_comma = not self._text[max(end - 3, 0) : end].rstrip()[-1:].isalnum()
                worth[place] = self._pause(self._after[place]) + _WORTH_OF_A_COMMA * has_comma
        return max(reversed(worth), key=worth.__getitem__, default=None)

    def _times(self, first: int, last: int, least: float = 0) -> tuple[float, float]:
        """With margins, wider if it is short, which reach at most halfway to the next word."""
        heard, low, high = self._heard, self._after[first], self._before[last]
        if low >= high:
            return 0, 0
        earliest = (heard[low - 1].end + heard[low].start) / 2 if low else 0
        is_last = high == len(heard)
        latest = self._duration if is_last else (heard[high - 1].end + heard[high].start) / 2
        start, end = heard[low].start - _MARGIN, heard[high - 1].end + _MARGIN
        start = max(min(start, (start + end - least) / 2, latest - least), earliest)
        return start, min(max(end, start + least), latest)

    def _length(self, first: int, last: int) -> float:
        start, end = self._times(first, last)
        return end - start

    def _clip(self, first: int, last: int, least: float) -> Clip:
        written = self._text[self._offsets[first] : self._offsets[last]]
        said = " ".join(each.word for each in self._heard[self._after[first] : self._before[last]])
        score = Levenshtein.normalized_similarity(" ".join(self._words[first:last]), said)
        return Clip(" ".join(written.split()), *self._times(first, last, least), round(score, 3))
