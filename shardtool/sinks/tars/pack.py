"""Any source to a shard set: choose, plan, write on every core, commit."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, BinaryIO

from xxhash import xxh3_128, xxh3_128_hexdigest

from ... import storage
from ...base import tasks
from ...base.errors import DataError, ShardtoolError, UsageError, encodable
from ...base.report import Note, Report, counted
from ...core.rows import RowFile
from ...core.sample import Sample, from_json, to_json
from ...dataset import Dataset, Source, Sources, opened
from ...engine.chunk import Stage
from ...engine.run import run
from ...sets import index
from ...sets.commit import Destination, Receipt, claim
from ...sets.index import Run, ShardEntry
from ...sources.labels import Classes
from ...stages.features import ReadyForFeatures
from ...stages.fields import AUDIO, KeepFields, is_named
from ...stages.metadata import EvenMetadata, NumberClasses
from ...stages.split import AssignSplits
from ...stages.spool import Spool
from ...stages.unique import UniqueKeys
from ...storage.tar.writer import Writer
from . import guard
from .archive import Packer
from .layouts import LAYOUTS, Admit
from .options import DEFAULT_COUNT, MEL_OPTIONS, PackOptions
from .plan import PlanShards, shards_of
from .shard import WriteShards, remove_spools
from .summary import PackSummary

if TYPE_CHECKING:
    from .appending import ExistingSet


def pack(
    source: Sources | Dataset,
    out: Source | BinaryIO | None = None,
    *,
    layer: Source | None = None,
    progress: Callable[[int], object] | None = None,
    **options: Any,
) -> PackSummary:
    """Write a set into the folder `out` (`shards`), one tar into an open file, or a `layer`.

    `source` may also be any iterable of samples or of dicts. `options` are those of `PackOptions`
    and, unless `source` is open already, of `Dataset`. `progress` is told how many more samples
    are written.
    """
    settings = PackOptions.take(options)
    packing = _Packing(opened(source, options), settings)
    if layer is not None and out is not None:
        raise UsageError("give -o or --layer, not both")
    with tasks.telling(progress):
        if layer is not None:
            return packing.to_layer(layer)
        out = "shards" if out is None else out
        is_folder = isinstance(out, str | os.PathLike)
        return packing.to_folder(out) if is_folder else packing.to_stream(out)  # type: ignore[arg-type]


class _Packing:
    def __init__(self, dataset: Dataset, options: PackOptions) -> None:
        self._dataset = dataset
        self._options = options
        self._layout = LAYOUTS[options.layout]
        self._report: Report = dataset.new_report()
        self._old: ExistingSet | None = None
        self._features: ReadyForFeatures | None = None

    def to_stream(self, file: BinaryIO) -> PackSummary:
        dataset, report = self._dataset, self._report
        self._options.check_for_stream()
        if dataset.workers.executor is not None:
            raise UsageError("a cluster needs an output folder; one process writes a stream")
        samples = self._samples([], unmixed=True)  # A tar has no place for the names of splits.
        if (first := next(samples, None)) is None:  # Before anything that looks like a tar is out.
            raise self._nothing()
        with suppress(AttributeError, OSError):  # It may be no real file.
            storage.widen(file.fileno())
        writer = Writer(file, self._options.gzip, dataset.workers.jobs)
        written = report.take(self._packer(self._storing()).write(chain([first], samples), writer))
        entries = []
        while rows := list(islice(written, DEFAULT_COUNT)):
            entries.append(index.describe("-", 0, rows)[0])
        file.flush()
        if not entries:
            raise self._nothing()
        self._check_applied(entries)
        summary = self._summary(entries, [])
        summary.bytes, summary.splits = writer.size, {}
        return summary

    def to_folder(self, out: Source) -> PackSummary:
        options, real = self._options, storage.real(os.fspath(out))
        self._dataset = dataset = self._dataset.with_settings(avoid=real)
        sources = [name if name[0] in "-<" else storage.real(name) for name in dataset.sources]
        if os.fspath(out) in ("", "-"):
            raise UsageError(f"{out!r} cannot name the output folder")
        if "all_splits" in dataset.options:
            raise UsageError("--all-splits is for a single tar; a set keeps its splits apart")
        for source in dataset.sources if options.overwrite else ():
            guard.refuse_pipe(source)
        guard.check_sources(sources, real, options.overwrite)
        if options.layout == "parquet":
            return self._to_parquet(out, real)
        origin = xxh3_128_hexdigest(os.fsencode("\0".join(sources)))
        with ExitStack() as stack:

            def begin(folder: str) -> Destination:
                stack.enter_context(claim(folder, self._layout.index_folder))
                destination = Destination(folder, options.mode, origin)
                stack.enter_context(destination.writing())
                return destination

            folder = storage.absolute(os.fspath(out))
            destinations = [self._follow(begin(folder))] if options.append else []
            samples = stack.enter_context(
                closing(self._samples(guard.stages(real, options.overwrite)))
            )
            sets = self._sets(folder, samples)
            # Every set is marked before any is written, and written before any is committed.
            destinations = destinations or list(map(begin, sets))
            written = [self._write(sets[place.folder], place) for place in destinations]
            self._check_applied([receipt.entry for receipt in chain.from_iterable(written)])
            rejected, record = [p.as_dict() for p in self._report.problems], self._record(sources)
            for destination, receipts in zip(destinations, written, strict=True):
                if not destination.compares:
                    entries = [receipt.entry for receipt in receipts]
                    files = self._layout.side_files(destination.folder, entries, destination.rows)
                    destination.commit(receipts, rejected, files, record)
        paths = []
        for folder, receipts in zip(sets, written, strict=True):
            index.rename_folder(folder, self._layout.index_folder)
            given = os.path.join(out, os.path.relpath(folder, out))
            shown = folder if storage.is_url(os.fspath(out)) else os.path.normpath(given)
            paths += [os.path.join(shown, receipt.entry.name) for receipt in receipts]
        receipts = [*chain.from_iterable(written)]
        summary = self._summary([receipt.entry for receipt in receipts], paths)
        summary.kept = sum(receipt.kept for receipt in receipts)
        summary.rejected_list = index.side_path(shown, index.REJECTED) if rejected else None
        return summary

    def to_layer(self, out: Source) -> PackSummary:
        from ..layer.write import Work, write_layer

        options = self._options
        options.check_for_layer()
        work = Work(
            command="pack",
            options={name: value for name, value in options.given().items() if name != "overwrite"},
            choosing=self._choosing(),
            stages=options.layering(),
            check=self._check_applied,
        )
        return write_layer(self._dataset, out, work, options.overwrite)

    def _to_parquet(self, out: Source, folder: str) -> PackSummary:
        from ..loose.files import check_unused, writing_anew
        from ..parquet import Columns, WriteParquet, card, file_tasks

        options, report, workers = self._options, self._report, self._dataset.workers
        check_unused(folder, options.layout)
        early, late = (self._storing(), []) if options.max_size else ([], self._storing())
        stages = [*early, Spool(storage.Scratch.path())]
        columns, rows, digest = Columns(), RowFile(), xxh3_128(repr(options.given()).encode())
        for sample in run(self._samples([]), stages, workers, report):
            columns.add(sample, options.adds_features, options.drops_audio)
            digest.update(f"{sample.key}\0{sample.split}\0".encode())
            rows.append(to_json(sample))
        with writing_anew(folder, options.layout, digest.hexdigest()) as output:
            tasks = file_tasks(shards_of(map(from_json, rows), options, report), columns, late)
            write = WriteParquet(late, columns, output, report.skip_bad)
            if not (entries := list(run(tasks, [write], workers, report))):
                raise self._nothing()
            self._check_applied(entries)
            output.write_together([("README.md", [card(entries)])])
        return self._summary(entries, [os.path.join(out, entry.url) for entry in entries])

    def _follow(self, to: Destination) -> Destination:
        """Take on the options of the set that is appended to."""
        if to.old is None or not to.listed:
            what = "there was no set to append to, so this one is new"
            self._report.notes.add(Note(what, matters=True))
            self._options.append = False
            return to
        from .appending import ExistingSet, inherit

        self._options, dataset = inherit(self._options, self._dataset, to.old.runs)
        self._old = ExistingSet(to.folder, to.old, dataset, self._options)
        self._dataset = dataset.with_settings(time_axes=self._old.time_axes)
        return to

    def _choosing(self) -> list[Stage]:
        """What settles each sample's split and fields."""
        options, stages = self._options, list[Stage]()
        options.check_needs(self._dataset)
        if options.split:
            seed = options.split_seed or 0
            stages.append(AssignSplits(options.shares, options.split_by, seed, options.resplit))
        if options.adds_features:
            is_unwanted = options.fields and "npy" not in options.fields
            self._features = ReadyForFeatures(
                options.mel_settings(),
                options.rate,
                options.stored_npy or ("drop" if is_unwanted else None),
            )
            stages.append(self._features)
        if options.fields:
            wanted = [
                name for name in options.fields if not (options.adds_features and name == "npy")
            ]
            wanted += [AUDIO] * options.drops_audio
            stages.append(KeepFields(wanted, options.audio, must_exist=self._old is None))
        return stages

    def _samples(self, stages: list[Stage], unmixed: bool = False) -> Any:
        """Those to store, in order, before they are assigned to shards."""
        dataset, options, old = self._dataset, self._options, self._old
        stages += self._choosing()
        if self._layout.is_trainers:
            stages.append(Admit(options.layout))
        stages.append(UniqueKeys(old.keys) if old else UniqueKeys())
        stages += (
            EvenMetadata(dataset.settings.encoding),
            NumberClasses(old.classes if old else Classes()),
        )
        probed = options.is_balanced or bool(options.split_by) or options.adds_features
        samples = dataset.run(stages, self._report, probed=probed, unmixed=unmixed)
        return old.check_splits(samples) if old else samples

    def _storing(self) -> list[Stage]:
        return self._options.storing(self._dataset.settings.encoding)

    def _packer(self, stages: list[Stage]) -> Packer:
        layout, gzip = self._options.layout, self._options.gzip
        return Packer(stages=stages, layout=layout, gzip=gzip, skip_bad=self._report.skip_bad)

    def _sets(self, folder: str, samples: Iterator[Sample]) -> dict[str, Iterator[Sample]]:
        """The samples for each folder: one, unless the layout needs one for each split."""
        if not self._layout.is_trainers:
            return {folder: samples}
        splits = defaultdict[str | None, RowFile](RowFile)
        for sample in samples:
            splits[sample.split].append(to_json(sample))
        if not splits:
            raise self._nothing()
        sets = {f"{folder}/{split or 'unsplit'}": rows for split, rows in splits.items()}
        sets = {folder: splits[None]} if list(splits) == [None] else sets
        names = storage.names(folder) if storage.is_folder(folder) else []
        below = [f"{folder}/{name[:-1]}" for name in names if name.endswith("/")]
        for other in filter(index.is_set, {folder, *below} - {*sets}):
            cause = "it holds a different set, which these splits would not replace"
            raise ShardtoolError(cause, path=other, remedy="remove it, or use another folder")
        return {folder: map(from_json, rows) for folder, rows in sets.items()}

    def _write(self, samples: Iterable[Sample], to: Destination) -> list[Receipt]:
        """Write a set's shards without committing them, or see that they are there already."""
        options, report, workers = self._options, self._report, self._dataset.workers
        is_far = to.compares or storage.is_url(to.folder)
        spools = storage.Scratch.path() if is_far and not workers.executor else to.area.staging
        # A limit on size needs each sample in its stored form before its shard is chosen.
        early, late = (self._storing(), []) if options.max_size else ([], self._storing())
        packer, receipts, taken = self._packer(late), [], Counter[str]()
        stages = [*early, Spool(spools), PlanShards(options, packer, to, workers, report)]
        stages.append(WriteShards(packer, to.area, to.compares))
        with closing(run(samples, stages, workers, report)) as shards:
            for written in shards:
                remove_spools(written.spooled, taken, spools)
                receipt = written.receipt
                report.problems += [DataError(**row) for row in receipt.rejected]
                report.notes.add(*receipt.notes)
                receipt.notes = receipt.rejected = []
                if not receipt.entry.nsamples:
                    continue
                if to.compares and not receipt.kept:
                    raise to.different()
                if self._old is not None:
                    storage.forget()
                    self._old.check_form(to.rows(receipt.entry))
                if not to.compares:
                    to.add_to_catalog(receipt.entry, written.records)
                receipts.append(receipt)
        if not receipts:
            raise self._nothing()
        if to.compares and len(receipts) != len(to.listed):
            raise to.different()
        counts = [receipt.entry.nsamples for receipt in receipts]
        if self._layout.is_even and min(counts) != max(counts):
            remedy = "give NeMo's trainer limit_train_batches, or choose --shards to divide them"
            what = f"shards hold {min(counts)} to {max(counts)} samples; {remedy}"
            report.notes.add(Note(what, matters=True))
        return sorted(receipts, key=lambda receipt: receipt.entry.url)

    def _check_applied(self, entries: list[ShardEntry]) -> None:
        """Refuse options that found nothing to work on."""
        options, names = self._options, {name for entry in entries for name in entry.fields}
        for wanted in options.gzip_fields if self._old is None else ():
            if not any(is_named(name, wanted) for name in names):
                raise UsageError(f"--gzip-fields names {wanted}, which no sample has")
        if options.conversion() and not (
            options.adds_features or any(is_named(n, AUDIO) for n in names)
        ):
            converting = "--rate, --mono, --audio, --bits, --loudness and --trim"
            raise UsageError(f"{converting} need audio, and no sample has any")

    def _record(self, sources: list[str]) -> Run:
        options = self._dataset.options | self._options.given()
        if self._features and self._features.first:  # Stored features do not tell their rate.
            options["rate"] = self._features.first[1]
        if mel := self._options.mel_settings():  # Nor their settings, which an append must share.
            found = {name: getattr(mel, setting) for name, setting in MEL_OPTIONS.items()}
            options |= {name: value for name, value in found.items() if value is not None}
        options.pop("overwrite", None)
        return Run(command="pack", sources=list(map(encodable, sources)), options=options)

    def _nothing(self) -> DataError:
        if problems := self._report.problems:
            return DataError(f"no samples to pack: every one is bad, such as {problems[0]}")
        return DataError("no samples to pack: none is selected")

    def _summary(self, entries: list[ShardEntry], paths: list[str]) -> PackSummary:
        summary, notes = PackSummary.of(entries, paths), self._report.notes
        notes.add(*self._old.new_splits(entries) if self._old else ())
        for split in self._options.shares if self._old is None else ():
            if split not in summary.splits:
                notes.add(Note(f"the split {split} came out empty", matters=True))
        if left_out := self._report.seen.left_out:
            notes.add(Note(counted(left_out, "sample(s) left out by --where")))
        notes.add(*summary.cautions())
        if self._options.layout != "parquet":
            notes.add(*summary.cautions_on_tars(sum(entry.long_names for entry in entries)))
        summary.tell(self._report)
        return summary
