"""Which sample a name in a list, a table or another folder means."""

from collections import defaultdict
from collections.abc import Iterable
from os.path import dirname
from typing import NamedTuple
from unicodedata import normalize

from ..core.roles import roles_of
from ..core.sample import make_key

_Alike = tuple[list[str], list[str]]


def spellings(name: str) -> list[str]:
    """The keys that a name can mean: people write file names, and ids with dots."""
    if "." not in name and "\\" not in name and name.isascii():
        return [name]
    path = name.replace("\\", "/").removeprefix("./")
    stem, _, ending = path.rpartition(".")
    paths = [path, stem] if stem and any(roles_of((ending.lower(),))) else [path]
    return [name, *(normalize(form, make_key(each)) for each in paths for form in ("NFD", "NFC"))]


def tail(name: str, depth: int = 1) -> str:
    """The last parts of a key or path, in one spelling."""
    return "/".join(spellings(name)[-1].rsplit("/", depth)[-depth:])


class Matches(NamedTuple):
    keys: dict[str, str]
    """By name."""
    doubts: list[_Alike]
    """Names and keys that end alike, but not one to one."""


def match(names: Iterable[str], keys: Iterable[str], folders: Iterable[str] = ()) -> Matches:
    """By the whole key, or else by the file's stem and as few folders as make that unique.

    A name in a folder that only other samples have, be they in `folders`, means none.
    """
    names, keys = list(names), list(keys)
    known, found, doubts = set(keys), dict[str, str](), list[_Alike]()
    for name in names:
        if (key := next((key for key in spellings(name) if key in known), None)) is not None:
            found[name] = key
    taken = set(found.values())
    folders = {part for path in {*folders, *map(dirname, keys)} for part in path.split("/")} - {""}

    def agree(name: str, key: str) -> bool:
        parts, own = (spellings(each)[-1].split("/") for each in (name, key))
        return parts[-len(own) :] == own or set(parts[:-1]).intersection(folders) <= set(own)

    def pair_off(names: list[str], keys: list[str], depth: int) -> None:
        for alike_names, alike_keys in _by_tail(names, keys, depth):
            free = [name for name in alike_names if name not in found]
            if not free or taken.issuperset(alike_keys):
                continue
            if len(alike_names) == len(alike_keys) == 1:
                found.update([(free[0], alike_keys[0])] * agree(free[0], alike_keys[0]))
                continue
            has_more = all(any(n.count("/") >= depth for n in each) for each in (free, alike_keys))
            if has_more:
                pair_off(alike_names, alike_keys, depth + 1)
            if not has_more or (depth == 1 and found.keys().isdisjoint(alike_names)):
                doubts.append((free, alike_keys))

    if len(found) < len(names):
        pair_off(names, keys, 1)
    return Matches(found, doubts)


def _by_tail(names: list[str], keys: list[str], depth: int) -> Iterable[_Alike]:
    groups = defaultdict[str, _Alike](lambda: ([], []))
    for name in names:
        groups[tail(name, depth)][0].append(name)
    for key in keys:
        if (group := groups.get(tail(key, depth))) is not None:
            group[1].append(key)
    return groups.values()
