"""A lock where there is no `flock`: a file that its holder keeps rewriting."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from ..base.errors import ShardtoolError

BEAT_SECONDS = 3.0
_BEATS_MISSED = 5
_TAKEOVER_SECONDS = 0.2


class LeaseFile(Protocol):
    def read(self) -> bytes | None:
        """None where there is no file."""

    def create(self, data: bytes) -> None:
        """If the store can tell, a file that is there already is left as it is."""

    def rewrite(self, data: bytes) -> None: ...
    def remove(self) -> None: ...


@contextmanager
def held(file: LeaseFile, busy: ShardtoolError) -> Iterator[None]:
    ours = f"{os.getpid()} {socket.gethostname()} {os.urandom(8).hex()} ".encode()

    def is_ours() -> bool:
        return (file.read() or b"").startswith(ours)

    def fresh() -> bytes:
        return ours + os.urandom(4).hex().encode()

    if _is_abandoned(file, busy):
        file.rewrite(fresh())
        time.sleep(_TAKEOVER_SECONDS)  # Of several that take over at once, the last one wins.
    else:
        file.create(fresh())
    if not is_ours():
        raise busy
    done = threading.Event()

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with suppress(ShardtoolError, OSError):  # The run meets an outage by itself.
                if not is_ours():
                    return
                file.rewrite(fresh())
        with suppress(ShardtoolError, OSError):  # Left behind, it lapses.
            if is_ours():
                file.remove()

    beating = threading.Thread(target=beat, daemon=True)
    beating.start()
    timeout: float | None = BEAT_SECONDS  # After Ctrl-C or a fault, the store may not answer.
    try:
        yield
        timeout = None
    finally:
        done.set()
        beating.join(timeout)


def _is_abandoned(file: LeaseFile, busy: ShardtoolError) -> bool:
    """False once there is no file, and `busy` while its holder lives.

    No clock is compared with another: a holder is alive if the file is seen to change.
    """
    first = now = file.read()
    deadline, pause = time.monotonic() + _BEATS_MISSED * BEAT_SECONDS, 0.01
    while now is not None:
        if now != first:
            raise busy
        if _has_died(now) or time.monotonic() > deadline:
            return True
        time.sleep(pause := min(2 * pause, BEAT_SECONDS / 6))
        now = file.read()
    return False


def _has_died(holder: bytes) -> bool:
    """Known at once only of a process on this machine."""
    process, _, rest = holder.partition(b" ")
    if process.isdigit() and rest.startswith(f"{socket.gethostname()} ".encode()):
        try:
            os.kill(int(process), 0)
        except (OSError, OverflowError) as error:
            return isinstance(error, ProcessLookupError)
    return False
