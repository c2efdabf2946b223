"""Where things go: data to stdout or a file; progress, summaries and problems to stderr."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, BinaryIO

import click

if TYPE_CHECKING:
    from shardtool.dataset import Dataset
    from shardtool.errors import DataError

_PROBLEMS_SHOWN = 20


def tell(message: str) -> None:
    from shardtool.text import printable

    click.echo(printable(message), err=True)


@contextmanager
def destination(path: str | None) -> Iterator[BinaryIO]:
    """Standard output, or a file that appears only when it is complete."""
    if path is None or path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    from shardtool import storage
    from shardtool.roles import roles_of
    from shardtool.shards.index import is_tar_name

    name = os.path.basename(storage.real(path)).lower()
    if (is_tar_name(name) or roles_of((name,)).audio) and storage.is_file(path):
        raise click.UsageError("the output would replace a shard or audio; give -o another name")
    with storage.publish(path) as file:
        yield file


@contextmanager
def failing_if_unread() -> Iterator[None]:
    """For printing what is wrong: a reader who leaves early must not make that a success."""
    try:
        yield
    except BrokenPipeError:
        raise click.exceptions.Exit(1) from None


def refuse_terminal(what: str) -> None:
    if sys.stdout.isatty():
        raise click.UsageError(f"{what} is not for a terminal; redirect it to a file or a pipe")


def write_lines(lines: Iterable[bytes], file: BinaryIO) -> None:
    if file.isatty():
        from shardtool.text import printable

        for line in lines:
            write_all(file, printable(line.decode(), keep="\t").encode() + b"\n")
            file.flush()
        return
    lines = iter(lines)
    while some := list(islice(lines, 256)):
        write_all(file, b"\n".join([*some, b""]))


def write_all(file: BinaryIO, data: bytes) -> None:
    """Under `python -u`, standard output is a raw file, which may take only a part."""
    view = memoryview(data)
    while view:
        view = view[file.write(view) :]


@contextmanager
def progress_bar(quiet: bool, label: str) -> Iterator[Callable[[int], object] | None]:
    """On a terminal only, and only for a job that takes long enough to need one."""
    if quiet or not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # Its thread would make forking unsafe.
    with tqdm(desc=label, unit=" samples", leave=False) as bar:
        yield bar.update


@contextmanager
def reading(dataset: "Dataset", quiet: bool, label: str, *, prints: bool = False) -> Iterator[None]:
    """Show progress, unless data is printed meanwhile, and then say what was passed over."""
    with progress_bar(quiet or (prints and sys.stdout.isatty()), label) as dataset.progress:
        yield
    report(dataset.problems, () if quiet else dataset.notes)


def report(problems: "list[DataError]", notes: Iterable[str]) -> None:
    for note in notes:
        tell(f"note: {note}")
    for problem in problems[:_PROBLEMS_SHOWN]:
        tell(f"skipped: {problem}")
    if len(problems) > _PROBLEMS_SHOWN:
        tell(f"skipped: {len(problems) - _PROBLEMS_SHOWN:,} more")


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.95:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
