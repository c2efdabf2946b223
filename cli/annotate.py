from functools import partial
from typing import Any

from . import options, storing


@options.command("annotate", "Add what your own function or model says.")
@options.text("--function", "FILE.py:NAME", "Or MODULE:NAME; a function or a class.", required=True)
@options.number("--batch-size", help="Give it lists of so many samples of like length.")
@options.storing
@options.reading
@options.cluster
def command(
    function: str, batch_size: int | None, out: str | None, layer: str | None, **given: Any
) -> None:
    """Add what your own function or model says of each sample.

    It takes a sample and returns a dict: `text` is the transcript, a name such as `codes.npy` is a
    field, and any other is metadata. None leaves the sample out. A class is built once in each
    worker.

    \b
    Example:
      shardtool annotate shards/ --function codec.py:Encoder --batch-size 16 --layer coded/
    """
    from shardtool.adding import annotate

    job = partial(annotate, function=function, batch_size=batch_size)
    storing.run(job, "annotating", out, layer, given)
