"""Which field or key of the metadata is a sample's transcript, and which its speaker."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from ..base.errors import DataError
from .ahead import ahead, meta_bytes
from .meta import TEXT_KEYS, take_speaker
from .probe import meta_of, text_of
from .roles import extension
from .sample import Sample
from .timed_labels import TIMED_FORMATS, is_timed

T = TypeVar("T")


class Naming(msgspec.Struct, frozen=True):
    """For samples that no table's columns describe."""

    text: str | None = None
    speaker: str | None = None
    finds_text: bool = False
    """Whether a sample without a transcript gets the one that its JSON has under a usual name."""
    encoding: str | None = None

    def apply(self, items: Iterable[T]) -> Iterable[T | DataError]:
        if self.text or self.speaker:
            return map(self._as_named, ahead(items, meta_bytes))
        return self._with_usual_text(items) if self.finds_text else items

    def _with_usual_text(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            if isinstance(item, Sample) and "txt" not in item.fields:
                self.find_text(item)
            yield item

    def find_text(self, sample: Sample) -> None:
        """Where two usual names disagree, neither is taken."""
        if sample.roles.meta and not sample.roles.text:
            with suppress(DataError):  # It is reported when the sample is probed.
                meta = {key.lower(): value for key, value in meta_of(sample, self.encoding).items()}
                texts = [text for key in TEXT_KEYS if type(text := meta.get(key)) is str]
                if texts and (meta.get(TEXT_KEYS[0]) or len(set(texts)) == 1):
                    sample.set_text(_checked(texts[0], "the text"))

    def _as_named(self, item: T) -> T | DataError:
        if not isinstance(item, Sample):
            return item
        try:
            if self.text:
                self._take_text(item, self.text)
            elif self.finds_text:
                self.find_text(item)
            if self.speaker:
                speaker, meta = self._value(item, self.speaker), dict(meta_of(item, self.encoding))
                meta[self.speaker] = speaker
                take_speaker(meta, self.speaker)
                item.set_meta(meta)
        except DataError as error:
            return item.locate(error)
        return item

    def _take_text(self, sample: Sample, name: str) -> None:
        """A transcript that gives way is kept as `original_text`."""
        value, old = self._value(sample, name), sample.text
        if name.lower() in sample.fields and (
            extension(name.lower()) in TIMED_FORMATS or is_timed(value, "lab")
        ):
            raise DataError(f"{name} holds times, and is no plain transcript")
        if old is None and (stored := sample.roles.text):
            old = text_of(stored, sample.fields[stored], self.encoding)
        sample.set_text(None if value is None else _checked(value, name))
        if old not in (None, sample.text):
            sample.set_meta({"original_text": old} | meta_of(sample, self.encoding))

    def _value(self, sample: Sample, name: str) -> Any:
        """Of a field, or else of a key of the metadata, with dots to go deeper."""
        if (field := name.lower().lstrip(".")) in sample.fields:
            return text_of(field, sample.fields[field], self.encoding)
        value: Any = meta_of(sample, self.encoding)
        known = [*sample.fields, *value]
        for part in [name] if name in value else name.removeprefix("meta.").split("."):
            if not (isinstance(value, dict) and part in value):
                cause = f"no field or key of the metadata is named {name}"
                raise DataError(f"{cause} (there are: {', '.join(known):.300})")
            value = value[part]
        return value


def _checked(value: object, name: str) -> str:
    if type(value) not in (str, int) or "\0" in str(value):
        raise DataError(f"{name} is not text: {value!r:.60}")
    return str(value)


def prefixed(prefix: str, items: Iterable[T]) -> Iterator[T]:
    for item in items:
        if isinstance(item, Sample | DataError) and item.key is not None:
            item.key = prefix + item.key
        yield item
