"""What turns a clip into text: a model in this process, or a client of a server."""

from collections.abc import Sequence
from threading import Event
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..dsp.framing import Floats
from .acoustic import WHOLE_SECONDS, Acoustic, Batching, recognise
from .protocol import MAX_NBEST, RecognitionError


class Speech(NamedTuple):
    waveform: Floats
    language: str | None = None
    """As the sample's metadata names it."""


class Heard(NamedTuple):
    sentences: list[str]
    """Best first; at least one."""
    latency: float | None = None
    """Seconds from the end of the audio to the end of the results, if it was sent in real time."""
    confidence: float | None = None
    """The mean probability of the tokens that were heard. Only CTC in process tells it."""
    detected_language: str | None = None
    suspect: bool | None = None
    """Whether it looks invented. None from a recogniser that does not invent."""


class Recogniser(Protocol):
    sample_rate: int
    batch_size: int
    max_nbest: int
    described: dict[str, Any]
    """The options that decide what it hears."""

    def hear(self, batch: Sequence[Speech], nbest: int, stop: Event) -> list[Heard]:
        """Raises RecognitionError if a clip failed and the next may not, or on `stop`."""


class InProcess:
    """A CTC model."""

    max_nbest = MAX_NBEST

    def __init__(self, model: Acoustic, batch_size: int = 1) -> None:
        self.sample_rate, self.batch_size = model.sample_rate, batch_size
        self.described = {"model": getattr(model, "name", type(model).__name__)}
        self._model = model

    def hear(self, batch: Sequence[Speech], nbest: int, stop: Event) -> list[Heard]:
        known = self._together([speech.waveform for speech in batch])
        return [self._hear(s.waveform, known.get(n), nbest, stop) for n, s in enumerate(batch)]

    def _together(self, waveforms: list[Floats]) -> dict[int, Floats]:
        """The probabilities of the clips that need no windows, by position."""
        longest = WHOLE_SECONDS * self.sample_rate
        whole = {n: w for n, w in enumerate(waveforms) if 0 < len(w) <= longest}
        if len(whole) < 2 or not isinstance(self._model, Batching):
            return {}
        return dict(zip(whole, self._model.batch_probabilities([*whole.values()]), strict=True))

    def _hear(self, waveform: Floats, known: Floats | None, nbest: int, stop: Event) -> Heard:
        peaks: list[float] = []
        found = recognise(self._model, waveform, nbest, stop=stop, peaks=peaks, probabilities=known)
        confidence = sum(peaks) / len(peaks) if peaks else None
        return Heard([hypothesis.sentence for hypothesis in found], confidence=confidence)


def require_finite(probabilities: Floats) -> Floats:
    if not np.isfinite(probabilities).all():
        raise RecognitionError("the model gave numbers that are not finite")
    return probabilities
