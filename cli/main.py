"""Finds the command, and turns whatever goes wrong into one line."""

import atexit
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import click

from shardtool import __version__
from shardtool.base.errors import ShardtoolError, UsageError

from . import signals
from .output import tell

COMMANDS = (
    *("pack", "inspect", "manifest", "frames", "cat", "unpack", "verify", "index"),
    *("segment", "measure", "annotate"),
    *("stft", "cmvn", "batches", "vocab", "stats", "report", "leaks", "transcribe", "serve"),
)
"""In the order of the help. Each is the `command` of the module of its name."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f".{cmd_name}", __package__).command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _interruptible():  # --help imports every command.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        try:
            with _interruptible():
                super().invoke(ctx)
                sys.stdout.flush()
        except BrokenPipeError:
            pass  # Whoever reads has all that they want.
        except MemoryError:
            _fail("out of memory; try a lower -j", 1)
        except OSError as error:
            _fail(str(ShardtoolError(error.strerror or str(error), path=error.filename)), 1)
        except ShardtoolError as error:
            for line in "\n".join(getattr(error, "__notes__", ())).splitlines():
                tell(line)  # The traceback of a user's function.
            _fail(str(error), 2 if isinstance(error, UsageError) else 1)


@contextmanager
def _interruptible() -> Iterator[None]:
    """After a signal any error stands for it: an interrupted import may raise ImportError."""
    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        if not (signals.received or isinstance(error, KeyboardInterrupt)):
            raise
        number = signals.received or signal.SIGINT
        with suppress(OSError):  # The terminal may be gone.
            click.echo(f"error: {signals.CAUSES[number]}", err=True)
        raise SystemExit(128 + number) from None


def _fail(message: str, status: int) -> None:
    tell(f"error: {message}")
    raise click.exceptions.Exit(status)


@click.group("shardtool", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def shardtool() -> None:
    """Pack, inspect and verify WebDataset shards of speech.

    A SOURCE is a folder of audio, a corpus as downloaded (LibriSpeech, LJSpeech, Common Voice,
    Kaldi, ...), a shard, a glob or brace pattern, a manifest, a list of shards, a URL, or `-`.
    With none given it is standard input if that is a pipe or a file, else the current folder.

    \b
    Example:
      shardtool pack corpus/ -o shards/
      shardtool manifest shards/ --sort | head -100 | shardtool pack - -o shortest/
    """


def run() -> None:
    # Each core gets a process of its own, so threads within numpy would only get in the way.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status = 1
    # Registered first, it runs last. Taking the interpreter apart is 5% of a quick command.
    atexit.register(lambda: os._exit(status))
    try:
        with _interruptible():
            signals.catch()
            shardtool()
    except SystemExit as end:
        status = int(end.code or 0)
        raise
    finally:
        atexit.register(signals.ignore)  # It runs before the temporary folder is removed.
        # The command has dealt with an output that cannot be written.
        with suppress(OSError, KeyboardInterrupt):
            sys.stdout.flush()
