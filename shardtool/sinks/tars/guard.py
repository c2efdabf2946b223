"""Keeps a run from replacing a set with what it reads, or with what may be incomplete."""

import os
import stat
import sys
from contextlib import suppress

from ... import storage
from ...base.errors import ShardtoolError, UsageError
from ...core.sample import Sample
from ...engine.chunk import Place, Stage
from ...sets import index, layers
from ...sources.detect import is_pipe


def check_sources(sources: list[str], folder: str, overwrites: bool) -> None:
    """All paths are real ones, but for `-`."""
    for source in sources if overwrites else ():
        read = [source, *layers.folders(source)]
        if _is_stdin_in(folder) if source == "-" else any(storage.lies_in(r, folder) for r in read):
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


def stages(folder: str, overwrites: bool) -> list[Stage]:
    """Rows may point anywhere. Resuming replaces shards too, though no other files."""
    resumes = index.is_unfinished(folder) and index.tar_names(folder)
    return [_Guard(folder, overwrites, set())] if overwrites or resumes else []


class _Guard(Stage):
    folder: str
    overwrites: bool
    outside: set[str]

    place = Place.COORDINATOR

    def each(self, sample: Sample) -> None:
        for field in sample.fields.values():
            if field.path is not None and (field.offset is not None or self.overwrites):
                path = os.path.dirname(field.path) if field.offset is None else field.path
                if path not in self.outside and storage.lies_in(storage.real(path), self.folder):
                    raise _refusal(self.folder)
                self.outside.add(path)


def _is_stdin_a_file() -> bool:
    with suppress(AttributeError, OSError, ValueError):
        return stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
    return False


def _is_stdin_in(folder: str) -> bool:
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        status = os.fstat(sys.stdin.fileno())
        return any(e.is_file() and os.path.samestat(status, e.stat()) for e in entries)
    return False


def _refusal(folder: str) -> ShardtoolError:
    return ShardtoolError(
        "an input lies in the output folder, which would be overwritten",
        path=folder,
        remedy="pack into another folder, check it, and then swap the two",
    )
