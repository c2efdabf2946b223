from typing import Any

from . import options, output
from .options import flag, number
from .output import counted


@options.command("cmvn", "Write global mean and variance statistics.")
@options.out()
@flag("--from-audio", help="Ignore stored features, as each of the next four options does too.")
@number("--rate", help="Resample to so many hertz first.")
@number("--bins", help="Mel bins.  [default: 80]")
@options.framing
@options.all_splits
@options.reading
@options.cluster
def command(
    out: str | None, from_audio: bool, rate: int | None, bins: int | None, **given: Any
) -> None:
    """Write global mean and variance statistics, as WeNet and PaddleSpeech read them.

    They are of the stored features if there are any, else of Kaldi filter banks of the audio.

    \b
    Example:
      shardtool cmvn shards/ --where split=train -o cmvn.json
      shardtool cmvn corpus/ --rate 16000 -o cmvn.json
    """
    from shardtool.analysis.cmvn import gather
    from shardtool.base.frames import Framing
    from shardtool.core.features import Features

    framing = Framing(given["frame_length"], given["frame_shift"])
    features = Features(from_audio=from_audio, rate=rate, bins=bins, framing=framing)
    dataset = options.open_dataset(**given)
    with output.destination(out) as file:
        with output.reading(dataset, "summing"):
            statistics, count, kind = gather(dataset, features)
        output.write_lines([statistics.to_json().encode()], file)
    frames, samples = counted(statistics.frames, "frame(s)"), counted(count, "sample(s)")
    output.summarise(f"{frames} in {samples}, from {kind}")
