"""Pictures of statistics and of samples, drawn by matplotlib."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..analysis.figures import ACCENT, FAINT, INK, check, drawing
from ..base.errors import DataError
from ..base.report import counted
from ..base.text import printable
from ..core.probe import probe
from ..core.sample import Sample
from ..dsp.framing import Floats
from .sketch import RANGE_DB, Sketch, sketch, thinned
from .spread import Spread
from .stats import Share, Statistics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_SAMPLES = 32

_COLUMNS = 800
_BARS = 10
_FULL = _BARS + 1
_IMAGE: dict[str, Any] = {"aspect": "auto", "origin": "lower"}


class _Chart(NamedTuple):
    title: str
    bars: int
    """Its height, as a number of horizontal bars."""
    draw: Callable[["Axes"], None]


def plot_statistics(found: Statistics, path: str) -> None:
    """A chart for each measure that varies."""
    tallies = {t: s for t, s in found.tallies().items() if len(s) > 1 and t != "Metadata"}
    tallies |= {"Fields": found.fields} | {f"By {name}": s for name, s in found.by.items()}
    charts = [_Chart(t, _FULL, partial(_histogram, s)) for t, s in found.spreads().items()]
    if len(found.shards) > 1:
        charts.append(_Chart("Shard sizes, MB", _FULL, partial(_balance, found)))
    charts += [_Chart(title, min(len(s), _BARS), partial(_bars, s)) for title, s in tallies.items()]
    charts.sort(key=lambda chart: -chart.bars)
    columns = 2 if len(charts) == 4 else min(len(charts), 3)
    tallest = [max(chart.bars, 1) for chart in charts[::columns]]
    with drawing(path, 4.2 * columns, 0.21 * sum(tallest) + 0.6 * len(tallest) + 0.4) as figure:
        length = f"{found.hours:,.1f} h" if found.hours >= 2 else f"{found.hours * 60:.1f} min"
        totals = [counted(found.samples, "sample(s)"), *[length] * bool(found.duration)]
        figure.suptitle(", ".join(totals), x=0.01, ha="left", size=13, weight="bold")
        grid = figure.add_gridspec(len(tallest), columns, height_ratios=tallest, hspace=0.1)
        for place, chart in enumerate(charts):
            axes = figure.add_subplot(grid[place])
            axes.set_title(_label(chart.title, 40))
            chart.draw(axes)
            if axes.yaxis_inverted():  # Bars are equally thick throughout.
                axes.set_ylim(tallest[place // columns] - 0.5, -0.5)


def _histogram(spread: Spread, axes: "Axes") -> None:
    """Bins are drawn equally wide, the one that holds a far tail too."""
    edges, counts = spread.histogram.edges, spread.histogram.counts
    places = range(len(edges))
    axes.bar(places[:-1], counts, width=1, align="edge", color=INK, edgecolor="white")
    ticks = places[:: -1 - len(edges) // 7]
    axes.set_xticks(ticks, [f"{edges[place]:.12g}" for place in ticks])
    median = spread.percentiles["50"]
    axes.axvline(float(np.interp(median, edges, places)), color=ACCENT, linewidth=1.2)
    axes.set_title(
        f"median {median:,.{4 if abs(median) < 1000 else 12}g}",
        loc="right",
        color=ACCENT,
        size=9,
        weight="normal",
    )
    axes.locator_params("y", integer=True)
    axes.set_ylabel("samples", color=FAINT)


def _bars(shares: list[Share], axes: "Axes") -> None:
    shown = shares[:_BARS]
    names = ["(none)" if s.value is None else _label(str(s.value), 20, end=True) for s in shown]
    bars = axes.barh(range(len(shown)), [share.samples for share in shown], 0.7, color=INK)
    axes.bar_label(bars, [f"{share.samples:,}" for share in shown], padding=3, color=FAINT)
    axes.set_yticks(range(len(shown)), names)
    axes.set_xticks([])
    axes.invert_yaxis()
    axes.spines[["bottom", "left"]].set_visible(False)
    axes.tick_params(length=0)
    axes.margins(x=0.18)
    if len(shares) > _BARS:
        note = f"{_BARS} of {len(shares):,}"
        axes.set_title(note, loc="right", color=FAINT, size=9, weight="normal")


def _balance(found: Statistics, axes: "Axes") -> None:
    axes.stairs([shard.bytes / 1e6 for shard in found.shards], fill=True, color=INK)
    axes.locator_params("x", integer=True)
    axes.set_xlabel("shard", color=FAINT)


def _label(text: str, most: int, *, end: bool = False) -> str:
    if len(text) > most:
        text = "…" + text[1 - most :] if end else text[: most - 1] + "…"
    return printable(text)


class _Strip(NamedTuple):
    key: str
    text: str
    audio: Sketch | None
    features: tuple[str, int, Floats] | None
    """The field's name, its number of frames, and (bins, columns)."""


class Gallery:
    """A row of pictures for each of the first `MOST_SAMPLES` samples that have any."""

    def __init__(self, path: str) -> None:
        check(path)
        self.notes: list[str] = []
        self._path = path
        self._strips: list[_Strip] = []

    @property
    def is_full(self) -> bool:
        return len(self._strips) == MOST_SAMPLES

    def add(self, sample: Sample, described: dict[str, Any]) -> None:
        """`described` is what `describe` gave; a field that it could not decode is not drawn."""
        if self.is_full:
            self.notes = [f"the plot holds the first {MOST_SAMPLES} samples"]
            return
        fields, roles = described["fields"], sample.roles
        audio = None
        if (name := sample.audio_field) and (length := fields[name].get("num_samples")):
            audio = sketch(name, sample.fields[name], length, _COLUMNS)
        features = _features(sample, [name for name in roles.arrays if "error" not in fields[name]])
        if audio or features:
            text = fields.get(roles.text, {}).get("text", "")
            self._strips.append(_Strip(sample.key, " ".join(text.split()), audio, features))

    def save(self) -> None:
        strips = self._strips
        if not strips:
            raise DataError("there is nothing to plot: no sample has audio or features that decode")
        columns = 2 * any(s.audio for s in strips) + any(s.features for s in strips)
        with drawing(self._path, max(4.4 * columns, 8), 2.1 * len(strips)) as figure:
            rows = figure.subfigures(len(strips), squeeze=False).flat
            for row, strip in zip(rows, strips, strict=True):
                title = f"{_label(strip.key, 60, end=True)}    {_label(strip.text, 200)}"
                row.suptitle(_fitted(title, 48 * max(columns, 2)), x=0.005, ha="left", size=10)
                if strip.audio:
                    _waveform(strip.audio, row.add_subplot(1, columns, 1))
                    _spectrogram(strip.audio, row.add_subplot(1, columns, 2))
                if strip.features:
                    _stored(*strip.features, row.add_subplot(1, columns, columns))


def _fitted(text: str, cells: int) -> str:
    from rich.cells import cell_len, set_cell_size

    return text if cell_len(text) <= cells else set_cell_size(text, cells - 1) + "…"


def _features(sample: Sample, arrays: list[str]) -> tuple[str, int, Floats] | None:
    bare = Sample(key=sample.key, fields={name: sample.fields[name] for name in arrays})
    with suppress(DataError):
        probe(bare)
    if (name := bare.features_field) is None:
        return None
    field = sample.fields[name]
    frames, values = thinned(name, field, _COLUMNS, 2 * _COLUMNS)
    return (f"{name} {field.shape}", frames, values) if values.size else None


def _waveform(audio: Sketch, axes: "Axes") -> None:
    times = np.linspace(0, audio.seconds, len(audio.low))
    axes.fill_between(times, audio.low, audio.high, color=INK, linewidth=0.5)
    reach = max(1.0, audio.high.max(), -audio.low.min())
    axes.set(xlim=(0, audio.seconds), ylim=(-reach, reach))
    axes.set_xlabel("waveform, seconds", color=FAINT, labelpad=1)


def _spectrogram(audio: Sketch, axes: "Axes") -> None:
    assert audio.decibels is not None
    extent = 0, audio.seconds, 0, audio.sample_rate / 2000
    axes.imshow(audio.decibels, "magma", extent=extent, vmin=-RANGE_DB, vmax=0, **_IMAGE)
    axes.set_xlabel("spectrogram, seconds", color=FAINT, labelpad=1)
    axes.set_ylabel("kHz", color=FAINT)


def _stored(name: str, frames: int, values: Floats, axes: "Axes") -> None:
    axes.imshow(values, "viridis", extent=(0, frames, 0, len(values)), **_IMAGE)
    axes.set_xlabel(f"{_label(name, 40, end=True)}, frames", color=FAINT, labelpad=1)
