"""Any source to a shard set: choose, plan, write on every core, commit."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, BinaryIO

from xxhash import xxh3_128_hexdigest

from .. import storage, workers
from ..analysis.splits import one_split
from ..dataset import Dataset, Source, opened
from ..errors import DataError, ShardtoolError, UsageError, encodable
from ..manifest.store import RowStore
from ..notes import Note, counted
from ..sample import Sample, load, shelved
from ..shards import index
from ..shards.index import Run, ShardEntry
from ..tar.writer import Writer
from . import guard, plan
from .archive import Packer
from .destination import Destination, claim
from .intake import intake
from .layouts import LAYOUTS
from .options import PackOptions
from .recipe import AUDIO, is_named
from .sets import write_set
from .shard import Receipt
from .summary import PackSummary

if TYPE_CHECKING:
    from .appending import ExistingSet


def pack(
    source: Source | Iterable[Source] | Dataset,
    out: Source | BinaryIO = "shards",
    *,
    progress: Callable[[int], object] | None = None,
    **options: Any,
) -> PackSummary:
    """Write a shard set into the folder `out`, or a single tar into an open file.

    `options` are those of `PackOptions` and, unless `source` is open already, of `Dataset`.
    `progress` is told how many more samples are written.
    """
    settings = PackOptions.take(options)
    run = _Run(opened(source, options), settings)
    token = workers.progress.set(progress)
    try:
        return run.to_folder(out) if isinstance(out, str | os.PathLike) else run.to_stream(out)
    finally:
        workers.progress.reset(token)


class _Run:
    def __init__(self, dataset: Dataset, options: PackOptions) -> None:
        self._dataset = dataset
        self._options = options
        self._layout = LAYOUTS[options.layout]
        self._old: ExistingSet | None = None
        self._had_no_set = False
        self._first_rate: int | None = None

    @cached_property
    def _packer(self) -> Packer:
        options, dataset = self._options, self._dataset
        return Packer(
            recipe=None if options.prepares_first else options.recipe(dataset.settings.encoding),
            layout=options.layout,
            gzip=options.gzip,
            skip_bad=dataset.skip_bad,
        )

    def to_stream(self, file: BinaryIO) -> PackSummary:
        self._options.check_for_stream()
        self._check_options()
        if self._dataset.executor is not None:
            raise UsageError("a cluster needs an output folder; one process writes a stream")
        workers.keep_heap()
        # A tar has no place for the names of splits.
        samples = intake(self._dataset, one_split(self._dataset, self._read()), self._options, None)
        if (first := next(samples, None)) is None:  # Before anything that looks like a tar is out.
            raise self._nothing()
        with suppress(AttributeError, OSError):  # It may be no real file.
            storage.widen(file.fileno())
        writer = Writer(file, self._options.gzip, self._dataset.jobs)
        written = self._packer.write(chain([first], samples), writer, self._note)
        entries = []
        while items := list(islice(written, plan.DEFAULT_COUNT)):
            self._dataset.problems += [item for item in items if isinstance(item, DataError)]
            rows = [item for item in items if isinstance(item, Sample)]
            entries.append(index.describe("-", 0, rows)[0])
        file.flush()
        if not any(entry.nsamples for entry in entries):
            raise self._nothing()
        self._check_applied(entries)
        summary = self._summary(entries, [])
        summary.bytes, summary.splits = writer.size, {}
        return summary

    def to_folder(self, out: Source) -> PackSummary:
        dataset, options, real = self._dataset, self._options, storage.real(os.fspath(out))
        sources = [name if name == "-" else storage.real(name) for name in dataset.sources]
        if os.fspath(out) in ("", "-"):
            raise UsageError(f"{out!r} cannot name the output folder")
        if "all_splits" in dataset.options:
            raise UsageError("--all-splits is for a single tar; a set keeps its splits apart")
        for source in dataset.sources if options.overwrite else ():
            guard.refuse_pipe(source)
        guard.check_sources(sources, real, options.overwrite)
        dataset.avoid(real)
        origin = xxh3_128_hexdigest(os.fsencode("\0".join(sources)))
        with ExitStack() as stack:

            def begin(folder: str) -> Destination:
                stack.enter_context(claim(folder, self._layout.index_folder))
                destination = Destination(folder, options.mode, origin)
                stack.enter_context(destination.writing())
                return destination

            folder = storage.absolute(os.fspath(out))
            destinations = [self._follow(begin(folder))] if options.append else []
            self._check_options()
            samples = guard.guarded(self._read(), real, options.overwrite)
            sets = self._sets(folder, intake(dataset, samples, self._options, self._old))
            # Every set is marked before any is written, and written before any is committed.
            destinations = destinations or list(map(begin, sets))
            written = [self._write(sets[place.folder], place) for place in destinations]
            self._check_applied([receipt.entry for receipt in chain.from_iterable(written)])
            run = self._record(sources)
            rejected = [problem.as_dict() for problem in dataset.problems]
            for destination, receipts in zip(destinations, written, strict=True):
                if not destination.compares:
                    entries = [receipt.entry for receipt in receipts]
                    files = self._layout.side_files(destination.folder, entries, destination.rows)
                    destination.commit(receipts, rejected, files, run)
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

    def _follow(self, to: Destination) -> Destination:
        """Take on the options of the set that is appended to."""
        if to.old is None or not to.listed:
            self._had_no_set = True
            self._options.append = False
            return to
        from .appending import ExistingSet, inherit

        self._options = inherit(self._options, self._dataset, to.old.runs)
        self._old = ExistingSet(to.folder, to.old, self._dataset, self._options)
        self._dataset.time_axes |= self._old.time_axes
        return to

    def _check_options(self) -> None:
        self._options.check_needs()
        if self._dataset.seed and self._dataset.order != "shuffle":
            remedy = "the splits have their own, --split-seed" if self._options.split else None
            raise UsageError("--seed applies only with --shuffle", remedy=remedy)

    def _check_applied(self, entries: list[ShardEntry]) -> None:
        """Refuse options that found nothing to work on."""
        options, names = self._options, {name for entry in entries for name in entry.fields}
        for wanted in options.gzip_fields if self._old is None else ():
            if not any(is_named(name, wanted) for name in names):
                raise UsageError(f"--gzip-fields names {wanted}, which no sample has")
        converts = options.rate or options.mono or options.audio
        if converts and not (options.fbank or any(is_named(name, AUDIO) for name in names)):
            raise UsageError("--rate, --mono and --audio need audio, and no sample has any")

    def _record(self, sources: list[str]) -> Run:
        options = self._dataset.options | self._options.given()
        if self._options.fbank and self._first_rate:  # Stored features do not tell their rate.
            options.setdefault("rate", self._first_rate)
        options.pop("overwrite", None)
        return Run(command="pack", sources=list(map(encodable, sources)), options=options)

    def _read(self) -> Iterator[Sample]:
        options = self._options
        probed = options.is_balanced or bool(options.split_by) or options.fbank
        samples = self._dataset.samples(probed=probed)
        for first in islice(samples, 1):
            self._first_rate = first.sample_rate
            yield first
        yield from samples

    def _sets(self, folder: str, samples: Iterator[Sample]) -> dict[str, Iterator[Sample]]:
        """The samples for each folder: one, unless the layout needs one for each split."""
        if not self._layout.is_trainers:
            return {folder: samples}
        stores: dict[str | None, RowStore] = {}
        for sample in samples:
            stores.setdefault(sample.split, RowStore()).append(shelved(sample))
        if not stores:
            raise self._nothing()
        if list(stores) == [None]:
            sets = {folder: stores[None]}
        else:
            sets = {f"{folder}/{split or 'unsplit'}": rows for split, rows in stores.items()}
        names = storage.names(folder) if storage.is_folder(folder) else []
        below = [f"{folder}/{name[:-1]}" for name in names if name.endswith("/")]
        for other in filter(index.is_set, {folder, *below} - {*sets}):
            cause = "it holds a different set, which these splits would not replace"
            raise ShardtoolError(cause, path=other, remedy="remove it, or use another folder")
        return {folder: map(load, rows) for folder, rows in sets.items()}

    def _write(self, samples: Iterator[Sample], to: Destination) -> list[Receipt]:
        """The receipts of a set's shards."""
        dataset = self._dataset
        check = self._old.check_form if self._old else None
        receipts = write_set(samples, to, self._options, self._packer, dataset, check)
        for receipt in receipts:
            dataset.problems += [DataError(**row) for row in receipt.rejected]
            for note in receipt.notes:
                self._note(note)
        if not (receipts := [receipt for receipt in receipts if receipt.entry.nsamples]):
            raise self._nothing()
        counts = [receipt.entry.nsamples for receipt in receipts]
        if self._layout.is_even and min(counts) != max(counts):
            remedy = "give NeMo's trainer limit_train_batches, or choose --shards to divide them"
            self._note(
                Note(f"shards hold {min(counts)} to {max(counts)} samples; {remedy}", matters=True)
            )
        return receipts

    def _note(self, note: Note) -> None:
        self._dataset.notes.add(note)

    def _nothing(self) -> DataError:
        if problems := self._dataset.problems:
            return DataError(f"no samples to pack: every one is bad, such as {problems[0]}")
        return DataError("no samples to pack: none is selected")

    def _summary(self, entries: list[ShardEntry], paths: list[str]) -> PackSummary:
        summary, notes = PackSummary.of(entries, paths), self._dataset.notes
        if self._had_no_set:
            notes.add(Note("there was no set to append to, so this one is new", matters=True))
        for note in self._old.new_splits(entries) if self._old else ():
            notes.add(note)
        for split in self._options.shares if self._old is None else ():
            if split not in summary.splits:
                notes.add(Note(f"the split {split} came out empty", matters=True))
        if left_out := self._dataset.left_out:
            notes.add(Note(counted(left_out, "sample(s) left out by --where")))
        for note in summary.cautions(sum(entry.long_names for entry in entries)):
            notes.add(note)
        summary.rejected = list(self._dataset.problems)
        summary.notes, summary.warnings = notes.shown(quiet=False), notes.shown(quiet=True)
        return summary
