import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any

import click

from shardtool.dsp.settings import PADS, WINDOWS, StftSettings, pad_of

from . import options, output
from .options import flag, number
from .output import counted

if TYPE_CHECKING:
    from shardtool.analysis.stft import Summary

_REMARKS = dict.fromkeys(("forward", "inverse"), "  of the peak, against the FFT")
_REMARKS["ill-conditioned"] = "  (not counted)"
_PADDINGS = {"center": "centred", "same": "'same' padding", "none": "not centred"}

_settings = options.together(
    number("--n-fft", default=1024, help="Samples in a frame."),
    number("--hop", help="Samples between frames.  [default: a quarter of --n-fft]"),
    number("--win-length", help="Samples in the window.  [default: --n-fft]"),
    options.option("--window", type=click.Choice(WINDOWS), default="hann"),
    options.option(
        "--pad",
        type=click.Choice(PADS),
        help="Mirror n_fft / 2 samples onto each end, (n_fft - hop) / 2 as vocoders do, or none."
        "  [default: center]",
    ),
    flag("--no-center", help="The same as --pad none."),
    flag("--normalized", help="Divide spectra by the root of --n-fft."),
)


def _take_settings(given: dict[str, Any]) -> StftSettings:
    names = ("n_fft", "hop", "win_length", "window", "normalized")
    pad = pad_of(not given.pop("no_center"), given.pop("pad"))
    return StftSettings(pad=pad, **options.take(given, *names))


@click.group("stft", short_help="Check STFT round trips; export ONNX graphs.")
def command() -> None:
    """Check STFT round trips, and export the transform as ONNX graphs.

    \b
    Example:
      shardtool stft check shards/ --n-fft 1024 --hop 256
      shardtool stft export -o graphs/
    """


@command.command(cls=options.Sectioned)
@_settings
@options.choice(
    "--method", "fft|conv|onnx", "How to transform.  [default: fft, or onnx with --graphs]"
)
@options.text(
    "--graphs",
    "PATH",
    "Check your own: a folder with stft.onnx and istft.onnx, or an inverse alone.",
    type=click.Path(exists=True),
)
@options.option("--tolerance", default=1e-5, help="With full scale at 1.")
@options.choice("--signal", "noise|sweep", "Check this, and no data.")
@options.plot("error against position")
@options.as_json
@options.reading
@options.cluster
def check(
    tolerance: float, signal: str | None, plot: str | None, as_json: bool, **given: Any
) -> None:
    """Take every sample through the STFT and back, and explain what changed.

    The exit status is 1 if an error is beyond the tolerance, or the settings cannot be inverted.

    \b
    Example:
      shardtool stft check shards/ --hop 512 --plot errors.png
      shardtool stft check --signal noise --method onnx --graphs my-graphs/
    """
    from shardtool.analysis.stft import Checker, ErrorPlot, Summary
    from shardtool.base.errors import DataError
    from shardtool.base.text import printable

    quiet = output.is_quiet()

    def say(line: str) -> None:
        with suppress(BrokenPipeError):  # The exit status is the verdict, with or without a reader.
            click.echo(printable(line), err=as_json)

    if signal and given["sources"]:
        raise click.UsageError("--signal stands in for data; give it or a SOURCE, not both")
    settings, method, graphs = _take_settings(given), given.pop("method"), given.pop("graphs")
    if signal and (unused := options.typed(given)):
        raise click.UsageError(f"{unused[0]} is for reading data, and --signal reads none")
    checker = Checker(settings, method, path=graphs, tolerance=tolerance, profile=bool(plot))
    picture = ErrorPlot(plot) if plot else None
    dataset = None if signal else options.open_dataset(**given)

    title, judgement = f"{_described(settings)}; by {checker.method}", checker.judgement
    if not quiet:
        say(title)
    for finding in judgement.findings or ([] if quiet else ["invertible from end to end"]):
        say(finding)
    if judgement.remedy:
        say(f"remedy: {judgement.remedy}")
    if not checker.can_run:
        sys.exit(1)
    faults, frames = checker.faults()
    if graphs and not checker.graphs.has_forward and not quiet:
        say("the inverse is alone, so it gets the FFT's spectra")
    if graphs and not checker.graphs.takes_length and not quiet:
        say("the inverse takes no length, so clips are cut to the samples that it returns")
    if frames and not quiet:
        say(f"no cap on frames up to {frames:,}, the most that were tried")
    for fault in faults:
        say(f"{fault.kind}: {fault.cause}; {fault.remedy}")

    flawed = "graphs" if faults else None if judgement.invertible else "settings"
    summary = Summary()

    def lines() -> Iterator[bytes]:
        for checked in [checker.signal(signal or "")] if dataset is None else dataset.map(checker):
            summary.add(checked)
            if picture:
                picture.add(checked)
            if as_json:
                yield checked.row()

    shown = nullcontext() if dataset is None else output.reading(dataset, "checking", as_json)
    try:
        with shown, output.destination(None) as file:
            output.write_lines(lines(), file)
    except BrokenPipeError:
        sys.exit(1 if summary.failed or flawed else 0)
    if not summary.count:
        raise DataError("no sample was checked", remedy="see that the selection leaves some")
    if summary.failed or not quiet:
        for line in _report(summary, tolerance):
            say(line)
    if picture:
        picture.save(title, summary.worst[0], tolerance)
    if flawed and not summary.failed:
        say(f"failed all the same, because of the {flawed}")
    if flawed or summary.failed:
        sys.exit(1)


def _described(settings: StftSettings) -> str:
    return (
        f"n_fft {settings.n_fft}, hop {settings.hop}, {settings.window} window of "
        f"{settings.win_length}, {_PADDINGS[settings.pad]}"
        f"{', normalized' if settings.normalized else ''}"
    )


def _report(summary: "Summary", tolerance: float) -> Iterator[str]:
    from shardtool.analysis.stft import ERRORS

    yield "largest error"
    for name in sorted(summary.peaks, key=ERRORS.index):
        yield f"  {name:16}{summary.peaks[name]:.1e}{_REMARKS.get(name, '')}"
    if summary.gains:
        gains = " to ".join(dict.fromkeys(f"{gain:.6f}" for gain in summary.gains))
        yield f"gain {gains}, SNR at least {summary.snr_db:.1f} dB"
    if summary.count > 1:
        yield "worst samples"
        yield from (f"  {one.trip.max_error:.1e}  {one.key}" for one in summary.worst)
    samples = counted(summary.count, "sample(s)")
    if summary.failed:
        yield f"failed: {summary.failed:,} of {samples} beyond {tolerance:g}"
    else:
        yield f"{samples} within {tolerance:g}"


@command.command(cls=options.Sectioned)
@options.out("Or a FILE.npz for the bases.", metavar="DIR", required=True)
@options.choice(
    "--format", "onnx|npz", "Two graphs, or their kernels.  [default: onnx, unless -o ends in .npz]"
)
@flag("--inverse-only", help="Write istft.onnx alone.")
@flag("--no-length", help="Give the inverse no input for the length, as in a vocoder.")
@_settings
@options.quiet
def export(out: str, format: str | None, inverse_only: bool, no_length: bool, **given: Any) -> None:
    """Write stft.onnx and istft.onnx, made of convolutions, after testing them.

    \b
    Example:
      shardtool stft export -o graphs/ --n-fft 1024 --hop 256
      shardtool stft export -o graphs/ --pad same --inverse-only --no-length
      shardtool stft export -o bases.npz
    """
    from shardtool.analysis.stft_export import BASES, export_bases, export_graphs
    from shardtool.dsp.judge import judge

    settings, is_file = _take_settings(given), out.lower().endswith(".npz")
    if format == "npz" or (is_file and format is None):
        if unused := options.typed(["inverse_only", "no_length"]):
            raise click.UsageError(f"{unused[0]} is for graphs, not for their kernels")
        path = out if is_file else os.path.join(out, BASES)
        export_bases(settings, path)
        done = f"wrote {path}"
    else:
        errors = export_graphs(settings, out, inverse_only=inverse_only, takes_length=not no_length)
        done = (
            f"wrote {'' if inverse_only else 'stft.onnx and '}istft.onnx in {out}; "
            f"the largest error at {len(errors)} shapes was {max(errors.values()):.1e}"
        )
    judgement = judge(settings)
    output.note(*(f"{finding}; {judgement.remedy}" for finding in judgement.findings))
    output.summarise(done)
