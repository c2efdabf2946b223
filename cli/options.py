"""Options that several commands share, declared once so that they mean the same everywhere."""

import stat
import sys
from collections import deque
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from . import output

if TYPE_CHECKING:
    from shardtool.dataset import Dataset

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(readable=False)
"""It checks nothing, but lets a shell complete the name."""


class Sectioned(click.Command):
    """Its help gives the command's own options first, and the shared ones under headings."""

    def invoke(self, ctx: click.Context) -> Any:
        """An empty value is most likely an unset variable, and must not pass for no option."""
        for parameter in self.params:
            name = parameter.name or ""
            given = ctx.params.get(name)
            is_typed = ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
            if is_typed and "" in (given if isinstance(given, tuple) else [given]):
                raise click.BadParameter("it is empty", ctx, parameter)
        ctx.meta[output.QUIET] = ctx.params.pop("quiet", False)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def typed(names: Collection[str]) -> list[str]:
    """Those of the running command's parameters that the user gave, spelled as `--seed`."""
    context = click.get_current_context()
    return [
        parameter.opts[-1]
        for parameter in context.command.params
        if parameter.name in names
        and context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE
    ]


def take(given: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove these from a command's parameters, and return them."""
    return {name: given.pop(name) for name in names}


def command(name: str, short_help: str | None = None) -> Callable[[F], click.Command]:
    return click.command(name, Sectioned, short_help=short_help)


def together(*decorators: Callable[[Any], Any], section: str | None = None) -> Callable[[F], F]:
    """Several options as one decorator, under the heading `section` of the help if it is given."""

    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
            if section:
                function.__click_params__[-1].section = section
        return function

    return decorate


def option(*names: str, **settings: Any) -> Callable[[F], F]:
    """Its help shows the default, unless that is empty."""
    settings.setdefault("show_default", settings.get("default") not in (None, ""))
    return click.option(*names, **settings)


def flag(*names: str, help: str) -> Callable[[F], F]:
    return click.option(*names, is_flag=True, help=help)


def text(name: str, metavar: str, help: str, **settings: Any) -> Callable[[F], F]:
    return option(name, metavar=metavar, help=help, **settings)


def choice(name: str, values: str, help: str, **settings: Any) -> Callable[[F], F]:
    """`values` are given as the help shows them: `wav|flac`."""
    return option(name, type=click.Choice(values.split("|")), help=help, **settings)


def number(*names: str, help: str, least: int = 1, default: int | None = None) -> Callable[[F], F]:
    def check(ctx: click.Context, parameter: click.Parameter, value: int | None) -> int | None:
        if value is not None and value < least:
            raise click.BadParameter(f"it must be at least {least}")
        return value

    return option(*names, type=int, metavar="N", callback=check, help=help, default=default)


def path(*names: str, help: str, metavar: str = "FILE", **settings: Any) -> Callable[[F], F]:
    return option(*names, type=PATH, metavar=metavar, help=help, **settings)


def out(help: str = "Write here instead of to stdout.", **settings: Any) -> Callable[[F], F]:
    return path("-o", "--out", help=help, **settings)


def plot(what: str) -> Callable[[F], F]:
    return path("--plot", help=f"Also draw {what}, as .png, .svg or .pdf.")


def _kinds(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from shardtool.sources.detect import KINDS

    return [kind for kind in KINDS if kind.startswith(typed)]


def _connect(ctx: click.Context, parameter: click.Parameter, address: str | None) -> object:
    if address is None or ctx.resilient_parsing:
        return None
    from shardtool.engine.cluster import connect

    executor: Any = ctx.with_resource(connect(address))
    if not executor.threads:
        output.note(f"waiting for a worker to join {address}")
    return executor


sources = click.argument("sources", nargs=-1, metavar="[SOURCE]...", type=PATH)
jobs = number("-j", "--jobs", help="Cores to use.  [default: all]")
cluster = click.option(
    "--cluster",
    "executor",
    metavar="tcp://HOST:PORT",
    callback=_connect,
    help="Run on the workers of this Dask scheduler; -j is then the tasks at once.",
)
quiet = flag("-q", "--quiet", help="No progress and no summary; only problems.")
as_json = flag("--json", "as_json", help="Print one JSON object a line.")
encoding = text("--encoding", "NAME", "Of text that has no byte order mark.  [default: UTF-8]")
time_axis = text(
    "--time-axis",
    "0|1",
    "Of stored features.  [default: the axis that varies]",
    type=click.IntRange(0, 1),
)
skip_bad = flag("--skip-bad", help="Carry on past bad samples and damage, and report them.")
all_splits = flag("--all-splits", help="Merge the splits of a source that has several.")
seed = number("--seed", least=0, default=0, help="For whatever is random.")
model = path(
    "--model",
    metavar="NAME_OR_FOLDER",
    help="From Hugging Face's hub, or a folder.  [default: facebook/wav2vec2-base-960h]",
)
layer = path("--layer", metavar="DIR", help="Store only what is new, as a layer over the source.")
storing = together(out(), layer, flag("--overwrite", help="Replace the layer that is there."))
"""For a command that prints rows, or else stores them."""
trust_pickles = flag("--trust-pickles", help="Let pickles run code; only for data that you trust.")

locating = together(
    click.option(
        "--from",
        "kind",
        metavar="KIND",
        shell_complete=_kinds,
        help="What the source is, if not as it looks: pairs, shards, kaldi, table, ...",
    ),
    path("--root", metavar="DIR", help="Where relative paths in a manifest or table start."),
    encoding,
    text("--audio-column", "NAME", "Of a table.  [default: by its name]"),
    text(
        "--text-column",
        "NAME",
        "A column or its number, a key of the metadata, or a field.  [default: by its name]",
    ),
    text("--speaker-column", "NAME", "Likewise."),
    text("--key-column", "NAME", "Of a table.  [default: by its name]"),
    path(
        "--texts",
        "texts_files",
        help="Transcripts: lines of a key and a text, or a folder.",
        multiple=True,
    ),
    path("--join", help="Add the columns of this table, by key or file name.", multiple=True),
    flag("--no-text", help="Take no transcripts, and look for none."),
    text("--path-pattern", "PATTERN", "Metadata, label or split, as '{speaker}/{video}/*'."),
    text("--prefix", "A,B", "For the keys of each source; {name} is its name.", multiple=True),
    text("--pair", "A,B", "Names that tell one sample's audio files apart.", multiple=True),
    text("--config", "NAME", "Of a Hugging Face repository that has several."),
    choice(
        "--times",
        "seconds|ms|samples|metadata",
        "What starts and ends are: a segment in seconds, ms or samples, or metadata.",
        metavar="UNIT",
    ),
    flag("--drop-labels", help="Take no labels from the names of an audio folder's folders."),
    flag("--drop-metadata", help="Ignore an audio folder's metadata tables."),
    number("--channel", least=0, help="Take only this channel of the audio, counted from 0."),
    flag("--allow-cut-wav", help="Take what is there of a WAV whose header declares more."),
    flag("--allow-commands", help="Run the shell commands in a wav.scp; only if you trust it."),
    section="Reading the source",
)

choosing = together(
    text(
        "--where",
        "TEST",
        "Keep what passes, as 'duration<=8', 'split=train', 'speaker=a,b' or 'text~REGEX'; "
        "repeatable.",
        multiple=True,
    ),
    path("--keys", "keys_file", help="Keep the keys listed, one a line."),
    path("--exclude", "exclude_file", help="Leave out the keys listed."),
    section="Choosing samples",
)

ordering = together(
    flag("--sort", help="Shortest first; ties by key."),
    flag("--descending", help="Longest first."),
    flag("--shuffle", help="In an order that depends on the keys and the seed alone."),
    seed,
    section="Order",
)

framing = together(
    text("--frame-length", "MS", "Window.", default=25.0),
    text("--frame-shift", "MS", "Hop.", default=10.0),
)


def limit(default: int | None = None) -> Callable[[F], F]:
    return number("--limit", least=0, default=default, help="At most so many samples; 0 is all.")


reading = together(sources, choosing, locating, limit(), time_axis, skip_bad, jobs, quiet)
"""What every command that reads samples takes. `open_dataset` uses it."""


def open_dataset(
    sources: tuple[str, ...],
    keys_file: str | None = None,
    exclude_file: str | None = None,
    texts_files: tuple[str, ...] = (),
    keys: tuple[str, ...] = (),
    **options: Any,
) -> "Dataset":
    from shardtool import storage
    from shardtool.dataset import Dataset
    from shardtool.sources.keyed import read_keys, read_texts

    lists = [keys_file, exclude_file, *texts_files]
    has_input = stat.S_IFMT(output.mode_of(sys.stdin)) in (stat.S_IFIFO, stat.S_IFREG)
    sources = sources or ("-" if "-" not in lists and has_input else ".",)
    if [*sources, *lists].count("-") > 1:
        raise click.UsageError("standard input can stand for only one thing")
    kept = [*keys, *read_keys(keys_file)] if keys_file else keys or None
    excluded = read_keys(exclude_file) if exclude_file else ()
    texts = read_texts(texts_files, options["encoding"]) if texts_files else None
    dataset = Dataset(*sources, keys=kept, exclude=excluded, texts=texts, **options)
    out = click.get_current_context().params.get("out") or "-"
    if out != "-" and storage.is_file(out):  # It is going to be replaced, so it must be no input.
        dataset = dataset.with_settings(output=storage.real(out))
        if options.get("limit"):  # The pass may not get as far as that file.
            deque(dataset.unopened(), 0)
    return dataset
