"""Keep what two of libsndfile's decoders print about damaged files out of our own output.

It gives no way to silence them. Redirecting a descriptor would also swallow what Python prints
meanwhile, so the C library's pointer to the one stream is swapped, and only for those formats.
"""

import ctypes
import os
import sys
import threading
from contextlib import AbstractContextManager, nullcontext

_SILENT = (b"fLaC", b"OggS", b"FORM", b"NIST", b".snd", b"riff")


def quiet_for(start: bytes) -> AbstractContextManager[None]:
    """For decoding a file that begins so. mpg123 prints to stderr, and the SDS reader to stdout."""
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
