"""From the probability of speech in each frame to the spans of clips."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .framing import Floats

FRAME_SECONDS = 0.032

_SURE, _POSSIBLE = 0.5, 0.15  # Speech has a sure frame, and lasts while it stays possible.
_PAUSE_FRAMES = 5

# In seconds:
_MARGIN = 0.2
_LONGEST_JOINED_GAP = 2.0
_SHORTEST_WORD = 0.12

Span = tuple[int, int]


class Lengths(NamedTuple):
    """Of clips, in samples. `most` is at least twice `least`, so any speech can be cut to fit."""

    least: int
    most: int


def clips(speech: Floats, length: int, rate: int, lengths: Lengths) -> tuple[list[Span], int]:
    """Spans that do not overlap, and how many samples of speech were too short for one."""
    step = FRAME_SECONDS * rate
    padded = _padded(_runs(speech), step, round(_MARGIN * rate), length)
    joined = _joined(padded, lengths, round(_LONGEST_JOINED_GAP * rate))
    widened, lost = _widened(joined, lengths.least, length)
    around = np.ones(_PAUSE_FRAMES, np.float32)
    calm = np.convolve(np.pad(speech, _PAUSE_FRAMES // 2, "edge"), around, "valid")
    return [part for span in widened for part in _cut(span, calm, step, lengths)], lost


def _runs(speech: Floats) -> Iterator[Span]:
    """In frames."""
    edges = np.flatnonzero(np.diff(speech >= _POSSIBLE, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        if speech[start:stop].max() >= _SURE and (stop - start) * FRAME_SECONDS >= _SHORTEST_WORD:
            yield start, stop


def _padded(runs: Iterator[Span], step: float, margin: int, length: int) -> list[Span]:
    """Those whose margins meet become one."""
    spans: list[Span] = []
    for first, last in runs:
        start, stop = max(round(first * step) - margin, 0), min(round(last * step) + margin, length)
        spans.append((spans.pop()[0] if spans and start <= spans[-1][1] else start, stop))
    return spans


def _joined(spans: list[Span], lengths: Lengths, longest_gap: int) -> list[Span]:
    """A short piece joins a neighbour that is near."""
    joined = spans[:1]
    for start, stop in spans[1:]:
        before, end = joined[-1]
        is_short = min(end - before, stop - start) < lengths.least
        if is_short and start - end <= longest_gap:
            start = joined.pop()[0]
        joined.append((start, stop))
    return joined


def _widened(spans: list[Span], least: int, length: int) -> tuple[list[Span], int]:
    """A short piece that is alone takes in the silence around it."""
    widened, lost = list[Span](), 0
    for (start, stop), (high, _) in zip(spans, [*spans[1:], (length, length)], strict=False):
        low, lacks = widened[-1][1] if widened else 0, least - (stop - start)
        if lacks <= 0:
            widened.append((start, stop))
        elif high - low >= least:
            start = max(low, min(start - lacks // 2, high - least))
            widened.append((start, start + least))
        else:
            lost += stop - start
    return widened, lost


def _cut(span: Span, calm: Floats, step: float, lengths: Lengths) -> Iterator[Span]:
    """Each cut is where speech is least likely, of the places that leave both sides long enough."""
    start, stop = span
    while stop - start > lengths.most:
        low, high = start + lengths.least, min(start + lengths.most, stop - lengths.least)
        first = int(low / step)
        frame = first + int(calm[first : int(high / step) + 1].argmin())
        place = min(max(round((frame + 0.5) * step), low), high)
        yield start, place
        start = place
    yield start, stop
