"""The sum of squared windows over each sample, which an inverse STFT divides by."""

from functools import lru_cache

import numpy as np

from .framing import Doubles, in_hops, stft_window
from .settings import StftSettings

LOST = 1e-11
"""A sample whose envelope is no larger cannot be recovered. `torch.istft` draws the same line."""

ILL_CONDITIONED = 0.01
"""At or below this share of the envelope's peak, division magnifies float32 rounding."""


@lru_cache(maxsize=32)
def of_frames(settings: StftSettings, count: int) -> Doubles:
    """The envelope of `count` frames, padding included, as (count + overlap - 1, hop)."""
    squares = in_hops(stft_window(settings) ** 2, settings.hop)
    total = np.zeros((count + len(squares) - 1, settings.hop))
    for start, part in enumerate(squares):
        total[start : start + count] += part
    total.flags.writeable = False
    return total


def steady(settings: StftSettings) -> Doubles:
    """The `hop` values that repeat away from the ends, from the start of a frame."""
    return np.asarray(of_frames(settings, settings.overlap)[settings.overlap - 1])


def of_clip(settings: StftSettings, length: int) -> Doubles:
    """The envelope over each sample of a clip. One that no frame reaches has 0."""
    covered = of_frames(settings, settings.count(length)).ravel()[settings.padding :][:length]
    return np.concatenate([covered, np.zeros(length - len(covered))])


def of_ends(settings: StftSettings, length: int) -> Doubles:
    """`of_clip` less whole hops from the middle: the same peak and `n_fft` at each end."""
    spare = max(0, (length - 2 * settings.n_fft) // settings.hop - 1)
    return of_clip(settings, length - spare * settings.hop)


def reciprocal(envelope: Doubles) -> Doubles:
    """What to multiply by: 0 for the samples that are lost."""
    return np.where(envelope > LOST, 1 / np.maximum(envelope, LOST), 0)
