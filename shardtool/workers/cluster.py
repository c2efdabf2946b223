"""Tasks on any `Executor`, whose workers may be on other machines and may run a task twice."""

import pickle
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from uuid import uuid4

from .. import storage
from ..errors import ShardtoolError, UsageError, import_extra
from ..storage import Scratch
from ..version import __version__
from .shared import R, T, advance, keep_heap, progress

_CONNECT_SECONDS = 10
_SAME_SETUP = "the scheduler and every worker need the same shardtool, with its extras"

_runs_met = deque[str](maxlen=8)


class _Run(NamedTuple):
    name: str
    scratch: str
    version: str


def executor_map(
    executor: Executor,
    function: Callable[[T], R],
    tasks: Iterable[T],
    jobs: int,
    files: Callable[[T], Iterable[str]],
) -> Iterator[R]:
    """Results, and errors too, come in the order of the tasks."""
    run = _Run(uuid4().hex, Scratch.path(), __version__)
    running = deque[Future[bytes]]()
    try:
        for task in tasks:
            # As bytes, so that each attempt has the task as it was before any other changed it.
            work = pickle.dumps((task, list(filter(storage.exists, files(task)))))
            running.append(executor.submit(_perform, run, function, work))
            while running and (len(running) >= 2 * jobs or running[0].done()):
                yield _result(running.popleft())
        while running:
            yield _result(running.popleft())
    finally:
        for future in running:
            future.cancel()


def _result(future: Future[bytes]) -> Any:
    try:
        done, value = pickle.loads(future.result())
    except Exception as error:
        # Dask's and the standard library's own errors say that the cluster failed, not a task.
        if type(error).__module__.partition(".")[0] not in ("distributed", "concurrent"):
            if not isinstance(error, ImportError) and "deserializ" not in str(error):
                raise
            raise ShardtoolError("the cluster cannot load the task", remedy=_SAME_SETUP) from error
        said = " ".join(str(error).split()) or type(error).__name__
        raise ShardtoolError(f"the cluster failed: {said}") from error
    advance(done)
    if isinstance(value, _Failure):
        raise value.error
    return value


class _Failure(NamedTuple):
    """Returned and not raised, since another attempt would fail in the same way."""

    error: ShardtoolError


def _perform(run: _Run, function: Callable[[T], R], work: bytes) -> bytes:
    counts: list[int] = []
    token = progress.set(counts.append)
    try:
        _join(run)
        task, files = pickle.loads(work)
        for path in files:
            _check_visible(path)
        value: object = function(task)
    except ShardtoolError as error:
        value = _Failure(error)
    finally:
        progress.reset(token)
    return pickle.dumps((sum(counts), value))


def _join(run: _Run) -> None:
    if run.version != __version__:
        cause = f"a worker has shardtool {__version__}, not {run.version}"
        raise ShardtoolError(cause, remedy=_SAME_SETUP)
    if run.name not in _runs_met:
        _runs_met.append(run.name)
        Scratch.share(run.scratch)
        storage.forget()
        keep_heap()


def _check_visible(path: str) -> None:
    """Otherwise a missing mount would pass for missing samples, which may be skipped."""
    try:
        storage.status_of(path)
    except ShardtoolError as error:
        raise ShardtoolError(
            f"a worker on {socket.gethostname()} cannot see this file ({error.cause})",
            path=path,
            remedy="every worker needs the same paths, or a bucket and its credentials",
        ) from None


@contextmanager
def connect(cluster: Any) -> Iterator[Executor]:
    """The executor of a Dask cluster, given as the scheduler's address or as a cluster object."""
    distributed = import_extra("distributed", "cluster", "a cluster")
    try:
        client = distributed.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        cause = f"no Dask scheduler answers within {_CONNECT_SECONDS} s"
        raise ShardtoolError(cause, path=str(cluster)) from None
    except ValueError as error:
        raise UsageError(f"not an address: {error}", remedy="write tcp://HOST:PORT") from None
    with client:
        executor = client.get_executor(pure=False, retries=2)
        executor.threads = sum(client.nthreads().values())
        try:
            yield executor
        finally:
            with suppress(Exception):  # A cluster that has failed has been reported.
                client.run(
                    storage.remove_tree, Scratch.path(), on_error="ignore", callback_timeout=5
                )
