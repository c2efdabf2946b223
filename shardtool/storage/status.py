"""What any store can say of a file, and how it says that it cannot."""

import errno

import msgspec

from ..base import limits
from ..base.errors import DataError, ShardtoolError

START_BYTES = 4096
"""What is read of a file that is not read whole."""

_MACHINE_FAULTS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class Status(msgspec.Struct, frozen=True, gc=False):
    size: int = 0
    version: int = 0
    """Changes with the file, even when its modification time is put back."""
    modified: int | None = None
    """In nanoseconds. None in a bucket, where a time tells only the order of uploading."""
    inode: int = 0
    is_folder: bool = False
    is_stream: bool = False
    """Whether it can be read only once, as a pipe."""

    @property
    def mark(self) -> int:
        """Tells a file from others of its name and size, and outlasts moving it on a disk."""
        return self.version if self.modified is None else self.modified


class Wanted(msgspec.Struct, gc=False):
    """Bytes that are about to be read."""

    path: str
    offset: int
    count: int
    listed: Status | None = None
    """Of the file, if a listing has told already."""


class DeniedError(ShardtoolError):
    """A store refuses the credentials. That is no fault of a sample, so none is skipped for it."""


def unreadable(error: OSError, path: str) -> ShardtoolError:
    """One bad file may be skipped; a machine out of resources would fail on good ones too."""
    kind = ShardtoolError if error.errno in _MACHINE_FAULTS else DataError
    return kind(f"cannot read: {error.strerror or error}", path=path)


def too_large(size: int, limit: int) -> DataError:
    return DataError(f"its size of {size:,} bytes is past the limit of {limit // limits.MIB:,} MiB")
