"""Files on a disk. For URLs, `remote` has functions of the same names and arguments."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import repeat
from typing import BinaryIO

from ..base import limits
from ..base.errors import DataError, ShardtoolError
from .status import START_BYTES, Status, Wanted, too_large, unreadable

# Without O_NONBLOCK, opening a named pipe that a manifest points to would hang.
_READ = os.O_RDONLY | os.O_NONBLOCK
_PIPE_BYTES = 1 << 18  # A user's pipes may hold 64 MiB in all.
_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/")
_UNSUPPORTED = {errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL, 524}
"""How file systems say that they lack a call. 524 is Linux's own ENOTSUPP."""


def status_of(path: str) -> Status:
    try:
        found = os.stat(path)
    except OSError as error:
        raise unreadable(error, path) from None
    size, is_folder = found.st_size, stat.S_ISDIR(found.st_mode)
    is_stream = not (is_folder or stat.S_ISREG(found.st_mode)) or path.startswith("/dev/fd/")
    return Status(size, _version(found), found.st_mtime_ns, found.st_ino, is_folder, is_stream)


def _version(found: os.stat_result) -> int:
    """Its low half survives a new owner or link, which change only the time of the status."""
    return found.st_ctime_ns % 0x7FFFFFFF << 32 | (found.st_mtime_ns + found.st_size) % 0xFFFFFFFB


def names(folder: str) -> list[str]:
    """Everything in a folder, sorted; folders end in a slash. A web server lists nothing."""
    try:
        with os.scandir(folder) as entries:
            return sorted([e.name + "/" if _is_folder(e) else e.name for e in entries])
    except OSError as error:
        raise unreadable(error, folder) from None


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself. If anything needs it, reading it will say so.
        return False


def matches(pattern: str) -> list[str]:
    """The paths that a glob stands for."""
    from glob import glob

    return glob(pattern, recursive=True)


def read_file(path: str, limit: int, whole: int) -> tuple[bytes, int, int]:
    try:
        descriptor = os.open(path, _READ)
        try:
            found = os.fstat(descriptor)
            size = found.st_size
            if not stat.S_ISREG(found.st_mode):
                raise DataError("not a regular file", path=path)
            if size > limit:
                raise too_large(size, limit).at(path=path)
            count = size if size <= whole else START_BYTES
            data = os.read(descriptor, count)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(error, path) from None
    if len(data) < count:
        data += read_range(path, len(data), count - len(data))
        if len(data) < count:
            raise DataError("the file changed while it was read", path=path)
    return data, size, _version(found)


def read_files(paths: list[str], whole: int) -> list[tuple[bytes, int, int]]:
    """`read_file` of each, in fewer steps and with no limit. If any would fail, nothing."""
    descriptors: list[int] = []
    try:
        descriptors += map(os.open, paths, repeat(_READ))
        found = list(map(os.fstat, descriptors))
        sizes = [each.st_size for each in found]
        if not all(map(stat.S_ISREG, {each.st_mode for each in found})):
            return []
        counts = [size if size <= whole else START_BYTES for size in sizes]
        contents = list(map(os.read, descriptors, counts))
        is_read = list(map(len, contents)) == counts
        return list(zip(contents, sizes, map(_version, found), strict=True)) if is_read else []
    except OSError:
        return []
    finally:
        if descriptors and max(descriptors) - min(descriptors) < len(descriptors):
            os.closerange(min(descriptors), max(descriptors) + 1)  # One system call.
        else:
            list(map(os.close, descriptors))


def read_range(path: str, offset: int, count: int) -> bytes:
    try:
        descriptor = os.open(path, _READ)
        try:
            # In steps, so that a false size allocates no more than the file holds.
            data = os.pread(descriptor, min(count, 64 * limits.MIB), offset)
            if data and len(data) < count:
                rest = min(count, os.fstat(descriptor).st_size - offset)
                with open(descriptor, "rb", closefd=False) as file:
                    file.seek(offset)
                    data = file.read(rest)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(error, path) from None
    return data


def is_cold(path: str) -> bool:
    """Whether its start is not in the page cache. Only Linux can tell."""
    try:
        descriptor = os.open(path, _READ)
        try:
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.preadv(descriptor, [bytearray(1)], 0, os.RWF_NOWAIT)
        finally:
            os.close(descriptor)
    except (AttributeError, OSError) as error:
        return isinstance(error, BlockingIOError)
    return False


def expect(wanted: Wanted) -> None:
    with suppress(AttributeError, OSError):  # Reading it will say what is wrong.
        if wanted.count:
            descriptor = os.open(wanted.path, _READ)
            try:
                os.posix_fadvise(descriptor, wanted.offset, wanted.count, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(descriptor)


def widen(pipe: int) -> None:
    """If it is a pipe, have its two ends wake each other less often."""
    import fcntl

    with suppress(AttributeError, OSError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def open_file(path: str) -> BinaryIO:
    try:
        return open(path, "rb", buffering=1 << 13)
    except OSError as error:
        raise unreadable(error, path) from None


@contextmanager
def positioned(path: str) -> Iterator[tuple[Callable[[int, int], bytes], int]]:
    """For many small reads: a function of count and offset, as `os.pread`, and the file's size."""
    try:
        with open(path, "rb", buffering=0) as file:
            yield partial(os.pread, file.fileno()), os.fstat(file.fileno()).st_size
    except OSError as error:
        raise unreadable(error, path) from None


@contextmanager
def publish(path: str, staging: str | None, durable: bool) -> Iterator[BinaryIO]:
    if path.startswith(_STREAMS) or (os.path.exists(path) and not os.path.isfile(path)):
        with open(path, "ab") as stream:  # It must be neither replaced nor emptied.
            yield stream
        return
    folder = os.path.dirname(path := os.path.realpath(path))
    make_folder(folder)
    staged = os.path.join(staging or folder, staged_name())
    try:
        with open(staged, "xb") as file:
            with suppress(OSError):  # The file is new, or its file system has no modes.
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(path).st_mode))
            yield file
            if durable:
                sync(file)
        os.replace(staged, path)
    except OSError as error:
        if error.filename in (None, staged):
            error.filename = path
        raise
    finally:
        remove(staged)


def write_new(path: str, chunks: Iterable[bytes]) -> bool:
    """Publish a file in a folder that is there, unless its name is taken. It waits for no disk."""
    staged = path[: path.rindex("/") + 1] + staged_name()
    try:
        descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            for chunk in chunks:
                while chunk:
                    chunk = chunk[os.write(descriptor, chunk) :]
        finally:
            os.close(descriptor)
        try:
            os.link(staged, path)
        except OSError:
            if os.path.lexists(path):
                return False
            os.rename(staged, path)  # The file system has no hard links.
    except OSError as error:
        error.filename = path
        raise
    finally:
        remove(staged)
    return True


def staged_name() -> str:
    """For a file that is still being written."""
    return f".{os.urandom(8).hex()}.part"


def is_staged(name: str) -> bool:
    return len(name) == len(staged_name()) and name.endswith(".part")


def sync(file: BinaryIO) -> None:
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def sync_folder(folder: str) -> None:
    """Make the names in a folder as durable as the files' contents."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems cannot, and need not.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: str) -> None:
    try:
        os.mkdir(folder)
    except OSError:
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)


def move(source: str, target: str) -> None:
    """The target is whole at every moment. In a bucket, a killed move may leave both."""
    make_folder(os.path.dirname(target))
    os.replace(source, target)


def remove(path: str) -> None:
    """Remove a file, if it is there."""
    with suppress(FileNotFoundError):
        os.unlink(path)


def remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)


def remove_tree(folder: str) -> None:
    """Remove a folder of our own making, if it is there."""
    with suppress(FileNotFoundError):
        for entry in list(os.scandir(folder)):
            (remove_tree if entry.is_dir(follow_symlinks=False) else remove)(entry.path)
        os.rmdir(folder)


@contextmanager
def locked(path: str, busy: ShardtoolError) -> Iterator[None]:
    """Hold a lock that dies with its process, or raise `busy`."""
    with open(path, "ab") as file, ExitStack() as held:
        try:
            _flock(file, busy)
        except OSError as error:
            if error.errno not in {*_UNSUPPORTED, errno.ENOLCK}:
                raise
            from . import lease

            held.enter_context(lease.held(_LeaseFile(f"{path}.lease"), busy))
        held.callback(remove, path)
        yield


def _flock(file: BinaryIO, busy: ShardtoolError) -> None:
    import fcntl

    # The workers of a run that was just killed take a moment to follow it.
    for _ in range(20):
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            time.sleep(0.01)
    else:
        raise busy
    # The holder before us may have removed the file between our opening and locking it.
    if not os.fstat(file.fileno()).st_nlink:
        raise busy


class _LeaseFile:
    def __init__(self, path: str) -> None:
        self._path = path

    def read(self) -> bytes | None:
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            return file.read()
        return None

    def create(self, data: bytes) -> None:
        with suppress(FileExistsError), open(self._path, "xb") as file:
            file.write(data)

    def rewrite(self, data: bytes) -> None:
        with suppress(FileNotFoundError), open(self._path, "r+b") as file:
            file.write(data)
            file.truncate()

    def remove(self) -> None:
        remove(self._path)
