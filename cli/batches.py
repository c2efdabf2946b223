from typing import Any

import click

from . import options, output
from .output import counted

_OVERSIZED_SHOWN = 20


@options.command("batches")
@options.number("--max-frames", help="In a batch, padding included.")
@options.text("--max-seconds", "S", "In a batch, padding included.", type=float)
@options.number("--batch-size", help="The most samples in a batch.")
@options.choice(
    "--order",
    "bucketed|sorted|shuffled|name",
    "Like lengths together at random, shortest first, at random, or by key.",
    default="bucketed",
)
@options.number("--sort-stop-epoch", least=0, help="Sorted for N epochs, and then shuffled.")
@options.number("--epochs", default=1, help="To plan.")
@options.number("--ranks", default=1, help="Processes that share each epoch evenly.")
@options.seed
@options.out()
@options.framing
@options.all_splits
@options.reading
def command(epochs: int, out: str | None, **given: Any) -> None:
    """Plan training batches, and print a JSON line for each.

    Give at least one of --max-frames, --max-seconds and --batch-size; all that are given hold.
    Each sample comes exactly once an epoch, and each rank gets as many batches as the others.
    In Python, shardtool.Loader takes the same limits and gives the batches themselves.

    \b
    Example:
      shardtool batches shards/ --where split=train --max-frames 12000
      shardtool batches shards/ --all-splits --batch-size 32 --order sorted --epochs 3 --ranks 8
    """
    from shardtool.training.batch_list import BatchList
    from shardtool.training.batching import Budget, Schedule

    limits = options.take(given, "batch_size", "max_frames", "max_seconds")
    if all(limit is None for limit in limits.values()):
        raise click.UsageError("give --max-frames, --max-seconds or --batch-size")
    if given["order"] == "name" and options.typed(["seed"]):
        raise click.UsageError("--seed has no effect, as nothing is random under --order name")
    budget = Budget(**limits)
    schedule = Schedule(**options.take(given, "order", "sort_stop_epoch", "ranks", "seed"))
    dataset = options.open_dataset(**given)
    with output.reading(dataset, "reading"):
        planned = BatchList(dataset, budget, schedule)
    if planned.are_stored and (framing := options.typed(["frame_length", "frame_shift"])):
        raise click.UsageError(f"{framing[0]} has no effect, as stored features give every length")
    for key in planned.oversized[:_OVERSIZED_SHOWN]:
        output.tell(f"over the budget, so in a batch of its own: {key}")
    if (more := len(planned.oversized) - _OVERSIZED_SHOWN) > 0:
        output.tell(f"over the budget: {more:,} more")
    with output.destination(out) as file:
        output.write_lines(planned.lines(epochs), file)
    batches = f"{planned.batches:,} batch{'' if planned.batches == 1 else 'es'}"
    output.summarise(
        f"{batches} for {counted(epochs, 'epoch(s)')} of "
        f"{counted(planned.samples, 'sample(s)')}; padding wastes {planned.waste:.2%}"
    )
