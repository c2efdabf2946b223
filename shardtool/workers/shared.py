"""What a task has wherever it runs."""

from collections.abc import Callable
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
