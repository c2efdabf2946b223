import sys
from typing import TYPE_CHECKING, Any

import click

from . import options, output
from .options import flag, number

if TYPE_CHECKING:
    from shardtool.sinks.tars.summary import PackSummary


@options.command("pack")
@options.out("Or - for one tar on stdout.", metavar="DIR", default="shards")
@click.option(
    "--name", metavar="NAME", help="Begins each shard's name.  [default: shard, or the split]"
)
@number("--max-count", help="Samples a shard.  [default: 1000, unless another limit is given]")
@click.option("--max-size", metavar="SIZE", help="Of each uncompressed tar, as 500MB or 2GiB.")
@number("--shards", help="Exactly so many, shared among the splits; even in count and duration.")
@flag("--gzip", help="Write .tar.gz shards that still allow random access.")
@click.option("--gzip-fields", default="", metavar="A,B", help="Gzip these fields one by one.")
@click.option(
    "--fields", default="", metavar="A,B", help="Keep only these, as wav,txt; `audio` is any."
)
@click.option("--require", default="", metavar="A,B", help="A sample without these is a bad one.")
@number("--rate", help="Resample to so many hertz.")
@flag("--mono", help="Average the channels.")
@click.option("--audio", type=click.Choice(["wav", "flac", "opus", "mp3"]), help="Convert to this.")
@flag(
    "--fbank", help="Add 80-bin Kaldi filter banks as npy; with --fields npy,txt, drop the audio."
)
@click.option(
    "--stored-npy", metavar="NAME", help="With --fbank: a new name for a stored npy, or `drop`."
)
@click.option(
    "--layout",
    type=click.Choice(["webdataset", "wenet", "nemo", "shar"]),
    default="webdataset",
    metavar="NAME",
    help="For a trainer: wenet (also PaddleSpeech), nemo or shar (Lhotse).",
)
@click.option("--split", metavar="SHARES", help="Make splits, as train=98,dev=1,test=1.")
@click.option("--split-by", metavar="NAME", help="Keep groups in one split, as by speaker.")
@number("--split-seed", least=0, help="For other splits of the same shares.  [default: 0]")
@flag("--resplit", help="Discard the splits that the source has.")
@flag("--append", help="Add to the set that is there, with the options that it was made with.")
@flag("--overwrite", help="Replace the set that is there, once the new one is complete.")
@options.texts
@options.all_splits
@options.ordering
@options.reading
@options.cluster
def command(out: str, quiet: bool, **given: Any) -> None:
    """Write a set of shards, with its index.

    An interrupted run goes on where it stopped when the same command is given again.

    \b
    Example:
      shardtool pack corpus/ -o shards/ --max-size 500MB
      shardtool pack corpus/ -o flac/ --rate 16000 --audio flac --split train=98,dev=2
    """
    from shardtool.sinks.tars.guard import refuse_pipe
    from shardtool.sinks.tars.options import PackOptions
    from shardtool.sinks.tars.pack import pack

    if out == "-":
        output.refuse_terminal("a tar")
    if (given["append"] or given["overwrite"]) and not given["sources"]:
        raise click.UsageError("--append and --overwrite need a SOURCE; for this folder, give `.`")
    for name in ("keys_file", "exclude_file", "texts_file") if given["overwrite"] else ():
        if given[name]:
            refuse_pipe(given[name])
    packing = {name: given.pop(name) for name in PackOptions.__struct_fields__}
    dataset = options.open_dataset(**given)
    with output.progress_bar(quiet, "packing") as progress:
        summary = pack(
            dataset, sys.stdout.buffer if out == "-" else out, progress=progress, **packing
        )
    if not quiet:
        _summarise(summary, out)
    output.report(summary.rejected, summary.warnings if quiet else summary.notes)
    if summary.rejected_list is not None:
        output.tell(f"{len(summary.rejected):,} skipped in all, listed in {summary.rejected_list}")


def _summarise(summary: "PackSummary", out: str) -> None:
    from shardtool.base.report import counted

    amounts = [output.duration(summary.seconds)] if summary.seconds else []
    amounts.append(output.size(summary.bytes))
    samples = f"{counted(summary.samples, 'sample(s)')} ({', '.join(amounts)})"
    shards = "one tar" if out == "-" else f"{counted(len(summary.shards), 'shard(s)')} in {out}"
    kept = f"; {summary.kept:,} there already" if summary.kept else ""
    output.tell(f"packed {samples} into {shards}{kept}")
    for title, counts in (("fields", summary.fields), ("splits", summary.splits)):
        if counts:
            output.tell(f"{title}: {', '.join(f'{n:,} {name}' for name, n in counts.items())}")
