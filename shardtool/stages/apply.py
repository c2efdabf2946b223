"""A function of each sample."""

from collections.abc import Callable
from typing import Any

from ..base.tasks import advance
from ..core.sample import Sample
from ..engine.chunk import Chunk, Needs, Place, Stage


class Apply(Stage):
    """The result takes the sample's place."""

    function: Callable[[Sample], Any]
    needs: Needs = Needs.CONTENT
    place: Place = Place.WORKERS

    def apply(self, chunk: Chunk) -> Chunk:
        advance(sum([type(item) is Sample for item in chunk.items]))
        return super().apply(chunk)

    def each(self, sample: Sample) -> tuple[Any]:
        return (self.function(sample),)
