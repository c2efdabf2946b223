"""Several channels to one."""

from collections.abc import Iterable

import numpy as np

from ..base.errors import DataError
from .reader import Blocks, Samples

_CANCELLED = 0.05
"""The power of the channels' sum over the sum of their powers. Unrelated channels give 1."""
_SILENT_POWER = 1e-8  # -80 dB.
_JUDGED_FRAMES = 2048  # Of each block, which is plenty and costs little.
_FEWEST_FRAMES = 64  # Fewer may cancel by chance.
_NONE = np.zeros(1)


def mix_down(blocks: Iterable[Samples]) -> Blocks:
    """The mean of the channels. Raises after the last block if they cancelled each other."""
    frames, sums, squares = 0, _NONE, _NONE
    for block in blocks:
        if block.ndim == 1:
            yield block
            continue
        with np.errstate(all="ignore"):
            mixed = block[:, 0].copy()
            for channel in block.T[1:]:  # Many times faster than `mean(axis=1)`.
                mixed += channel
            step = len(block) // _JUDGED_FRAMES | 1
            judged = np.vstack((mixed[::step], block[::step].T), dtype=np.float64)
            frames += step * judged.shape[1]
            sums = sums + step * judged.sum(axis=1)
            squares = squares + step * np.einsum("ij,ij->i", judged, judged)
            mixed /= block.shape[1]
        yield mixed
    if frames >= _FEWEST_FRAMES and np.isfinite(squares).all():
        together, *apart = squares / frames - (sums / frames) ** 2  # Without any DC offset.
        if sum(apart) > _SILENT_POWER and together < _CANCELLED * sum(apart):
            raise DataError(
                "its channels are of opposite phase, so their mean is silent or nearly so",
                remedy="take one with --channel 0 (in Python, channel=0)",
            )
