"""An ordered map over tasks: in this process, on every core, or on a cluster."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import msgspec

from ..base.errors import UsageError
from ..base.tasks import R, T, drain, errors_last
from .cores import usable_cores

if TYPE_CHECKING:
    from concurrent.futures import Executor


POOL_SECONDS = 0.08
"""Estimated work below which starting processes costs more than it gains."""

CLUSTER_JOBS = 64
"""Tasks at once on an executor that is smaller, or of unknown size: it may well grow."""

_MOST_JOBS = 1024
_MOST_CLUSTER_JOBS = 65_536


def job_count(jobs: int | None, executor: "Executor | None" = None) -> int:
    """`jobs`, or every core that this process or the executor may use."""
    if jobs is None and executor is not None:
        size = getattr(executor, "_max_workers", None)  # The standard pools tell it no other way.
        return size or max(getattr(executor, "threads", 0), CLUSTER_JOBS)
    if jobs is None:
        return usable_cores()
    if jobs < 1:
        raise UsageError(f"jobs must be at least 1, not {jobs}")
    most = max(_MOST_JOBS, os.cpu_count() or 1) if executor is None else _MOST_CLUSTER_JOBS
    if jobs > max(most, job_count(None, executor)):
        raise UsageError(f"jobs must be at most {most:,}", remedy="leave -j out to use every core")
    return jobs


class Workers(msgspec.Struct, frozen=True):
    """Up to `jobs` of this machine's cores, or of an executor's tasks, at once."""

    jobs: int
    executor: Any = None

    def map(
        self,
        function: Callable[[T], R],
        tasks: Iterable[T],
        seconds: Callable[[T], float],
        files: Callable[[T], Iterable[str]] = lambda task: (),
    ) -> Generator[R, None, None]:
        """In order, and in this process if the tasks' estimated `seconds` are too few.

        An executor's worker first checks that it sees the task's `files`.
        """
        with errors_last(tasks) as tasks:
            if self.executor is None:
                yield from self._on_cores(function, tasks, seconds)
            else:
                from .cluster import executor_map

                yield from executor_map(self.executor, function, tasks, self.jobs, files)

    def _on_cores(
        self, function: Callable[[T], R], tasks: Iterator[T], seconds: Callable[[T], float]
    ) -> Iterator[R]:
        first, total = deque[T](), 0.0
        for task in tasks if self.jobs > 1 else ():
            first.append(task)
            total += seconds(task)
            if total >= POOL_SECONDS and len(first) > 1:
                from .pool import pool_map

                return pool_map(function, chain(drain(first), tasks), self.jobs)
        return map(function, chain(drain(first), tasks))
