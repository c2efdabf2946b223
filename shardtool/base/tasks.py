"""What work has wherever it runs: progress, threads, and a way to put off being stopped."""

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain
from typing import TypeVar

from .errors import ShardtoolError

T = TypeVar("T")
R = TypeVar("R")

progress: ContextVar[Callable[[int], object] | None] = ContextVar("progress", default=None)
"""Told how many more samples are done, wherever they were done."""


@contextmanager
def telling(listener: Callable[[int], object] | None) -> Iterator[None]:
    """Have the progress of what is done within go to this listener."""
    token = progress.set(listener)
    try:
        yield
    finally:
        progress.reset(token)


def advance(count: int) -> None:
    if count and (listener := progress.get()) is not None:
        listener(count)


@cache
def keep_heap() -> None:
    """Have glibc reuse large buffers instead of mapping and faulting in each one afresh.

    Freeing a large block raises its threshold for mapping to that size. Elsewhere this is idle.
    """
    bytes(30 << 20)


STOP = signal.SIGUSR2
"""Ends a worker. Unlike SIGKILL it can be put off, and unlike SIGTERM libraries leave it alone."""

ENDING = {STOP, signal.SIGTERM, signal.SIGHUP}
"""The latter two reach a worker when they are sent to its whole process group."""

is_worker = False


@contextmanager
def defer_signals() -> Iterator[None]:
    """A worker that is told to stop finishes this first."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING if is_worker else ())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def drain(queue: deque[T]) -> Iterator[T]:
    """Each item, let go of as it is taken."""
    while queue:
        yield queue.popleft()


@contextmanager
def errors_last(items: Iterable[T]) -> Iterator[Iterator[T]]:
    """The items up to any error, which is raised once the earlier ones have told of theirs."""
    errors: list[ShardtoolError] = []

    def until_error() -> Iterator[T]:
        try:
            yield from items
        except ShardtoolError as error:
            errors.append(error)

    yield until_error()
    if errors:
        raise errors[0]


def thread_map(function: Callable[[T], R], tasks: Iterable[T], threads: int) -> Iterator[R]:
    """Map on threads, for work that releases the GIL, looking only a little ahead."""
    return map(function, tasks) if threads <= 1 else _on_threads(function, tasks, threads)


def map_in_background(function: Callable[[T], R], tasks: Iterator[T]) -> Iterator[R]:
    """Map on one other thread, and so in order, while the next tasks are made."""
    for first in tasks:
        yield from _on_threads(function, chain([first], tasks), 1)


def _on_threads(function: Callable[[T], R], tasks: Iterable[T], threads: int) -> Iterator[R]:
    from concurrent.futures import Future, ThreadPoolExecutor

    running = deque[Future[R]]()
    pool = ThreadPoolExecutor(threads)
    try:
        for task in tasks:
            running.append(pool.submit(function, task))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        for future in drain(running):
            yield future.result()
    finally:
        # Ctrl-C must not wait for the queue. A single thread may be writing to a file, though.
        pool.shutdown(wait=threads == 1, cancel_futures=True)
