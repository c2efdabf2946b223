from typing import Any

from . import options, output
from .output import counted


@options.command("unpack")
@options.out("Where the files go.", metavar="DIR", required=True)
@options.choice(
    "--layout",
    "plain|audiofolder|ljspeech|ctc",
    "KEY.FIELD files, a Hugging Face audio folder, LJSpeech's form with lists for Piper and "
    "StyleTTS2, or the TIMIT CTC loader's tree.",
    default="plain",
)
@options.reading
def command(out: str, layout: str, **given: Any) -> None:
    """Write samples back to loose files.

    Nothing is written outside DIR, or over a file that is there. Run the same command again to
    finish one that was interrupted.

    \b
    Example:
      shardtool unpack shards/ -o loose/ --where 'duration>20'
      shardtool unpack shards/ -o for-datasets/ --layout audiofolder
    """
    from shardtool.sinks.loose.unpack import unpack

    dataset = options.open_dataset(**given)
    with output.reading(dataset, "unpacking"):
        count = unpack(dataset, out, layout=layout)
    output.summarise(f"unpacked {counted(count, 'sample(s)')} into {out}")
