"""SIGTERM and SIGHUP stop a command as Ctrl-C does, so that it cleans up after itself."""

import os
import signal
import sys
import time
from contextlib import suppress
from typing import NoReturn

CAUSES = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated", signal.SIGHUP: "hung up"}

_REPEAT_SECONDS = 1.0
"""`timeout` and a closing terminal send two signals; the second must not stop the cleaning up."""

_READER_SECONDS = 1.0

received: signal.Signals | None = None
_received_at = -_REPEAT_SECONDS


def catch() -> None:
    """Have them raise KeyboardInterrupt, except one that is ignored, as SIGHUP is under nohup."""
    caught = [number for number in CAUSES if signal.getsignal(number) != signal.SIG_IGN]
    for number in caught:
        signal.signal(number, _receive)
    os.register_at_fork(after_in_child=lambda: _reset(caught))
    sys.unraisablehook = _raise_again
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})  # `start` has held it back.


def ignore() -> None:
    for number in (*CAUSES, signal.SIGALRM):
        signal.signal(number, lambda *_: None)  # SIG_IGN complains of one that is under way.


def _reset(numbers: list[signal.Signals]) -> None:
    """A worker just ends, and its parent cleans up."""
    for number in numbers:
        signal.signal(number, signal.SIG_DFL)


def _receive(number: int, frame: object) -> None:
    global received, _received_at
    if time.monotonic() - _received_at >= _REPEAT_SECONDS:
        received, _received_at = signal.Signals(number), time.monotonic()
        _interrupt()


def _interrupt(*_: object) -> NoReturn:
    if received != signal.SIGINT:  # Nobody is there to press a key again.
        signal.signal(signal.SIGALRM, _leave_stalled_reader)
        signal.setitimer(signal.ITIMER_REAL, _READER_SECONDS, _READER_SECONDS)
    raise KeyboardInterrupt


def _leave_stalled_reader(*_: object) -> None:
    """The last flush would wait for it for good."""
    import select

    with suppress(OSError):
        if not select.select([], [1], [], 0)[1]:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _raise_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops what a finaliser or a callback raises, and the command would go on."""
    if lost.exc_type is KeyboardInterrupt:
        signal.signal(signal.SIGALRM, _interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
    else:
        sys.__unraisablehook__(lost)
