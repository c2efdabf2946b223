"""Writing below a folder, never outside it and never over a file."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import BinaryIO

from .. import storage
from ..audio.convert import Conversion, convert
from ..errors import DataError, ShardtoolError
from ..probe import plain
from ..roles import extension
from ..sample import Sample

File = tuple[str, Iterable[bytes]]
"""A name and its content."""


def field_file(sample: Sample, name: str, *, expand: bool = False) -> File:
    """A field, named for what it holds: a segment of an MP3 is a WAV. `expand` undoes `.gz`."""
    field, inner = sample.fields[name], name.removesuffix(".gz")
    if field.span is None and not (expand and inner != name):
        return name, sample.chunks(name)
    try:
        field = plain(name, field)
        cut = convert(field.source(), Conversion(), field.span) if field.span else None
    except ShardtoolError as error:
        raise sample.locate(error, name) from None
    if cut is None:
        return inner, [field.stored()]
    return inner.removesuffix(extension(name)) + cut[0], [cut[1]]


def write_together(folder: str, files: Iterable[File]) -> None:
    """All of the files below the real path `folder`, or none."""
    written: list[str] = []
    try:
        for name, chunks in files:
            with new_file(folder, name) as file:
                file.writelines(chunks)
            written.append(_path(folder, name))
    except BaseException:
        for path in written:
            storage.remove(path)
        raise


def new_file(folder: str, name: str) -> AbstractContextManager[BinaryIO]:
    """A file that gets its name only when it is complete, and only if the name is free."""
    path = _path(folder, name)
    remedy = "unpack into an empty folder, and see that no key is used twice"
    return storage.publish_new(path, DataError("the file exists already", path=path, remedy=remedy))


def _path(folder: str, name: str) -> str:
    *parents, last = parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts or "\0" in name:
        raise DataError("the key leads out of the output folder")
    parent = os.path.join(folder, *parents)
    # An existing link could lead anywhere.
    if parents and not f"{storage.real(parent)}/".startswith(os.path.join(folder, "")):
        raise DataError("a link leads out of the output folder", path=parent)
    return os.path.join(parent, last)
