import os
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

from . import options, output, panels
from .output import counted
from .panels import Panel

if TYPE_CHECKING:
    from shardtool.sets.index import Run
    from shardtool.survey.spread import Spread
    from shardtool.survey.stats import Share, Statistics
    from shardtool.survey.transcripts import TextStatistics

_ROWS = 6
_GROUPS = 100
_NAMES: dict[str, Callable[[Any], str]] = {
    "Sample rates": "{} Hz".format,
    "Channels": panels.channels,
}


@options.command("stats")
@options.text(
    "--by",
    "COLUMN",
    "Also tally by split, speaker, shard, folder or any metadata key; repeatable.",
    multiple=True,
)
@options.flag("--json", "as_json", help="Print one JSON object.")
@options.plot("charts")
@options.reading
def command(by: tuple[str, ...], as_json: bool, plot: str | None, **given: Any) -> None:
    """Say how much there is, of what, and what is odd in it.

    With an index, no audio is read.

    \b
    Example:
      shardtool stats shards/
      shardtool stats shards/ --by speaker --json --plot stats.png
    """
    from shardtool.survey.stats import stats

    if plot is not None:
        from shardtool.analysis import figures
        from shardtool.survey import plots

        figures.check(plot)
    dataset = options.open_dataset(**given)
    with output.reading(dataset, "reading"):
        found = stats(dataset, by=by)
    if plot is not None:
        plots.plot_statistics(found, plot)
    if as_json:
        output.print_json(found)
    else:
        panels.show(_lines(found, panels.screen_width()))


def _lines(found: "Statistics", width: int) -> Iterator[str]:
    totals = [counted(found.samples, "sample(s)")]
    if found.duration:
        totals.append(output.duration(found.hours * 3600))
    totals.append(output.size(found.bytes))
    speakers = sum(share.value is not None for share in found.speakers)
    for count, what in ((speakers, "speaker(s)"), (len(found.shards), "shard(s)")):
        totals += [counted(count, what)] if count else []
    yield panels.heading(", ".join(totals), width)
    yield from panels.side_by_side(_narrow(found, panels.column_width(width)), width)
    for title, lines in filter(lambda panel: panel.lines, _wide(found, width)):
        yield from ("", panels.heading(title, width), *lines)


def _narrow(found: "Statistics", width: int) -> Iterator[Panel]:
    for title, spread in found.spreads().items():
        yield Panel(title, [*_percentiles(spread, width), *_histogram(spread, width)])
    for title, shares in found.tallies().items():
        yield Panel(title, _shares(shares, found, _NAMES.get(title, str), width, _ROWS))
    if len(found.shards) > 1:
        yield Panel("Shard balance", _balance(found, width))


def _percentiles(spread: "Spread", width: int) -> list[str]:
    ranks = {f"{rank}%": spread.percentiles[rank] for rank in ("5", "50", "95")}
    marks = {"min": spread.min, **ranks, "max": spread.max, "mean": spread.mean}
    figures = {name: _figure(value) for name, value in marks.items()}
    longest = max(map(len, figures.values())) + 1
    for name in ("mean", "5%", "95%"):  # Long figures leave room for fewer.
        if longest * len(figures) > width + 1:
            del figures[name]
    step = max(min(width // len(figures), 8), longest)
    return [
        panels.dim("".join(name.ljust(step) for name in figures).rstrip(), width),
        panels.fit("".join(figure.ljust(step) for figure in figures.values()).rstrip(), width),
    ]


def _figure(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _histogram(spread: "Spread", width: int) -> list[str]:
    counts, exact = spread.histogram.counts, spread.histogram.edges
    most = 4 if max(map(abs, exact)) >= 1 else 9
    digits = max(len(f"{edge:.{most}f}".rstrip("0").partition(".")[2]) for edge in exact)
    edges = [f"{edge:.{digits}f}" for edge in exact]
    size = max(map(len, edges[:-1]))
    to = " to " if spread.min < 0 else "-"
    labels = [f"{low:>{size}}{to}{high}" if low != high else low for low, high in pairwise(edges)]
    rows = zip(labels, counts, strict=True)
    return panels.bars([(label, n / max(counts), [f"{n:,}"]) for label, n in rows], width)


def _shares(
    shares: "list[Share]", found: "Statistics", name: Callable[[Any], str], width: int, most: int
) -> list[str]:
    shown = shares
    if len(shares) > most + 1:  # Those without a value come last, and always show.
        shown = shares[:most] + [share for share in shares[-1:] if share.value is None]
    rows = [
        (
            "(none)" if share.value is None else name(share.value),
            min(share.samples / (found.samples if shown is shares else shares[0].samples), 1),
            [f"{share.samples:,}", *[output.duration(share.hours * 3600)] * bool(found.duration)],
        )
        for share in shown
    ]
    lines = panels.bars(rows, width)
    rest = len(shares) - len(shown)
    return [*lines, panels.dim(f"and {rest:,} more", width)] if rest else lines


def _balance(found: "Statistics", width: int) -> list[str]:
    from shardtool.survey.spread import percentile

    def line(name: str, figures: list[str]) -> str:
        step = min((width - 8) // 3, 11)
        return name.ljust(8) + "".join(figure.rjust(step) for figure in figures)

    measures: list[tuple[str, list[float], Callable[[float], str]]] = [
        ("samples", [shard.samples for shard in found.shards], "{:,.0f}".format),
        ("audio", [shard.hours * 3600 for shard in found.shards], output.duration),
        ("size", [shard.bytes for shard in found.shards], output.size),
    ]
    lines = [panels.dim(line("", ["min", "median", "max"]), width)]
    for name, values, form in (measure for measure in measures if any(measure[1])):
        figures = [form(percentile(sorted(values), rank)) for rank in (0, 50, 100)]
        lines.append(panels.fit(line(name, figures), width))
    return lines


def _wide(found: "Statistics", width: int) -> Iterator[Panel]:
    if found.samples > 1 and found.duration:
        ends = {"shortest": found.shortest[0], "longest": found.longest[0]}
        rows = [[name, f"{clip.duration:,.2f} s", clip.key] for name, clip in ends.items()]
        yield Panel("Extremes", panels.table(rows, width, right={1}))
    yield Panel("Extremes in the metadata", _extremes(found, width))
    if found.text:
        yield from _odd_text(found.text, width)
    for column, shares in found.by.items():
        name = os.path.basename if column == "shard" else str
        lines = _shares(shares, found, name, min(width, 100), _GROUPS) if shares else ["(none)"]
        yield Panel(f"By {column}", lines)
    for folder, runs in islice(found.runs.items(), _ROWS):
        title = "How it was made" if len(found.runs) == 1 else f"How {folder} was made"
        yield Panel(title, [line for run in runs for line in _run_lines(run, width)])


def _extremes(found: "Statistics", width: int) -> list[str]:
    shown = found.shown_numbers()
    rows = [
        [f"{name}, {end}", _figure(extreme.value), extreme.key]
        for name, numbers in shown.items()
        if numbers.min < numbers.max
        for end, extreme in (("lowest", numbers.lowest[0]), ("highest", numbers.highest[0]))
    ]
    rest = len(found.numbers) - len(shown)
    more = [panels.dim(f"--json has {rest:,} more", width)] * bool(rest)
    return panels.table(rows, width, right={1}) + more


def _run_lines(run: "Run", width: int) -> Iterator[str]:
    from textwrap import wrap

    for line in wrap(run.as_typed(), width, subsequent_indent="  ", break_on_hyphens=False):
        yield panels.fit(line, width)
    yield panels.dim(f"  {counted(run.samples, 'sample(s)')}, by shardtool {run.version}", width)


def _odd_text(text: "TextStatistics", width: int) -> Iterator[Panel]:
    def panel(title: str, count: int, rows: list[list[str]], right: set[int]) -> Panel:
        more = [panels.dim(f"and {count - _ROWS:,} more", width)] * (count > _ROWS)
        return Panel(f"{title}: {count:,}", panels.table(rows[:_ROWS], width, right) + more)

    rows = [
        [odd.key, f"{odd.characters_per_second:,.1f}/s", f"{odd.duration:,.2f} s", odd.text]
        for odd in text.outliers
    ]
    yield panel("Doubtful transcripts, by characters per second", text.outlier_count, rows, {1, 2})
    yield panel("Empty transcripts", text.empty, [[key] for key in text.empty_keys], set())
    rows = [
        [r.character if r.character.isprintable() else "", r.code, f"{r.count:,}x", r.key, r.name]
        for r in text.rare_characters
    ]
    yield panel("Rare characters", text.rare_count, rows, {2})
