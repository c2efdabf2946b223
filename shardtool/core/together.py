"""Reading many small fields at once, which saves most of the steps and many system calls."""

from itertools import groupby
from operator import attrgetter, itemgetter

from xxhash import xxh3_64_hexdigest

from .. import storage
from ..base import limits
from ..base.errors import DataError
from .field import Field

_MOST_FILES = 200  # macOS lets a process have 256 open.
_SMALL_BYTES = 1 << 16


def fetch_together(fields: list[Field], whole: bool) -> bool:
    """`fetch` or else `peek` of each. If False, reading them singly fetches or reports the rest."""
    paths = [f.path for f in fields if f.path and not (f.fetched or f.span or f.stamp or f.cell)]
    if not 0 < len(paths) == len(fields) <= _MOST_FILES or "://" in "".join(paths):
        return False
    if set(map(attrgetter("offset", "xxh3"), fields)) != {(None, None)}:
        by_tar = groupby(fields, attrgetter("path"))
        return whole and all(_fetch_members(path, list(members)) for path, members in by_tar)
    read = storage.read_files(paths, _SMALL_BYTES if whole else storage.START_BYTES)
    largest = max(map(itemgetter(1), read), default=0)
    if not read or largest > limits.MEMBER_BYTES:
        return False
    for field, content in zip(fields, read, strict=True):
        field.fetched, field.size, field.version = content
    return not whole or largest <= _SMALL_BYTES


def _fetch_members(path: str, fields: list[Field]) -> bool:
    """If they lie close together. Their hashes vouch for their places."""
    places = [(f.offset, f.size or 0) for f in fields if f.offset and not f.compression]
    if len(places) < len(fields):
        return False
    start = min(places)[0]
    if (count := sum(max(places)) - start) > len(places) * _SMALL_BYTES // 2:
        return False
    try:
        data = storage.read_range(path, start, count)
    except DataError:
        return False
    for field, (offset, size) in zip(fields, places, strict=True):
        if xxh3_64_hexdigest(own := data[offset - start : offset - start + size]) != field.xxh3:
            return False
        field.fetched = own
    return True
