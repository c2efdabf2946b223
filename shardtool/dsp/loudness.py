"""Integrated loudness as ITU-R BS.1770 defines it."""

import math
from functools import lru_cache

import numpy as np

from .framing import Doubles, Floats

ROW = 32
"""Samples filtered by one row of a matrix product, which is faster than a loop even in C."""

_SHELF_HZ, _SHELF_Q, _SHELF_GAIN = 1681.974450955533, 0.7071752369554196, 1.584864701130855
_HIGH_PASS_HZ, _HIGH_PASS_Q = 38.13547087602444, 0.5003270373238773
"""The analogue filters behind the standard's coefficients, which it gives for 48 kHz alone."""
_STATES = 4
_NEGLIGIBLE = 1e-9

_OFFSET = -0.691
_SURROUND = 1.41
_WEIGHTS = {
    4: (1, 1, _SURROUND, _SURROUND),
    5: (1, 1, 1, _SURROUND, _SURROUND),
    6: (1, 1, 1, 0, _SURROUND, _SURROUND),
    7: (1, 1, 1, 0, *[_SURROUND] * 3),
    8: (1, 1, 1, 0, *[_SURROUND] * 4),
}
"""By the number of channels, in FLAC's order."""


def step_of(rate: int) -> int:
    """Samples from one gating block to the next. A block is four steps long."""
    return max(rate // 10, 1)


class Loudness:
    """Takes (channels, samples), in whole rows and steps until the last. Keeps 300 kB an hour."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._state: Floats | float = 0.0
        self._powers: list[Doubles] = [np.zeros(0)]

    def add(self, wave: Floats) -> None:
        if self._rate <= 2 * _SHELF_HZ:  # The filter does not exist there.
            return
        channels, length = wave.shape
        step = step_of(self._rate)
        steps = self._weighted(wave)[:, : length - length % step].reshape(channels, -1, step)
        weights = np.array(_WEIGHTS.get(channels, [1] * channels)) / step
        self._powers.append(weights @ np.vecdot(steps, steps))

    def result(self) -> float | None:
        """In LUFS. None if no block of 0.4 s is louder than -70."""
        steps = np.concatenate(self._powers)
        blocks = (steps[:-3] + steps[1:-2] + steps[2:-1] + steps[3:]) / 4
        if not (blocks := blocks[blocks > _power(-70)]).size:
            return None
        # FFmpeg rounds the gate down too, and one block more can move a short clip by 0.5 LU.
        gate = math.floor(100 * (_lufs(blocks.mean()) - 10)) / 100
        return _lufs(blocks[blocks >= _power(gate)].mean())

    def _weighted(self, wave: Floats) -> Floats:
        """The K-weighted wave, filled up to whole rows."""
        response, to_state, from_state, decays = _matrices(self._rate)
        channels, length = wave.shape
        if length % ROW:
            wave = np.concatenate([wave, np.zeros((channels, -length % ROW), np.float32)], axis=1)
        rows = wave.reshape(channels, -1, ROW)
        states = np.empty((channels, rows.shape[1] + 1, _STATES), np.float32)
        states[:, 0], states[:, 1:] = self._state, rows @ to_state
        # Each state holds what one row left. Every turn doubles the number of rows that it holds.
        for turn, decay in enumerate(decays):
            states[:, 1 << turn :] += states[:, : -(1 << turn)] @ decay
        self._state = states[:, -1]
        weighted = rows @ response
        weighted += states[:, :-1] @ from_state
        return weighted.reshape(channels, -1)


def _lufs(power: float) -> float:
    return _OFFSET + 10 * math.log10(power)


def _power(lufs: float) -> float:
    return math.pow(10, (lufs - _OFFSET) / 10)


@lru_cache(maxsize=16)
def _matrices(rate: int) -> tuple[Floats, Floats, Floats, list[Floats]]:
    """Row to output, row to state, state to output, and state to state over 1, 2, 4... rows.

    The filter is linear, so they are its answers to each sample and each state alone.
    """
    units = np.eye(ROW + _STATES)
    samples, states = units[:ROW], units[ROW:]
    high, band, low = _split(samples, states[:2], _SHELF_HZ / rate, _SHELF_Q)
    shelved = _SHELF_GAIN * high + _SHELF_GAIN**0.4996667741545416 * band + low
    high, _, _ = _split(shelved, states[2:], _HIGH_PASS_HZ / rate, _HIGH_PASS_Q)
    tangent = math.tan(math.pi * _HIGH_PASS_HZ / rate)
    output = high.T * (1 + tangent / _HIGH_PASS_Q + tangent**2)  # The standard's gain is not 1.
    decay, decays = states.T[ROW:], []
    while np.abs(decay).max() > _NEGLIGIBLE:
        decays.append(_single(decay))
        decay = decay @ decay
    return _single(output[:ROW]), _single(states.T[:ROW]), _single(output[ROW:]), decays


def _split(samples: Doubles, states: Doubles, frequency: float, q: float) -> Doubles:
    """The high, band and low pass of a state-variable filter, whose two `states` it updates.

    It equals a biquad, but its states keep their precision in float32.
    """
    gain, outputs = math.tan(math.pi * frequency), []
    for sample in samples:
        high = (sample - (1 / q + gain) * states[0] - states[1]) / (1 + gain / q + gain**2)
        band = gain * high + states[0]
        low = gain * band + states[1]
        states[:] = band + gain * high, low + gain * band
        outputs.append((high, band / q, low))
    return np.stack(outputs, axis=1)


def _single(matrix: Doubles) -> Floats:
    """In float32, without the tiny values that would make products subnormal, and so slow."""
    return np.ascontiguousarray(np.where(np.abs(matrix) > _NEGLIGIBLE, matrix, 0), np.float32)
