"""Looks ahead in a stream, so that slow bytes are fetched many at a time before their turn."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby, islice, repeat
from operator import itemgetter
from typing import Any, TypeVar

from .. import storage
from ..base import limits
from ..base.errors import DataError
from ..storage import START_BYTES, Wanted
from .field import Field
from .sample import Sample

T = TypeVar("T")

_FIRST_RUN = 8  # Whoever wants only a few samples should not wait for many.
_LONGEST_RUN = 96
_RUN_BYTES = 20 * limits.MIB
_BATCH = 32
_SMALL_BYTES = 1 << 16
_PROBED = frozenset(("wav", "flac", "mp3", "npy", "txt", "json"))


def ahead(items: Iterable[T], wants: Callable[[T], list[Wanted]]) -> Iterator[T]:
    """The same items. If the first that has a path is quick to read, that is all that is done."""
    return chain.from_iterable(_until_known(iter(items), wants))


def _until_known(items: Iterator[T], wants: Callable[[T], list[Wanted]]) -> Iterator[Iterable[T]]:
    for item in items:
        if (path := _path_of(item)) is not None:
            items = chain([item], items)
            yield _in_runs(items, wants) if storage.is_slow(path) else items
            return
        yield [item]


def in_batches(items: Iterable[T], whole: bool) -> Iterator[Iterable[T]]:
    """The items in runs. While their fields are small and local, a run's are read together.

    Unless `whole`, only the starts of the loose files that probing will read. Errors are ignored;
    the real read reports them.
    """
    items, goes_on = iter(items), True
    for length in chain([1], repeat(_BATCH)):
        if not (goes_on and (run := list(islice(items, length)))):
            break
        samples = [item for item in run if isinstance(item, Sample)]
        fields = [
            field
            for sample in samples
            if whole or sample.num_frames is None
            for name, field in sample.fields.items()
            if (whole or name in _PROBED) and field.fetched is field.data is None
            if not (field.span or field.stamp or field.compression)
        ]
        paths = [field.path or "://" for field in fields]
        if not fields or len(fields) > 4 * _BATCH or "://" in "".join(paths):
            goes_on = not samples
        elif {field.offset for field in fields} == {None}:
            goes_on = _read_files(fields, paths, whole)
        else:
            goes_on = whole and _read_members(fields, paths)
        yield run
    yield items


def _read_files(fields: list[Field], paths: list[str], whole: bool) -> bool:
    read = storage.read_files(paths, limits.MEMBER_BYTES, _SMALL_BYTES if whole else START_BYTES)
    for field, content in zip(fields, read, strict=False):
        field.fetched, field.size, field.version = content
    return bool(read) and not (whole and max(map(itemgetter(1), read)) > _SMALL_BYTES)


def _read_members(fields: list[Field], paths: list[str]) -> bool:
    """Those that follow each other in a tar, and whose hashes will vouch for their places."""
    for path, group in groupby(zip(paths, fields, strict=True), itemgetter(0)):
        places = [(f.offset, f.offset + (f.size or 0), f) for _, f in group if f.offset and f.xxh3]
        if not places:
            return False
        start, stop = min(map(itemgetter(0), places)), max(map(itemgetter(1), places))
        if stop - start > len(places) * _SMALL_BYTES // 2:
            return False
        with suppress(DataError):
            data = storage.read_range(path, start, stop - start, exact=True)
            for offset, end, field in places:
                field.fetched = data[offset - start : end - start]
    return True


def wanted_by(item: object, whole: bool = True) -> list[Wanted]:
    """A sample's bytes, or else those of the fields that are not measured yet."""
    if not isinstance(item, Sample):
        return []
    audio, text, meta, arrays = item.roles
    names = [*audio, *arrays] if item.num_frames is None else []
    names += [
        name for name, known in ((text, item.text), (meta, item.meta)) if name and known is None
    ]
    return [
        wanted
        for name in (item.fields if whole else names)
        # Only a WAV or an array tells its length in its first bytes.
        for wanted in item.fields[name].wanted(whole=whole or name not in ("wav", "npy"))
    ]


def _path_of(item: Any) -> str | None:
    return getattr(item.main_field if isinstance(item, Sample) else item, "path", None)


def _in_runs(items: Iterator[T], wants: Callable[[T], list[Wanted]]) -> Iterator[T]:
    """While one run is used the next is fetched. Neighbours in a run can share a request."""
    coming: list[T] = []
    run: list[T] = []
    wanted: list[Wanted] = []
    length, size = _FIRST_RUN, 0
    for item in items:
        more = wants(item)
        run.append(item)
        wanted += more
        size += sum(each.count for each in more) if more else _held_bytes(item)
        if len(run) == length or size >= _RUN_BYTES or not (wanted or coming):
            storage.expect(wanted)
            yield from coming
            if wanted:
                coming, length = run, min(2 * length, _LONGEST_RUN)
            else:
                coming = []
                yield from run
            run, wanted, size = [], [], 0
    storage.expect(wanted)
    yield from coming
    yield from run


def _held_bytes(item: object) -> int:
    fields = item.fields.values() if isinstance(item, Sample) else ()
    return sum(len(field.data or field.fetched or b"") for field in fields)
