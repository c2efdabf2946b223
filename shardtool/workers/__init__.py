"""An ordered map over tasks: in this process, on threads, on every core, or on a cluster."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

from ..errors import ShardtoolError, UsageError
from .cores import usable_cores
from .shared import R, T, advance, keep_heap, progress, unbroken

if TYPE_CHECKING:
    from concurrent.futures import Executor

__all__ = ["R", "T", "advance", "keep_heap", "progress", "unbroken"]

POOL_SECONDS = 0.08
"""Estimated work below which starting processes costs more than it gains."""

CLUSTER_JOBS = 64
"""Tasks at once on an executor that is smaller, or of unknown size: it may well grow."""

_MOST_JOBS = 1024
_MOST_CLUSTER_JOBS = 65_536


def job_count(jobs: int | None, executor: "Executor | None" = None) -> int:
    """`jobs`, or every core that this process or the executor may use."""
    if jobs is None and executor is not None:
        size = getattr(executor, "_max_workers", None)
        return size or max(getattr(executor, "threads", 0), CLUSTER_JOBS)
    if jobs is None:
        return usable_cores()
    if jobs < 1:
        raise UsageError(f"jobs must be at least 1, not {jobs}")
    most = max(_MOST_JOBS, os.cpu_count() or 1) if executor is None else _MOST_CLUSTER_JOBS
    if jobs > max(most, job_count(None, executor)):
        raise UsageError(f"jobs must be at most {most:,}", remedy="leave -j out to use every core")
    return jobs


def ordered_map(
    function: Callable[[T], R],
    tasks: Iterable[T],
    jobs: int,
    seconds: Callable[[T], float],
    executor: "Executor | None" = None,
    files: Callable[[T], Iterable[str]] = lambda task: (),
) -> Generator[R, None, None]:
    """Map on up to `jobs` processes, unless the tasks' estimated `seconds` are too few.

    With an `executor`, map there instead; its worker first checks that it sees the task's `files`.
    """
    failures: list[ShardtoolError] = []

    def until_failure() -> Iterator[T]:
        """Whatever is wrong with earlier tasks is told first."""
        try:
            yield from tasks
        except ShardtoolError as error:
            failures.append(error)

    if executor is None:
        yield from _on_cores(function, until_failure(), jobs, seconds)
    else:
        from .cluster import executor_map

        yield from executor_map(executor, function, until_failure(), jobs, files)
    if failures:
        raise failures[0]


def _on_cores(
    function: Callable[[T], R], tasks: Iterator[T], jobs: int, seconds: Callable[[T], float]
) -> Iterator[R]:
    keep_heap()
    first, total = deque[T](), 0.0
    for task in tasks if jobs > 1 else ():
        first.append(task)
        total += seconds(task)
        if total >= POOL_SECONDS and len(first) > 1:
            from .pool import pool_map

            return pool_map(function, chain(drain(first), tasks), jobs)
    return map(function, chain(drain(first), tasks))


def drain(queue: deque[T]) -> Iterator[T]:
    """Each item, let go of as it is taken."""
    while queue:
        yield queue.popleft()


def thread_map(function: Callable[[T], R], tasks: Iterable[T], threads: int) -> Iterator[R]:
    """Map on threads, for work that releases the GIL, looking only a little ahead."""
    return map(function, tasks) if threads <= 1 else _on_threads(function, tasks, threads)


def behind(function: Callable[[T], R], tasks: Iterator[T]) -> Iterator[R]:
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
        # Ctrl-C must not wait for the queue. What runs `behind` may be writing to a file, though.
        pool.shutdown(wait=threads == 1, cancel_futures=True)
