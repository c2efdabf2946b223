"""Streaming results and endpoints from a model that does not stream.

Each chunk is heard in a short window of its own, so its cost is constant. That gives partial
results and finds the pauses. A final result comes from hearing the whole utterance again. The
windows lie at fixed places, so results depend on the audio alone, not on how or when it arrives.
"""

from itertools import groupby

import numpy as np

from ..dsp.framing import Floats
from .acoustic import Acoustic, recognise
from .protocol import FINAL, FULL_SCALE, PARTIAL, PCM, SPEECH_END, Hypothesis, Start

CHUNK_MS = 640
BEFORE_MS = 640
AFTER_MS = 320

SILENT_BLANK = 0.8
SILENCE_MS = 5000
PAUSE_MS = 1000
UTTERANCE_MS = 20_000

_CUT_WITHIN_MS = 2000
_SAMPLE_BYTES = 2

Result = tuple[str, list[Hypothesis] | None]
"""A message's type, and its hypotheses."""


class Stream:
    """One client's decoder. Give `step` the bytes that it `wants`, or fewer at the end."""

    def __init__(self, model: Acoustic, options: Start) -> None:
        self._model = model
        self._options = options
        self._audio: Floats = np.empty(0, np.float32)
        """From the start of the utterance, as are the next two, which have an item per frame."""
        self._tokens: list[int] = []
        self._silent: list[bool] = []
        self._start = 0
        """The utterance's first frame within the stream."""
        self._silence = 0
        """Silent frames since the last sound or endpoint."""
        self._chunk = self._frames(CHUNK_MS)
        self.is_over = False

    @property
    def wants(self) -> int:
        frames = len(self._tokens) + self._chunk + self._frames(AFTER_MS)
        return (frames * self._model.hop - len(self._audio)) * _SAMPLE_BYTES

    def step(self, pcm: bytes) -> list[Result]:
        is_last = len(pcm) < self.wants
        heard = np.frombuffer(pcm, PCM).astype(np.float32) / np.float32(FULL_SCALE)
        self._audio = np.concatenate([self._audio, heard])
        if is_last:
            return self._finish(self._audio)
        self._listen()
        sentence = self._spelled(self._tokens)
        if not self._is_endpoint(bool(sentence)):
            return [(PARTIAL, [Hypothesis(sentence)])] if sentence else []
        if not self._options.continuous_decoding:
            return self._finish(self._audio[: len(self._tokens) * self._model.hop])
        cut = self._quietest()
        utterance, self._audio = np.split(self._audio, [cut * self._model.hop])
        final = self._final(utterance)
        del self._tokens[:cut], self._silent[:cut]
        self._start, self._silence = self._start + cut, 0
        return [final]

    def _listen(self) -> None:
        done = len(self._tokens)
        first = max(0, done - self._frames(BEFORE_MS))
        window = self._model.probabilities(self._audio[first * self._model.hop :])
        chunk = window[done - first :][: self._chunk]
        self._tokens += chunk.argmax(axis=1).tolist()
        # Models scale their input to a fixed level, and so are unsure of a window with no speech.
        is_empty = not self._spelled(window.argmax(axis=1).tolist())
        for silent in (is_empty | (chunk[:, self._model.blank] > SILENT_BLANK)).tolist():
            self._silent.append(silent)
            self._silence = self._silence + 1 if silent else 0

    def _spelled(self, tokens: list[int]) -> str:
        return " ".join("".join(self._model.pieces[token] for token, _ in groupby(tokens)).split())

    def _is_endpoint(self, has_words: bool) -> bool:
        enough = self._frames(PAUSE_MS if has_words else SILENCE_MS)
        return self._silence >= enough or len(self._tokens) >= self._frames(UTTERANCE_MS)

    def _quietest(self) -> int:
        """The middle of the longest recent pause. The chunk's end may lie within a word."""
        frame = max(0, len(self._tokens) - self._frames(_CUT_WITHIN_MS))
        best = (0, len(self._tokens))
        for silent, run in groupby(self._silent[frame:]):
            length = len(list(run))
            if silent:
                best = max(best, (length, frame + length // 2))
            frame += length
        return best[1]

    def _finish(self, utterance: Floats) -> list[Result]:
        self.is_over = True
        return [self._final(utterance), (SPEECH_END, None)]

    def _final(self, utterance: Floats) -> Result:
        return FINAL, recognise(self._model, utterance, self._options.nbest, self._start)

    def _frames(self, milliseconds: int) -> int:
        return -(-milliseconds * self._model.sample_rate // (1000 * self._model.hop))
