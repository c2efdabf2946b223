"""A zip's members, whose bytes lie in no range of a file."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from .. import storage
from ..base import limits
from ..base.errors import DataError, ShardtoolError


def open_zip(path: str) -> zipfile.ZipFile:
    with _zip_errors(path):
        return _open_zip(path, storage.status_of(path).version, os.getpid())


@lru_cache(maxsize=16)
def _open_zip(path: str, version: int, process: int) -> zipfile.ZipFile:
    """One for each process, as forked ones would share its position in the file."""
    return zipfile.ZipFile(storage.open_file(path))


@contextmanager
def _zip_errors(path: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ShardtoolError):
        raise
    except Exception as error:  # Each decompressor has its own.
        raise DataError(f"cannot read the zip: {error or 'it is cut off'}", path=path) from None


def _unzip(path: str, member: str, size: int) -> Iterator[bytes]:
    archive = open_zip(path)
    info = archive.NameToInfo.get(member)  # `getinfo`, but None for a missing member.
    if info is None or info.file_size != size:
        cause = f"{member} is not as its row says: the zip changed after these rows were made"
        raise DataError(cause, path=path, remedy="make them again")
    with _zip_errors(path), archive.open(info) as file:
        while piece := file.read(16 * limits.MIB):
            size -= len(piece)
            yield piece
    if size:
        raise DataError(f"cannot read the zip: {member} is cut off", path=path)


def unzipped(path: str, member: str, size: int) -> bytes:
    return b"".join(_unzip(path, member, size))


def unzipped_copy(path: str, member: str, size: int) -> str:
    name = f"{path} {storage.status_of(path).version} {member} {size}"
    return storage.Scratch.copy(name, lambda file: file.writelines(_unzip(path, member, size)))
