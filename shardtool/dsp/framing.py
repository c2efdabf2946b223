"""Frames of a waveform: their windows, and cutting them out."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..base.errors import DataError, UsageError
from .settings import StftSettings

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Spectra: TypeAlias = NDArray[np.complex64]

BLOCK_SAMPLES = 1 << 19
"""Frames go this many samples at a time: few calls, and still within the last-level cache."""

_COSINE_TERMS = {
    "hann": (0.5, -0.5),
    "hamming": (0.54, -0.46),
    "blackman": (0.42, -0.5, 0.08),
    "blackmanharris": (0.35875, -0.48829, 0.14128, -0.01168),
    "rectangular": (1.0,),
}


def as_wave(wave: ArrayLike) -> Floats:
    """`wave` in float32. Integers are refused, for nothing tells what their full scale is."""
    array = np.asarray(wave)
    if array.dtype.kind != "f" or not array.ndim:
        raise UsageError(
            f"a waveform is an array of floats, not {array.dtype} of shape {array.shape}",
            remedy="scale samples to [-1, 1], for example by dividing 16-bit ones by 32768",
        )
    return array.astype(np.float32, copy=False)


def not_finite(what: str) -> DataError:
    return DataError(
        f"NaN, infinite or enormous values in the {what}", remedy="repair or drop this sample"
    )


@contextmanager
def by_rows() -> Iterator[None]:
    """Have numpy work on frames where they lie, without copying them into a buffer first.

    It is silent too about values that are not finite: they show in the result.
    """
    with np.errstate(all="ignore"):  # Leaving this restores the buffer size as well.
        np.setbufsize(256)
        yield


def periodic(name: str, length: int) -> Doubles:
    turns = np.arange(length) / length
    if name == "bartlett":
        return 1 - np.abs(2 * turns - 1)
    if name == "sqrt-hann":
        return np.sin(np.pi * turns)
    terms = _COSINE_TERMS[name]
    return np.asarray(np.cos(2 * np.pi * np.outer(turns, range(len(terms)))) @ terms)


def povey(length: int) -> Doubles:
    """Kaldi's window: a symmetric Hann to the power of 0.85."""
    return np.append(periodic("hann", length - 1) ** 0.85, 0.0)


def stft_window(settings: StftSettings) -> Doubles:
    """The window in the middle of a frame of `n_fft` samples."""
    spare = settings.n_fft - settings.win_length
    return np.pad(periodic(settings.window, settings.win_length), (spare // 2, spare - spare // 2))


def frames(wave: Floats, size: int, hop: int) -> Floats:
    """A view (frames, size) of the whole frames in a mono `wave`, which has at least one."""
    wave = np.ascontiguousarray(wave)
    shape = (1 + (len(wave) - size) // hop, size)
    return np.ndarray(shape, wave.dtype, wave, strides=(hop * wave.itemsize, wave.itemsize))


def in_hops(frame: Doubles, hop: int) -> Doubles:
    """One frame as rows of `hop` samples, the last filled up with zeros."""
    return np.pad(frame, (0, -len(frame) % hop)).reshape(-1, hop)


def segments(blocks: Iterable[Floats], size: int, step: int) -> Iterator[tuple[Floats, bool]]:
    """Recut blocks into segments of `size` that start `step <= size` apart, and mark the last.

    The last holds what is left: up to `size` samples, and more than `size - step` unless it is
    the only one. Where the blocks were cut makes no difference, and they may share one buffer.
    """
    pending: list[Floats] = []
    held = 0
    for block in blocks:
        if pending and block.shape[:-1] != pending[0].shape[:-1]:
            raise UsageError(
                f"a block of shape {block.shape} follows one of shape {pending[0].shape}",
                remedy="give every block the same channels, with time on the last axis",
            )
        held += block.shape[-1]
        if held > size:
            block = np.concatenate([*pending, block], axis=-1) if pending else block
            pending = []
            while held > size:
                yield block[..., :size], False
                block, held = block[..., step:], held - step
        pending.append(block.copy())
    if pending:
        yield np.concatenate(pending, axis=-1) if len(pending) > 1 else pending[0], True
