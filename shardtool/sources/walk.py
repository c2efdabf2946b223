"""The files below a folder, in bytewise order of their paths."""

import os
from collections.abc import Iterator

import msgspec

from .. import storage
from ..base.errors import DataError
from ..base.report import Note
from ..sets import index
from .files import DISK, Files
from .pairs import Listing, Siblings, is_audio_name

HIDDEN = "hidden file(s) or folder(s) passed over"

_INDEXES = {f"{index.FOLDER}/", f"{index.SHAR_FOLDER}/"}

RUNS = ".shardtool-unpack"
"""A hidden folder, with files named after each `unpack` that has not finished."""


class Folder(msgspec.Struct, frozen=True):
    """A folder that is entered, told before anything in it."""

    prefix: str
    names: list[str]


class ShardSet(msgspec.Struct, frozen=True):
    """A folder with an index, which is not entered."""

    path: str


Step = Folder | Listing | ShardSet | Note | DataError


def walk(root: str, files: Files, avoid: str | None = None) -> Iterator[Step]:
    """Symbolic links are followed, but no folder is entered twice."""
    real_root = storage.real(root)
    visited = {real_root}
    stack = [(_entries(root, "", files, is_output=real_root == avoid), real_root.rstrip("/"))]
    while stack:
        entries, real_parent = stack[-1]
        if (item := next(entries, None)) is None:
            stack.pop()
        elif not isinstance(item, str):
            yield item
        else:
            is_link = os.path.islink(path := f"{root}/{item[:-1]}")
            real = storage.real(path) if is_link else real_parent + path[path.rindex("/") :]
            if real == avoid:
                continue
            is_moved = real != f"{real_root}/{item[:-1]}"
            if real in visited or (is_moved and _is_reached_anyway(real, real_root, item)):
                yield Note("link(s) not followed, as they loop or repeat a folder", item)
            else:
                visited.add(real)
                stack.append((_entries(root, item, files), real))


def _is_reached_anyway(real: str, real_root: str, prefix: str) -> bool:
    """A link to a folder above the root is a loop; one within is met under its own name."""
    real, real_root = real.rstrip("/") + "/", real_root.rstrip("/") + "/"
    within = real.removeprefix(real_root)
    is_alias = within not in (real, prefix) and "/." not in f"/{within}"
    return is_alias or real_root.startswith(real)


def _entries(root: str, prefix: str, files: Files, is_output: bool = False) -> Iterator[Step | str]:
    """A folder's runs of files, and between them the prefixes of its subfolders."""
    try:
        names = files.names(f"{root}/{prefix}")
    except DataError as error:
        yield error
        return
    if prefix and not _INDEXES.isdisjoint(names) and index.is_set(f"{root}/{prefix}"):
        yield ShardSet(f"{root}/{prefix[:-1]}")
        return
    if f"{RUNS}/" in names and not is_output:
        yield from unfinished_in(f"{root}/{prefix}".rstrip("/"), files)
    yield Folder(prefix, names)
    run: list[str] = []
    siblings, listed = Siblings(names), "\0".join(["", *names])
    if "/" not in listed and "\0." not in listed:
        run, names = names, []
    for name in names:
        if name[0] == "." or name == "__MACOSX/":
            if not storage.is_staged(name) and name != f"{RUNS}/":
                is_audio = name[:2] != "._" and is_audio_name(f"_{name}")  # `._` is macOS's.
                yield Note(HIDDEN, prefix + name, matters=is_audio)
        elif name[-1] != "/":
            run.append(name)
        elif run and run[-1].partition(".")[0] == name.partition(".")[0]:
            yield prefix + name  # As `a.d/` between `a.b` and `a.e`, which must stay together.
        else:
            if run:
                yield Listing(prefix, run, siblings)
                run = []
            yield prefix + name
    if run:
        yield Listing(prefix, run, siblings)


def unfinished_in(folder: str, files: Files) -> Iterator[DataError]:
    """For a folder that has `RUNS`."""
    if not all(map(storage.is_staged, files.names(f"{folder}/{RUNS}/"))):
        yield DataError(
            "the folder is unfinished: unpacking is still running, or was interrupted",
            path=folder,
            remedy=f"run the same `shardtool unpack` again, or remove {RUNS} to accept it as it is",
        )


def unfinished_above(path: str, avoid: str | None) -> Iterator[DataError]:
    """A part of an unfinished folder may lack samples too."""
    folder = storage.real(path)
    while (parent := os.path.dirname(folder)) != folder and not parent.endswith(":"):
        folder = parent
        if folder != avoid and storage.is_folder(os.path.join(folder, RUNS)):
            yield from unfinished_in(folder, DISK)
