import os
from typing import Any

from . import options, output
from .output import counted


@options.command("frames")
@options.out("Or - for stdout.", default="frame_num.pickle")
@options.choice(
    "--format",
    "pickle|kaldi",
    "A dict from key to count, or lines.  [default: kaldi if FILE is utt2num_frames]",
)
@options.framing
@options.reading
def command(out: str, format: str | None, **given: Any) -> None:
    """Write each sample's number of frames.

    That is the length of its features if it has any, else Kaldi's count for its audio.

    \b
    Example:
      shardtool frames shards/ -o frame_num.pickle
      shardtool frames shards/ -o data/utt2num_frames
    """
    from shardtool.sinks import frames

    as_kaldi = format == "kaldi" if format else os.path.basename(out).startswith("utt2num_frames")
    if out == "-" and not as_kaldi:
        output.refuse_terminal("a pickle")
    dataset = options.open_dataset(**given)
    with output.reading(dataset, "counting"), output.destination(out) as file:
        counts = frames.count(dataset)
        if as_kaldi:
            output.write_lines(frames.kaldi_lines(counts), file)
        else:
            output.write_all(file, frames.pickled(counts))
    output.summarise(f"{sum(counts.values()):,} frames in {counted(len(counts), 'sample(s)')}")
