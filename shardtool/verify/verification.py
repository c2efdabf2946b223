"""Every check, over any source."""

import os
from collections import Counter, deque
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from .. import storage
from ..base.errors import DataError, UsageError
from ..base.report import Report
from ..core.sample import Sample
from ..dataset import Dataset, Sources, opened
from ..sets.shard import Shard
from .comparison import Comparison
from .content import Examined, Examiner
from .finding import Finding, Severity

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
        source: Sources | Dataset,
        *,
        quick: bool = False,
        strict: bool = False,
        reader: str | None = None,
        trust_pickles: bool = False,
        **options: Any,
    ) -> None:
        if quick and trust_pickles:
            raise UsageError("--trust-pickles has no effect with --quick, which decodes nothing")
        dataset = opened(source, options).replace(skip_bad=True)
        self.dataset = dataset.with_settings(
            needs_time_axis=False, needs_text=False, as_stored=True
        )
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
            deque(self, 0)
        return not (self.counts["error"] or (self._strict and self.counts["warning"]))

    def __iter__(self) -> Iterator[Finding]:
        self.counts.clear()
        self.remarks.clear()
        for finding in self._findings(self.dataset.new_report()):
            self.counts[finding.severity] += 1
            yield finding
        self._is_done = True

    def _findings(self, report: Report) -> Iterator[Finding]:
        comparison, dataset, reader = Comparison(), self.dataset, self._reader
        if reader is not None and (layer := _layer_among(dataset)):
            why = "it is a layer, which other readers cannot merge with its parent"
            yield Finding.of(DataError(why, path=layer, remedy="flatten it with `pack`"))
            reader = None
        content, is_unhashed = not self._examiner.quick, False
        examine = (
            partial(_examine, self._examiner, reader) if reader and content else self._examiner
        )
        try:
            found = dataset.map(examine, content=content, probed=False, rescan=True, report=report)
            for sample in found:
                if report.problems:
                    yield from self._problems(report)
                if sample.findings:
                    yield from sample.findings
                if twice := comparison.add(sample):
                    yield twice
                if reader is not None and (cause := reader.of_sample(sample)):
                    yield Finding.error(cause, shard=sample.path, key=sample.key)
                is_unhashed = is_unhashed or sample.is_unhashed
        except DataError as error:  # There is no sample at all.
            if not report.problems:
                yield Finding.of(error)
        comparison.tally()
        if not (comparison.count or report.problems or self.counts):
            yield Finding.error("no sample is selected, so none is verified")
        self.samples = comparison.count
        if content and is_unhashed:
            self.blind_spots = [_NO_HASHES]
        yield from self._problems(report)
        yield from comparison.findings()
        # Other commands merely remark on these two.
        if line := report.notes.take("unlisted-tar"):
            yield Finding.error(f"extra shards: {line}")
        if line := report.notes.take("concatenated-gzip"):
            fails = reader is not None and not reader.reads_concatenated_gzip
            severity: Severity = "error" if fails else "warning"
            yield Finding(severity=severity, cause=line, code="concatenated-gzip")
        if reader is not None:
            yield from reader.check_fields(comparison)
            yield from self._shard_rules(reader, list(filter(None, comparison.paths)))

    def _problems(self, report: Report) -> Iterator[Finding]:
        problems, report.problems = report.problems, []
        return map(Finding.of, problems)

    def _shard_rules(self, reader: "Reader", paths: list[str]) -> Iterator[Finding]:
        if not paths:
            self.blind_spots.append("with no shard files, only the rules on fields were checked")
        folders: dict[str, dict[str, list[str]]] = {}
        checked = self.dataset.workers.map(reader.check_shard, paths, _seconds)
        for path, (findings, names) in zip(paths, checked, strict=True):
            yield from findings
            folder, name = os.path.split(path)
            folders.setdefault(folder, {})[name] = names
        for folder, shards in folders.items():
            for cause in reader.of_folder(folder, shards):
                yield Finding.error(cause, shard=folder)
            self.remarks += reader.remarks(folder)


def _layer_among(dataset: Dataset) -> str | None:
    shards = takewhile(lambda item: not isinstance(item, Sample), dataset.unopened())
    return next((shard.layer for shard in shards if isinstance(shard, Shard) and shard.layer), None)


def _examine(examiner: Examiner, reader: "Reader", sample: Sample) -> Examined:
    examined = examiner(sample)
    if examined.sound and (finding := reader.check_audio(sample)):
        examined.findings += (finding,)
    return examined


def _seconds(path: str) -> float:
    return storage.guess_size(path) * 1e-9


def _reader_named(name: str) -> "Reader":
    from .readers import READERS

    if name not in READERS:
        raise UsageError(f"unknown reader {name!r}", remedy=f"use one of {', '.join(READERS)}")
    return READERS[name]()
