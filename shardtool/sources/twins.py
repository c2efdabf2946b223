"""Folders such as `clean/` and `noisy/`, whose files of one name are one sample."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..base.errors import DataError
from ..core.sample import Item, Sample
from .cells import mostly

Twins = dict[str, tuple[str, str]]
"""By a folder's path: the path that it shares with its twins, and the words that are its own."""


def twins_in(prefix: str, names: list[str], paired: tuple[str, ...]) -> Twins:
    """Those of a folder's folders whose names differ only in these words."""
    groups, paired = defaultdict[str, Twins](dict), (*re.split("[-_ ]", " ".join(paired)),)
    for name in filter(lambda name: name[-1] == "/", names):
        words = re.split("[-_ ]", name[:-1])
        if own := "_".join(word.lower() for word in words if word.lower() in paired):
            rest = "_".join(word for word in words if word.lower() not in paired)
            groups[rest][prefix + name] = prefix + (rest and f"{rest}/"), own
    return {name: twin for g in groups.values() if len(g) > 1 for name, twin in g.items()}


def merged(items: Iterable[Item], twins: Twins) -> Iterator[Item]:
    """Twins that mostly hold different names are only alike, and stay as they are."""
    groups = defaultdict[str, dict[str, dict[str, Sample]]](dict)
    for item in items:
        if isinstance(item, Sample) and item.roles.audio and (folder := _twin_of(item.key, twins)):
            shared, own = twins[folder]
            groups[shared].setdefault(shared + item.key[len(folder) :], {})[own] = item
        else:
            yield item
    for by_key in groups.values():
        if not mostly(len(parts) > 1 for parts in by_key.values()):
            yield from sorted((s for p in by_key.values() for s in p.values()), key=lambda s: s.key)
            continue
        roles = {own for parts in by_key.values() for own in parts}
        for key, parts in sorted(by_key.items()):
            if missing := sorted(roles - parts.keys()):
                problem = DataError(
                    f"it has no {' or '.join(missing)} audio, as others do", key=key
                )
                yield next(iter(parts.values())).locate(problem)
            else:
                yield _one_of(key, parts)


def _twin_of(key: str, twins: Twins) -> str | None:
    ends = (found.end() for found in re.finditer("/", key))
    return next((key[:end] for end in ends if key[:end] in twins), None)


def _one_of(key: str, parts: dict[str, Sample]) -> Sample:
    """A side file keeps its plain name, unless an earlier twin has one of that name."""
    sample = Sample(key=key, fields={})
    for own, part in parts.items():
        sample.split = sample.split or part.split
        for name, field in part.fields.items():
            is_plain = name not in part.roles.audio and name not in sample.fields
            sample.fields[name if is_plain else f"{own}.{name}"] = field
    return sample
