from functools import partial
from typing import Any

from . import options, storing


@options.command("segment", "Find the clips in long recordings.")
@options.text("--min-seconds", "SECONDS", "Of a clip.  [default: 1]", type=float)
@options.text("--max-seconds", "SECONDS", "Of a clip.  [default: 30]", type=float)
@options.text("--window", "SECONDS", "Cut evenly, for audio that is not speech.", type=float)
@options.flag("--cues", help="Join samples that are cues already, with their text.")
@options.flag("--align", help="Cut at the sentences of each recording's untimed text.")
@options.text("--model", "NAME", "The CTC model for --align.  [default: as for transcribe]")
@options.storing
@options.reading
@options.cluster
def command(out: str | None, layer: str | None, **given: Any) -> None:
    """Find the speech in long recordings, and print a row for each clip.

    No audio is copied until the rows are packed.

    \b
    Example:
      shardtool segment podcasts/ --max-seconds 20 | shardtool pack - -o clips/
    """
    from shardtool.segmenting import segment

    own = options.take(given, "min_seconds", "max_seconds", "window", "cues", "align", "model")
    storing.run(partial(segment, **own), "segmenting", out, layer, given)
