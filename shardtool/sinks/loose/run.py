"""One run of `unpack`, which leaves its folder marked as unfinished until it has ended well."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ... import storage
from ...base.errors import ShardtoolError
from ...sources.unfinished import RUNS
from .files import Output


@contextmanager
def writing(folder: str, run: str) -> Iterator[Output]:
    """`run` stands for what is written, and how. Only the same run can finish what it began."""
    runs, is_new = f"{folder}/{RUNS}", not storage.exists(folder)
    busy = ShardtoolError("the same unpacking is running already", path=folder)
    storage.make_folder(runs)
    try:
        with storage.locked(f"{runs}/{run}.lock", busy):
            if resumes := has_begun(folder, run):
                _remove_staged(folder)
            yield Output(folder, f"{runs}/{run}", resumes)
            storage.remove(f"{runs}/{run}")
    finally:
        storage.remove_if_empty(runs)
        if is_new:
            storage.remove_if_empty(folder)


def has_begun(folder: str, run: str) -> bool:
    return storage.exists(f"{folder}/{RUNS}/{run}")


def is_unused(folder: str) -> bool:
    """Whether no run has written there, though one may have been killed while it started."""
    if not storage.is_folder(folder):
        return not storage.exists(folder)
    return set(storage.names(folder)) <= {f"{RUNS}/"}


def _remove_staged(folder: str) -> None:
    """The files that a killed run was in the middle of. An object store shows none."""
    for parent, _, names in os.walk(folder):
        for name in names:
            if name[0] == "." and storage.is_staged(name):
                storage.remove(f"{parent}/{name}")
