"""The same keys and types in every sample's metadata.

Hugging Face's loader takes its schema from the first five samples. It then drops later keys, and
cuts 1.5 to 1, without a word.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec

from ..base.errors import DataError
from ..base.report import Note
from ..core.ahead import ahead, meta_bytes
from ..core.probe import meta_of, replace_non_finite
from ..core.rows import RowFile
from ..core.sample import Sample, from_json, to_json
from ..engine.chunk import Chunk, Needs, Place, Stage, chunked, flattened
from ..sources.labels import Classes

_NUMBERS = {int, float}
_SCALARS = {int, float, str}
_MOST_KEYS = 200


class EvenMetadata(Stage):
    """Samples flow through until one has metadata; the rest wait until all of it is known.

    Metadata that fits is left byte for byte, as is that of a compressed or piped tar.
    """

    encoding: str | None

    place = Place.COORDINATOR

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in (chunks := iter(chunks)):
            for first in chunk.items:
                if type(first) is Sample and ("json" in first.fields or "json.gz" in first.fields):
                    items = ahead(flattened(chain([chunk], chunks)), meta_bytes)
                    yield from chunked(self._evened(items, _can_wait(first)), Needs.ROWS)
                    return
            yield chunk

    def _evened(self, items: Iterable[Any], waits: bool) -> Iterator[Any]:
        rows, schema = RowFile(), _Schema()
        for item in items:
            if type(item) is Sample:
                if item.meta is None:
                    with suppress(DataError):  # It is reported when the sample is packed.
                        meta_of(item, self.encoding)
                if item.meta and item.num_frames is None and (note := replace_non_finite(item)):
                    yield note
                schema.add(item.meta)
                if waits:
                    rows.append(to_json(item))
                    continue
            yield item
        if not (waits or schema.is_uniform()):
            what = "metadata keys or types differ between samples, which Hugging Face misreads"
            yield Note(f"{what}; pack the result again to give them one schema", matters=True)
        for name in schema.mixed_keys():
            what = "metadata key(s) left with values of several types, which Hugging Face misreads"
            yield Note(what, name, matters=True)
        is_uniform, widens_to_text = schema.is_uniform(), schema.widens_to_text()
        for sample in map(from_json, rows):
            if sample.meta is not None and not is_uniform:
                fitted = schema.fit(sample.meta)
                if msgspec.json.encode(fitted) != msgspec.json.encode(sample.meta):
                    sample.set_meta(fitted)
                    what = "sample(s) had metadata widened to the set's keys and types"
                    yield Note(what, sample.key, matters=widens_to_text)
            yield sample


class NumberClasses(Stage):
    classes: Classes

    place = Place.COORDINATOR

    def apply(self, chunk: Chunk) -> Chunk:
        chunk.items = list(self.classes.numbered(chunk.items))
        return chunk


def _can_wait(sample: Sample) -> bool:
    """Samples that hold the bytes of a stream could only wait as a copy of all of it."""
    return all(
        (field.path or field.command or len(field.data or b"") < 1 << 14)
        and (field.compression is None or field.fetched is None)
        for field in sample.fields.values()
    )


class _Schema:
    """The types met at one place in the metadata, and below it."""

    def __init__(self) -> None:
        self.types: set[type] = set()
        self.keys: dict[str, _Schema] = {}
        self.items: _Schema | None = None
        self._fewest_keys: int | None = None

    def add(self, value: Any) -> None:
        if value is None:
            return
        self.types.add(type(value))
        if isinstance(value, dict):
            if self._fewest_keys is None or len(value) < self._fewest_keys:
                self._fewest_keys = len(value)
            for key, item in value.items():
                (self.keys.get(key) or self.keys.setdefault(key, _Schema())).add(item)
        elif isinstance(value, list):
            self.items = self.items or _Schema()
            for item in value:
                self.items.add(item)

    def is_uniform(self) -> bool:
        return all(len(each.types) <= 1 and not each._lacks_keys() for _, each in self._places(""))

    def mixed_keys(self) -> list[str]:
        """Those whose values no one type can hold: `false` as a string would read as true."""
        places = self._places("")
        return [name for name, each in places if len(each.types) > 1 and each.types - _SCALARS]

    def widens_to_text(self) -> bool:
        return any({str} < each.types <= _SCALARS for _, each in self._places(""))

    def _places(self, name: str) -> Iterator[tuple[str, "_Schema"]]:
        yield name, self
        for key, schema in self.keys.items():
            yield from schema._places(f"{name}.{key}" if name else key)
        if self.items is not None:
            yield from self.items._places(name)

    def _lacks_keys(self) -> bool:
        """An object with very many keys between its uses is a mapping, and is left as it is."""
        return (self._fewest_keys or 0) < len(self.keys) <= _MOST_KEYS

    def fit(self, value: Any) -> Any:
        if isinstance(value, dict):
            missing = [key for key in self.keys if key not in value] if self._lacks_keys() else []
            fitted = {key: self.keys[key].fit(item) for key, item in value.items()}
            return fitted | dict.fromkeys(missing)
        if isinstance(value, list) and self.items is not None:
            return [self.items.fit(item) for item in value]
        if value is None or len(self.types) == 1 or isinstance(value, str):
            return value
        if self.types == _NUMBERS:
            return float(value) if abs(value) <= 2**53 else value
        return msgspec.json.encode(value).decode() if self.types <= _SCALARS else value
