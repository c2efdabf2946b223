"""Full-scale test signals, the same on every run."""

import numpy as np

from ..base.errors import UsageError
from .framing import Floats
from .settings import StftSettings


def noise(length: int, seed: int = 0) -> Floats:
    """White noise, uniform in [-1, 1]."""
    return np.random.default_rng(seed).uniform(-1, 1, length).astype(np.float32)


def sweep(length: int) -> Floats:
    """A cosine that rises evenly from 0 Hz to half the sample rate."""
    times = np.arange(length, dtype=np.float64)
    return np.cos(np.pi * times**2 / (2 * max(length, 1))).astype(np.float32)


def signal(name: str, settings: StftSettings) -> Floats:
    """The "noise" or "sweep" for `settings`: several windows, ending where the tail is weakest."""
    if name not in ("noise", "sweep"):
        raise UsageError(f"unknown signal {name!r}", remedy="use noise or sweep")
    length = settings.longest(4 * settings.overlap + 64)
    return noise(length) if name == "noise" else sweep(length)
