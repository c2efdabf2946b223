from typing import Any

from . import options, output
from .output import counted


@options.command("report", short_help="Write a web page to look at and listen to.")
@options.out("The page.", default="report.html")
@options.number("--samples", least=0, default=100, help="Chosen at random, beside the outliers.")
@options.seed
@options.flag("--quick", help="Verify the structure only, and decode just the samples shown.")
@options.trust_pickles
@options.reading
def command(out: str, samples: int, quick: bool, trust_pickles: bool, **given: Any) -> None:
    """Write one web page to look at and listen to, which works offline.

    It holds the statistics, what `verify` finds, the outliers and a random choice of samples,
    in under 20 MB. Damage is shown on the page and does not stop the run.

    \b
    Example:
      shardtool report shards/ -o report.html
      shardtool report shards/ --where split=test --samples 300 --quick -o test.html
    """
    from shardtool.survey.report import report

    if out == "-":
        output.refuse_terminal("a web page")
    dataset = options.open_dataset(**given)
    with output.destination(out) as file:
        with output.progress_bar("reading"):
            made = report(dataset, samples=samples, quick=quick, trust_pickles=trust_pickles)
        output.write_all(file, made.html)
    output.note(*dataset.notes.shown(output.is_quiet()))
    shown = f"{made.shown:,} of {counted(made.statistics.samples, 'sample(s)')}"
    found = f"{counted(made.errors, 'error(s)')}, {counted(made.warnings, 'warning(s)')}"
    output.summarise(f"{out}: {output.size(len(made.html))}, {shown}; verify found {found}")
