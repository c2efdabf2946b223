"""The checks that compare samples with each other."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from .. import storage
from ..notes import counted
from ..roles import roles_of
from ..shards import index
from .content import Examined
from .finding import Finding, Severity


class Census:
    def __init__(self) -> None:
        self.count = 0
        self.paths: dict[str | None, str | None] = {}
        """Every file that samples begin in; each maps to itself, so that it is stored once."""
        self.by_fields: dict[tuple[str, ...], list[str]] = {}
        self._places: dict[str, str | None] = {}
        self._sounds = Counter[tuple[int, int]]()
        self._examples: dict[tuple[int, int], str] = {}

    def add(self, sample: Examined) -> Finding | None:
        self.count += 1
        key, path = sample.key, sample.path
        if sample.offset is not None:
            path = self.paths.setdefault(path, path)
        self.by_fields.setdefault(sample.fields, []).append(key)
        if sample.sound is not None:
            self._sounds[sample.sound] += 1
            self._examples.setdefault(sample.sound, key)
        if key in self._places:
            cause = f"the key is used twice: it is also in {self._places[key] or 'the stream'}"
            return Finding(severity="error", cause=cause, shard=path, offset=sample.offset, key=key)
        self._places[key] = path
        return None

    def about(self, keys: list[str], severity: Severity, cause: str) -> Iterator[Finding]:
        for key in keys:
            yield Finding(severity=severity, cause=cause, shard=self._places[key], key=key)

    def with_channels(self) -> str | None:
        """The key of a sample whose audio has several channels."""
        return next((key for (_, channels), key in self._examples.items() if channels > 1), None)

    def findings(self) -> Iterator[Finding]:
        yield from self._uneven_fields()
        yield from self._gaps()
        for place, what in enumerate(("sample rates", "channel counts")):
            counts, examples = Counter[int](), dict[int, str]()
            for sound, count in self._sounds.items():
                counts[sound[place]] += count
                examples.setdefault(sound[place], self._examples[sound])
            if len(counts) > 1:
                ranked = counts.most_common()
                shares = ", ".join(f"{value} in {counted(n, 'sample(s)')}" for value, n in ranked)
                yield from self.about(
                    [examples[ranked[-1][0]]], "warning", f"mixed {what}: {shares}"
                )

    def _gaps(self) -> Iterator[Finding]:
        """With no index, a missing shard shows only in the numbering."""
        paths = sorted(filter(None, self.paths))
        for path, later in pairwise(paths):
            found = re.fullmatch(r"(.*\D)(\d+)(\.[a-z2.]+)", path)
            if not found or not re.fullmatch(
                rf"{re.escape(found[1])}\d{{{len(found[2])}}}\..*", later
            ):
                continue
            following = f"{found[1]}{int(found[2]) + 1:0{len(found[2])}d}{found[3]}"
            if not (storage.exists(following) or index.is_set(os.path.dirname(path))):
                cause = "a shard may be missing: the numbering skips it"
                yield Finding(severity="warning", cause=cause, shard=following)

    def _uneven_fields(self) -> Iterator[Finding]:
        counts = Counter[frozenset[str]]()
        for fields, keys in self.by_fields.items():
            counts[frozenset(fields)] += len(keys)
        if not counts:
            return
        usual = max(counts, key=lambda fields: (counts[fields], len(fields)))
        usual_roles = roles_of(tuple(sorted(usual)))
        everyone = roles_of(tuple(sorted(frozenset().union(*counts))))
        if everyone.audio and everyone.text is None:
            yield Finding(severity="warning", cause="no sample has a transcript")
        for fields, keys in self.by_fields.items():
            roles, odd = roles_of(fields), usual.symmetric_difference(fields)
            if everyone.audio and not roles.audio:
                yield from self.about(keys, "error", "no audio, where other samples have it")
            if everyone.text is not None and roles.text is None:
                yield from self.about(keys, "warning", "the transcript is missing")
            # Those two are told above, of the samples that lack them.
            if not (roles.audio and usual_roles.audio):
                odd -= {*roles.audio, *usual_roles.audio}
            if not (roles.text and usual_roles.text):
                odd -= {roles.text, usual_roles.text}
            if odd:
                ours, theirs = ", ".join(sorted(fields)), ", ".join(sorted(usual))
                cause = f"uneven fields: it has {ours}, where most samples have {theirs}"
                yield from self.about(keys, "warning", cause)
