"""The checks that compare samples with each other."""

import os
import pickle
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise

from msgspec.structs import replace

from .. import storage
from ..base.report import counted
from ..core.keys import KeyPlaces
from ..core.roles import roles_of
from ..core.rows import RowFile
from ..sets import index
from .content import Examined
from .finding import Finding

_Met = tuple[str, str | None, tuple[str, ...]]
"""A sample's key, path and fields."""


class Census:
    def __init__(self) -> None:
        self.count = 0
        self.paths: dict[str | None, None] = {}
        """Of the archives that samples lie in."""
        self.by_fields = Counter[tuple[str, ...]]()
        self._keys = KeyPlaces()
        self._recent: list[_Met] = []
        self._earlier = RowFile()
        self._sounds = Counter[tuple[int, int]]()
        self._examples: dict[tuple[int, int], _Met] = {}

    def add(self, sample: Examined) -> Finding | None:
        self.count += 1
        key, path, _ = met = sample.key, sample.path, sample.fields
        if sample.offset is not None:
            self.paths[path] = None
        self.by_fields[sample.fields] += 1
        self._recent.append(met)
        if not self.count % 4096:
            self._earlier.append(pickle.dumps(self._recent))
            self._recent = []
        if sample.sound is not None:
            self._sounds[sample.sound] += 1
            self._examples.setdefault(sample.sound, met)
        if (first := self._keys.add(key, path or "the stream")) is not None:
            cause = f"the key is used twice: it is also in {first}"
            return Finding(severity="error", cause=cause, shard=path, offset=sample.offset, key=key)
        return None

    def about(self, findings: dict[tuple[str, ...], list[Finding]]) -> Iterator[Finding]:
        """The findings for each sample that has one of these sets of fields."""
        blocks = chain(map(pickle.loads, self._earlier), [self._recent])
        for key, path, fields in chain.from_iterable(blocks) if any(findings.values()) else ():
            yield from (replace(finding, shard=path, key=key) for finding in findings[fields])

    def with_channels(self) -> str | None:
        """The key of a sample whose audio has several channels."""
        return next((met[0] for (_, channels), met in self._examples.items() if channels > 1), None)

    def findings(self) -> Iterator[Finding]:
        yield from self._uneven_fields()
        yield from self._gaps()
        for place, (code, what) in enumerate(
            [("rates", "sample rates"), ("channels", "channel counts")]
        ):
            counts, examples = Counter[int](), dict[int, _Met]()
            for sound, count in self._sounds.items():
                counts[sound[place]] += count
                examples.setdefault(sound[place], self._examples[sound])
            if len(counts) > 1:
                ranked = counts.most_common()
                shares = ", ".join(f"{value} in {counted(n, 'sample(s)')}" for value, n in ranked)
                key, path, _ = examples[ranked[-1][0]]
                yield replace(
                    _warning(f"mixed-{code}", f"mixed {what}: {shares}"), shard=path, key=key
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
                yield replace(_warning("numbering-gap", cause), shard=following)

    def _uneven_fields(self) -> Iterator[Finding]:
        counts = Counter[frozenset[str]]()
        for fields, count in self.by_fields.items():
            counts[frozenset(fields)] += count
        if not counts:
            return
        usual = max(counts, key=lambda fields: (counts[fields], len(fields)))
        usual_roles = roles_of(tuple(sorted(usual)))
        everyone = roles_of(tuple(sorted(frozenset().union(*counts))))
        if everyone.audio and everyone.text is None:
            yield _warning("no-transcripts", "no sample has a transcript")
        findings: dict[tuple[str, ...], list[Finding]] = {fields: [] for fields in self.by_fields}
        for fields, found in findings.items():
            roles, odd = roles_of(fields), usual.symmetric_difference(fields)
            if everyone.audio and not roles.audio:
                found.append(
                    Finding(severity="error", cause="no audio, where other samples have it")
                )
            if everyone.text is not None and roles.text is None:
                found.append(_warning("missing-transcript", "the transcript is missing"))
            # Those two are told above, of the samples that lack them.
            if not (roles.audio and usual_roles.audio):
                odd -= {*roles.audio, *usual_roles.audio}
            if not (roles.text and usual_roles.text):
                odd -= {roles.text, usual_roles.text}
            if odd:
                ours, theirs = ", ".join(sorted(fields)), ", ".join(sorted(usual))
                cause = f"uneven fields: it has {ours}, where most samples have {theirs}"
                found.append(_warning("uneven-fields", cause))
        yield from self.about(findings)


def _warning(code: str, cause: str) -> Finding:
    return Finding(severity="warning", cause=cause, code=code)
