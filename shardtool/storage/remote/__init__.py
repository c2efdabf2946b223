"""Files behind a URL, through fsspec."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, BinaryIO

from ...base.errors import DataError, ShardtoolError, UsageError
from ...base.tasks import thread_map
from .. import lease, local
from ..paths import is_web
from ..scratch import Scratch
from ..status import START_BYTES, Status, too_large, unreadable
from ..window import window
from . import calls, listings, ranges, s3


def forget() -> None:
    listings.forget()
    ranges.forget()


def refresh(url: str) -> None:
    listings.changed(url.rstrip("/"))
    ranges.changed(url)


def status_of(url: str) -> Status:
    if (found := listings.status(url)) is None:
        raise unreadable(OSError(errno.ENOENT, os.strerror(errno.ENOENT)), url)
    return found


def names(folder: str) -> list[str]:
    return [] if is_web(folder) else list(listings.listing(folder))


def matches(pattern: str) -> list[str]:
    """By the rules of `glob`, which fsspec's differ from, and listing no more than is needed."""
    if not (found := re.fullmatch(r"([^*?[]*://[^*?[]*)/([^/]*[*?[][^/]*)(/.*)?", pattern)):
        return [pattern] if listings.status(pattern) else []
    return list(_below(found[1], [found[2], *(found[3] or "").split("/")[1:]]))


def _below(folder: str, parts: list[str]) -> Iterator[str]:
    part, *rest = parts
    if part == "**" and rest:
        yield from _below(folder, rest)
    for name in names(folder):
        url = f"{folder}/{name.removesuffix('/')}"
        if fnmatchcase(name.removesuffix("/"), part) and (name[0] != "." or part[0] == "."):
            if not rest:
                yield url
            if name[-1] == "/" and (rest or part == "**"):
                yield from _below(url, parts if part == "**" else rest)


def read_file(url: str, limit: int, whole: int) -> tuple[bytes, int, int]:
    for _ in range(2):
        found = status_of(url)
        if found.is_folder:
            raise DataError("not a regular file", path=url)
        if found.size > limit:
            raise too_large(found.size, limit).at(path=url)
        # One byte more shows a file that has grown since it was listed.
        asked = found.size + 1 if found.size <= whole else START_BYTES
        if len(data := ranges.read(url, 0, asked)) == min(asked, found.size):
            return data, found.size, found.version
        ranges.changed(url)
        listings.remember(url, listings.fresh_status(url))
    raise DataError("the file changed while it was read", path=url)


read_range = ranges.read


def open_file(url: str) -> BinaryIO:
    return window(partial(ranges.read, url), status_of(url).size)


@contextmanager
def positioned(url: str) -> Iterator[tuple[Callable[[int, int], bytes], int]]:
    size = status_of(url).size
    yield lambda count, offset: ranges.read(url, offset, min(count, size - offset)), size


def publish(url: str, staging: str | None, durable: bool) -> AbstractContextManager[BinaryIO]:
    _check_writable(url)
    # An object may have a folder's name, and then hides it. What is staged has a name of ours.
    if staging is None and (found := listings.status(url)) is not None and found.is_folder:
        raise ShardtoolError("cannot write: it is a folder", path=url, remedy="name a file")
    return _uploading(url)


@contextmanager
def _uploading(url: str) -> Iterator[BinaryIO]:
    """The bytes wait in a temporary file, so that a failed upload can be tried again."""
    staged = Scratch.file()
    try:
        with open(staged, "wb") as file:
            yield file
        _change(url, partial(_upload, staged))
    finally:
        local.remove(staged)


def _upload(staged: str, system: Any, path: str) -> None:
    if "s3" in system.protocol:
        s3.upload(system, staged, path)
    elif _has_objects(system):
        system.put_file(staged, path)
    else:
        system.makedirs(folder := os.path.dirname(path), exist_ok=True)
        system.put_file(staged, hidden := f"{folder}/{local.staged_name()}")
        system.mv(hidden, path)


def _has_objects(system: Any) -> bool:
    """Object stores have no folders, and show an object only once all of it has come."""
    return bool(system.async_impl)


def write_new(url: str, chunks: Iterable[bytes]) -> bool:
    if is_free := listings.fresh_status(url) is None:
        with _uploading(url) as file:
            file.writelines(chunks)
    return is_free


def move(source: str, target: str) -> None:
    if (found := status_of(source)).is_folder:
        for name in names(source):
            move(f"{source}/{name.removesuffix('/')}", f"{target}/{name.removesuffix('/')}")
        remove_if_empty(source)
        return

    def request(system: Any, path: str) -> None:
        old = system._strip_protocol(source)  # As `calls.call` does for the target.
        if "s3" in system.protocol:
            s3.copy(system, old, path, found.size)
        else:
            (system.cp_file if _has_objects(system) else system.mv)(old, path)

    make_folder(os.path.dirname(target))
    _change(target, request)
    remove(source)


def make_folder(folder: str) -> None:
    """In an object store, that would make a bucket of any misspelt name."""
    _check_writable(folder)
    if not calls.call(folder, lambda system, _: _has_objects(system)):
        _change(folder, lambda system, path: system.makedirs(path, exist_ok=True))


def sync_folder(folder: str) -> None:
    """A store has kept whatever it has acknowledged."""


def remove(url: str) -> None:
    def request(system: Any, path: str) -> None:
        with suppress(FileNotFoundError):
            system.rm_file(path)

    _change(url, request)


def remove_if_empty(folder: str) -> None:
    def request(system: Any, path: str) -> None:
        with suppress(OSError):
            if not _has_objects(system):
                system.rmdir(path)

    _change(folder, request)


def remove_tree(folder: str) -> None:
    def remove_entry(name: str) -> None:
        (remove_tree if name[-1] == "/" else remove)(f"{folder}/{name.removesuffix('/')}")

    listings.changed(folder)
    if listings.status(folder) is not None:
        list(thread_map(remove_entry, names(folder), calls.THREADS))
        remove_if_empty(folder)


@contextmanager
def locked(url: str, busy: ShardtoolError) -> Iterator[None]:
    try:
        with lease.held(_LeaseObject(url), busy):
            forget()  # The holder before us may have changed anything.
            yield
    finally:
        listings.changed(url)


class _LeaseObject:
    def __init__(self, url: str) -> None:
        self._url = url

    def read(self) -> bytes | None:
        with suppress(DataError):
            return bytes(calls.call(self._url, lambda system, path: system.cat_file(path)))
        return None

    def rewrite(self, data: bytes) -> None:
        calls.change(self._url, lambda system, path: system.pipe_file(path, data))

    create = rewrite

    def remove(self) -> None:
        calls.call(self._url, lambda system, path: system.rm_file(path))


def _change(url: str, request: Callable[[Any, str], object]) -> None:
    try:
        calls.change(url, request)
    finally:
        refresh(url)


def _check_writable(url: str) -> None:
    if is_web(url):
        raise UsageError("a web server can only be read", path=url, remedy="write to a bucket")
