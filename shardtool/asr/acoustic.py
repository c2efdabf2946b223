"""What the rest needs of an acoustic model, and a clip's best sentences by CTC beam search."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from threading import Event
from typing import NamedTuple, Protocol, runtime_checkable

import msgspec
import numpy as np

from ..dsp.framing import Floats
from .protocol import MAX_NBEST, Hypothesis, RecognitionError, Word

WHOLE_SECONDS = 30
"""The most that the model hears at once, as attention costs the square of the length."""

_CONTEXT_SECONDS = 3
FLOOR = 1e-5
"""A token less probable than this in a frame is not tried there."""

_Trail = tuple[int, int, "_Trail"] | None
"""The last token, its frame, and the trail before it. Prefixes share their beginnings."""

_Key = tuple[int, int]
"""A prefix, as the number of the prefix before its last token, and that token."""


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


@runtime_checkable
class Batching(Protocol):
    """An acoustic model that can also hear several clips at once."""

    def batch_probabilities(self, waveforms: Sequence[Floats]) -> list[Floats]: ...


def recognise(
    model: Acoustic,
    waveform: Floats,
    nbest: int,
    start: int = 0,
    stop: Event | None = None,
    peaks: list[float] | None = None,
    probabilities: Floats | None = None,
) -> list[Hypothesis]:
    """The best sentences for mono audio. Word times count from `start` frames before it.

    `peaks` gets the highest probability of each frame in which that is not the blank's.
    `probabilities` are those of the whole clip, if the model has given them already.
    """

    def noted(window: Floats) -> Floats:
        if peaks is not None:
            peaks.extend(window.max(axis=1)[window.argmax(axis=1) != model.blank].tolist())
        return window

    heard = _windows(model, waveform, stop or Event()) if probabilities is None else [probabilities]
    frames = chain.from_iterable(map(noted, heard))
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


class Labelling(NamedTuple):
    tokens: list[int]
    frames: list[int]
    """Where each token was most likely emitted."""
    log_probability: float


class _Prefix(msgspec.Struct, gc=False):
    after_blank: float = 0.0
    after_token: float = 0.0
    lead: float = -1.0
    """The largest share that one way of getting here had. Its trail is the one kept."""
    trail: _Trail = None

    def total(self) -> float:
        return self.after_blank + self.after_token

    def add(self, after_blank: float, after_token: float, trail: _Trail) -> None:
        self.after_blank += after_blank
        self.after_token += after_token
        if after_blank + after_token > self.lead:
            self.lead, self.trail = after_blank + after_token, trail


def beam_search(
    frames: Iterable[Floats], blank: int, width: int = MAX_NBEST, floor: float = FLOOR
) -> list[Labelling]:
    """The most probable labellings, best first, from each frame's probability of each token."""
    beam = {(-1, blank): _Prefix(after_blank=1.0)}
    numbers: dict[_Key, int] = {}
    log_scale = 0.0
    for time, frame in enumerate(frames):
        tried = np.flatnonzero(frame >= min(floor, frame.max()))
        if len(tried) > width:
            tried = tried[np.argsort(-frame[tried], kind="stable")[:width]]
        chances = dict(zip(tried.tolist(), frame[tried].tolist(), strict=True))
        of_blank = chances.pop(blank, 0.0)
        following = defaultdict[_Key, _Prefix](_Prefix)
        for key, prefix in beam.items():
            total, last = prefix.after_blank + prefix.after_token, key[1]
            repeated = prefix.after_token * chances.get(last, 0.0)
            following[key].add(total * of_blank, repeated, prefix.trail)
            number = numbers.setdefault(key, len(numbers))
            for token, chance in chances.items():
                # Without a blank between them, two of a token are one.
                share = chance * (prefix.after_blank if token == last else total)
                following[number, token].add(0.0, share, (token, time, prefix.trail))
        ranked = sorted(following.items(), key=lambda item: -item[1].total())[:width]
        beam = {key: prefix for key, prefix in ranked if prefix.total() > 0}
        # Keeping the best at 1 does what logarithms would, at less cost.
        scale = ranked[0][1].total()
        log_scale += math.log(scale)
        for prefix in beam.values():
            prefix.after_blank /= scale
            prefix.after_token /= scale
    return [_labelling(prefix, log_scale) for prefix in beam.values()]


def best_sentences(
    frames: Iterable[Floats],
    pieces: Sequence[str],
    blank: int,
    nbest: int,
    frame_ms: float,
    start: int = 0,
) -> list[Hypothesis]:
    """Up to `nbest` different sentences, whose first frame is number `start` of a stream."""
    found: dict[str, Hypothesis] = {}
    for labelling in beam_search(frames, blank):
        spelled = [pieces[token] for token in labelling.tokens]
        emitted = zip(spelled, labelling.frames, strict=True)
        times = [start + frame for piece, frame in emitted for _ in piece]
        words = []
        for word in re.finditer(r"\S+", "".join(spelled)):
            first, last = times[word.start()], times[word.end() - 1]
            words.append(Word(word[0], round(first * frame_ms), round((last + 1) * frame_ms)))
        sentence = " ".join(word.word for word in words)
        found.setdefault(sentence, Hypothesis(sentence, words))
        if len(found) >= nbest:
            break
    return list(found.values())


def _labelling(prefix: _Prefix, log_scale: float) -> Labelling:
    tokens, frames, trail = [], [], prefix.trail
    while trail is not None:
        token, frame, trail = trail
        tokens.append(token)
        frames.append(frame)
    return Labelling(tokens[::-1], frames[::-1], log_scale + math.log(prefix.total()))
