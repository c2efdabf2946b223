"""Levels, bandwidth, noise and silence as metadata."""

from collections.abc import Iterator
from typing import Any

from ..base.errors import DataError
from ..base.report import Note
from ..base.tasks import advance
from ..core.sample import Sample
from ..core.waves import blocks
from ..dsp.measures import measures
from ..engine.chunk import Needs, Place, Stage


class Measure(Stage):
    needs = Needs.CONTENT
    place = Place.WORKERS
    cost = 3e-4

    def each(self, sample: Sample) -> Iterator[Any]:
        advance(1)
        if sample.sample_rate is None:
            raise DataError("the sample has no audio")
        old, found = sample.meta or {}, measures(blocks(sample), sample.sample_rate)
        if replaced := [name for name in found if old.get(name) not in (None, found[name])]:
            what = f"sample(s) had their own {', '.join(replaced)} replaced by what was measured"
            yield Note(what, sample.key, matters=True)
        if len(sample.roles.audio) > 1:
            what = f"sample(s) with several audio fields, of which {sample.audio_field} is measured"
            yield Note(what, sample.key, matters=True)
        sample.set_meta(old | found)
        yield sample
