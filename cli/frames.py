import os
from typing import Any

import click

from . import options, output


@options.command("frames")
@options.out("Or - for stdout.", default="frame_num.pickle")
@click.option(
    "--format",
    type=click.Choice(["pickle", "kaldi"]),
    help="A dict from key to count, or lines.  [default: kaldi if FILE is utt2num_frames]",
)
@options.framing
@options.reading
def command(out: str, format: str | None, quiet: bool, **given: Any) -> None:
    """Write each sample's number of frames.

    That is the length of its features if it has any, else Kaldi's count for its audio.

    \b
    Example:
      shardtool frames shards/ -o frame_num.pickle
      shardtool frames shards/ -o data/utt2num_frames
    """
    from shardtool.base.report import counted
    from shardtool.sinks import frames

    as_kaldi = format == "kaldi" if format else os.path.basename(out).startswith("utt2num_frames")
    if out == "-" and not as_kaldi:
        output.refuse_terminal("a pickle")
    dataset = options.open_dataset(**given)
    with output.reading(dataset, quiet, "counting"), output.destination(out) as file:
        counts = frames.collect(dataset.map(frames.key_and_frames, content=False))
        if as_kaldi:
            output.write_lines(frames.kaldi_lines(counts), file)
        else:
            output.write_all(file, frames.pickled(counts))
    if not quiet:
        output.tell(f"{sum(counts.values()):,} frames in {counted(len(counts), 'sample(s)')}")
