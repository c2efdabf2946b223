"""Small tables side by side on a terminal, without the start-up time of rich."""

import os
import shutil
import sys
from collections.abc import Container, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

import click

from . import output

_GAP = 4
_NARROWEST = 36
_WIDEST = 200


class Panel(NamedTuple):
    title: str
    lines: list[str]
    """Each exactly as wide as the panel, without counting styles."""


def is_unicode() -> bool:
    return (sys.stdout.encoding or "").lower().startswith("utf")


def screen_width() -> int:
    return min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)


def column_width(width: int) -> int:
    """Of each of the panels that share a row: one, two or four."""
    count = next(n for n in (4, 2, 1) if n * (_NARROWEST + _GAP) - _GAP <= width)
    return (width + _GAP) // count - _GAP


def cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def safe(text: str) -> str:
    from shardtool.base.text import printable

    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def fit(text: str, width: int, *, keep_end: bool = False) -> str:
    """Anyone's text, made harmless and exactly `width` cells wide."""
    text = safe(text[-4 * width :] if keep_end else text[: 4 * width])
    if cells(text) > width:
        mark = "…" if is_unicode() else "~"
        while text and cells(text) >= width:
            text = text[1:] if keep_end else text[:-1]
        text = mark + text if keep_end else text + mark
    return text + " " * (width - cells(text))


def bar(share: float, width: int) -> str:
    """Whatever is not nothing shows."""
    full, rest = divmod(max(round(share * width * 8), share > 0), 8)
    drawn = "█" * full + " ▏▎▍▌▋▊▉"[rest].strip() if is_unicode() else "#" * (full + bool(rest))
    return click.style(drawn.ljust(width), "cyan")


def bars(rows: Sequence[tuple[str, float, Sequence[str]]], width: int) -> list[str]:
    """Lines of a label, a bar that is a share of the full length, and figures."""
    sizes = [max(map(len, column)) for column in zip(*(row[2] for row in rows), strict=True)]
    room = width - sum(sizes) - len(sizes) - 1
    labels = max(1, min(max(cells(safe(row[0][-width:])) for row in rows), room - 4))
    return [
        f"{fit(label, labels, keep_end=True)} {bar(share, max(room - labels, 0))}"
        + "".join(f" {figure:>{size}}" for figure, size in zip(figures, sizes, strict=True))
        for label, share, figures in rows
    ]


def table(rows: Sequence[Sequence[str]], width: int, right: Container[int] = ()) -> list[str]:
    """The last column gets the room that the others leave, which give up their starts if long."""
    sizes = [
        min(max(cells(safe(cell[-width:])) for cell in column), width * 2 // 5)
        for column in list(zip(*rows, strict=True))[:-1]
    ]
    rest = max(width - sum(sizes) - 2 * len(sizes), 1)
    return [
        "".join(
            fit(cell.rjust(size) if n in right else cell, size, keep_end=True) + "  "
            for n, (cell, size) in enumerate(zip(row, sizes, strict=False))
        )
        + fit(row[-1], rest).rstrip()
        for row in rows
    ]


def channels(count: int) -> str:
    return {1: "mono", 2: "stereo"}.get(count, f"{count} channels")


def dim(text: str, width: int) -> str:
    return click.style(fit(text, width), dim=True)


def heading(text: str, width: int) -> str:
    return click.style(fit(text, width), bold=True)


def side_by_side(panels: Iterable[Panel], width: int) -> list[str]:
    """Each panel goes below the column that is shortest so far."""
    narrow = column_width(width)
    columns: list[list[str]] = [[] for _ in range((width + _GAP) // (narrow + _GAP))]
    for panel in panels:
        min(columns, key=len).extend([" " * narrow, heading(panel.title, narrow), *panel.lines])
    return [(" " * _GAP).join(row) for row in zip_longest(*columns, fillvalue=" " * narrow)]


def show(lines: Iterable[str]) -> None:
    is_plain = not sys.stdout.isatty() or bool(os.environ.get("NO_COLOR"))
    text = "".join((click.unstyle(line) if is_plain else line).rstrip() + "\n" for line in lines)
    output.write_all(sys.stdout.buffer, text.encode(sys.stdout.encoding, "backslashreplace"))
