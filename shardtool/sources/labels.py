"""Classes from the names of folders, by the rule of Hugging Face's audio folders."""

import os
from collections.abc import Iterable, Iterator
from typing import TypeVar

from ..base.errors import DataError
from ..core.field import Field
from ..core.sample import Sample
from .settings import Found
from .splits import split_of

F = TypeVar("F", bound=Found)


def classes_of(prefixes: Iterable[str]) -> dict[str, int]:
    """Numbers for the folders of audio, if they are equally deep and not just one, or splits."""
    folders = [prefix.split("/")[:-1] for prefix in prefixes]
    if len(set(map(len, folders))) != 1 or not folders[0]:
        return {}
    names = sorted({folder[-1] for folder in folders})
    if len(names) < 2 or all(split_of(name) == name.lower() for name in names):
        return {}
    return {name: number for number, name in enumerate(names)}


class Classes:
    """One numbering for classes that come from several sources. The earliest keep theirs."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._taken: set[int] = set()
        self._by_hash: dict[str, int] = {}
        self._first_folder: str | None = None

    def numbered(self, found: Iterable[F]) -> Iterator[F]:
        for item in found:
            if isinstance(item, Sample) and "cls" in item.fields:
                self.number(item)
            yield item

    def number(self, sample: Sample) -> None:
        field, label = sample.fields["cls"], (sample.meta or {}).get("label")
        if not isinstance(label, str) or (own := self._read(field)) is None:
            return
        folder = os.path.dirname(field.path or "")
        if not self._numbers:
            self._first_folder = folder
        if label not in self._numbers:
            self._numbers[label] = max(self._taken) + 1 if own in self._taken else own
            self._taken.add(self._numbers[label])
        # Numbers that the user wrote, or that are all from one set, may mean anything.
        is_from_other_set = field.offset is not None and folder != self._first_folder
        if own != self._numbers[label] and (field.literal or is_from_other_set):
            sample.fields["cls"] = class_field(self._numbers[label])

    def _read(self, field: Field) -> int | None:
        if field.xxh3 in self._by_hash:
            return self._by_hash[field.xxh3]
        try:
            number = int(field.read())
        except (DataError, ValueError):  # Damage is reported when the sample is used.
            return None
        return number if field.xxh3 is None else self._by_hash.setdefault(field.xxh3, number)


def class_field(number: int) -> Field:
    text = str(number)
    return Field(size=len(text), data=text.encode(), literal=text)


def labelled(found: Iterable[F], classes: dict[str, int]) -> Iterator[F]:
    for item in found:
        if isinstance(item, Sample) and item.roles.audio:
            label = item.key.split("/")[-2]
            item.fields.setdefault("cls", class_field(classes[label]))
            if item.roles.meta is None:
                item.set_meta({"label": label})
        yield item
