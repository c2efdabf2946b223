"""Spans of audio that cannot seek, from a decoded copy in a temporary file.

Decoding up to each segment in turn would take time that grows with the square of the length.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import BinaryIO

import numpy as np
from xxhash import xxh3_64_intdigest

from ..base import limits
from ..base.errors import ShardtoolError
from .info import depth_of
from .reader import Blocks, Precision, Reader, Samples
from .view import View

Opener = Callable[[], Reader]

_NEAR_FRAMES = 1 << 18  # A span that starts sooner is not worth a copy.
_MAX_RECORDINGS = 32
_MAX_BYTES = 2 * limits.GIB  # Of all copies but the latest.
_PART_BYTES = 1 << 16


class _Copy:
    """All samples of a recording. The file has no name, so nothing is ever left behind."""

    def __init__(self, view: View, reader: Reader) -> None:
        self._dtype: Precision = np.float32 if depth_of(reader.codec).fits_float32 else np.float64
        self._channels = reader.channels
        self._width = reader.channels * np.dtype(self._dtype).itemsize
        self._hashes = [_hash(view, part) for part in range(view.size // _PART_BYTES + 1)]
        try:
            self._file: BinaryIO = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            with open(self._file.fileno(), "wb", closefd=False) as file:
                self.size = sum(file.write(b.tobytes()) for b in reader.blocks(dtype=self._dtype))
        except OSError as error:
            cause = f"a recording cannot be decoded to a temporary file: {error.strerror}"
            raise ShardtoolError(cause, remedy="set TMPDIR to a folder with room") from error
        self.length = self.size // self._width

    def is_of(self, view: View, start: int, stop: int) -> bool:
        """An edit at a constant bit rate keeps the size, and a fingerprint may miss it."""
        first, last = (at * len(self._hashes) // self.length for at in (start, stop))
        parts = range(max(first - 1, 0), min(last + 2, len(self._hashes)))
        return all(self._hashes[part] == _hash(view, part) for part in parts)

    def read(self, start: int, count: int, dtype: Precision) -> Samples:
        data = os.pread(self._file.fileno(), count * self._width, start * self._width)
        samples: Samples = np.frombuffer(data, self._dtype).astype(dtype)
        return samples if self._channels == 1 else samples.reshape(-1, self._channels)


class _Recording:
    def __init__(self, reader: Reader) -> None:
        self.facts = reader.sample_rate, reader.channels, reader.codec, reader.declared
        self.lock = threading.Lock()
        self.copy: _Copy | None = None


_recordings: dict[tuple[int, ...], _Recording] = {}
"""By fingerprint, with the one that was used last at the end."""
os.register_at_fork(after_in_child=_recordings.clear)  # Another thread may hold a lock.


def for_spans(view: View, open_reader: Opener) -> Reader:
    """The usual reader, but one that reads a copy from a recording's second span on."""
    is_candidate = any(known[0] == view.size for known in list(_recordings))
    if is_candidate and (recording := _recordings.pop(key := view.fingerprint(), None)):
        _recordings[key] = recording
        return _CopyReader(view, recording, open_reader)
    reader = open_reader()
    if not reader.seeks:
        _recordings.setdefault(view.fingerprint(), _Recording(reader))
        _forget_oldest()
    return reader


class _CopyReader(Reader):
    def __init__(self, view: View, recording: _Recording, open_reader: Opener) -> None:
        self._view, self._recording, self._open_reader = view, recording, open_reader
        self.sample_rate, self.channels, self.codec, self.declared = recording.facts

    def _pieces(self, start: int, stop: int | None, step: int, dtype: Precision) -> Blocks:
        if start < _NEAR_FRAMES or stop is None:
            with self._open_reader() as reader:
                yield from reader._pieces(start, stop, step, dtype)
            return
        with self._recording.lock:
            copy = self._recording.copy
            if copy is None or not copy.is_of(self._view, start, stop):
                with self._open_reader() as reader:
                    copy = self._recording.copy = _Copy(self._view, reader)
                _forget_oldest()
        stop = min(stop, copy.length)
        for first in range(start, stop, step):
            yield copy.read(first, min(step, stop - first), dtype)


def _forget_oldest() -> None:
    size = 0
    for count, (key, recording) in enumerate(reversed(list(_recordings.items()))):
        size += recording.copy.size if count and recording.copy else 0
        if count >= _MAX_RECORDINGS or size > _MAX_BYTES:
            _recordings.pop(key, None)


def _hash(view: View, part: int) -> int:
    return xxh3_64_intdigest(view.read(part * _PART_BYTES, _PART_BYTES))
