"""Which remote files there are. Each answer costs a request, so it is kept until `forget`."""

import os
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from xxhash import xxh3_64_intdigest

from ...errors import DataError, ShardtoolError
from ..status import Status
from . import calls

Listing = dict[str, Status]
"""By name, in order. The names of folders end in a slash."""

_FOLDER = Status(is_folder=True)
_TAGS = ("ETag", "etag", "blob_id", "mtime", "updated", "last_modified", "modify", "created")
_MOST_NAMES = 500_000
_MOST_STATUSES = 100_000

_listings: dict[str, Listing] = {}
_statuses: dict[str, Status | None] = {}
_asking: dict[str, Future[Status | None]] = {}
_names_kept = 0

os.register_at_fork(after_in_child=_asking.clear)


def status(url: str) -> Status | None:
    url = url.rstrip("/")
    with suppress(KeyError):
        return _statuses[url]
    folder, _, name = url.rpartition("/")
    above, _, folder_name = folder.rpartition("/")
    siblings, cousins = _listings.get(folder), _listings.get(above)
    if siblings is None and cousins is not None and folder_name[:1] != ".":
        siblings = listing(folder)  # A walk is about to list it anyway.
    if siblings is not None:
        return remember(url, siblings.get(name) or siblings.get(name + "/"))
    if cousins is not None and folder_name + "/" not in cousins:
        return None
    # Of several threads that ask at once, one sends the request.
    ours = Future[Status | None]()
    if (answer := _asking.setdefault(url, ours)) is ours:
        calls.settle(ours, lambda: remember(url, fresh_status(url)))
        _asking.pop(url, None)
    return answer.result()


def fresh_status(url: str) -> Status | None:
    with suppress(DataError):
        return _status_in(calls.call(url, lambda system, path: system.info(path)))
    return None


def remember(url: str, found: Status | None) -> Status | None:
    if len(_statuses) > _MOST_STATUSES:
        _statuses.clear()
    _statuses[url] = found
    return found


def listed(url: str) -> Status | None:
    folder, _, name = url.rpartition("/")
    return _listings.get(folder, {}).get(name)


def listing(folder: str) -> Listing:
    """Folders are walked in order, so those that follow this one are listed along with it."""
    folder = folder.rstrip("/")
    if (found := _listings.get(folder)) is not None:
        return found
    others = [calls.start(partial(_list, other)) for other in _following(folder)]
    found = _list(folder)
    for other in others:
        with suppress(ShardtoolError):  # It is met again in its turn.
            if not other.cancel():
                other.result()
    return _keep(folder, found)


def _following(folder: str) -> Iterator[str]:
    above, _, name = folder.rpartition("/")
    later = (n for n in _listings.get(above, ()) if n[-1] == "/" and n > name + "/" and n[0] != ".")
    for _, other in zip(range(calls.THREADS - 1), later, strict=False):
        if (url := f"{above}/{other[:-1]}") not in _listings:
            yield url


def _list(folder: str) -> Listing:
    def request(system: Any, path: str) -> Listing:
        found = {}
        for info in system.ls(path, detail=True):
            name, entry = info["name"].rstrip("/"), _status_in(info)
            if name.strip("/") != path.strip("/"):  # Consoles mark a folder with an empty object.
                found[name.rpartition("/")[2] + "/" * entry.is_folder] = entry
        return dict(sorted(found.items()))

    try:
        return _keep(folder, calls.call(folder, request))
    except DataError:  # In a bucket, a folder is there only while something is in it.
        return _keep(folder, {})


def _keep(folder: str, found: Listing) -> Listing:
    global _names_kept
    if _listings.get(folder) is not found:
        _names_kept += len(found) + 1
    if _names_kept > _MOST_NAMES:
        for other in list(_listings):
            if not folder.startswith(other + "/"):
                _listings.pop(other, None)
        _names_kept = 0
    _listings[folder] = found
    return found


def _status_in(info: dict[str, Any]) -> Status:
    if info["type"] == "directory":
        return _FOLDER
    if (tag := next((info[name] for name in _TAGS if info.get(name)), None)) is None:
        # Nothing but its size says that it is the file that was seen before.
        return Status(info["size"], int.from_bytes(os.urandom(7)), modified=0)
    tag = tag.timestamp() if isinstance(tag, datetime) else tag
    described = f"{info['size']} {tag}".replace('"', "")
    return Status(info["size"], xxh3_64_intdigest(described.encode()) >> 1)


def changed(url: str) -> None:
    """Drop what writing or removing a file has outdated."""
    child = ""
    while "://" in url:
        _statuses.pop(url, None)
        if child not in _listings.get(url, ()) or not child.endswith("/"):
            _listings.pop(url, None)
        url, _, name = url.rpartition("/")
        child = name + "/" * bool(child)


def forget() -> None:
    global _names_kept
    _listings.clear()
    _statuses.clear()
    _names_kept = 0
