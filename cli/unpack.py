from typing import Any

import click

from . import options, output


@options.command("unpack")
@options.out("Where the files go.", metavar="DIR", required=True)
@click.option(
    "--layout",
    type=click.Choice(["plain", "audiofolder", "ctc"]),
    default="plain",
    show_default=True,
    help="KEY.FIELD files, a Hugging Face audio folder, or the TIMIT CTC loader's tree.",
)
@options.reading
def command(out: str, layout: str, quiet: bool, **given: Any) -> None:
    """Write samples back to loose files.

    Nothing is written outside DIR, or over a file that is there. Run the same command again to
    finish one that was interrupted.

    \b
    Example:
      shardtool unpack shards/ -o loose/ --where 'duration>20'
      shardtool unpack shards/ -o for-datasets/ --layout audiofolder
    """
    from shardtool.base.report import counted
    from shardtool.sinks.loose.unpack import unpack

    dataset = options.open_dataset(**given)
    with output.reading(dataset, quiet, "unpacking"):
        count = unpack(dataset, out, layout=layout)
    if not quiet:
        output.tell(f"unpacked {counted(count, 'sample(s)')} into {out}")
