"""Tells from its content what kind of source a name stands for."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

import msgspec

from .. import storage
from ..base.errors import DataError, ShardtoolError, UsageError
from ..base.text import parse_json, read_lines
from ..core.naming import prefixed
from ..sets import index
from ..sets.scan import scan_pipe
from ..sets.shard import Shard
from ..storage.tar import header
from ..storage.tar.reader import Damage
from ..storage.tar.streams import Read, Stream, after, compression_of
from . import layouts, shards
from .axes import with_time_axes
from .files import ZIP
from .keyed import unless_failed
from .labels import Classes
from .patterns import expand
from .settings import Found, Lines, Settings
from .splits import COLUMNAR, in_split, splits_among

if TYPE_CHECKING:
    from .corpus import Corpus

KINDS = ("pairs", "shards", "manifest", "list", "archive", *layouts.ENDINGS)

STDIN = "-"

_STDIN_LABEL = "standard input"
_UNKNOWN = "not a shard, a manifest, a table or a list of shards"


def is_pipe(source: str) -> bool:
    """Whether the source can be read only once."""
    return source == STDIN or (not storage.is_url(source) and _is_stream(source))


def _is_stream(path: str) -> bool:
    return (status := storage.look_up(path)) is not None and status.is_stream


def read(
    sources: list[str], objects: Iterable[Any] | None, settings: Settings, finds_axes: bool
) -> Iterator[Found]:
    """What the sources hold, or else the objects, for one pass."""
    settings = msgspec.structs.replace(settings, indexes={})
    axes, classes = settings.time_axes, Classes()
    for found in _groups(sources, settings) if objects is None else [_objects(objects, settings)]:
        if len(sources) > 1:
            found = classes.numbered(found)
        if settings.output:
            found = map(settings.check_input, found)
        if finds_axes:
            axes, found = with_time_axes(found, axes, settings.needs_time_axis)
        yield from found


def _objects(objects: Iterable[Any], settings: Settings) -> Iterator[Found]:
    from .objects import read

    settings.check_options("iterable", "")
    return _prefixed(settings, 0, "", settings.naming().apply(read(objects, settings)))


def _groups(sources: list[str], settings: Settings) -> Iterator[Iterator[Found]]:
    """A folder may have features of its own kind. Files in a row are as one glob.

    Among several sources, a name such as `train.tsv` tells a split.
    """

    def own_group(place: int) -> int | None:
        return place if storage.is_folder(storage.absolute(sources[place])) else None

    paths = [[] if source == STDIN else expand(source) for source in sources]
    splits = splits_among([*chain.from_iterable(paths)])

    def read_one(place: int) -> Iterator[Found]:
        source = sources[place]
        if source == STDIN:
            return _prefixed(settings, place, "", _read_stdin(settings))
        return _prefixed(settings, place, source, _read_paths(paths[place], splits, settings))

    if len(sources) > 1 and not settings.prefix and all(map(_is_columnar, chain(*paths))):
        sources, paths = sources[:1], [[*chain(*paths)]]  # As a shell gives a glob.
    for _, group in groupby(range(len(sources)), own_group):
        yield chain.from_iterable(map(read_one, list(group)))


def _prefixed(
    settings: Settings, place: int, source: str, found: Iterable[Found]
) -> Iterator[Found]:
    """One prefix serves every source, and `{name}` in it is that of the source."""
    if not settings.prefix:
        return iter(found)
    name = os.path.basename(storage.absolute(source)).partition(".")[0]
    prefix = settings.prefix[place % len(settings.prefix)].replace("{name}", name).strip("/") + "/"

    def marked(item: Found) -> Found:
        if isinstance(item, Shard):
            item.prefix = prefix
        return item

    return prefixed(prefix, map(marked, found))


def _is_columnar(path: str) -> bool:
    return path.lower().endswith(COLUMNAR) and not storage.is_folder(path)


def _read_stdin(settings: Settings) -> Iterator[Found]:
    if sys.stdin is None:
        raise UsageError("standard input is closed")
    with suppress(OSError):  # It may be no real file.
        storage.widen(sys.stdin.fileno())
    yield from _read_stream(sys.stdin.buffer.read, _STDIN_LABEL, ".", settings)


def _read_paths(paths: list[str], splits: dict[str, str], settings: Settings) -> Iterator[Found]:
    def read_run() -> Iterator[Found]:
        for item in shards.read_named(run, settings):
            yield from in_split(splits.get(item.path) if isinstance(item, Shard) else None, [item])
        run.clear()

    if paths and all(map(_is_columnar, paths)) and settings.kind in (None, "parquet"):
        from .layouts.parquet import read_named

        if (samples := read_named(paths, splits, settings)) is not None:
            yield from samples
            return
    run: list[str] = []  # Shards in a row share one reading of their index.
    for path in paths:
        settings.check_file(path)
        is_file = storage.is_file(path)
        is_tar = is_file and _is_tar_file(path, settings)
        if not is_file and storage.exists(index.rows_path(*os.path.split(path))):
            run.append(path)  # It is missing, which its index will say.
            continue
        if is_tar and not _is_archive(path, settings, is_alone=len(paths) == 1):
            settings.check_options("shards", path)
            run.append(path)
            continue
        yield from read_run()
        reader = _read_path
        if is_tar or (is_file and _start(path).startswith(ZIP)):
            from .folder import read_archive as reader
        yield from in_split(splits.get(path), reader(path, settings))
    yield from read_run()


def _read_path(path: str, settings: Settings) -> Iterator[Found]:
    if storage.is_folder(path) or (storage.is_web(path) and index.is_set(path)):
        if settings.kind in ("manifest", "list"):
            raise UsageError(f"--from {settings.kind} needs a file, not a folder", path=path)
        from . import folder

        yield from folder.read(path, settings)
        return
    if settings.kind in (None, "pairs") and storage.is_file(path):
        from . import timed, unread
        from .pairs import is_audio_name, of_file
        from .walk import unfinished_above

        if is_audio_name(os.path.basename(path)):
            settings.check_options("audio file", path)
            yield from unfinished_above(path, settings.avoid)
            yield from timed.completed(of_file(path), settings, partial(_corpus_of, path, settings))
            return
        if other := unread.in_other_format([path]):
            raise other
    try:
        with storage.open_file(path) as file:
            base = "." if _is_stream(path) or path == settings.pipe_copy else os.path.dirname(path)
            yield from _read_stream(file.read, path, base, settings)
    except OSError as error:
        yield DataError(f"cannot read: {error.strerror}", path=path)
    except DataError as error:
        yield error


def _corpus_of(path: str, settings: Settings) -> "Corpus":
    from .corpus import Corpus

    return Corpus(os.path.dirname(path), settings)


def _start(path: str) -> bytes:
    try:
        return storage.read_range(path, 0, header.BLOCK)
    except DataError:  # Reading it will say so.
        return b""


def _is_archive(tar: str, settings: Settings, is_alone: bool) -> bool:
    """Whether a tar is a corpus that was archived as a folder."""
    if settings.kind is not None:
        return settings.kind != "shards"
    parent, name = os.path.split(tar)
    is_in_series = not is_alone and index.name_prefix(name) is not None
    if is_in_series or not settings.use_index or storage.exists(index.rows_path(parent, name)):
        return False
    from .folder import is_corpus

    return is_corpus(tar, settings)


def _is_tar_file(path: str, settings: Settings) -> bool:
    if settings.kind in ("shards", "manifest", "list"):
        return settings.kind == "shards"
    if index.is_tar_name(os.path.basename(path)):
        return True  # Whatever it holds: if it is no tar, that is damage to report.
    try:
        with storage.open_file(path) as file:
            return _is_tar(_plain(file.read)[0])
    except (OSError, DataError):
        return False


def _plain(read: Read) -> tuple[bytes, Read]:
    """The first block of a stream once it is decompressed, and a reader of all of that."""
    start = read(header.BLOCK)
    if (compression := compression_of(start)) is None:
        return start, after(start, read)
    stream = Stream(after(start, read), compression)
    start = stream.read(header.BLOCK, 0)
    return start, after(start, lambda count: stream.read(count, stream.position))


def _is_tar(start: bytes) -> bool:
    return bool(header.decode(start)) or start[257:262] == b"ustar" or start[:8] == bytes(8)


def _read_stream(read: Read, label: str, folder: str, settings: Settings) -> Iterator[Found]:
    ending: DataError | None = None
    try:
        start, read = _plain(read)
        if settings.kind == "shards" or (settings.kind is None and _is_tar(start)):
            settings.check_options("shards", label)
            for item in settings.naming(not settings.as_stored).apply(scan_pipe(read, label)):
                ending = item if isinstance(item, Damage) and not item.at_end else ending
                yield item
            _stop_if_piped(ending, label, settings)
            return
        if start.startswith(ZIP) or _is_tar(start):
            raise UsageError("an archive of a corpus must be given by its path", path=label)
        if settings.kind in ("pairs", "archive", "ctc"):
            raise UsageError(f"--from {settings.kind} needs a folder, zip or tar", path=label)
        if start.startswith(b"PAR1") and label.lower().endswith(".parquet"):
            yield from _read_table(iter(()), label, folder, settings)
            return
        lines = unless_failed(read_lines(read, label, settings.encoding, keep_blank=True), label)
        yield from _read_text(lines, label, folder, settings)
    except DataError as error:
        yield error.at(path=label)
        _stop_if_piped(error, label, settings)


def _is_piped(label: str, settings: Settings) -> bool:
    return label in (_STDIN_LABEL, settings.pipe_copy) or is_pipe(label)


def _stop_if_piped(ending: DataError | None, label: str, settings: Settings) -> None:
    """A pipe that breaks off is the work of a command that failed, and no bad sample."""
    if ending and settings.needs_whole_pipe and _is_piped(label, settings):
        remedy = "if the command that wrote it did not fail, save it as a file and give the path"
        raise ShardtoolError(ending.cause, path=label, remedy=ending.remedy or remedy)


def _read_text(every: Lines, label: str, folder: str, settings: Settings) -> Iterator[Found]:
    lines = (line for line in every if line[1].strip())
    try:
        first = next(lines)
    except StopIteration:
        # What is empty in a pipe is the work of a command that failed, and no bad sample.
        error = ShardtoolError if _is_piped(label, settings) else DataError
        raise error("it is empty", path=label) from None
    except DataError as error:
        if error.line == 1:
            error.cause = f"{_UNKNOWN} that can be read: {error.cause}"
        raise
    kind, text = settings.kind, first[1].strip()
    if kind == "manifest" or (kind is None and _is_row(text)):
        from . import manifest

        yield from manifest.read(chain([first], lines), label, folder, settings)
    elif kind == "list" or (kind is None and index.is_tar_name(os.path.basename(text) or ".")):
        settings.check_options("list", label)
        paths = (settings.resolve(line.strip(), folder) for _, line in chain([first], lines))
        yield from shards.read_named(paths, settings)
    else:
        yield from _read_table(chain([first], every), label, folder, settings)


def _is_row(line: str) -> bool:
    with suppress(DataError):
        row = parse_json(line) if line[0] == "{" else {}
        fields = row.get("fields")
        return isinstance(fields, dict) and all(isinstance(f, dict) for f in fields.values())
    return False


def _read_table(lines: Lines, label: str, folder: str, settings: Settings) -> Iterator[Found]:
    from . import manifest
    from .corpus import Corpus
    from .table import Table

    corpus = Corpus(storage.absolute(folder), settings)
    table = Table(corpus, label, lines)
    if layout := settings.kind or layouts.recognise(table):
        yield from layouts.read(layout, table)
        yield from corpus.leftovers()
    elif table.is_json:
        # It says what the rows lack.
        yield from manifest.read(table.lines(), label, folder, settings)
    else:
        remedy = "for loose files, give their folder; for a table, name its --audio-column"
        raise DataError(_UNKNOWN, remedy=remedy)
