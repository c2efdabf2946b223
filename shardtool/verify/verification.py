"""Every check, over any source."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import storage, workers
from ..dataset import Dataset, Source, opened
from ..errors import DataError, UsageError
from ..sample import Sample
from ..shards.scan import CONCATENATED
from ..sources.shards import UNLISTED
from .census import Census
from .content import Examined, Examiner
from .finding import Finding

if TYPE_CHECKING:
    from .readers import Reader

QUICK_BLIND_SPOTS = (
    "--quick checks structure only: it cannot see changed bytes within a member, audio or arrays "
    "that are cut off or hold NaN, text that is not UTF-8, silence, clipping or mixed rates"
)
_NO_HASHES = "without an index, changed bytes in audio that still decodes cannot be seen"


class Verification:
    """Iterate over it for every finding. Afterwards `ok`, `samples` and `counts` sum them up.

    `reader` is the command's `--for`, and `options` are those of `Dataset`.
    """

    def __init__(
        self,
        source: Source | Iterable[Source] | Dataset,
        *,
        quick: bool = False,
        strict: bool = False,
        reader: str | None = None,
        trust_pickles: bool = False,
        **options: Any,
    ) -> None:
        if quick and trust_pickles:
            raise UsageError("--trust-pickles has no effect with --quick, which decodes nothing")
        self.dataset = opened(source, options)
        self.dataset.needs_time_axis = False
        self.samples = 0
        self.counts = Counter[str]()
        """Of findings, by severity."""
        self.blind_spots = [QUICK_BLIND_SPOTS] if quick else []
        self.remarks: list[str] = []
        """What is no fault, and yet limits how the reader can use the shards."""
        self._strict = strict
        self._is_done = False
        self._reader = None if reader is None else _reader_named(reader)
        self._examiner = Examiner(
            quick=quick,
            encoding=self.dataset.settings.encoding,
            trust_pickles=trust_pickles,
            keeps_meta=self._reader is not None and self._reader.needs_meta,
        )

    @property
    def ok(self) -> bool:
        """No errors, and under `strict` no warnings. Runs the checks if they have not run."""
        if not self._is_done:
            for _ in self:
                pass
        return not (self.counts["error"] or (self._strict and self.counts["warning"]))

    def __iter__(self) -> Iterator[Finding]:
        self.counts.clear()
        self.remarks.clear()
        skip_bad, self.dataset.skip_bad = self.dataset.skip_bad, True
        try:
            for finding in self._findings():
                self.counts[finding.severity] += 1
                yield finding
        finally:
            self.dataset.skip_bad = skip_bad
        self._is_done = True

    def _findings(self) -> Iterator[Finding]:
        census, dataset, reader = Census(), self.dataset, self._reader
        content, is_unhashed = not self._examiner.quick, False
        examine = partial(_examine, self._examiner, reader if content else None)
        try:
            for sample in dataset.map(examine, content=content, probed=False, rescan=True):
                if dataset.problems:
                    yield from self._problems()
                if sample.findings:
                    yield from sample.findings
                if twice := census.add(sample):
                    yield twice
                if reader is not None and (cause := reader.of_sample(sample)):
                    yield from census.about([sample.key], "error", cause)
                is_unhashed = is_unhashed or sample.is_unhashed
        except DataError as error:  # There is no sample at all.
            if not dataset.problems:
                yield Finding.of(error)
        else:
            if not (census.count or dataset.problems):
                yield Finding(severity="error", cause="no sample is selected, so none is verified")
        self.samples = census.count
        if content and is_unhashed:
            self.blind_spots = [_NO_HASHES]
        yield from self._problems()
        yield from census.findings()
        yield from self._notes()
        if reader is not None:
            yield from reader.check_fields(census)
            yield from self._shard_rules(reader, list(filter(None, census.paths)))

    def _problems(self) -> Iterator[Finding]:
        problems, self.dataset.problems = self.dataset.problems, []
        return map(Finding.of, problems)

    def _notes(self) -> Iterator[Finding]:
        """What other commands merely remark on."""
        notes = self.dataset.notes
        if line := notes.take(UNLISTED):
            yield Finding(severity="error", cause=f"extra shards: {line}")
        if line := notes.take(CONCATENATED):
            fails = self._reader is not None and not self._reader.reads_concatenated_gzip
            yield Finding(severity="error" if fails else "warning", cause=line)

    def _shard_rules(self, reader: "Reader", paths: list[str]) -> Iterator[Finding]:
        if not paths:
            self.blind_spots.append("with no shard files, only the rules on fields were checked")
        folders: dict[str, dict[str, list[str]]] = {}
        jobs, executor = self.dataset.jobs, self.dataset.executor
        checked = workers.ordered_map(reader.check_shard, paths, jobs, _seconds, executor)
        for path, (findings, names) in zip(paths, checked, strict=True):
            yield from findings
            folder, name = os.path.split(path)
            folders.setdefault(folder, {})[name] = names
        for folder, shards in folders.items():
            for cause in reader.of_folder(folder, shards):
                yield Finding(severity="error", cause=cause, shard=folder)
            self.remarks += reader.remarks(folder)


def _examine(examiner: Examiner, reader: "Reader | None", sample: Sample) -> Examined:
    examined = examiner(sample)
    if reader is not None and examined.sound and (finding := reader.check_audio(sample)):
        examined.findings = [*(examined.findings or ()), finding]
    return examined


def _seconds(path: str) -> float:
    return storage.guess_size(path) * 1e-9


def _reader_named(name: str) -> "Reader":
    from .readers import READERS

    if name not in READERS:
        raise UsageError(f"unknown reader {name!r}", remedy=f"use one of {', '.join(READERS)}")
    return READERS[name]()
