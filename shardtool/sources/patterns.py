"""The paths and URLs that a source's name stands for."""

import os
import re
from contextlib import suppress

from .. import storage
from ..base import limits
from ..base.errors import DataError, ShardtoolError, UsageError
from ..base.text import is_utf8
from ..sets import index

_RANGE = r"\{(-?\d+(?=\.\.-?\d)|[A-Za-z](?=\.\.[A-Za-z]))\.\.(-?\d+|[A-Za-z])(?:\.\.-?(\d+))?\}"
_ON_WEB = "a web server lists no folders, so name a file, a brace pattern or an indexed set"


def expand(source: str) -> list[str]:
    """The absolute paths that a path, glob or brace pattern stands for."""
    if not is_utf8(storage.absolute(source)):
        raise ShardtoolError("the path is not UTF-8", path=source, remedy="rename it")
    if _is_there(source):
        return [_absolute(source)]
    import glob

    from braceexpand import braceexpand

    try:
        is_too_many = _count(source) > limits.PATTERN_NAMES
        names = [] if is_too_many else list(braceexpand(source))
    except ValueError:  # The braces do not pair up, so they are part of a name.
        names = [source]
    if not names:
        raise UsageError(f"a pattern may stand for {limits.PATTERN_NAMES:,} names", path=source)
    paths = []
    for name, is_there in zip(names, storage.concurrently(_is_there, names, source), strict=True):
        found = [name] if is_there else _matches(name)
        if not found and len(names) == 1:
            storage.check_access(name)
            cause = "nothing matches" if glob.escape(name) != name else "no such file or folder"
            raise ShardtoolError(
                cause, path=source, remedy=_ON_WEB if storage.is_web(name) else None
            )
        paths += found or [name]  # A gap in a range is one missing shard, reported when read.
    return [_absolute(path) for path in paths]


def glob_regex(pattern: str) -> str:
    """`*`, `?` and `[0-9]` stay within one part of a path, and `**` stands for any folders."""
    meanings = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/?|[*?]|\[(?:0-9|a-z|A-Z|\w)+\])", pattern)
    return "".join(meanings.get(p, p) if n % 2 else re.escape(p) for n, p in enumerate(parts))


def _count(pattern: str) -> int:
    """How many names the braces stand for. `braceexpand` makes them all before it gives one."""
    import string

    outer: list[tuple[int, int]] = []
    earlier, current = 0, 1  # Names from the alternatives before this one, and from this one.
    for token in re.finditer(rf"\\.|{_RANGE}|[{{,}}]", pattern):
        if (first := token[1]) is not None:
            place = int if first[-1].isdigit() else string.ascii_letters.swapcase().index
            current *= abs(place(token[2]) - place(first)) // (int(token[3] or 1) or 1) + 1
        elif token[0] == "{":
            outer.append((earlier, current))
            earlier, current = 0, 1
        elif token[0] == "," and outer:
            earlier, current = earlier + current, 1
        elif token[0] == "}" and outer:
            inner, (earlier, current) = earlier + current, outer.pop()
            current *= inner
    return earlier + current


def _is_there(name: str) -> bool:
    path = storage.absolute(name) if storage.is_url(name) else name
    return storage.exists(path) or (storage.is_web(path) and index.is_set(path))


def _matches(pattern: str) -> list[str]:
    """Shards that an index lists match too, so that a missing one is met and reported."""
    from fnmatch import fnmatchcase

    found = set(storage.matches(storage.absolute(pattern) if storage.is_url(pattern) else pattern))
    for folder in {os.path.dirname(path) for path in found}:
        with suppress(DataError):  # Reading the shards reports it.
            for entry in set_index.shardlist if (set_index := index.load(folder)) else ():
                if fnmatchcase(entry.name, os.path.basename(pattern)):
                    found.add(os.path.join(folder, entry.name))
    return sorted(found)


def _absolute(path: str) -> str:
    """`link/..` is the parent of the link's target, which `abspath` alone gets wrong."""
    return storage.real(path) if ".." in path.split("/") else storage.absolute(path)
