"""A batch's inputs in shared memory, on their way from a DataLoader's worker."""

import fcntl
import os
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache
from math import prod
from typing import Any, BinaryIO

import numpy as np

from ..dsp.framing import Floats
from .batch import pad, padded_shape

_sent = deque[BinaryIO]()
"""Memory files, to be used again: allocating and freeing pages costs more than filling them."""
os.register_at_fork(after_in_child=_sent.clear)

_MOST_KEPT = 6


def pad_to_send(rows: Sequence[Floats]) -> Any:
    """Like `pad`, but in a DataLoader's worker the tensor in shared memory that it would become.

    Left to itself, torch copies a batch there a page fault at a time, which takes longer than
    reading and decoding it. Writing to the memory's descriptor causes no faults.
    """
    torch: Any = sys.modules.get("torch")
    if torch and torch.utils.data.get_worker_info() and _can_share(torch):
        with suppress(OSError):  # Memory or descriptors ran out, which torch explains better.
            return _pad_shared(torch, rows)
    return pad(rows)


@cache
def _can_share(torch: Any) -> bool:
    """Whether torch's private call and this system's locks do what they are taken to."""
    batches = [[np.full((length, 2), n, np.float32) for length in (1, 3, 2)] for n in (1, 2)]
    try:
        tensors = [_pad_shared(torch, rows) for rows in batches]
        are_right = all(map(np.array_equal, tensors, map(pad, batches)))
        return are_right and torch.multiprocessing.get_sharing_strategy() == "file_descriptor"
    except Exception:
        return False


def _pad_shared(torch: Any, rows: Sequence[Floats]) -> Any:
    if not (size := prod(shape := padded_shape(rows)) * np.float32().itemsize):
        return pad(rows)
    with _unused_file() as file:
        for row in rows:
            file.write(np.ascontiguousarray(row, np.float32).data)
            file.write(bytes(size // len(rows) - row.size * np.float32().itemsize))
        file.flush()
        storage = torch.UntypedStorage._new_shared_fd_cpu(file.fileno(), size)
    return torch.empty(0, dtype=torch.float32, device="cpu").set_(storage, 0, shape)


def _unused_file() -> BinaryIO:
    """Opened anew and locked. The lock lasts until no process has a tensor in it."""
    for kept in _sent:
        with suppress(BlockingIOError):
            return _locked(kept)
    if len(_sent) == _MOST_KEPT:
        _sent.popleft().close()
    _sent.append(open(os.memfd_create("batch"), "rb", buffering=0))  # noqa: SIM115
    return _locked(_sent[-1])


def _locked(kept: BinaryIO) -> BinaryIO:
    with ExitStack() as unless_locked:
        file = unless_locked.enter_context(open(f"/proc/self/fd/{kept.fileno()}", "r+b"))
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        unless_locked.pop_all()
    return file
