"""Levels, bandwidth, noise and silence as metadata."""

from ..base.tasks import advance
from ..core.sample import Sample
from ..core.waves import blocks
from ..dsp.measures import measures
from ..engine.chunk import Needs, Place, Stage


class Measure(Stage):
    needs = Needs.CONTENT
    place = Place.WORKERS
    cost = 3e-4

    def each(self, sample: Sample) -> None:
        advance(1)
        sample.set_meta((sample.meta or {}) | measures(blocks(sample), sample.sample_rate or 0))
