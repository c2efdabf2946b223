"""Many spans of one recording: it is parsed once, and if its decoder must warm up, decoded once.

Decoding up to each span in turn would take time that grows with the square of the length.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable
from contextlib import ExitStack

import numpy as np
from xxhash import xxh3_128_digest

from ..base import limits
from ..base.errors import ShardtoolError
from .info import depth_of
from .reader import Blocks, Precision, Reader, Samples
from .view import View

Opener = Callable[[], Reader]

_MAX_RECORDINGS = 32
_MAX_BYTES = 2 * limits.GIB  # Of the stretches of all recordings but the latest.
_STEP = 1 << 12


class _Stretch:
    """Samples from `start` on, decoded as far as they are asked for, in a file with no name."""

    def __init__(self, reader: Reader, start: int) -> None:
        self._start, self.size, self._lock = start, 0, threading.Lock()
        self._dtype: Precision = np.float32 if depth_of(reader.codec).fits_float32 else np.float64
        self._shape = (-1,) if reader.channels == 1 else (-1, reader.channels)
        self._width = reader.channels * np.dtype(self._dtype).itemsize
        self._coming = reader._pieces(start, reader.declared, _STEP, self._dtype)
        weakref.finalize(self, (held := ExitStack()).close)
        held.enter_context(reader)
        self._file = held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def decode_to(self, stop: int) -> None:
        with self._lock:
            size = (stop - self._start) * self._width
            while self.size < size and (piece := next(self._coming, None)) is not None:
                self.size += self._file.write(piece.tobytes())
            self._file.flush()

    def pieces(self, start: int, stop: int, step: int, dtype: Precision) -> Blocks:
        first, last = ((at - self._start) * self._width for at in (start, stop))
        for offset in range(first, min(last, self.size), step * self._width):
            data = os.pread(self._file.fileno(), min(step * self._width, last - offset), offset)
            samples: Samples = np.frombuffer(data, self._dtype).astype(dtype)
            yield samples.reshape(self._shape)


class _Recording(Reader):
    def __init__(self, open_reader: Opener, reader: Reader, is_in_memory: bool) -> None:
        self.open_reader, self.seeks, self.is_in_memory = open_reader, reader.seeks, is_in_memory
        self.sample_rate, self.channels = reader.sample_rate, reader.channels
        self.codec, self.declared = reader.codec, reader.declared
        self.stretches: dict[int, _Stretch] = {}
        """The latest two, as threads take spans a little out of order."""

    def _pieces(self, start: int, stop: int | None, step: int, dtype: Precision) -> Blocks:
        if stop is None or stop - start > self.stretch:
            with self.open_reader() as reader:
                yield from reader._pieces(start, stop, step, dtype)
            return
        first = start - start % self.stretch
        try:
            if (stretch := self.stretches.get(first)) is None:
                stretch = _Stretch(self.open_reader(), first)
                self.stretches = dict([*self.stretches.items(), (first, stretch)][-2:])
            stretch.decode_to(stop)
        except BaseException as error:
            self.stretches = {}  # Its decoder cannot go on.
            if isinstance(error, OSError):
                cause = f"a recording cannot be decoded to a temporary file: {error.strerror}"
                raise ShardtoolError(cause, remedy="set TMPDIR to a folder with room") from error
            raise
        yield from stretch.pieces(start, stop, step, dtype)


_recordings: dict[Hashable, _Recording] = {}
"""The one that was used last is at the end."""
os.register_at_fork(after_in_child=_recordings.clear)  # Another thread may hold a lock.


def for_spans(view: View, parse: Callable[[View], Opener]) -> Reader:
    """A reader of the view, which `parse` says how to open. A first span is not worth a stretch."""
    is_in_memory = len(view.head) == view.size
    if (identity := xxh3_128_digest(view.head) if is_in_memory else view.identity) is None:
        return parse(view)()
    if recording := _recordings.pop(identity, None):
        reader = recording if recording.stretch > 1 else recording.open_reader()
    else:
        reader = (open_reader := parse(view))()
        recording = _Recording(open_reader, reader, is_in_memory)
    _forget_oldest()
    _recordings[identity] = recording
    return reader


def _forget_oldest() -> None:
    size = 0
    for count, (identity, recording) in enumerate(reversed(list(_recordings.items())), 1):
        size += sum(stretch.size for stretch in recording.stretches.values())
        if count >= _MAX_RECORDINGS or size > _MAX_BYTES or recording.is_in_memory:
            _recordings.pop(identity, None)
