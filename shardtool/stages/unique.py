"""Refusing a key that is taken, and a split that no shard can be named after."""

import msgspec

from ..base.errors import DataError
from ..core.keys import KeyPlaces
from ..core.sample import Sample
from ..engine.chunk import Place, Stage
from ..sets.index import is_name


class UniqueKeys(Stage):
    taken: KeyPlaces = msgspec.field(default_factory=KeyPlaces)
    splits: set[str | None] = msgspec.field(default_factory=lambda: {None})

    place = Place.COORDINATOR

    def each(self, sample: Sample) -> None:
        if sample.split not in self.splits:
            if not is_name(sample.split or ""):
                cause = f"the split {sample.split!r} cannot be part of a file name"
                raise DataError(cause, remedy="use letters, digits, - and _")
            self.splits.add(sample.split)
        main = sample.main_field
        if (first := self.taken.add(sample.key, (main and main.path) or "")) is not None:
            cause = f"the key is already used by {first or 'an earlier sample'}"
            raise DataError(
                cause, remedy="rename one or leave it out, or see --prefix and --key-column"
            )
