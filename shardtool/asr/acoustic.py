"""What the rest needs of an acoustic model, and recognition of a whole clip with one."""

from collections.abc import Iterator, Sequence
from itertools import chain
from threading import Event
from typing import Protocol

from ..dsp.framing import Floats
from .protocol import Hypothesis, RecognitionError
from .search import best_sentences

WHOLE_SECONDS = 30
"""The most that the model hears at once, as attention costs the square of the length."""

_CONTEXT_SECONDS = 3


class Acoustic(Protocol):
    """A CTC model. Several threads may call it at once."""

    sample_rate: int
    hop: int
    """Samples from one frame to the next."""
    blank: int
    pieces: Sequence[str]
    """What each token spells. A space in it ends a word."""

    def probabilities(self, waveform: Floats) -> Floats:
        """Shaped (frames, tokens). Frame `n` starts at sample `n * hop`."""


def recognise(
    model: Acoustic,
    waveform: Floats,
    nbest: int,
    start: int = 0,
    stop: Event | None = None,
    peaks: list[float] | None = None,
) -> list[Hypothesis]:
    """The best sentences for mono audio. Word times count from `start` frames before it.

    `peaks` gets the highest probability of each frame in which that is not the blank's.
    """

    def noted(window: Floats) -> Floats:
        if peaks is not None:
            peaks.extend(window.max(axis=1)[window.argmax(axis=1) != model.blank].tolist())
        return window

    frames = chain.from_iterable(map(noted, _windows(model, waveform, stop or Event())))
    frame_ms = 1000 * model.hop / model.sample_rate
    return best_sentences(frames, model.pieces, model.blank, nbest, frame_ms, start)


def _windows(model: Acoustic, waveform: Floats, stop: Event) -> Iterator[Floats]:
    """Each frame once. Where windows overlap, from the one that hears it with more context."""
    per_second = model.sample_rate / model.hop
    whole, context = round(WHOLE_SECONDS * per_second), round(_CONTEXT_SECONDS * per_second)
    first, skipped = 0, 0
    while len(waveform) > (first + whole) * model.hop:
        window = waveform[first * model.hop : (first + whole) * model.hop]
        yield model.probabilities(window)[skipped : whole - context]
        first, skipped = first + whole - 2 * context, context
        if stop.is_set():
            raise RecognitionError("stopped")
    if len(waveform):
        yield model.probabilities(waveform[first * model.hop :])[skipped:]
