"""Looks ahead in a stream, so that slow bytes are fetched many at a time before their turn."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

from .. import storage
from ..base import limits
from ..storage import Wanted
from .sample import Sample

T = TypeVar("T")

_FIRST_RUN = 8  # Whoever wants only a few samples should not wait for many.
_LONGEST_RUN = 96
_RUN_BYTES = 20 * limits.MIB


def ahead(items: Iterable[T], wants: Callable[[T], list[Wanted]]) -> Iterator[T]:
    """The same items. If the first that has a path is quick to read, that is all that is done."""
    items = iter(items)
    for item in items:
        path = _path_of(item)
        if path is not None and storage.is_slow(path):
            items = _in_runs(chain([item], items), wants)
            break
        yield item
        if path is not None:
            break
    yield from items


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
