"""Files on a disk or behind a URL. The rest of the code need not know which.

Writing publishes: a name never stands for half of a file.
"""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from ..base.errors import DataError, ShardtoolError, UsageError
from . import local
from .local import is_staged, sync, widen
from .paths import absolute, is_url, is_web, lies_in, real, resolve
from .scratch import Scratch
from .status import START_BYTES, DeniedError, Status, Wanted, too_large, unreadable
from .window import window

if TYPE_CHECKING:
    from .protocol import Store

__all__ = [
    "START_BYTES",
    "DeniedError",
    "Scratch",
    "Status",
    "Wanted",
    "absolute",
    "is_staged",
    "is_url",
    "is_web",
    "lies_in",
    "real",
    "resolve",
]
__all__ += ["sync", "too_large", "unreadable", "widen", "window"]

T = TypeVar("T")
R = TypeVar("R")

_REMOTE = f"{__name__}.remote"


def _store(path: str) -> "Store":
    if "://" not in path or not is_url(path):
        return local
    from . import remote

    return remote


def status_of(path: str) -> Status:
    return _store(path).status_of(path)


def look_up(path: str) -> Status | None:
    """None where there is no such file. A bucket that may not be listed says that by denying."""
    try:
        return status_of(path)
    except (DataError, DeniedError):
        return None


def check_access(path: str) -> None:
    """For a file that seems to be missing: raise if its store denies access instead."""
    with suppress(DataError):
        status_of(absolute(path))


def exists(path: str) -> bool:
    """Even as a broken link."""
    return look_up(path) is not None if is_url(path) else os.path.lexists(path)


def is_file(path: str) -> bool:
    found = look_up(path)
    return found is not None and not (found.is_folder or found.is_stream)


def is_folder(path: str, holding: str | None = None) -> bool:
    """A web server tells of files alone, so there a folder is known by one that it is `holding`."""
    if is_web(path):
        return holding is not None and exists(os.path.join(path, holding))
    return os.path.isdir(path) if "://" not in path else (look_up(path) or Status()).is_folder


def is_vacant(folder: str) -> bool:
    """Whether it is an empty folder, or nothing."""
    return not (names(folder) if is_folder(folder) else exists(folder))


def size_of(path: str | None) -> int:
    """0 where there is no such file."""
    return found.size if path and (found := look_up(path)) else 0


def guess_size(path: str | None, usual: int = 1 << 18) -> int:
    """For sharing out work, which is worth no request: `usual` if only one could tell."""
    if path is not None and is_url(path):
        return found.size if (found := listed(path)) else usual
    return size_of(path)


def listed(path: str) -> Status | None:
    """What a listing has told of a file, where asking again would cost a request."""
    if not is_url(path):
        return None
    from .remote import catalogue

    return catalogue.listed(path)


def names(folder: str) -> list[str]:
    """Everything in a folder, sorted; folders end in a slash. A web server lists nothing."""
    return _store(folder).names(folder)


def matches(pattern: str) -> list[str]:
    """The paths that a glob stands for."""
    return _store(pattern).matches(pattern)


def read_file(path: str, limit: int, whole: int) -> tuple[bytes, int, int]:
    """The bytes, size and version of a file. Past `whole` bytes only its start is read."""
    return (local if "://" not in path else _store(path)).read_file(path, limit, whole)


def read_all(path: str, limit: int = 1 << 40) -> bytes:
    return read_file(path, limit, limit)[0]


def read_range(path: str, offset: int, count: int, *, exact: bool = False) -> bytes:
    """`count` bytes from `offset`; fewer at the end of the file, unless `exact`."""
    data = (local if "://" not in path else _store(path)).read_range(path, offset, count)
    if exact and len(data) < count:
        raise DataError("the file ends early: it is cut off or has changed", path=path)
    return data


def open_file(path: str) -> BinaryIO:
    return _store(path).open_file(path)


def positioned(path: str) -> AbstractContextManager[tuple[Callable[[int, int], bytes], int]]:
    """For many small reads: a function of count and offset, as `os.pread`, and the file's size."""
    return _store(path).positioned(path)


def is_slow(path: str) -> bool:
    """Whether reading it would wait for a network or a disk, so that `expect` is worth its cost."""
    return is_url(path) or local.is_cold(path)


def expect(wanted: Iterable[Wanted]) -> None:
    """Start on bytes that will be read soon. Only the time that the reads take depends on it."""
    far = []
    for each in wanted:
        if is_url(each.path):
            far.append(each)
        else:
            local.expect(each)
    if far:
        from .remote import ranges

        ranges.expect(far)


def forget() -> None:
    """Begin a pass: whatever was learnt of remote files may be out of date."""
    if _REMOTE in sys.modules:
        sys.modules[_REMOTE].forget()


def refresh(path: str) -> None:
    """Like `forget`, for one file that another process may have written."""
    if is_url(path):
        from . import remote

        remote.refresh(path)


def concurrently(function: Callable[[T], R], items: Sequence[T], where: str) -> list[R]:
    """For small jobs on files like `where`: many at once if each waits for a network."""
    if not is_url(where):
        return list(map(function, items))
    from .remote import calls

    return calls.each(function, items)


def publish(
    path: str, staging: str | None = None, *, durable: bool = True
) -> AbstractContextManager[BinaryIO]:
    """Write a file that gets its name only once it is complete, and if `durable`, on disk.

    On a disk it waits in the folder `staging`, or else its own.
    """
    if not os.path.basename(path):
        raise UsageError("the output needs the name of a file", path=path)
    path = absolute(path) if is_url(path) else path
    return _store(path).publish(path, staging, durable)


def write_new(path: str, chunks: Iterable[bytes]) -> bool:
    """Publish a file in a folder that is there, unless its name is taken. It waits for no disk."""
    return _store(path).write_new(path, chunks)


def write_all(path: str, data: bytes, staging: str | None = None, *, durable: bool = True) -> None:
    with publish(path, staging, durable=durable) as file:
        file.write(data)


def move(source: str, target: str) -> None:
    """The target is whole at every moment. In a bucket, a killed move may leave both."""
    _store(source).move(source, target)


def make_folder(folder: str) -> None:
    _store(folder).make_folder(folder)


def sync_folder(folder: str) -> None:
    """Make the names in a folder as durable as the files' contents."""
    _store(folder).sync_folder(folder)


def remove(path: str) -> None:
    """Remove a file, if it is there."""
    _store(path).remove(path)


def remove_if_empty(folder: str) -> None:
    _store(folder).remove_if_empty(folder)


def remove_tree(folder: str) -> None:
    """Remove a folder of our own making, if it is there."""
    _store(folder).remove_tree(folder)


def locked(path: str, busy: ShardtoolError) -> AbstractContextManager[None]:
    """Hold a lock that dies with its process, or raise `busy`."""
    return _store(path).locked(path, busy)
