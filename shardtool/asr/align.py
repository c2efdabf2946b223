"""The stages that cut a recording where the sentences of its transcript end."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from ..base.report import Note
from ..base.tasks import advance
from ..core.sample import Sample
from ..sources.timed import shared_meta
from ..stages.pieces import Listen, Piece, of_recordings
from ..stages.segment import NO_CLIP, Cutting
from . import pretrained
from .acoustic import Acoustic
from .alignment import Alignment, heard_words


@lru_cache(maxsize=1)
def _model(name: str | None) -> Acoustic:
    """Loaded by each worker, as torch does not survive a fork."""
    return pretrained.Pretrained(name)


class Spell(Listen):
    model: str | None

    def hear(self, audio: Sample, piece: Piece) -> list[tuple[str, float]]:
        model = _model(self.model)
        best = model.probabilities(audio.waveform(model.sample_rate)).argmax(axis=1)
        emitted = np.flatnonzero((np.diff(best, prepend=model.blank) != 0) & (best != model.blank))
        times = piece.begins + (emitted + 0.5) * model.hop / model.sample_rate
        found = zip(best[emitted].tolist(), times.tolist(), strict=True)
        return [(model.pieces[token], at) for token, at in found if piece.start <= at < piece.stop]


class CutAtSentences(Cutting):
    def _cut(self, items: Iterator[Any]) -> Iterator[Any]:
        return of_recordings(items, self._aligned)

    def _aligned(self, whole: Sample, spellings: list[Any]) -> Iterator[Sample | Note]:
        advance(1)
        rate, rest = whole.sample_rate or 1, whole.num_samples or 0
        heard, meta = heard_words([*chain.from_iterable(spellings)]), shared_meta(whole, None)
        least, most = self._lengths(whole)
        alignment = Alignment(whole.text or "", heard, rest / rate)
        # A sample's room on each side, so that rounding takes no clip past a limit.
        for clip in alignment.clips((least + 1) / rate, (most - 1) / rate):
            start, stop = round(clip.start * rate), round(clip.end * rate)
            rest -= (length := stop - start)
            if least <= length <= most:
                yield self._clip(whole, (start, stop), meta | {"score": clip.score}, clip.text)
                continue
            why = "not heard" if not length else "too short" if length < least else "too long"
            self._count(whole, why, length)
            example = f"{whole.key} ({clip.text:.40})"
            yield Note(f"sentence(s) left out as {why}", example, matters=True)
        self._count(whole, "outside the text", rest)
        if rest == whole.num_samples:
            yield Note(NO_CLIP, whole.key, matters=True)
