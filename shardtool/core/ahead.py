"""Looks ahead in a stream, so that slow bytes are fetched many at a time before their turn."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

from .. import storage
from ..base import limits
from ..storage import Wanted
from .roles import probed_of
from .sample import Sample

T = TypeVar("T")

_FIRST_RUN = 8  # Whoever wants only a few samples should not wait for many.
_LONGEST_RUN = 96
_RUN_BYTES = 20 * limits.MIB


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


def wanted_by(item: object, whole: bool = True) -> list[Wanted]:
    """A sample's bytes, or else those that probing will read."""
    if not isinstance(item, Sample) or not (whole or item.num_frames is None):
        return []
    return [
        wanted
        for name in (item.fields if whole else probed_of(tuple(item.fields)))
        # Only a WAV or an array tells its length in its first bytes.
        for wanted in item.fields[name].wanted(whole=whole or name not in ("wav", "npy"))
    ]


def meta_bytes(item: object) -> list[Wanted]:
    if type(item) is Sample and item.meta is None and (name := item.roles.meta):
        return item.fields[name].wanted()
    return []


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
        size += sum(each.count for each in more) if more else held_bytes(item)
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


def held_bytes(item: object) -> int:
    fields = item.fields.values() if isinstance(item, Sample) else ()
    return sum(len(field.data or field.fetched or b"") for field in fields)
