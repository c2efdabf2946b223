from collections import Counter
from typing import Any

import click

from . import options, output
from .output import counted


@options.command("verify", "Find damage in tars, samples and fields.")
@options.flag("--quick", help="Check the structure only, and decode nothing.")
@options.flag("--strict", help="Fail on warnings too.")
@click.option(
    "--for",
    "reader",
    type=click.Choice(["webdataset", "wids", "hf", "wenet", "paddle", "nemo"]),
    metavar="READER",
    help="Add the rules of webdataset, wids, hf, wenet, paddle or nemo.",
)
@options.as_json
@options.trust_pickles
@options.reading
@options.cluster
def command(as_json: bool, **given: Any) -> None:
    """Find damage: in the tars, among the samples, and in every field.

    Every problem is reported, and the exit status is 1 if there is any damage.
    `pack --skip-bad` then saves every sample that is whole.

    \b
    Example:
      shardtool verify shards/
      shardtool verify shards/ --strict --for wenet --json
    """
    from shardtool.verify.finding import WARNINGS_OF_A_KIND
    from shardtool.verify.verification import QUICK_BLIND_SPOTS, Verification

    if given["skip_bad"]:
        raise click.UsageError(
            "--skip-bad has no effect: verify always goes on past damage, and fails at the end"
        )
    checking = options.take(given, "quick", "strict", "reader", "trust_pickles")
    dataset = options.open_dataset(**given)
    checks = Verification(dataset, **checking)
    warned = Counter[str]()
    with output.reading(dataset, "verifying"), output.failing_if_unread():
        for finding in checks:
            kind = finding.code or finding.severity
            warned[kind] += finding.severity == "warning"
            if as_json:
                output.print_json(finding)
            elif finding.severity == "error" or warned[kind] <= WARNINGS_OF_A_KIND:
                output.tell(str(finding))
    for kind, count in warned.items():
        if count > WARNINGS_OF_A_KIND and not as_json:
            output.tell(f"warning: {kind}: {count - WARNINGS_OF_A_KIND:,} more; --json lists all")
    for note in (*checks.blind_spots, *checks.remarks):
        if not (output.is_quiet() and note == QUICK_BLIND_SPOTS):  # That one was asked for.
            output.note(note)
    found = [counted(checks.counts[kind], f"{kind}(s)") for kind in ("error", "warning")]
    verdict = "ok" if checks.ok else "FAILED"
    output.summarise(f"{verdict}: {counted(checks.samples, 'sample(s)')}, {', '.join(found)}")
    if not checks.ok:
        raise click.exceptions.Exit(1)
