"""Worker processes that never hang and never outlive their parent.

The standard pools share one result pipe, which blocks for good when a worker is killed while
writing to it. Here each worker has its own, so its death is an end of file.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Generic

from ..errors import ShardtoolError
from ..storage import Scratch
from .shared import R, T, advance, keep_heap, progress


def pool_map(function: Callable[[T], R], tasks: Iterator[T], jobs: int) -> Iterator[R]:
    """Results, and errors too, come in the order of the tasks."""
    if multiprocessing.current_process().daemon:  # A DataLoader's worker may have no children.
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
        self._processes: dict[Connection, BaseProcess] = {}
        self._idle: list[Connection] = []
        self._busy: dict[Connection, int] = {}
        self._outcomes: dict[int, tuple[str, Any]] = {}
        self._submitted = 0
        self._delivered = 0

    def has_room(self) -> bool:
        return len(self._busy) < self._jobs and len(self._outcomes) < 4 * self._jobs

    def submit(self, task: T) -> None:
        pipe = self._idle.pop() if self._idle else self._start()
        try:
            pipe.send(task)
        except OSError:
            raise self._died(pipe) from None
        self._busy[pipe] = self._submitted
        self._submitted += 1

    def listen(self) -> None:
        """Wait for word from a worker."""
        for pipe in wait(list(self._busy)) if self._busy else ():
            assert isinstance(pipe, Connection)
            try:
                kind, value = pipe.recv()
            except (EOFError, OSError):
                raise self._died(pipe) from None
            if kind == "progress":
                advance(value)
            else:
                self._outcomes[self._busy.pop(pipe)] = kind, value
                self._idle.append(pipe)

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
        for process in self._processes.values():
            process.kill()
        for pipe, process in self._processes.items():
            if pipe in self._busy:  # An idle one can touch nothing more, and is reaped later.
                process.join()
            pipe.close()

    def _start(self) -> Connection:
        ours, theirs = multiprocessing.Pipe()
        watched = progress.get() is not None
        process = multiprocessing.Process(
            target=_serve, args=(self._function, theirs, Scratch.path(), watched), daemon=True
        )
        # Ctrl-C is for the parent, which stops the workers; they inherit the mask and keep it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            process.start()
            self._processes[ours] = process
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()
        return ours

    def _died(self, pipe: Connection) -> ShardtoolError:
        process = self._processes[pipe]
        process.join()
        code = process.exitcode or 0
        how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        return ShardtoolError(
            f"a worker process {how}", remedy="if memory ran out, run again with a lower -j"
        )


def _serve(function: Callable[[T], R], pipe: Connection, scratch: str, watched: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    Scratch.share(scratch)
    keep_heap()
    progress.set((lambda count: pipe.send(("progress", count))) if watched else None)
    try:
        while True:
            pipe.send(_outcome(function, pipe.recv()))
    except (EOFError, OSError):
        os._exit(1)


def _outcome(function: Callable[[T], R], task: T) -> tuple[str, object]:
    try:
        return "result", function(task)
    except Exception as error:
        if not isinstance(error, ShardtoolError | OSError):
            import traceback

            error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return "error", error


def _follow_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)
