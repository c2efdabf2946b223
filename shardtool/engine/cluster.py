"""Tasks on any `Executor`, whose workers may be on other machines and may run a task twice."""

import logging
import pickle
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from uuid import uuid4

from .. import storage
from ..base.errors import ShardtoolError, UsageError, import_extra
from ..base.tasks import R, T, advance, keep_heap, telling
from ..storage import Scratch
from ..version import __version__

_CONNECT_SECONDS = 10
_WATCH_SECONDS = 0.5
_SAME_SETUP = "every worker needs the same shardtool, with its extras"


class _Run(NamedTuple):
    name: str
    scratch: str | None
    """The temporary folder to share, for workers that end without clearing their own."""
    version: str


class _Worker:
    """This process, whose threads may serve several runs at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs_met = deque[str](maxlen=8)
        self._tasks = 0
        self._owes_tidying = False

    @contextmanager
    def serving(self, run: _Run) -> Iterator[None]:
        if run.version != __version__:
            cause = f"a worker has shardtool {__version__}, not {run.version}"
            raise ShardtoolError(cause, remedy=_SAME_SETUP)
        with self._lock:
            if run.name not in self._runs_met:
                self._runs_met.append(run.name)
                if run.scratch is not None:
                    Scratch.share(run.scratch)
                storage.forget()
                keep_heap()
            self._tasks += 1
        try:
            yield
        finally:
            with self._lock:
                self._tasks -= 1
                self._tidy_if_idle()

    def tidy(self) -> None:
        """Clear the temporary folder, once no task needs it."""
        with self._lock:
            self._owes_tidying = True
            self._tidy_if_idle()

    def _tidy_if_idle(self) -> None:
        if self._owes_tidying and not self._tasks:
            storage.remove_tree(Scratch.path())
            self._owes_tidying = False


_worker = _Worker()


def executor_map(
    executor: Executor,
    function: Callable[[T], R],
    tasks: Iterable[T],
    jobs: int,
    files: Callable[[T], Iterable[str]],
) -> Iterator[R]:
    """Results, and errors too, come in the order of the tasks."""
    scratch = Scratch.path() if isinstance(executor, ProcessPoolExecutor) else None
    run = _Run(uuid4().hex, scratch, __version__)
    running = deque[Future[bytes]]()
    try:
        for task in tasks:
            # As bytes, so that each attempt has the task as it was before any other changed it.
            work = pickle.dumps((task, list(filter(storage.exists, files(task)))))
            with _cluster_faults():
                running.append(_submit(executor, run, function, work))
            while running and (len(running) >= 2 * jobs or running[0].done()):
                yield _result(executor, running.popleft())
        while running:
            yield _result(executor, running.popleft())
    finally:
        for future in running:
            future.cancel()


def _submit(executor: Executor, *arguments: Any) -> Future[bytes]:
    if not type(executor).__module__.startswith("distributed"):
        return executor.submit(_perform, *arguments)
    # Dask's worker shuts down over a task that it cannot import, unless the task itself does that.
    cloudpickle = import_extra("cloudpickle", "cluster", "a cluster")
    return executor.submit(pickle.loads, cloudpickle.dumps(_Performance(arguments)))


class _Performance:
    """Unpickling it performs the task, and gives the result."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _perform, self._arguments


def _result(executor: Executor, future: Future[bytes]) -> Any:
    with _cluster_faults():
        # Dask never settles a task that was submitted while it was losing its scheduler,
        # and its executor has no public way to its client.
        while not future.done() and not wait([future], _WATCH_SECONDS).done:
            if getattr(getattr(executor, "_client", None), "status", "running") != "running":
                raise CancelledError
        done, value = pickle.loads(future.result())
    advance(done)
    if isinstance(value, _Failure):
        raise value.error
    return value


@contextmanager
def _cluster_faults() -> Iterator[None]:
    try:
        yield
    except CancelledError as error:
        cause = "the cluster failed: its scheduler has gone, or has cancelled a task"
        raise ShardtoolError(cause, remedy="run it again to go on") from error
    except Exception as error:
        # Dask's and the standard library's own errors say that the cluster failed, not a task.
        if type(error).__module__.partition(".")[0] not in ("distributed", "concurrent"):
            if not isinstance(error, ImportError) and "Can't get attribute" not in str(error):
                raise
            raise ShardtoolError("the cluster cannot load the task", remedy=_SAME_SETUP) from error
        said = " ".join(str(error).split()) or type(error).__name__
        raise ShardtoolError(f"the cluster failed: {said}") from error


class _Failure(NamedTuple):
    """Returned and not raised, since another attempt would fail in the same way."""

    error: ShardtoolError


def _perform(run: _Run, function: Callable[[T], R], work: bytes) -> bytes:
    counts: list[int] = []
    try:
        with telling(counts.append), _worker.serving(run):
            task, files = pickle.loads(work)
            for path in files:
                _check_visible(path)
            value: object = function(task)
    except ShardtoolError as error:
        value = _Failure(error)
    return pickle.dumps((sum(counts), value))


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
    with _without_tracebacks(), client:
        executor = client.get_executor(pure=False, retries=2)
        executor.threads = sum(client.nthreads().values())
        try:
            yield executor
        finally:
            with suppress(Exception):  # A cluster that has failed has been reported.
                client.run(_tidy, Scratch.path(), on_error="ignore", callback_timeout=5)


def _tidy(coordinators_folder: str) -> None:
    if Scratch.path() != coordinators_folder:  # A worker may be a thread of the coordinator.
        _worker.tidy()


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Dask's client logs them when it loses its scheduler, which is raised as an error anyway."""

    def is_plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    loggers = [logging.getLogger(name) for name in ("distributed.client", "tornado.application")]
    for logger in loggers:
        logger.addFilter(is_plain)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_plain)
