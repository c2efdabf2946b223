"""Requests to fsspec's file systems: retried, many at once, and safe to fork around."""

import errno
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

from ...base.errors import DataError, MissingExtraError, ShardtoolError, UsageError, import_extra
from ...base.tasks import R
from ..paths import is_web, without_secrets
from ..status import DeniedError, unreadable
from . import s3

THREADS = 48
"""Requests under way in one process: at 30 ms each, enough to keep its core busy."""

PAUSES = (0.2, 0.6, 1.8, 5.4)
"""Seconds before each further attempt."""

_CREDENTIALS = {
    "s3": "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; "
    "for a public bucket, set FSSPEC_S3_ANON=true",
}


class _Process:
    """What a fork cannot share: connections, threads and locks."""

    def __init__(self) -> None:
        self.systems: dict[str, Any] = {}
        self.queue = SimpleQueue[tuple[Future[Any], Callable[[], Any]]]()
        self.threads = 0
        self.idle = threading.Semaphore(0)
        self.gate = threading.Condition()
        self.under_way = 0
        self.is_forking = False


_process = _Process()
_inherited: list[_Process] = []  # Collecting these would close the parent's connections.


def call(url: str, request: Callable[[Any, str], R]) -> R:
    """`request` of the URL's file system and its path there, tried again after passing faults."""
    pauses = iter(PAUSES)
    while True:
        try:
            with _under_way():
                system = _system(url)
                # Private, but what every fsspec store defines to turn a URL into its own path.
                return request(system, system._strip_protocol(url))
        except (ShardtoolError, MemoryError):
            raise
        except Exception as error:  # Each store has its own.
            if (final := _final(error, url)) is not None:
                raise final from None
            if (pause := next(pauses, None)) is None:
                cause = f"gave up after {len(PAUSES) + 1} attempts: {_described(error)}"
                raise ShardtoolError(cause, path=url, remedy="run it again to go on") from None
        time.sleep(pause)


def change(url: str, request: Callable[[Any, str], object]) -> None:
    """Like `call`, for writing, where a missing file is no bad sample."""
    try:
        call(url, request)
    except DataError:
        raise ShardtoolError("cannot write: there is no such bucket or folder", path=url) from None


def _final(error: Exception, url: str) -> ShardtoolError | None:
    """What to raise for a fault that no further attempt would cure."""
    kind = type(error).__name__
    if isinstance(error, FileNotFoundError):
        return unreadable(OSError(errno.ENOENT, os.strerror(errno.ENOENT)), url)
    if isinstance(error, PermissionError) or "Credentials" in kind:
        cause = "access is denied" if isinstance(error, OSError) else "no credentials were found"
        remedy = _CREDENTIALS.get(url.partition(":")[0], "check the credentials")
        return DeniedError(cause, path=url, remedy=remedy)
    if kind == "TooManyRedirects":
        return ShardtoolError("the server redirects without end", path=url)
    is_wrong = isinstance(error, ValueError | TypeError | NotImplementedError)
    if is_wrong or kind in ("ParamValidationError", "ProfileNotFound"):
        return ShardtoolError(_described(error), path=url)
    return None


def _described(error: Exception) -> str:
    return without_secrets(" ".join(str(error).split())) or type(error).__name__


def _system(url: str) -> Any:
    origin = "/".join(url.split("/")[:3])
    if origin not in _process.systems:
        with _process.gate:
            if origin not in _process.systems:
                _process.systems[origin] = _connect(url)
    return _process.systems[origin]


def _connect(url: str) -> Any:
    fsspec = import_extra("fsspec", "cloud", "a URL")
    if is_web(url):
        import_extra("aiohttp", "cloud", "a URL")
        from .web import WebFiles

        return WebFiles()
    scheme = url.partition(":")[0]
    options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
    if scheme == "s3":
        return s3.connect(options, THREADS)
    try:
        kind = fsspec.get_filesystem_class(scheme)  # Never a chain of them, as `url_to_fs` makes.
    except ImportError as error:
        raise MissingExtraError(f"{scheme}:// needs another package", remedy=str(error)) from None
    except ValueError:
        raise UsageError(f"fsspec knows no {scheme}://", path=url) from None
    # Private, but the only way to the host or account in a URL other than `url_to_fs`.
    return kind(**kind._get_kwargs_from_urls(url) | options)


def start(work: Callable[[], R]) -> Future[R]:
    """On a thread that no exit waits for, unlike those of `ThreadPoolExecutor`."""
    process, future = _process, Future[R]()
    process.queue.put((future, work))
    if not process.idle.acquire(blocking=False) and process.threads < THREADS:
        process.threads += 1
        threading.Thread(target=_serve, args=(process,), daemon=True).start()
    return future


def _serve(process: _Process) -> None:
    while True:
        run_into(*process.queue.get())
        process.idle.release()


def run_into(future: Future[R], work: Callable[[], R]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


@contextmanager
def _under_way() -> Iterator[None]:
    process = _process
    with process.gate:
        while process.is_forking:
            process.gate.wait()
        process.under_way += 1
    try:
        yield
    finally:
        with process.gate:
            process.under_way -= 1
            if process.is_forking:
                process.gate.notify_all()


def _before_fork() -> None:
    """A request may hold a lock of the resolver or of OpenSSL, which a child could never get."""
    with _process.gate:
        _process.is_forking = True
        _process.gate.wait_for(lambda: not _process.under_way, timeout=60)


def _after_fork() -> None:
    with _process.gate:
        _process.is_forking = False
        _process.gate.notify_all()


def _in_child() -> None:
    global _process
    _inherited.append(_process)
    _process = _Process()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
