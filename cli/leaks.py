import os
import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from . import options, output, panels
from .output import counted

if TYPE_CHECKING:
    from shardtool.survey.leaks import Leak, Leaks

_GROUPS = 10
_MEMBERS = 6


@options.command("leaks", short_help="Find duplicates, within a set or between two.")
@click.argument("first", required=False, metavar="A", type=options.PATH)
@click.argument("second", required=False, metavar="[B]", type=options.PATH)
@options.text("--by", "KINDS", "Any of audio,text,speaker,key.", multiple=True, default=["audio"])
@options.flag("--between-splits", help="Pass over duplicates that stay within one split.")
@options.choice(
    "--format",
    "text|json|keys",
    "keys: those to drop from A, for `pack --exclude`.  [default: text]",
)
@options.flag("--json", "as_json", help="Print one group a line; the same as --format json.")
@options.locating
@options.choosing
@options.skip_bad
@options.jobs
@options.quiet
def command(
    first: str | None, second: str | None, format: str | None, as_json: bool, **given: Any
) -> None:
    """Find duplicates within A and between its splits, or what A shares with B.

    Audio matches when its bytes or decoded samples are the same. A resampled or lossy copy is
    found only --by text or key.

    The exit status is 1 if any are found. --where, --keys and --exclude apply to A.

    \b
    Example:
      shardtool leaks shards/ --by audio,text,speaker
      shardtool leaks train/ test/ --format keys > leaked.txt
      shardtool pack train/ --exclude leaked.txt -o clean/
    """
    from shardtool.survey.leaks import leaks

    comparing = options.take(given, "by", "between_splits")
    choosing = options.take(given, "where", "keys_file", "exclude_file")
    with output.printing_rows(format == "keys"):
        if as_json and format not in (None, "json"):
            raise click.UsageError(f"--json and --format {format} exclude each other")
        if first and second and os.path.realpath(first) == os.path.realpath(second):
            raise click.UsageError("A and B are the same; for duplicates within it, name it once")
        if second == "-" and "-" in choosing.values():
            raise click.UsageError("standard input can stand for only one thing")
        a = options.open_dataset(() if first is None else (first,), **choosing, **given)
        b = None if second is None else options.open_dataset((second,), **given)
        with output.reading(a, "comparing"):
            found = leaks(a, b, **comparing)
    if b is not None:
        output.report(b)
    output.note(*found.notes)
    with output.failing_if_unread():
        _print(found, "json" if as_json else format)
    output.summarise(_summary(found, b is not None))
    if found.groups:
        raise click.exceptions.Exit(1)


def _print(found: "Leaks", format: str | None) -> None:
    if format == "json":
        output.print_json(*found.groups)
    elif format == "keys":
        output.write_lines(map(str.encode, found.keys), sys.stdout.buffer)
        if found.namesakes:
            cause = f"--exclude will drop {found.namesakes:,} more than it must"
            output.tell(f"warning: {cause}, as it drops every sample of a key that is used twice")
    else:
        panels.show(_lines(found, panels.screen_width()))
    sys.stdout.flush()


def _lines(found: "Leaks", width: int) -> Iterator[str]:
    for kind in found.compared:
        groups = [leak for leak in found.groups if leak.by == kind]
        groups.sort(key=lambda leak: len(leak.splits) == 1)
        for leak in groups[:_GROUPS]:
            yield from _group(leak, width)
        if len(groups) > _GROUPS:
            more = f"and {len(groups) - _GROUPS:,} more by {kind}; --json lists all"
            yield from (panels.dim(more, width), "")


def _group(leak: "Leak", width: int) -> Iterator[str]:
    yield panels.heading(f"{leak.by}: {leak.value}", width)
    # Each source and split shows, however many members come before it.
    met, turns = Counter[tuple[str, str | None]](), []
    for place, member in enumerate(leak.samples):
        met[member.source, member.split] += 1
        turns.append((met[member.source, member.split], place))
    members = [leak.samples[n] for n in sorted(place for _, place in sorted(turns)[:_MEMBERS])]
    has_two, has_splits = leak.samples[-1].source == "B", leak.splits != [None]
    rows = [
        ["drop" if m.drop else "keep", *[m.source] * has_two, *[m.split or ""] * has_splits, m.key]
        for m in members
    ]
    yield from (f"  {line}" for line in panels.table(rows, width - 2))
    if len(leak.samples) > _MEMBERS:
        yield panels.dim(f"  and {len(leak.samples) - _MEMBERS:,} more", width)
    yield ""


def _summary(found: "Leaks", has_two: bool) -> str:
    among = counted(found.samples, "sample(s)")
    if not found.groups:
        blind = "; a resampled or lossy copy takes --by text" * (found.compared == ["audio"])
        return f"ok: no leaks by {', '.join(found.compared)} among {among}{blind}"
    counts = Counter(leak.by for leak in found.groups)
    parts = [", ".join(f"{counted(counts[k], 'group(s)')} by {k}" for k in found.compared)]
    if not has_two and (crossing := sum(len(leak.splits) > 1 for leak in found.groups)):
        parts.append(f"{crossing:,} across splits")
    return f"FOUND among {among}: {'; '.join(parts)}; {counted(len(found.keys), 'key(s)')} to drop"
