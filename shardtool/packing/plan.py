"""Which samples go into which shard. This depends on input and options alone, never on -j."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import BinaryIO

from xxhash import xxh3_64_hexdigest

from .. import storage
from ..errors import UsageError
from ..field import Field
from ..notes import Note
from ..sample import Batch, Sample
from ..tar import header
from .layouts import Layout
from .shard import Task

DEFAULT_COUNT = 1000

_INLINE_BYTES = 1 << 14
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def parse_size(size: int | str) -> int:
    """`500MB` counts in thousands and `500MiB` in 1024s."""
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", str(size).lower())
    count = found and int(float(found[1]) * (1024 if found[3] else 1000) ** _UNITS[found[2] or ""])
    if not count:
        raise UsageError(f"{size!r} is not a size", remedy="write it like 500MB or 2GiB")
    return count


def is_name(name: str) -> bool:
    """Whether it can be part of a file name that globs and brace patterns will find."""
    return re.fullmatch(r"\w[\w.+=@-]*", name) is not None and len(name.encode()) <= 100


class Naming:
    def __init__(self, layout: Layout, name: str | None, gzip: bool) -> None:
        self._layout = layout
        self._name = name
        self._suffix = ".tar.gz" if gzip else ".tar"
        self._used = Counter[str]()

    def next(self, split: str | None) -> str:
        prefix = "-".join(filter(None, (self._name, split))) or "shard"
        self._used[prefix] += 1
        return self._layout.shard_name(prefix, self._used[prefix] - 1) + self._suffix

    def follow(self, names: Iterable[str]) -> None:
        """Number on from these shards."""
        for name in names:
            if found := re.fullmatch(r"(.*)-(\d+)\.[a-z2.]+", name):
                self._used[found[1]] = max(self._used[found[1]], int(found[2]) + 1)


class Draft:
    """A shard being gathered. Bytes that came inline wait in a file, and not in memory."""

    def __init__(self, name: str, spool_folder: str) -> None:
        self.task = Task(name, Batch())
        self.size = len(header.END_MARKER)
        self._spool_path = os.path.join(spool_folder, f"{name}.spool")
        self._spool: BinaryIO | None = None
        self._stack = ExitStack()

    def add(self, sample: Sample) -> None:
        self.task.samples.append(sample)
        for name, field in sample.fields.items():
            if field.data or field.head:
                self._put_aside(field, 0 if name in sample.roles.audio else _INLINE_BYTES)

    def _put_aside(self, field: Field, most_inline: int) -> None:
        is_held = field.compression is not None and len(field.head or b"") == field.size
        data = field.data or (field.head if is_held else None)
        if data is None:
            field.head = field.head if field.offset is not None else None
        elif len(data) > most_inline:
            if self._spool is None:
                spooling = storage.publish(self._spool_path, durable=False)
                self._spool = self._stack.enter_context(spooling)
                self.task.spool = self._spool_path
            field.xxh3 = (None if field.data else field.xxh3) or xxh3_64_hexdigest(data)
            field.path, field.offset = self._spool_path, self._spool.tell()
            field.size = self._spool.write(data)
            field.data = field.head = field.member = field.compression = field.flush = None

    def close(self) -> Task:
        self._stack.close()
        return self.task


def by_limits(
    samples: Iterable[Sample],
    draft: Callable[[str | None], Draft],
    max_count: int | None,
    max_size: int | None,
    note: Callable[[Note], None],
) -> Iterator[Task]:
    """Fill each split's shard until a limit. `max_size` needs the samples as they are stored."""
    if max_count is None and max_size is None:
        max_count = DEFAULT_COUNT
    drafts: dict[str | None, Draft] = {}
    for sample in samples:
        current = drafts.get(sample.split)
        if max_size is not None:
            size = _stored_size(sample)
            if size + len(header.END_MARKER) > max_size:
                note(Note("sample(s) larger than --max-size, each in its own shard", sample.key))
            if current is not None and current.size + size > max_size:
                yield drafts.pop(sample.split).close()
                current = None
        if current is None:
            current = drafts[sample.split] = draft(sample.split)
        current.add(sample)
        if max_size is not None:
            current.size += size
        if len(current.task.samples) == max_count:
            yield drafts.pop(sample.split).close()
    for current in drafts.values():
        yield current.close()


def _stored_size(sample: Sample) -> int:
    return sum(
        header.stored_size(f"{sample.key}.{name}", field.size or 0)
        for name, field in sample.fields.items()
    )
