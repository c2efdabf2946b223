"""The checks that compare samples with each other."""

import os
import pickle
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from operator import attrgetter

from msgspec.structs import replace

from .. import storage
from ..base.report import counted
from ..core.keys import KeyPlaces
from ..core.roles import roles_of
from ..core.rows import RowFile
from ..sets import index
from .content import Examined
from .finding import Finding

_MIXED = {"mixed-rates": "sample rates", "mixed-channels": "channel counts"}

_Sample = tuple[str, str | None, tuple[str, ...]]
"""A sample's key, path and fields."""
_place: Callable[[Examined], _Sample] = attrgetter("key", "path", "fields")

_BATCH = 256


class Comparison:
    def __init__(self) -> None:
        self.count = 0
        self.paths: dict[str | None, None] = {}
        """Of the archives that samples lie in."""
        self.by_fields = Counter[tuple[str, ...]]()
        self._keys = KeyPlaces()
        self._recent: list[Examined] = []
        self._earlier = RowFile()
        self._formats = Counter[tuple[int, int]]()
        self._examples: dict[tuple[int, int], _Sample] = {}

    def add(self, sample: Examined) -> Finding | None:
        key, path = sample.key, sample.path
        self._recent.append(sample)
        if len(self._recent) == _BATCH:
            self.tally()
        if (first := self._keys.add(key, path or "the stream")) is not None:
            cause = f"the key is used twice: it is also in {first}"
            return Finding.error(cause, shard=path, offset=sample.offset, key=key)
        return None

    def tally(self) -> None:
        """Count the samples that were added since the last call. In batches that is far quicker."""
        samples, self._recent = self._recent, []
        self.count += len(samples)
        self.paths |= {each.path: None for each in samples if each.offset is not None}
        self.by_fields.update([each.fields for each in samples])
        self._formats.update([each.sound for each in samples if each.sound])
        for sound in self._formats.keys() - self._examples.keys():
            self._examples[sound] = _place(next(each for each in samples if each.sound == sound))
        self._earlier.append(pickle.dumps(list(map(_place, samples))))

    def about(self, findings: dict[tuple[str, ...], list[Finding]]) -> Iterator[Finding]:
        """The findings for each sample that has one of these sets of fields."""
        blocks = map(pickle.loads, self._earlier)
        for key, path, fields in chain.from_iterable(blocks) if any(findings.values()) else ():
            yield from (replace(finding, shard=path, key=key) for finding in findings[fields])

    def with_channels(self) -> str | None:
        """The key of a sample whose audio has several channels."""
        return next(
            (entry[0] for (_, channels), entry in self._examples.items() if channels > 1), None
        )

    def findings(self) -> Iterator[Finding]:
        yield from self._uneven_fields()
        yield from self._gaps()
        for place, (code, what) in enumerate(_MIXED.items()):
            counts, examples = Counter[int](), dict[int, _Sample]()
            for sound, count in self._formats.items():
                counts[sound[place]] += count
                examples.setdefault(sound[place], self._examples[sound])
            if len(counts) > 1:
                ranked = counts.most_common()
                shares = ", ".join(f"{value} in {counted(n, 'sample(s)')}" for value, n in ranked)
                key, path, _ = examples[ranked[-1][0]]
                yield Finding.warning(code, f"mixed {what}: {shares}", shard=path, key=key)

    def _gaps(self) -> Iterator[Finding]:
        """With no index, a missing shard shows only in the numbering."""
        for path, later in pairwise(sorted(filter(None, self.paths))):
            found = re.fullmatch(r"(.*\D)(\d+)(\.[a-z2.]+)", path)
            alike = found and rf"{re.escape(found[1])}\d{{{len(found[2])}}}\..*"
            if not (found and alike and re.fullmatch(alike, later)):
                continue
            following = f"{found[1]}{int(found[2]) + 1:0{len(found[2])}d}{found[3]}"
            if not (storage.exists(following) or index.is_set(os.path.dirname(path))):
                cause = "a shard may be missing: the numbering skips it"
                yield Finding.warning("numbering-gap", cause, shard=following)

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
            yield Finding.warning("no-transcripts", "no sample has a transcript")
        findings: dict[tuple[str, ...], list[Finding]] = {fields: [] for fields in self.by_fields}
        for fields, found in findings.items():
            roles, odd = roles_of(fields), usual.symmetric_difference(fields)
            if everyone.audio and not roles.audio:
                found.append(Finding.error("no audio, where other samples have it"))
            if everyone.text is not None and roles.text is None:
                found.append(Finding.warning("missing-transcript", "the transcript is missing"))
            # Those two are told above, of the samples that lack them.
            if not (roles.audio and usual_roles.audio):
                odd -= {*roles.audio, *usual_roles.audio}
            if not (roles.text and usual_roles.text):
                odd -= {roles.text, usual_roles.text}
            if odd:
                ours, theirs = ", ".join(sorted(fields)), ", ".join(sorted(usual))
                cause = f"uneven fields: it has {ours}, where most samples have {theirs}"
                found.append(Finding.warning("uneven-fields", cause))
        yield from self.about(findings)
