"""How a folder shows that an `unpack` into it has not finished."""

import os
from collections.abc import Iterator

from .. import storage
from ..base.errors import DataError
from .files import DISK, Files

RUNS = ".shardtool-unpack"
"""A hidden folder, with files named after each run that has not finished."""


def unfinished_in(folder: str, files: Files) -> Iterator[DataError]:
    """For a folder that has `RUNS`."""
    if not all(map(storage.is_staged, files.names(f"{folder}/{RUNS}/"))):
        yield DataError(
            "the folder is unfinished: unpacking is still running, or was interrupted",
            path=folder,
            remedy=f"run the same `shardtool unpack` again, or remove {RUNS} to accept it as it is",
        )


def unfinished_above(path: str, avoid: str | None) -> Iterator[DataError]:
    """A part of an unfinished folder may lack samples too."""
    folder = storage.real(path)
    while (parent := os.path.dirname(folder)) != folder and not parent.endswith(":"):
        folder = parent
        if folder != avoid and storage.is_folder(os.path.join(folder, RUNS)):
            yield from unfinished_in(folder, DISK)
