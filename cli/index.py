from typing import Any

import click

from . import options, output
from .output import counted


@options.command("index")
@click.argument("shards", nargs=-1, type=options.PATH)
@options.flag("--rebuild", help="Take the shards as they are now, and replace their index.")
@options.encoding
@options.time_axis
@options.jobs
@options.quiet
@options.cluster
def command(shards: tuple[str, ...], **given: Any) -> None:
    """Write the index for shards that were made elsewhere.

    An index covers a whole folder, and the shards stay as they are. An index that is there
    already is checked against every byte.

    \b
    Example:
      shardtool index downloaded/
    """
    from shardtool.sinks.index import shard_folders, write_index

    for folder in shard_folders(shards or (".",)):
        with output.progress_bar("indexing"):
            made, notes = write_index(folder, **given)
        output.note(*notes)
        samples, tars = counted(made.samples, "sample(s)"), counted(len(made.shardlist), "shard(s)")
        output.summarise(f"indexed {samples} in {tars} in {folder}")
