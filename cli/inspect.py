import sys
from typing import TYPE_CHECKING, Any

import click

from . import options, output, panels

if TYPE_CHECKING:
    from shardtool.core.sample import Sample

_SHOWN_CHARACTERS = 1000
_WAVEFORM_COLUMNS = 96
_LEFT_OF_WAVEFORM = 14


@options.command("inspect")
@click.option("--key", "keys", multiple=True, metavar="KEY", help="Show this sample; repeatable.")
@options.limit(10)
@options.as_json
@options.plot("waveforms, spectrograms and features")
@options.trust_pickles
@options.ordering
@options.sources
@options.locating
@options.choosing
@options.time_axis
@options.skip_bad
@options.jobs
@options.quiet
def command(as_json: bool, plot: str | None, trust_pickles: bool, **given: Any) -> None:
    """Decode samples and show each field.

    The exit status is 1 if a field cannot be decoded.

    \b
    Example:
      shardtool inspect shards/shard-000000.tar
      shardtool inspect shards/ --key spk1/utt7 --json
      shardtool inspect shards/ --shuffle --limit 4 --plot samples.png
    """
    from shardtool.survey.inspection import Inspection

    if given["keys"]:
        given["limit"] = None
    dataset = options.open_dataset(**given)
    inspection = Inspection(dataset, keys=given["keys"], plot=plot, trust_pickles=trust_pickles)
    try:
        for sample, described in inspection:
            if as_json:
                output.print_json(described)
            else:
                _show(sample, described)
    except BrokenPipeError:  # The text has lost its reader, but the plot is still wanted.
        inspection.save_plot()
    else:
        output.note(*inspection.save_plot())
        output.report(dataset)
    if inspection.failed:
        raise click.exceptions.Exit(1)


def _show(sample: "Sample", described: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from shardtool.base.text import printable

    console, fields = Console(highlight=False), described["fields"]
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    table.add_column(style="cyan", min_width=4, overflow="fold")
    table.add_column(style="dim", justify="right", min_width=8, no_wrap=True)
    table.add_column(overflow="fold")
    names = max([4, *(panels.cells(printable(name)) for name in fields)])
    columns = min(max(console.width - names - _LEFT_OF_WAVEFORM - 2, 8), _WAVEFORM_COLUMNS)
    for name, field in fields.items():
        size = "" if field["size"] is None else output.size(field["size"])
        text = _in_words(field)
        text = text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + " ..."
        style = "red" if "error" in field else ""
        table.add_row(Text(printable(name)), size, Text(printable(text), style))
        if name in sample.roles.audio and field.get("type") == "audio":
            table.add_row("", "", Text(_waveform(sample, name, field, columns), "cyan"))
    split = "" if sample.split is None else f"  {sample.split}"
    with console.capture() as captured:  # Left to itself, rich exits with 1 on a closed pipe.
        console.print(Text.assemble((printable(sample.key), "bold"), (printable(split), "dim")))
        console.print(table)
    lines = (line.rstrip() for line in captured.get().splitlines())
    shown = "\n".join([*lines, "", ""])
    output.write_all(sys.stdout.buffer, shown.encode(console.encoding, "backslashreplace"))


def _waveform(sample: "Sample", name: str, summary: dict[str, Any], columns: int) -> str:
    """The peak of each stretch, with the clip's own at full height."""
    from shardtool.survey.sketch import sketch

    drawn = sketch(name, sample.fields[name], summary["num_samples"], columns, spectrum=False)
    peaks = list(map(max, -drawn.low, drawn.high))
    steps, top = "▁▂▃▄▅▆▇█" if panels.is_unicode() else "_.-=+*%#", max(peaks) or 1
    return "".join(steps[round(7 * peak / top)] for peak in peaks)


def _in_words(summary: dict[str, Any]) -> str:
    import json

    match summary:
        case {"error": cause}:
            return f"error: {cause}"
        case {"type": "audio", "sample_rate": rate, "channels": count, "peak": peak}:
            level = f"{peak:.3f}" if isinstance(peak, float) else peak
            return f"{rate} Hz, {panels.channels(count)}, {summary['duration']:.3f} s, peak {level}"
        case {"type": "text", "text": text}:
            return str(text).strip() or "(empty)"
        case {"type": "array", "shape": shape, "dtype": dtype}:
            return f"{tuple(shape)} {dtype}"
        case {"type": "image", "width": width, "height": height, "mode": mode}:
            return f"{width} x {height} {mode} image"
        case {"type": "json", "value": value}:
            return json.dumps(value, ensure_ascii=False)
        case {"type": "list", "items": items}:
            return f"[{', '.join(map(_in_words, items))}{', ...' * ('truncated' in summary)}]"
        case {"type": "dict", "items": items}:
            pairs = ", ".join(f"{key}: {_in_words(item)}" for key, item in items.items())
            return f"{{{pairs}{', ...' * ('truncated' in summary)}}}"
    return str(summary.get("class", "bytes"))
