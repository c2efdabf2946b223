"""What all decoders share: spans, blocks, and holding the audio to its declared length."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..base.errors import DataError, UsageError
from .info import AudioInfo, check_channel, no_samples

Samples = NDArray[np.floating[Any]]
Blocks = Iterator[Samples]
Precision = type[np.float32] | type[np.float64]
Span = tuple[int, int]

BLOCK_VALUES = 1 << 20
"""The most that is decoded at once, all channels together, whatever length a header claims."""

CACHED_FRAMES = 1 << 17
"""Blocks this long stay in the processor's cache, and the allocator reuses their memory."""

_SMALLEST_STEP = 1 << 12
# Decoders carry state. Vorbis forgets within a packet; Opus's speech mode can take many seconds.
_WARM_UP_SECONDS = {"vorbis": 2, "opus": 30}
_OPUS_STRETCH_SECONDS = 120


class Reader(ABC):
    """Open audio. Samples are floats with full scale at 1, shaped (N,) if mono, else (N, C)."""

    sample_rate: int
    channels: int
    codec: str
    declared: int | None = None
    """The length that the file declares, which a full decode must match."""
    trusted = False
    """Whether `declared` is known to be right without decoding."""
    seeks = True
    """Whether it reaches a span without decoding all that precedes it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027 - only some readers hold anything
        """Release the decoder. The source stays open."""

    @property
    def stretch(self) -> int:
        """Spans are decoded from a multiple of this, so that neighbours can share the work."""
        if not self.seeks:
            return sys.maxsize
        return _OPUS_STRETCH_SECONDS * self.sample_rate if self.codec == "opus" else 1

    def info(self) -> AudioInfo:
        length = self.declared if self.trusted else None
        length = length or sum(map(len, self.pieces(CACHED_FRAMES)))
        return AudioInfo(length, self.sample_rate, self.channels, self.codec)

    def blocks(
        self, frames: int | None = None, span: Span | None = None, dtype: Precision = np.float32
    ) -> Blocks:
        """The audio, or the span [start, stop) of it, `frames` at a time but for the last block."""
        if frames is not None and frames < 1:
            raise UsageError(f"a block must have at least one sample, not {frames}")
        pieces = self.pieces(max(frames or BLOCK_VALUES, _SMALLEST_STEP), span, dtype)
        return pieces if frames is None else _regroup(pieces, frames)

    def pieces(self, step: int, span: Span | None = None, dtype: Precision = np.float32) -> Blocks:
        """Like `blocks`, but as the decoder gives them, which saves a copy."""
        start, stop = span or (0, self.declared)
        if span and not 0 <= span[0] < span[1]:
            raise DataError(f"the span [{span[0]}, {span[1]}) is empty or begins before the audio")
        if span and self.declared and span[1] > self.declared:
            raise _past_the_end(span, self.declared)
        position = start
        for piece in self._pieces(start, stop, min(step, BLOCK_VALUES // self.channels), dtype):
            position += len(piece)
            yield piece
        if self.declared and position != stop:
            raise DataError(
                f"the audio is cut off or damaged: it ends after {position:,} "
                f"of its {self.declared:,} samples"
            )
        if span and position != stop:
            raise _past_the_end(span, self.info().num_samples)
        if not position:
            raise no_samples()

    def _warm_up_from(self, start: int) -> int:
        """Where decoding must begin for `start` to come out right."""
        warm_up = _WARM_UP_SECONDS.get(self.codec, 0) * self.sample_rate
        return max(start - start % self.stretch - warm_up, 0)

    def _trust(self, info: AudioInfo) -> None:
        """For a stream that our own parser has measured."""
        self.sample_rate, self.channels, self.codec = info.sample_rate, info.channels, info.codec
        self.declared, self.trusted = info.num_samples, True

    @abstractmethod
    def _pieces(self, start: int, stop: int | None, step: int, dtype: Precision) -> Blocks:
        """Fresh arrays of about `step` frames, from `start` until `stop` or the audio's end."""


class OneChannel(Reader):
    """One channel of another reader's audio."""

    def __init__(self, reader: Reader, channel: int) -> None:
        self._reader, self._channel = reader, channel
        self.sample_rate, self.channels, self.codec = reader.sample_rate, 1, reader.codec
        self.declared, self.trusted = reader.declared, reader.trusted

    def close(self) -> None:
        self._reader.close()

    def _pieces(self, start: int, stop: int | None, step: int, dtype: Precision) -> Blocks:
        check_channel(self._channel, channels := self._reader.channels)
        for piece in self._reader._pieces(start, stop, min(step, BLOCK_VALUES // channels), dtype):
            yield piece if channels == 1 else piece[:, self._channel].copy()


def within(piece: Samples, first: int, start: int, stop: int | None, dtype: Precision) -> Blocks:
    """Any part in [start, stop) of a piece that begins at sample `first`."""
    if len(part := piece[max(start - first, 0) : stop and max(stop - first, 0)]):
        yield part.astype(dtype, copy=False)


def concatenate(blocks: list[Samples]) -> Samples:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def _regroup(pieces: Blocks, frames: int) -> Blocks:
    held: list[Samples] = []
    count = 0
    for piece in pieces:
        held.append(piece)
        count += len(piece)
        if count >= frames:
            joined = concatenate(held)
            whole = count - count % frames
            for start in range(0, whole, frames):
                yield joined[start : start + frames]
            count -= whole
            held = [joined[whole:]] if count else []
    if held:
        yield concatenate(held)


def _past_the_end(span: Span, length: int) -> DataError:
    return DataError(f"the span [{span[0]}, {span[1]}) ends past the audio's {length:,} samples")
