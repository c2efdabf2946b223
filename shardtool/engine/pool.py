"""Worker processes that never hang.

The standard pools share one result pipe, which blocks for good when a worker is killed while
writing to it. Here each worker has its own, so its death is an end of file.
"""

import select
from collections.abc import Callable, Iterator
from typing import Any, Generic

from ..base.tasks import R, T, advance
from .process import Worker, may_have_children


def pool_map(function: Callable[[T], R], tasks: Iterator[T], jobs: int) -> Iterator[R]:
    """Results, and errors too, come in the order of the tasks."""
    if not may_have_children():
        yield from map(function, tasks)
        return
    pool = _Pool(function, jobs)
    try:
        for task in tasks:
            while not pool.has_room():
                pool.listen()
                if not pool.has_room():
                    yield from pool.results()
            pool.submit(task)
            yield from pool.results()
        yield from pool.finish()
    finally:
        pool.stop()


class _Pool(Generic[T, R]):
    def __init__(self, function: Callable[[T], R], jobs: int) -> None:
        self._function = function
        self._jobs = jobs
        self._idle: list[Worker] = []
        self._busy: dict[Worker, int] = {}
        self._outcomes: dict[int, tuple[str, Any]] = {}
        self._submitted = 0
        self._delivered = 0

    def has_room(self) -> bool:
        return len(self._busy) < self._jobs and len(self._outcomes) < 4 * self._jobs

    def submit(self, task: T) -> None:
        worker = self._idle.pop() if self._idle else Worker(self._function)
        self._busy[worker] = self._submitted
        self._submitted += 1
        worker.send(task)

    def listen(self) -> None:
        """Wait for word from a worker."""
        poll, workers = select.poll(), {worker.answers: worker for worker in self._busy}
        for pipe in workers:
            poll.register(pipe, select.POLLIN)
        for pipe, _ in poll.poll() if workers else ():
            kind, value = workers[pipe].receive()
            if kind == "progress":
                advance(value)
            else:
                self._outcomes[self._busy.pop(workers[pipe])] = kind, value
                self._idle.append(workers[pipe])

    def results(self) -> Iterator[R]:
        """The results whose turn has come."""
        while self._delivered in self._outcomes:
            kind, value = self._outcomes.pop(self._delivered)
            self._delivered += 1
            if kind == "error":
                raise value
            yield value

    def finish(self) -> Iterator[R]:
        yield from self.results()
        while self._busy:
            self.listen()
            yield from self.results()

    def stop(self) -> None:
        workers = [*self._busy, *self._idle]
        for worker in workers:
            worker.stop()
        for worker in workers:  # An idle one can touch nothing more, so it is not waited for.
            worker.close(waits=worker in self._busy)
