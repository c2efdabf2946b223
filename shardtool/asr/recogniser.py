"""What turns a clip into text: a model in this process, or a client of a server."""

from threading import Event
from typing import Any, NamedTuple, Protocol

from ..dsp.framing import Floats
from .acoustic import Acoustic, recognise


class Heard(NamedTuple):
    sentences: list[str]
    """Best first; at least one."""
    latency: float | None = None
    """Seconds from the end of the audio to the end of the results, if it was sent in real time."""
    confidence: float | None = None
    """The mean probability of the tokens that were heard. A server does not tell it."""


class Recogniser(Protocol):
    sample_rate: int
    described: dict[str, Any]
    """The options that decide what it hears."""

    def hear(self, waveform: Floats, nbest: int, stop: Event) -> Heard:
        """Raises RecognitionError if this clip failed and the next may not, or on `stop`."""


class InProcess:
    def __init__(self, model: Acoustic) -> None:
        self.sample_rate = model.sample_rate
        self.described = {"model": getattr(model, "name", type(model).__name__)}
        self._model = model

    def hear(self, waveform: Floats, nbest: int, stop: Event) -> Heard:
        peaks: list[float] = []
        found = recognise(self._model, waveform, nbest, stop=stop, peaks=peaks)
        confidence = sum(peaks) / len(peaks) if peaks else None
        return Heard([hypothesis.sentence for hypothesis in found], confidence=confidence)
