"""Which remote files there are. Each answer costs a request, so it is kept until `forget`."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from xxhash import xxh3_64_intdigest

from ...base.errors import DataError, ShardtoolError
from ..status import Status
from . import calls

Entries = dict[str, Status]
"""By name, in order. The names of folders end in a slash."""

_FOLDER = Status(is_folder=True)
_TAGS = ("ETag", "etag", "blob_id", "mtime", "updated", "last_modified", "modify", "created")
_MOST_NAMES = 500_000
_MOST_STATUSES = 100_000

_listings: dict[str, Entries] = {}
_statuses: dict[str, Status | None] = {}
_asking: dict[str, Future[Status | None]] = {}
_changes: dict[str, object] = {}
"""For each folder that is being written, a token that every change replaces."""
_names_kept = 0
_lock = threading.Lock()


def _in_child() -> None:
    global _lock
    _lock = threading.Lock()
    _asking.clear()


os.register_at_fork(after_in_child=_in_child)


def status(url: str) -> Status | None:
    url = url.rstrip("/")
    with suppress(KeyError):
        return _statuses[url]
    folder, _, name = url.rpartition("/")
    above, _, folder_name = folder.rpartition("/")
    entries, outer = _listings.get(folder), _listings.get(above)
    is_walked = outer is not None and folder_name[:1] != "." and folder not in _changes
    if entries is None and is_walked:
        entries = listing(folder)  # A walk is about to list it anyway.
    if entries is not None:
        return remember(url, entries.get(name) or entries.get(name + "/"))
    if outer is not None and folder_name + "/" not in outer:
        return None
    # Of several threads that ask at once, one sends the request.
    ours = Future[Status | None]()
    if (answer := _asking.setdefault(url, ours)) is ours:
        calls.run_into(ours, lambda: remember(url, fresh_status(url)))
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


def listing(folder: str) -> Entries:
    """Folders are walked in order, so those that follow this one are listed along with it."""
    folder = folder.rstrip("/")
    if (found := _listings.get(folder)) is not None:
        return found
    before = _changes.get(folder)
    found = _list(folder)
    room = min(calls.THREADS, _MOST_NAMES // 4 // (len(found) + 1))  # More would not be kept.
    for other in [calls.start(partial(_list, other)) for other in _following(folder, room)]:
        with suppress(ShardtoolError):  # Ignore prefetch errors; the real listing reports them.
            if not other.cancel():
                other.result()
    return _keep(folder, found, before)


def _following(folder: str, count: int) -> Iterator[str]:
    above, _, name = folder.rpartition("/")
    later = (n for n in _listings.get(above, ()) if n[-1] == "/" and n > name + "/" and n[0] != ".")
    for _, other in zip(range(count), later, strict=False):
        if (url := f"{above}/{other[:-1]}") not in _listings:
            yield url


def _list(folder: str) -> Entries:
    def request(system: Any, path: str) -> Entries:
        found = {}
        for info in system.ls(path, detail=True):
            name, entry = info["name"].rstrip("/"), _status_in(info)
            if name.strip("/") != path.strip("/"):  # Consoles mark a folder with an empty object.
                found[name.rpartition("/")[2] + "/" * entry.is_folder] = entry
            elif info.get("StorageClass") == "DIRECTORY":  # As s3fs gives a prefix of keys.
                cause = "keys with two slashes in a row cannot be read"
                raise ShardtoolError(cause, path=f"{folder}//", remedy="rename or remove them")
        return dict(sorted(found.items()))

    before = _changes.get(folder)
    try:
        return _keep(folder, calls.call(folder, request), before)
    except DataError:  # In a bucket, a folder is there only while something is in it.
        return _keep(folder, {}, before)


def _keep(folder: str, found: Entries, before: object) -> Entries:
    """Unless another thread has changed the folder since its token was `before`."""
    global _names_kept
    with _lock:
        if _changes.get(folder) is not before or _listings.get(folder) is found:
            return found
        _names_kept += len(found) + 1
        if _names_kept > _MOST_NAMES:
            for other in list(_listings):
                if not folder.startswith(other + "/"):
                    del _listings[other]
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
    with _lock:
        while "://" in url:
            _statuses.pop(url, None)
            if child:
                _changes[url] = object()
            if child not in _listings.get(url, ()) or not child.endswith("/"):
                _listings.pop(url, None)
            url, _, name = url.rpartition("/")
            child = name + "/" * bool(child)


def forget() -> None:
    global _names_kept
    with _lock:
        _listings.clear()
        _statuses.clear()
        _changes.clear()
        _names_kept = 0
