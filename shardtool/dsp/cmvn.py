"""Global mean and variance statistics of features, as WeNet and PaddleSpeech store them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from ..base.errors import DataError, UsageError
from ..base.text import parse_json
from .framing import BLOCK_SAMPLES, Doubles, Floats, not_finite

_CONSTANT = 1e-12
"""A variance below this share of the mean square is rounding: the bin never changes."""


class _Stored(msgspec.Struct):
    mean_stat: list[float]
    var_stat: list[float]
    frame_num: Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]


@dataclass(eq=False)
class Cmvn:
    """Sums over frames, in float64. `Cmvn()` is empty, and takes its width from what is added."""

    sums: Doubles = field(default_factory=lambda: np.zeros(0))
    squares: Doubles = field(default_factory=lambda: np.zeros(0))
    frames: int = 0

    @classmethod
    def of(cls, blocks: Iterable[ArrayLike]) -> Self:
        """The statistics of several (frames, bins) arrays, such as `fbank_blocks` yields."""
        total = cls()
        for features in blocks:
            total.add(features)
        return total

    def add(self, features: ArrayLike) -> None:
        """Count in (frames, bins) features. If they are refused, nothing changes."""
        array = np.asarray(features)
        if array.ndim != 2 or array.dtype.kind not in "fiu" or not array.shape[1]:
            raise DataError(
                f"features are numbers of shape (frames, bins), not {array.dtype} of {array.shape}",
                remedy="compute them from the audio instead",
            )
        sums, squares = np.zeros((2, array.shape[1]))
        step = max(BLOCK_SAMPLES // array.shape[1], 1)
        with np.errstate(all="ignore"):
            for start in range(0, len(array), step):
                block = array[start : start + step].astype(np.float64)
                sums += np.einsum("tb->b", block)
                squares += np.einsum("tb,tb->b", block, block)
        if not np.isfinite(squares).all():
            raise not_finite("features")
        self.merge(Cmvn(sums, squares, len(array)))

    def merge(self, other: "Cmvn") -> None:
        """Count in statistics gathered elsewhere."""
        if self.frames and other.frames:
            if (bins := len(other.sums)) != len(self.sums):
                cause = f"these features have {bins} bins and earlier ones {len(self.sums)}"
                remedy = "select samples with one kind of features, or compute them from the audio"
                raise DataError(cause, remedy=remedy)
            self.sums, self.squares = self.sums + other.sums, self.squares + other.squares
        elif other.frames:
            self.sums, self.squares = other.sums, other.squares
        self.frames += other.frames

    @property
    def mean(self) -> Doubles:
        self._require_frames()
        return self.sums / self.frames

    @property
    def std(self) -> Doubles:
        """The standard deviation of each bin: 0 for one that never changes."""
        variance = -(self.mean**2) + self.squares / self.frames
        return np.sqrt(np.where(variance > _CONSTANT * self.squares / self.frames, variance, 0))

    def apply(self, features: ArrayLike) -> Floats:
        """(..., bins) less the mean, over the deviation. A bin that never changed is not scaled."""
        array, std = np.atleast_1d(features), self.std
        if array.shape[-1] != len(std):
            raise UsageError(
                f"features of shape {array.shape} do not end in the statistics' {len(std)} bins",
                remedy="put bins on the last axis, and use statistics of the same features",
            )
        normalised: Doubles = (array - self.mean) / np.where(std > 0, std, 1)
        return normalised.astype(np.float32)

    def to_json(self) -> str:
        """`mean_stat` and `var_stat`, which are sums and not moments, and `frame_num`."""
        self._require_frames()
        stored = _Stored(self.sums.tolist(), self.squares.tolist(), self.frames)
        return msgspec.json.encode(stored).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        remedy = "use a file with mean_stat, var_stat and frame_num, as `shardtool cmvn` writes"
        try:
            stored = msgspec.convert(parse_json(text), _Stored, strict=False)
        except msgspec.ValidationError as error:
            raise DataError(f"not CMVN statistics: {error}", remedy=remedy) from None
        sums, squares = np.array(stored.mean_stat), np.array(stored.var_stat)
        if not 0 < len(sums) == len(squares):
            cause = f"mean_stat has {len(sums)} bins and var_stat {len(squares)}"
            raise DataError(cause, remedy=remedy)
        if not np.isfinite([sums, squares]).all() or squares.min() < 0:
            cause = "the statistics hold NaN, infinity or a negative sum of squares"
            raise DataError(cause, remedy="compute them again")
        return cls(sums, squares, stored.frame_num)

    def _require_frames(self) -> None:
        if not self.frames:
            raise DataError(
                "there are no frames to take statistics of",
                remedy="give features, or audio that is at least one window long",
            )
