"""Where things go: data to stdout or a file; progress, summaries and problems to stderr."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO, TextIO, cast

import click

if TYPE_CHECKING:
    from shardtool.base.errors import DataError
    from shardtool.dataset import Dataset

QUIET = "shardtool.quiet"
_MARKED = "shardtool.marked"
_PROBLEMS_SHOWN = 20


def input_files() -> list[str]:
    """Those that the running command's options name."""
    given = click.get_current_context().params
    lists = given.get("keys_file"), given.get("exclude_file"), *given.get("texts_files", ())
    return [*filter(None, lists), *given.get("join", ())]


def tell(message: str) -> None:
    from shardtool.base.text import printable

    click.echo(printable(message), err=True)


def is_quiet() -> bool:
    return bool(click.get_current_context().meta[QUIET])


def summarise(*lines: str) -> None:
    """Tell what -q hides."""
    for line in () if is_quiet() else lines:
        tell(line)


def counted(count: int, what: str) -> str:
    from shardtool.base import report  # Too slow an import for --help.

    return report.counted(count, what)


def mode_of(stream: TextIO) -> int:
    """What kind of file a standard stream is, or 0 if it is none."""
    try:
        return os.fstat(stream.fileno()).st_mode
    except (AttributeError, OSError, ValueError):
        return 0


def destination(path: str | None) -> AbstractContextManager[BinaryIO]:
    """Standard output, or a file that appears only when it is complete, and replaces no input."""
    if path is None or path == "-":
        return _standard_output()
    from shardtool import storage

    if storage.is_file(path):
        _refuse_to_replace(storage.real(path))
    return storage.publish(path)


def _refuse_to_replace(path: str) -> None:
    from shardtool import storage
    from shardtool.core.roles import roles_of
    from shardtool.sets import index

    folder, name = os.path.split(path)
    is_index = os.path.basename(folder) in (index.FOLDER, index.SHAR_FOLDER)
    if is_index or index.is_tar_name(name) or roles_of((name.lower(),)).audio:
        raise click.UsageError("the output would replace a shard, an index or audio; change -o")
    for given in input_files():
        if storage.real(given) == path:
            raise click.UsageError(f"the output would replace the input {given}; change -o")
    with suppress(OSError, ValueError):
        if os.path.samestat(os.fstat(sys.stdin.fileno()), os.stat(path)):
            raise click.UsageError("the output would replace the file on standard input; change -o")


@contextmanager
def _standard_output() -> Iterator[BinaryIO]:
    """Output that stops early must not look complete to the next command."""
    if sys.stdout.isatty():
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    file = _EndWithheld(sys.stdout.buffer)
    try:
        yield cast(BinaryIO, file)
    except BaseException:
        if file.end:
            mark_failure(file.end)
        raise
    write_all(sys.stdout.buffer, file.end)
    sys.stdout.buffer.flush()


class _EndWithheld(io.RawIOBase):
    """Keeps back the last bytes, so that even a killed command leaves a row that is cut off."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.end = b""

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        joined = self.end + data
        self.end = joined[-2:]
        write_all(self._file, memoryview(joined)[:-2])
        return len(data)

    def flush(self) -> None:
        with suppress(OSError, ValueError):  # The next write meets it again.
            self._file.flush()


def mark_failure(end: bytes = b"") -> None:
    """End standard output with the line that stops the next shardtool command."""
    from shardtool.sources.keyed import FAILED

    click.get_current_context().meta[_MARKED] = True
    with suppress(OSError):
        write_all(sys.stdout.buffer, end.rstrip(b"\n") + b"\n" * bool(end) + f"{FAILED}\n".encode())
        sys.stdout.buffer.flush()


@contextmanager
def printing_rows(is_printed: bool) -> Iterator[None]:
    """Mark a failure even before the first row, as no output at all can pass for a whole one."""
    try:
        yield
    except BaseException:
        if is_printed and not (sys.stdout.isatty() or _MARKED in click.get_current_context().meta):
            mark_failure()
        raise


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
        from shardtool.base.text import printable

        for line in lines:
            write_all(file, printable(line.decode(), keep="\t").encode() + b"\n")
            file.flush()
        return
    lines = iter(lines)
    while some := list(islice(lines, 256)):
        write_all(file, b"\n".join([*some, b""]))


def print_json(*values: object) -> None:
    from msgspec.json import encode

    write_lines(map(encode, values), sys.stdout.buffer)


def write_all(file: BinaryIO, data: bytes | memoryview) -> None:
    """Under `python -u`, standard output is a raw file, which may take only a part."""
    view = memoryview(data)
    while view:
        view = view[file.write(view) :]


@contextmanager
def progress_bar(label: str, hidden: bool = False) -> Iterator[Callable[[int], object] | None]:
    """On a terminal only, and only for a job that takes long enough to need one."""
    if hidden or is_quiet() or not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    from shardtool.base.tasks import telling

    tqdm.monitor_interval = 0  # Its thread would make forking unsafe.
    with tqdm(desc=label, unit=" samples", leave=False) as bar, telling(bar.update):
        yield bar.update


@contextmanager
def reading(dataset: "Dataset", label: str, prints: bool = False) -> Iterator[None]:
    """Show progress, unless data is printed meanwhile, and then say what was passed over."""
    with progress_bar(label, hidden=prints and sys.stdout.isatty()):
        yield
    report(dataset)


def report(dataset: "Dataset") -> None:
    note(*dataset.notes.shown(is_quiet()))
    list_skipped(dataset.problems)


def note(*notes: str) -> None:
    for line in notes:
        tell(f"note: {line}")


def list_skipped(problems: "list[DataError]") -> None:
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
