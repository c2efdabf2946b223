"""Files on a disk or behind a URL. The rest of the code need not know which.

Writing publishes: a name never stands for half of a file.
"""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import BinaryIO, Concatenate, ParamSpec

from ..base.errors import DataError, UsageError
from ..base.tasks import R, T, thread_map
from . import local
from .local import is_staged, read_files, sync, widen
from .paths import absolute, is_url, is_web, lies_in, real, resolve
from .scratch import Scratch
from .status import START_BYTES, DeniedError, Status, Wanted, too_large
from .window import window

__all__ = ["absolute", "is_url", "is_web", "lies_in", "real", "resolve"]
__all__ += ["START_BYTES", "DeniedError", "Status", "Wanted", "too_large"]
__all__ += ["Scratch", "is_staged", "read_files", "sync", "widen", "window"]

P = ParamSpec("P")

_REMOTE = f"{__name__}.remote"


def _anywhere(on_disk: Callable[Concatenate[str, P], R]) -> Callable[Concatenate[str, P], R]:
    """A function of `local`, which leaves a URL to the function of the same name in `remote`."""

    def call(path: str, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if "://" not in path or not is_url(path):
            return on_disk(path, *args, **kwargs)
        if path[:5].lower() == "file:":
            return on_disk(absolute(path), *args, **kwargs)
        from . import remote

        result: R = getattr(remote, on_disk.__name__)(path, *args, **kwargs)
        return result

    return call


status_of = _anywhere(local.status_of)
names = _anywhere(local.names)
matches = _anywhere(local.matches)
open_file = _anywhere(local.open_file)
positioned = _anywhere(local.positioned)
write_new = _anywhere(local.write_new)
move = _anywhere(local.move)
make_folder = _anywhere(local.make_folder)
sync_folder = _anywhere(local.sync_folder)
remove = _anywhere(local.remove)
remove_if_empty = _anywhere(local.remove_if_empty)
remove_tree = _anywhere(local.remove_tree)
locked = _anywhere(local.locked)
_read_file = _anywhere(local.read_file)
_read_range = _anywhere(local.read_range)
_publish = _anywhere(local.publish)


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
    from .remote import listings

    return listings.listed(path)


def read_file(path: str, limit: int, whole: int) -> tuple[bytes, int, int]:
    """The bytes, size and version of a file. Past `whole` bytes only its start is read."""
    return (local.read_file if "://" not in path else _read_file)(path, limit, whole)


def read_all(path: str, limit: int = 1 << 40) -> bytes:
    return read_file(path, limit, limit)[0]


def read_range(path: str, offset: int, count: int, *, exact: bool = False) -> bytes:
    """`count` bytes from `offset`; fewer at the end of the file, unless `exact`."""
    data = (local.read_range if "://" not in path else _read_range)(path, offset, count)
    if exact and len(data) < count:
        raise DataError("the file ends early: it is cut off or has changed", path=path)
    return data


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
    from .remote.calls import THREADS

    return list(thread_map(function, items, THREADS))


def publish(
    path: str, staging: str | None = None, *, durable: bool = True
) -> AbstractContextManager[BinaryIO]:
    """Write a file that gets its name only once it is complete, and if `durable`, on disk.

    On a disk it waits in the folder `staging`, or else its own.
    """
    if not os.path.basename(path):
        raise UsageError("the output needs the name of a file", path=path)
    return _publish(absolute(path) if is_url(path) else path, staging, durable)


def write_all(path: str, data: bytes, staging: str | None = None, *, durable: bool = True) -> None:
    with publish(path, staging, durable=durable) as file:
        file.write(data)
