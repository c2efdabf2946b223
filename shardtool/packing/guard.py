"""Keeps a run from replacing a set with what it reads, or with what may be incomplete."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from .. import storage
from ..errors import DataError, UsageError
from ..sample import Sample
from ..shards import index
from ..sources.detect import is_pipe


def check_sources(sources: list[str], folder: str, overwrites: bool) -> None:
    """All paths are real ones, but for `-`."""
    for source in sources if overwrites else ():
        if _is_stdin_in(folder) if source == "-" else storage.lies_in(source, folder):
            raise _refusal(folder)
    if folder in sources and not index.is_set(folder):
        raise UsageError("the output is the source itself", path=folder, remedy="change -o")


def refuse_pipe(source: str) -> None:
    """Nothing shows that all of a pipe has come, so it is not worth a set."""
    if is_pipe(source) and not (source == "-" and _is_stdin_a_file()):
        raise UsageError(
            "--overwrite takes nothing from a pipe, which may end early without a sign",
            remedy="save it as a file first, or pack into another folder",
        )


def guarded(samples: Iterator[Sample], folder: str, overwrites: bool) -> Iterator[Sample]:
    """Rows may point anywhere. Resuming replaces shards too, though no other files."""
    resumes = index.is_unfinished(folder) and index.tar_names(folder)
    if not (overwrites or resumes):
        return samples

    @cache
    def is_inside(path: str) -> bool:
        return storage.lies_in(storage.real(path), folder)

    def checked(sample: Sample) -> Sample:
        for field in sample.fields.values():
            if field.path is None or (field.offset is None and not overwrites):
                continue
            if is_inside(os.path.dirname(field.path) if field.offset is None else field.path):
                raise _refusal(folder)
        return sample

    return map(checked, samples)


def _is_stdin_a_file() -> bool:
    with suppress(AttributeError, OSError, ValueError):
        return stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
    return False


def _is_stdin_in(folder: str) -> bool:
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        status = os.fstat(sys.stdin.fileno())
        return any(e.is_file() and os.path.samestat(status, e.stat()) for e in entries)
    return False


def _refusal(folder: str) -> DataError:
    return DataError(
        "an input lies in the output folder, which would be overwritten",
        path=folder,
        remedy="pack into another folder, check it, and then swap the two",
    )
