"""Writing below a folder: never outside it or over a file, and marked until it is finished."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ... import storage
from ...audio.convert import Conversion, convert
from ...base.errors import DataError, ShardtoolError, UsageError
from ...base.tasks import defer_signals
from ...core.probe import plain
from ...core.roles import extension
from ...core.sample import Sample
from ...sources.walk import RUNS

File = tuple[str, Iterable[bytes]]
"""A name and its content."""


def field_file(sample: Sample, name: str, *, expand: bool = False) -> File:
    """A field, named for what it holds: a segment of an MP3 is a FLAC. `expand` undoes `.gz`."""
    field, inner = sample.fields[name], name.removesuffix(".gz")
    if not (field.is_cut or (expand and inner != name)):
        return name, sample.pieces(name)
    try:
        field = plain(name, field)
        part = field.span, field.channel
        cut = convert(field.source(), Conversion(), *part) if field.is_cut else None
    except ShardtoolError as error:
        raise sample.locate(error, name) from None
    if cut is None:
        return inner, [field.stored()]
    return inner.removesuffix(extension(name)) + cut[0], [cut[1]]


class Output:
    """A folder, by its real path, for the length of one run."""

    def __init__(self, folder: str, mark: str, resumes: bool) -> None:
        self.folder = folder
        self._mark = mark
        """The file that tells of this run. One that is refused before it writes leaves none."""
        self._resumes = self._is_marked = resumes
        self._made: set[str] = set()

    @defer_signals()
    def write_together(self, files: Iterable[File]) -> None:
        """All of the files, or none. Each gets its name only once it is complete."""
        written: list[str] = []
        try:
            for name, chunks in files:
                path = self._path_of(name)
                if (self._resumes or not self._is_marked) and storage.exists(path):
                    if not (self._resumes and _holds(path, chunks)):
                        raise self._taken(path)
                    continue
                if not self._is_marked:
                    storage.write_new(self._mark, [])
                    self._is_marked = True
                if not storage.write_new(path, chunks):
                    raise self._taken(path)
                written.append(path)
        except BaseException:
            for path in written:
                storage.remove(path)
            raise

    def _taken(self, path: str) -> DataError:
        cause, remedy = "the file exists already", "unpack into an empty folder"
        if self._resumes:
            cause, remedy = f"{cause}, and holds something else", "move it away"
        return DataError(cause, path=path, remedy=f"{remedy}, and see that no key is used twice")

    def _path_of(self, name: str) -> str:
        """Its folder is made too."""
        if name[0] in "./" or "/." in name or "//" in name or "\0" in name:
            parts = [part for part in name.split("/") if part not in ("", ".")]
            if ".." in parts or "\0" in name:
                raise DataError("the key leads out of the output folder")
            name = "/".join(parts)
        path = f"{self.folder}/{name}"
        self._make(path.rpartition("/")[0])
        return path

    def _make(self, folder: str) -> None:
        if folder in self._made:
            return
        if folder != self.folder:
            self._make(folder.rpartition("/")[0])
            # A link that is there already could lead anywhere.
            if os.path.islink(folder) and not storage.lies_in(storage.real(folder), self.folder):
                raise DataError("a link leads out of the output folder", path=folder)
        storage.make_folder(folder)
        self._made.add(folder)


def _holds(path: str, chunks: Iterable[bytes]) -> bool:
    if os.path.islink(path) or not storage.is_file(path):
        return False
    with storage.open_file(path) as file:
        return all(file.read(len(chunk)) == chunk for chunk in chunks) and not file.read(1)


@contextmanager
def writing(folder: str, run: str) -> Iterator[Output]:
    """`run` stands for what is written, and how. Only the same run can finish what it began."""
    runs, is_new = f"{folder}/{RUNS}", not storage.exists(folder)
    busy = ShardtoolError("the same unpacking is running already", path=folder)
    storage.make_folder(runs)
    try:
        with storage.locked(f"{runs}/{run}.lock", busy):
            if resumes := _has_begun(folder, run):
                _remove_staged(folder)
            yield Output(folder, f"{runs}/{run}", resumes)
            storage.remove(f"{runs}/{run}")
    finally:
        storage.remove_if_empty(runs)
        if is_new:
            storage.remove_if_empty(folder)


def check_unused(folder: str, layout: str) -> None:
    """Tables from an earlier run could not be extended, and loaders would miss the new samples."""
    if not (_is_unused(folder) or storage.is_folder(f"{folder}/{RUNS}")):
        cause = f"the {layout} layout needs a new or empty folder"
        raise UsageError(cause, path=folder, remedy="choose another")


def writing_anew(folder: str, layout: str, digest: str) -> AbstractContextManager[Output]:
    """Into a folder that is unused, or that the same run began."""
    if not (_is_unused(folder) or _has_begun(folder, f"{layout}-{digest}")):
        cause = f"the {layout} layout needs a new or empty folder"
        cause += ", and this one holds an unfinished run with other samples or another layout"
        raise UsageError(cause, path=folder, remedy="empty it, or choose another")
    return writing(folder, f"{layout}-{digest}")


def _has_begun(folder: str, run: str) -> bool:
    return storage.exists(f"{folder}/{RUNS}/{run}")


def _is_unused(folder: str) -> bool:
    """Whether no run has written there, though one may have been killed while it started."""
    if not storage.is_folder(folder):
        return not storage.exists(folder)
    return set(storage.names(folder)) <= {f"{RUNS}/"}


def _remove_staged(folder: str) -> None:
    """The files that a killed run was in the middle of. An object store shows none."""
    for parent, _, names in os.walk(folder):
        for name in names:
            if name[0] == "." and storage.is_staged(name):
                storage.remove(f"{parent}/{name}")
