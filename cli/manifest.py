from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from . import options, output

if TYPE_CHECKING:
    from shardtool.dataset import Dataset

_BY_NAME = ("parquet", "csv", "keys")
_WITH_FRAMES = ("jsonl", "parquet", "csv")


@options.command("manifest", "Print a row for each sample.")
@options.out("Write here instead of to stdout; .gz gzips.")
@options.choice(
    "--format",
    "jsonl|parquet|csv|keys|nemo|wenet|lhotse|kaldi",
    "kaldi is a folder.  [default: jsonl, unless FILE ends in .parquet, .csv or .keys]",
)
@options.ordering
@options.framing
@options.all_splits
@options.reading
@options.cluster
def command(out: str | None, format: str | None, **given: Any) -> None:
    """Print a row for each sample: lengths, text, metadata and where its bytes are.

    A manifest is a source too, so rows can be filtered or corrected and then packed.

    \b
    Example:
      shardtool manifest shards/ --sort -o sorted.jsonl
      shardtool manifest shards/ | jq -c '.text |= ascii_downcase' | shardtool pack - -o lower/
      shardtool manifest corpus/ --format lhotse -o cuts.jsonl.gz
    """
    out = None if out == "-" else out
    name = (out or "").lower().removesuffix(".gz")
    format = format or next((f for f in _BY_NAME if name.endswith(f".{f}")), "jsonl")
    with output.printing_rows(not out):
        _check(out, format, given)
        dataset = options.open_dataset(**given)
        with output.reading(dataset, "reading", prints=not out):
            if format == "kaldi" and out:
                from shardtool.sinks.manifests.kaldi import write_folder

                write_folder(dataset, out)
            else:
                with output.destination(out) as file, _gzipped_if_named(file, out) as stream:
                    _write(dataset, format, stream)


def _check(out: str | None, format: str, given: dict[str, Any]) -> None:
    if format == "kaldi" and not out:
        raise click.UsageError("--format kaldi writes a folder; name it with -o")
    if format == "parquet" and not out:
        output.refuse_terminal("Parquet")
    if given["all_splits"] and format in (*_WITH_FRAMES, "keys"):
        raise click.UsageError(
            f"--all-splits does not apply to --format {format}, which merges none"
        )
    if given["seed"] and not given["shuffle"]:
        raise click.UsageError("--seed applies only with --shuffle")
    if (given["frame_length"], given["frame_shift"]) != (25, 10) and format not in _WITH_FRAMES:
        raise click.UsageError(
            f"--format {format} has no frames for --frame-length or --frame-shift"
        )


def _gzipped_if_named(file: BinaryIO, out: str | None) -> Any:
    if not (out and out.lower().endswith(".gz")):
        return nullcontext(file)
    from gzip import GzipFile

    return GzipFile("", "wb", 6, file, mtime=0)


def _write(dataset: "Dataset", format: str, file: BinaryIO) -> None:
    if format == "jsonl":
        output.write_lines(dataset.rows(), file)
        return
    from shardtool.sinks.manifests import lists, tables

    if format == "parquet":
        tables.write_parquet(dataset, file)
    else:
        output.write_lines((lists.WRITERS | {"csv": tables.csv_lines})[format](dataset), file)
