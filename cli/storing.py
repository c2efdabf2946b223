"""What the commands that add to samples share: their rows are printed, or stored as a layer."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import TYPE_CHECKING, Any

import click

from . import options, output
from .output import counted

if TYPE_CHECKING:
    from shardtool.sinks.tars.summary import PackSummary


def check(out: str | None, layer: str | None, given: dict[str, Any]) -> None:
    if layer and out:
        raise click.UsageError("give -o or --layer, not both")
    if given["overwrite"] and not layer:
        raise click.UsageError("--overwrite is for a --layer")


def run(
    job: Callable[..., Any], label: str, out: str | None, layer: str | None, given: Any
) -> None:
    """`job` takes a dataset, and a layer or None. What a user's code prints is no row."""
    from shardtool.core.sample import to_row

    with output.printing_rows(not (layer or (out and out != "-"))):
        check(out, layer, given)
        _keep_stdout_for_rows()
        overwrite = given.pop("overwrite")
        dataset = options.open_dataset(**given)
        if layer:
            with output.progress_bar(label), redirect_stdout(sys.stderr):
                summary = job(dataset, layer=layer, overwrite=overwrite)
            summarise(summary, layer)
            return
        with (
            output.reading(dataset, label, prints=out in (None, "-")),
            output.destination(out) as file,
            redirect_stdout(sys.stderr),
        ):
            output.write_lines(map(to_row, job(dataset)), file)


def _keep_stdout_for_rows() -> None:
    """A model's C code and subprocesses print to descriptor 1, even as the process ends."""
    with suppress(OSError):  # It may be no real file.
        own = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        sys.stdout = os.fdopen(own, "w", encoding="utf-8")


def summarise(summary: "PackSummary", layer: str) -> None:
    samples = (
        f"{counted(summary.samples, 'sample(s)')} in {counted(len(summary.shards), 'shard(s)')}"
    )
    kept = f"; {summary.kept:,} there already" if summary.kept else ""
    output.summarise(
        f"the layer {layer} has {samples}, and takes {output.size(summary.bytes)}{kept}"
    )
    output.note(*(summary.warnings if output.is_quiet() else summary.notes))
    output.list_skipped(summary.rejected)
