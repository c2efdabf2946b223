"""Log-mel spectrograms, as vocoders and Whisper take them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..base.tasks import keep_heap
from .bank import Triangles, mono_waves, runs_of_frames
from .framing import Doubles, Floats, by_rows, segments
from .presets import MelSettings
from .transform import Fft

_PIECE_SAMPLES = 1 << 17
_BLOCKS_HELD = 4
"""Of a clip whose peak is sought: with Whisper's frames, more than its 30 seconds."""
_WHISPER_DECADES = 8

_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000, 15, math.log(6.4) / 27
"""Slaney's scale is linear up to the knee, and logarithmic beyond."""


def mel(wave: ArrayLike, rate: int, preset: str, **settings: Any) -> Floats:
    """Mono floats in [-1, 1] to float32 (frames, bins), as "hifigan", "vocos" or "whisper" has it.

    `settings` replace the preset's; `MelSettings` describes them. Nothing is resampled, so a
    `rate` other than `mel_rate` is an error.
    """
    chosen = MelSettings.of(preset, **settings)
    chosen.require_rate(rate, "resample it to {} Hz", "mel_rate={}")
    return mel_of(wave, chosen)


def mel_of(wave: ArrayLike, settings: MelSettings) -> Floats:
    """Of a clip that is known to be at the settings' rate."""
    keep_heap()  # Or page faults take longer than the arithmetic.
    if not (parts := list(_logarithms([wave], settings))):
        return np.empty((0, settings.bins), np.float32)
    logs = np.concatenate(parts)
    return _for_whisper(logs, logs.max()) if settings.is_whisper else logs


def mel_blocks(read: Callable[[], Iterable[ArrayLike]], settings: MelSettings) -> Iterator[Floats]:
    """`mel_of` a clip that `read` gives as consecutive blocks, in bounded memory.

    Whisper's values depend on the peak of the whole clip, so a long one is read twice.
    """
    blocks = _logarithms(read(), settings)
    if not settings.is_whisper:
        return blocks
    held = list(islice(blocks, _BLOCKS_HELD))
    peak = max((block.max() for block in chain(held, blocks)), default=0.0)
    again = held if len(held) < _BLOCKS_HELD else _logarithms(read(), settings)
    return (_for_whisper(block, peak) for block in again)


def _for_whisper(logs: Floats, peak: float) -> Floats:
    """From natural logarithms to decades, of which only the top few are told apart."""
    decades = np.maximum(logs / math.log(10), float(peak) / math.log(10) - _WHISPER_DECADES)
    return np.asarray((decades + 4) / 4)


def _logarithms(blocks: Iterable[ArrayLike], settings: MelSettings) -> Iterator[Floats]:
    fft, triangles = _parts(settings)
    n_fft, hop = settings.n_fft, settings.hop
    waves = _mirrored(_with_silence(mono_waves(blocks), settings), settings.stft.padding)
    # Whisper drops the clip's last frame: it keeps those that another one follows.
    spare = hop * settings.is_whisper
    for run in runs_of_frames(waves, n_fft + spare, hop, n_fft):
        with by_rows():
            parts = fft.forward(run[: len(run) - spare]).T.view(np.float32)
            np.square(parts, out=parts)
            spectra = parts[:, ::2] + parts[:, 1::2]
            spectra += settings.epsilon
            if settings.power == 1:
                np.sqrt(spectra, out=spectra)
            logs = triangles.logarithms(spectra, settings.floor)
        yield logs


def _with_silence(waves: Iterable[Floats], settings: MelSettings) -> Iterator[Floats]:
    length = 0
    for wave in waves:
        length += len(wave)
        yield wave
    for missing in range(settings.padded(length) - length, 0, -_PIECE_SAMPLES):
        yield np.zeros(min(missing, _PIECE_SAMPLES), np.float32)


def _mirrored(waves: Iterable[Floats], width: int) -> Iterator[Floats]:
    """With `width` samples reflected onto each end of the clip, to and fro if it is short."""
    # The pieces overlap, so that the last has all that is to be reflected.
    pieces = segments(waves, _PIECE_SAMPLES + width, _PIECE_SAMPLES)
    for index, (piece, is_last) in enumerate(pieces):
        if len(piece):
            padded = np.pad(piece, (0 if index else width, width if is_last else 0), "reflect")
            yield padded if is_last else padded[: len(padded) - width]


@lru_cache(maxsize=8)
def _parts(settings: MelSettings) -> tuple[Fft, Triangles]:
    corners = _corners(settings)
    widths = corners[2:] - corners[:-2]
    heights = 2 / widths if settings.norm == "slaney" else np.ones(settings.bins)
    hertz = np.asarray(np.fft.rfftfreq(settings.n_fft, 1 / settings.mel_rate), np.float64)
    return Fft(replace(settings.stft, pad="none")), Triangles(hertz, corners, heights)


def _corners(settings: MelSettings) -> Doubles:
    """In hertz, evenly spaced in mel."""
    ends, count = np.array([settings.fmin, settings.highest], float), settings.bins + 2
    if settings.scale == "htk":
        return np.asarray(np.geomspace(ends[0] + 700, ends[1] + 700, count) - 700)
    linear = np.minimum(ends, _KNEE_HZ) * _KNEE_MEL / _KNEE_HZ
    low, high = linear + np.log(np.maximum(ends / _KNEE_HZ, 1)) / _LOG_STEP
    mels = np.linspace(low, high, count)
    growth = np.exp(np.maximum(mels - _KNEE_MEL, 0) * _LOG_STEP)
    return np.asarray(np.minimum(mels, _KNEE_MEL) * _KNEE_HZ / _KNEE_MEL * growth)
