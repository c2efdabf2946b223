"""One worker process, which never outlives its parent.

On Linux it is forked directly, since importing `multiprocessing` is a tenth of a quick command.
"""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, Protocol

from .. import storage
from ..base import tasks as shared
from ..base.errors import ShardtoolError
from ..base.tasks import ENDING, STOP, keep_heap, progress
from ..storage import Scratch
from . import native

FORKS = sys.platform == "linux"
"""Elsewhere, system libraries may not survive a fork."""

_GRACE_SECONDS = 2
"""For a worker that is told to stop to finish what is `defer_signals`."""


class _Process(Protocol):
    """What is needed of a `multiprocessing.Process`."""

    @property
    def exitcode(self) -> int | None: ...
    @property
    def pid(self) -> int | None: ...
    def join(self, timeout: float | None = None) -> None: ...


_unreaped: list[_Process] = []


def may_have_children() -> bool:
    """Workers, be they ours or a DataLoader's, have a core each already."""
    library = sys.modules.get("multiprocessing")
    return not (shared.is_worker or (library and library.current_process().daemon))


class Worker:
    """It answers each task with a result or an error, and before that with any progress."""

    def __init__(self, function: Callable[[Any], object]) -> None:
        (tasks, self._tasks), (self.answers, answers) = _pipe(), _pipe()
        setting = function, Scratch.path(), progress.get() is not None, os.getpid()
        # Ctrl-C is for the parent, which stops the workers; they inherit the mask and keep it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, *ENDING})
        try:
            self._process: _Process = (_Forked if FORKS else _spawn)(tasks, answers, setting)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(tasks)
            os.close(answers)

    def send(self, task: object) -> None:
        try:
            _send(self._tasks, task)
        except OSError:
            raise self._died() from None

    def receive(self) -> tuple[str, Any]:
        try:
            kind, value = _receive(self.answers)
        except EOFError:
            raise self._died() from None
        return kind, value

    def stop(self) -> None:
        self._deadline = time.monotonic() + _GRACE_SECONDS
        self._signal(STOP)

    def close(self, waits: bool) -> None:
        os.close(self._tasks)
        os.close(self.answers)
        while waits and self._process.exitcode is None and time.monotonic() < self._deadline:
            time.sleep(0.001)
            self._process.join(0)
        self._signal(signal.SIGKILL)
        if waits:
            self._process.join()
        _unreaped.append(self._process)
        for process in _unreaped:
            process.join(0)
        _unreaped[:] = [process for process in _unreaped if process.exitcode is None]

    def _signal(self, number: int) -> None:
        if self._process.exitcode is None and self._process.pid:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)

    def _died(self) -> ShardtoolError:
        self._process.join()
        code = self._process.exitcode or 0
        how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        remedy = "if memory ran out, run again with a lower -j; -j 1 starts no workers"
        if code == -signal.SIGTERM and native.numba_refuses_forks():
            remedy = "Numba's OpenMP cannot be forked: set NUMBA_THREADING_LAYER=forksafe"
        return ShardtoolError(f"a worker process {how}", remedy=remedy)


def _pipe() -> tuple[int, int]:
    ends = os.pipe()
    storage.widen(ends[1])  # A task's sender then need not wait for its reader.
    return ends


class _Forked:
    def __init__(self, tasks: int, answers: int, setting: tuple[Any, ...]) -> None:
        for stream in (sys.stdout, sys.stderr):  # A child must not print what is buffered again.
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()
        self.exitcode: int | None = None
        with native.single_threaded():
            self.pid = os.fork() or _serve(tasks, answers, *setting)

    def join(self, timeout: float | None = None) -> None:
        """Any timeout counts as 0."""
        try:
            if self.exitcode is None:
                ended, status = os.waitpid(self.pid, 0 if timeout is None else os.WNOHANG)
                self.exitcode = os.waitstatus_to_exitcode(status) if ended else None
        except ChildProcessError:  # The program reaps its children itself.
            self.exitcode = 0


def _spawn(tasks: int, answers: int, setting: tuple[Any, ...]) -> _Process:
    import multiprocessing

    arguments = _Inherited(tasks), _Inherited(answers), *setting
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=arguments)
    process.daemon = True
    process.start()
    return process


class _Inherited(int):
    """A descriptor on its way to a spawned process."""

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.reduction import DupFd
        from operator import methodcaller

        return methodcaller("detach"), (DupFd(int(self)),)


def _serve(
    tasks: int,
    answers: int,
    function: Callable[[Any], object],
    scratch: str,
    tells: bool,
    parent: int,
) -> NoReturn:
    try:
        shared.is_worker = True
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=_follow, args=(parent,), daemon=True).start()
        signal.signal(STOP, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING)  # In this thread alone.
        _print_by_lines()
        native.limit_threads()
        Scratch.share(scratch)
        keep_heap()
        progress.set((lambda count: _send(answers, ("progress", count))) if tells else None)
        while True:
            task = _receive(tasks)
            try:
                _send(answers, ("result", function(task)))
            except BaseException as error:
                _send(answers, ("error", _traced(error)))
    finally:
        os._exit(1)


def _print_by_lines() -> None:
    """A worker ends without flushing. The stream is new, as the old one's lock may be held."""
    with suppress(AttributeError, OSError, ValueError):
        if (old := sys.__stdout__) is not None and sys.stdout is old:
            sys.stdout = open(old.fileno(), "w", 1, old.encoding, old.errors, closefd=False)  # noqa: SIM115


def _traced(error: BaseException) -> BaseException:
    """The error, or if it would not survive the trip, one that tells of it."""
    is_expected = isinstance(error, ShardtoolError | OSError)
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        error, is_expected = RuntimeError(f"{type(error).__name__}: {error}"), False
    if not is_expected:
        import traceback

        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
    return error


def _follow(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.05)
    os.kill(os.getpid(), STOP)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def _send(pipe: int, message: object) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    with open(pipe, "wb", closefd=False) as file:
        file.write(len(data).to_bytes(8))
        file.write(data)


def _receive(pipe: int) -> Any:
    return pickle.loads(_exactly(pipe, int.from_bytes(_exactly(pipe, 8))))


def _exactly(pipe: int, count: int) -> bytearray:
    rest = memoryview(data := bytearray(count))
    while rest:
        if not (size := os.readv(pipe, [rest])):
            raise EOFError
        rest = rest[size:]
    return data
