"""A lock where there is no `flock`: an object that its holder keeps rewriting."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...errors import DataError, ShardtoolError
from . import calls

BEAT_SECONDS = 3.0
_BEATS_MISSED = 5


@contextmanager
def held(url: str, busy: ShardtoolError) -> Iterator[None]:
    _wait_until_free(url, busy)
    ours = f"{os.getpid()} {socket.gethostname()} {os.urandom(8).hex()} "
    _write(url, ours)
    if not _read(url).startswith(ours):
        raise busy
    done = threading.Event()

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with suppress(ShardtoolError):  # The run meets an outage by itself.
                if not _read(url).startswith(ours):
                    return
                _write(url, ours)
        with suppress(ShardtoolError):  # Left behind, it lapses.
            if _read(url).startswith(ours):
                calls.call(url, lambda system, path: system.rm_file(path))

    beating = threading.Thread(target=beat, daemon=True)
    beating.start()
    patience: float | None = BEAT_SECONDS  # After Ctrl-C or a fault, the store may not answer.
    try:
        yield
        patience = None
    finally:
        done.set()
        beating.join(patience)


def _wait_until_free(url: str, busy: ShardtoolError) -> None:
    """No clock is compared with another: a holder is alive if the object is seen to change."""
    first, deadline = _read(url), time.monotonic() + _BEATS_MISSED * BEAT_SECONDS
    while first and not _has_died(first) and time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 6)
        if not (now := _read(url)):
            return
        if now != first:
            raise busy


def _has_died(holder: str) -> bool:
    """Known at once only of a process on this machine."""
    process, _, rest = holder.partition(" ")
    if process.isdigit() and rest.startswith(f"{socket.gethostname()} "):
        try:
            os.kill(int(process), 0)
        except (OSError, OverflowError) as error:
            return isinstance(error, ProcessLookupError)
    return False


def _read(url: str) -> str:
    with suppress(DataError):
        return str(calls.call(url, lambda system, path: system.cat_file(path).decode("latin-1")))
    return ""


def _write(url: str, holder: str) -> None:
    text = holder + os.urandom(4).hex()
    calls.change(url, lambda system, path: system.pipe_file(path, text.encode()))
