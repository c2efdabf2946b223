"""Round-trip error against position, as a picture."""

from typing import Any

import numpy as np

from ..base.text import printable
from ..dsp.framing import Doubles
from .figures import check, drawing
from .stft import Checked

_FLOOR, _CEILING = 1e-9, 1e3
"""Where no error at all, and an infinite one, are drawn on a logarithmic axis."""


class ErrorPlot:
    """Gathers the largest error at each distance from the ends of clips with profiles."""

    def __init__(self, path: str) -> None:
        check(path)
        self._path = path
        self._from_start = self._from_end = np.zeros(0)

    def add(self, checked: Checked) -> None:
        if (profile := checked.trip.profile) is not None:
            self._from_start = _larger(self._from_start, profile.head)
            self._from_end = _larger(self._from_end, profile.tail[::-1])

    def save(self, title: str, worst: Checked, tolerance: float) -> None:
        profile = worst.trip.profile
        assert profile is not None
        key = printable(worst.key)[-48:]
        with drawing(self._path, 12, 4) as figure:
            figure.suptitle(title)
            head, whole, tail = figure.subplots(1, 3, sharey=True, width_ratios=(1, 2, 1))
            _draw(head, np.arange(len(self._from_start)), self._from_start, tolerance)
            _draw(whole, np.arange(len(profile.errors)) * profile.step, profile.errors, tolerance)
            _draw(tail, -np.arange(len(self._from_end)), self._from_end, tolerance)
            head.set(title="Head, all clips", xlabel="samples from the start")
            head.set_ylabel("largest error")
            whole.set(title=f"Worst clip: {key}", xlabel="sample")
            whole.legend(loc="lower center")
            tail.set(title="Tail, all clips", xlabel="samples from the end")


def _larger(known: Doubles, errors: tuple[float, ...]) -> Doubles:
    larger = np.pad(known, (0, max(len(errors) - len(known), 0)))
    larger[: len(errors)] = np.maximum(larger[: len(errors)], errors)
    return larger


def _draw(axes: Any, places: Any, errors: Any, tolerance: float) -> None:
    axes.semilogy(places, np.nan_to_num(errors, nan=_CEILING).clip(_FLOOR, _CEILING), linewidth=0.8)
    axes.axhline(max(tolerance, _FLOOR), color="tab:red", linestyle="--", label="tolerance")
    # The usual labels are formulas, which our style turns off.
    axes.yaxis.set_major_formatter("{x:.0e}")
    axes.yaxis.set_minor_formatter("")
    axes.grid(alpha=0.3)
