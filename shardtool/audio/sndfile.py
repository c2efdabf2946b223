"""Decoding and encoding by libsndfile."""

import atexit
import ctypes
import io
import os
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, BinaryIO

import soundfile
from numpy.typing import NDArray

from ..base.errors import DataError, ShardtoolError
from .reader import Blocks, Precision, Reader
from .view import View, ViewFile

_UNKNOWN_LENGTH = 1 << 62
_SYSTEM_ERROR = 2
_LOSSY_NAMES = {"opus", "vorbis"}
_CONTAINER_NAMES = {"wavex": "wav", "rf64": "wav", "nist": "sphere"}
_EXACT_CONTAINERS = {"wav", "aiff", "sphere", "caf", "w64", "au", "ogg"}
_COPY_BYTES = range(1 << 15, 1 << 24)
"""Sizes at which a copy to a scratch file costs less than libsndfile's calls back into Python."""

_spare_files: list[BinaryIO] = []
os.register_at_fork(after_in_child=_spare_files.clear)
atexit.register(lambda: [file.close() for file in _spare_files])

_SILENT = (b"fLaC", b"OggS", b"FORM", b"NIST", b".snd", b"riff")


class UnreadableError(DataError):
    """libsndfile cannot open this; another decoder may."""


class SoundFile(soundfile.SoundFile):  # type: ignore[misc]
    """Without the seek that soundfile makes after every read or write.

    That seek decodes a FLAC frame again, disturbs an MP3 decoder and fails at the end of a stream
    of unknown length.
    """

    def seekable(self) -> bool:
        return False

    def flush(self) -> None:
        """Nothing here is worth an fsync."""


def _renew_lock() -> None:
    """soundfile opens files under a lock, which another thread may have held at a fork."""
    soundfile.SoundFile._sf_error_lock = threading.Lock()  # Private, but the child would hang.


os.register_at_fork(after_in_child=_renew_lock)


class SndfileReader(Reader):
    def __init__(self, view: View, *, whole: bool = False) -> None:
        """`whole` says that all of it will be read, which saves opening it a second time."""
        self._view, self._quiet = view, quiet_for(view.read(0, 4))
        self._held = ExitStack()
        self._open(copy=whole and view.size in _COPY_BYTES)
        sound = self._sound
        self.sample_rate, self.channels = sound.samplerate, sound.channels
        self.seeks = soundfile.SoundFile.seekable(sound)
        self.is_mpeg = sound.subtype.startswith("MPEG")
        container, subtype = sound.format.lower(), sound.subtype.lower()
        container = _CONTAINER_NAMES.get(container, container)
        self.codec = subtype if subtype in _LOSSY_NAMES else f"{container}/{subtype}"
        if sound.frames < _UNKNOWN_LENGTH:
            self.declared = sound.frames or None
            self.trusted = container in _EXACT_CONTAINERS

    def close(self) -> None:
        with self._quiet:
            self._held.close()

    def _open(self, *, copy: bool = False) -> None:
        self.close()
        self._file = ViewFile(self._view)
        with self._calling(UnreadableError):
            if copy:
                scratch = self._held.enter_context(_copy_of(self._view))
                self._sound = SoundFile(os.dup(scratch))
            else:
                self._sound = SoundFile(self._file)
            self._held.enter_context(self._sound)
        self._fresh, self._is_copy = True, copy

    @contextmanager
    def _calling(self, failure: type[DataError] = DataError) -> Iterator[None]:
        try:
            with self._quiet:
                yield
        except soundfile.LibsndfileError as error:
            cause = error.error_string.removeprefix("Error : ").rstrip(".")
            raise failure(f"the audio is cut off or damaged: {cause}") from error
        finally:
            self._file.reraise()

    def _pieces(self, start: int, stop: int | None, step: int, dtype: Precision) -> Blocks:
        size = self._view.size
        copy = size in _COPY_BYTES and (stop is None or size < 4 * (stop - start) * self.channels)
        if (copy and not self._is_copy) or not self._fresh:
            self._open(copy=copy)
        self._fresh = False
        position = self._seek_before(start)
        while stop is None or position < stop:
            goal = start if position < start else stop or _UNKNOWN_LENGTH
            count = min(goal - position, step)
            with self._calling():
                piece = self._sound.read(count, dtype.__name__)
            if not len(piece):
                return
            if position >= start:
                yield piece
            position += len(piece)

    def _seek_before(self, start: int) -> int:
        """Returns where decoding will begin; 0 if seeking fails."""
        # Only a seek has it drop the encoder's delay of Opus that does not begin at position 0.
        if (start := self._warm_up_from(start)) or self.codec == "opus":
            try:
                with self._calling(UnreadableError):
                    return int(self._sound.seek(start))
            except UnreadableError:
                self._open()
                self._fresh = False
        return 0


def announced_length(view: View) -> int:
    """The most that `soundfile.read` gets from the bytes as they are; 0 if it fails on them."""
    try:
        with SndfileReader(view) as reader:
            return reader.declared or 0
    except UnreadableError:
        return 0


def write(
    file: BinaryIO, blocks: Iterable[NDArray[Any]], rate: int, channels: int, **settings: object
) -> None:
    """Encode into an empty file; `settings` are soundfile's."""
    if isinstance(file, io.BytesIO):
        with _scratch_file() as scratch:
            write(scratch, blocks, rate, channels, **settings)
            scratch.seek(0)
            file.write(scratch.read())
        return
    try:
        with SoundFile(os.dup(file.fileno()), "w", rate, channels, **settings) as sound:
            for block in blocks:
                sound.write(block)
    except soundfile.LibsndfileError as error:
        # The system's failure, such as a full disk, must not pass for a bad sample.
        kind = ShardtoolError if error.code == _SYSTEM_ERROR else DataError
        raise kind(f"the audio cannot be encoded: {error.error_string}") from error


@contextmanager
def _copy_of(view: View) -> Iterator[int]:
    """In a file that is used again, since new pages cost more than the copying does."""
    try:
        file = _spare_files.pop()
    except IndexError:
        file = _scratch_file()
    descriptor, data, done = file.fileno(), memoryview(view.buffer(0, view.size)), 0
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], done)
    os.ftruncate(descriptor, done)
    os.lseek(descriptor, 0, os.SEEK_SET)
    owner = os.getpid()
    yield descriptor
    if owner == os.getpid():
        _spare_files.append(file)


def _scratch_file() -> BinaryIO:
    """A nameless file, which libsndfile can use without calling back into Python for the GIL."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("audio"), "w+b")
    return tempfile.TemporaryFile()


def quiet_for(start: bytes) -> AbstractContextManager[None]:
    """Hide what libsndfile prints about a damaged file that begins so.

    mpg123 prints to stderr and the SDS reader to stdout, with no way to silence them. Redirecting
    a descriptor would also swallow what Python prints meanwhile, so the C library's pointer to the
    one stream is swapped, and only for those formats.
    """
    if start.startswith(_SILENT):
        return nullcontext()
    return _swapped("stdout" if start.startswith(b"\xf0\x7e") else "stderr")


class _Swap:
    """Any number of threads may be inside."""

    def __init__(self, name: str) -> None:
        libc = ctypes.CDLL(None)
        libc.fopen.restype = ctypes.c_void_p
        self._null = libc.fopen(os.fsencode(os.devnull), b"w")
        self._stream = ctypes.c_void_p()
        if self._null and sys.platform == "darwin":
            self._stream = ctypes.c_void_p.in_dll(libc, f"__{name}p")
        elif self._null and hasattr(libc, "gnu_get_libc_version"):  # Only glibc's is writable.
            self._stream = ctypes.c_void_p.in_dll(libc, name)
        self._saved = self._stream.value
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            self._stream.value = self._null

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._stream.value = self._saved

    def _reset(self) -> None:
        self._lock, self._inside, self._stream.value = threading.Lock(), 0, self._saved


_swapped = {name: _Swap(name) for name in ("stdout", "stderr")}.__getitem__
