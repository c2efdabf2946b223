"""Metadata, a label or a split from the path of a sample's audio."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from ..base.errors import DataError, UsageError
from ..core.probe import meta_of
from ..core.roles import extension
from ..core.rows import RowFile
from ..core.sample import Sample, from_json, to_json
from ..engine.chunk import Chunk, Needs, Place, Stage, chunked, flattened
from ..sources.labels import class_field
from ..sources.patterns import glob_regex
from ..sources.splits import as_split


def compiled(pattern: str) -> re.Pattern[str]:
    """It is to match the end of a path, with or without the extension."""
    parts = re.split(r"\{([^\W\d]\w*)\}", pattern.removeprefix("./").lstrip("/"))
    plain, names = parts[::2], parts[1::2]
    if not names or len(set(names)) < len(names) or re.search("[{}]", "".join(plain)):
        remedy = "write it like '{speaker}/{video}/*', with each name once"
        raise UsageError(f"cannot understand the pattern {pattern!r}", remedy=remedy)
    parts[::2], parts[1::2] = map(glob_regex, plain), (f"(?P<{name}>[^/]+?)" for name in names)
    return re.compile(rf"(?<![^/]){''.join(parts)}(?:\.\w+)?\Z")


class MatchPath(Stage, dict=True):
    pattern: str
    encoding: str | None

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return compiled(self.pattern)

    def each(self, sample: Sample) -> None:
        path = _path_of(sample)
        if (found := self._regex.search(path)) is None:
            raise DataError(f"the path {path} does not end like {self.pattern}")
        named = found.groupdict()
        if "split" in named:
            sample.split = as_split(named.pop("split").lower())
        if "text" in named:
            sample.set_text(named.pop("text"))
        if named:
            sample.set_meta(meta_of(sample, self.encoding) | named)


def _path_of(sample: Sample) -> str:
    """That of its own file or member, or else what it will be called in a shard."""
    field = sample.main_field
    if field and (path := field.member or (None if field.cell else field.path)):
        return path
    return f"{sample.key}.{extension(sample.audio_field or next(iter(sample.fields)))}"


class NumberLabels(Stage):
    """By their sorted order, so every sample waits until all are known."""

    place = Place.COORDINATOR

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        return chunked(self._numbered(flattened(chunks)), Needs.ROWS)

    def _numbered(self, items: Iterable[Any]) -> Iterator[Any]:
        rows, labels = RowFile(), set[str]()
        for item in items:
            if type(item) is Sample and item.meta:
                labels.add(item.meta["label"])
                rows.append(to_json(item))
            else:
                yield item
        numbers = {label: number for number, label in enumerate(sorted(labels))}
        for sample in map(from_json, rows):
            sample.fields["cls"] = class_field(numbers[(sample.meta or {})["label"]])
            yield sample
