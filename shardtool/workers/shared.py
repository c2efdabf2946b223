"""What a task has wherever it runs."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

progress: ContextVar[Callable[[int], object] | None] = ContextVar("progress", default=None)
"""Told how many more samples are done, wherever they were done."""


def advance(count: int) -> None:
    if (listener := progress.get()) is not None:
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
def unbroken() -> Iterator[None]:
    """A worker that is told to stop finishes this first."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING if is_worker else ())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
