"""What every picture has in common: its formats, fonts and style, and how it is saved."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..base.errors import UsageError, import_extra
from ..storage import publish

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")
INK, ACCENT, FAINT = "#2563a8", "#d9622b", "#6b7280"

_FONTS = (
    *("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Hiragino Sans GB"),
    *("WenQuanYi Zen Hei", "Noto Sans Devanagari", "Noto Sans Thai", "Arial Unicode MS"),
)
_STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "text.parse_math": False,  # A transcript may hold dollar signs.
    "svg.hashsalt": "shardtool",
}


def check(path: str) -> str:
    """The format that a name asks for, if it can be drawn."""
    format = os.path.splitext(path)[1][1:].lower()
    if format not in FORMATS:
        raise UsageError("cannot tell the format", path=path, remedy="end it in .png, .svg or .pdf")
    import_extra("matplotlib", "plot", "--plot")
    return format


@contextmanager
def drawing(path: str, width: float, height: float) -> Iterator["Figure"]:
    """A figure of so many inches, saved when the block ends."""
    format = check(path)
    import logging

    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.font_manager import get_font_names

    installed = set(get_font_names())
    fonts = {"font.family": [font for font in _FONTS if font in installed]}
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # Of fonts with no bold.
    with style.context(["default", _STYLE, fonts]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # They show as boxes.
        figure = Figure((width, height), dpi=110, layout="constrained")
        yield figure
        with publish(path) as file:
            figure.savefig(file, format=format)
