"""How many feature frames a stretch of audio yields."""

from functools import lru_cache

import msgspec

from .errors import UsageError


class Framing(msgspec.Struct, frozen=True):
    """Kaldi's framing: whole windows only, with window and shift truncated to samples."""

    length_ms: float = 25.0
    shift_ms: float = 10.0

    def __post_init__(self) -> None:
        if not (0 < self.length_ms < 1e9 and 0 < self.shift_ms < 1e9):
            raise UsageError("the frame length and shift must be positive milliseconds")

    def window(self, rate: int) -> int:
        return _sizes(self.length_ms, self.shift_ms, rate)[0]

    def shift(self, rate: int) -> int:
        return _sizes(self.length_ms, self.shift_ms, rate)[1]

    def count(self, num_samples: int, rate: int) -> int:
        window, shift = _sizes(self.length_ms, self.shift_ms, rate)
        return 0 if num_samples < window else 1 + (num_samples - window) // shift


@lru_cache(maxsize=64)
def _sizes(length_ms: float, shift_ms: float, rate: int) -> tuple[int, int]:
    return int(rate * length_ms / 1000) or 1, int(rate * shift_ms / 1000) or 1


KALDI = Framing()
