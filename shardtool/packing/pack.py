"""Any source to a shard set: choose, plan, write on every core, commit."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from typing import Any, BinaryIO

from xxhash import xxh3_128_hexdigest

from .. import storage, workers
from ..dataset import Dataset, Source, opened
from ..errors import DataError, ShardtoolError, UsageError
from ..manifest.store import RowStore
from ..notes import Note, counted
from ..sample import Sample, load, shelved
from ..shards import index
from ..shards.index import ShardEntry
from ..tar.writer import Writer
from . import guard, plan
from .archive import Packer
from .destination import Destination, claim
from .intake import intake
from .layouts import LAYOUTS
from .options import PackOptions
from .recipe import is_named
from .sets import write_set
from .shard import Receipt
from .summary import PackSummary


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
        self._packer = Packer(
            recipe=None if options.prepares_first else options.recipe(dataset.settings.encoding),
            layout=options.layout,
            gzip=options.gzip,
            skip_bad=dataset.skip_bad,
        )

    def to_stream(self, file: BinaryIO) -> PackSummary:
        self._options.check_for_stream()
        if self._dataset.executor is not None:
            raise UsageError("a cluster needs an output folder; one process writes a stream")
        workers.keep_heap()
        samples = intake(self._dataset, self._read(), self._options, {})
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
        summary = self._summary(entries, [])
        summary.bytes, summary.splits = writer.size, {}
        return summary

    def to_folder(self, out: Source) -> PackSummary:
        dataset, options, real = self._dataset, self._options, storage.real(os.fspath(out))
        sources = [name if name == "-" else storage.real(name) for name in dataset.sources]
        if os.fspath(out) in ("", "-"):
            raise UsageError(f"{out!r} cannot name the output folder")
        guard.check_sources(sources, real, options.overwrite)
        dataset.avoid(real)
        taken: dict[str, str] = {}
        samples = guard.guarded(self._read(), real, options.overwrite)
        sets = self._sets(
            storage.absolute(os.fspath(out)), intake(dataset, samples, options, taken)
        )
        origin = xxh3_128_hexdigest(os.fsencode("\0".join(sources)))
        with ExitStack() as stack:
            # Every set is marked before any is written, and written before any is committed.
            destinations = []
            for folder in sets:
                stack.enter_context(claim(folder, self._layout.index_folder))
                destinations.append(Destination(folder, options.mode, origin))
                stack.enter_context(destinations[-1].writing())
            if options.append:
                written = [self._append(sets[destinations[0].folder], destinations[0], taken)]
            else:
                written = [self._write(sets[place.folder], place) for place in destinations]
            rejected = [problem.as_dict() for problem in dataset.problems]
            for destination, receipts in zip(destinations, written, strict=True):
                if not destination.compares:
                    entries = [receipt.entry for receipt in receipts]
                    files = self._layout.side_files(destination.folder, entries, destination.rows)
                    destination.commit(receipts, rejected, files)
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

    def _append(
        self, samples: Iterator[Sample], to: Destination, taken: dict[str, str]
    ) -> list[Receipt]:
        if not to.listed:
            receipts = self._write(samples, to)
            self._note(Note(f"there was no set in {to.folder} to append to, so this one is new"))
            return receipts
        from .appending import Precedent

        old = Precedent(to.folder, to.listed, self._dataset)
        taken |= old.keys()
        self._dataset.time_axes |= old.time_axes()
        receipts = self._write(old.admitted(samples), to)
        entries = [receipt.entry for receipt in receipts]
        for note in old.differences(to.rows(entries[0])[0], entries):
            self._note(note)
        return receipts

    def _read(self) -> Iterator[Sample]:
        options = self._options
        yield from self._dataset.samples(probed=options.is_balanced or bool(options.split_by))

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
        receipts = write_set(samples, to, self._options, self._packer, dataset)
        for receipt in receipts:
            dataset.problems += [DataError(**row) for row in receipt.rejected]
            for note in receipt.notes:
                self._note(note)
        if not (receipts := [receipt for receipt in receipts if receipt.entry.nsamples]):
            raise self._nothing()
        counts = [receipt.entry.nsamples for receipt in receipts]
        if self._layout.is_even and min(counts) != max(counts):
            remedy = "give NeMo's trainer limit_train_batches, or choose --shards to divide them"
            self._note(Note(f"shards hold {min(counts)} to {max(counts)} samples; {remedy}"))
        return receipts

    def _note(self, note: Note) -> None:
        self._dataset.notes.add(note)

    def _nothing(self) -> DataError:
        if problems := self._dataset.problems:
            return DataError(f"no samples to pack: every one is bad, such as {problems[0]}")
        return DataError("no samples to pack: none is selected")

    def _summary(self, entries: list[ShardEntry], paths: list[str]) -> PackSummary:
        summary = PackSummary.of(entries, paths)
        for wanted in self._options.gzip_fields:
            if not any(is_named(name, wanted) for name in summary.fields):
                self._note(Note(f"--gzip-fields names {wanted}, which no sample has"))
        for split in self._options.shares:
            if split not in {entry.split for entry in entries}:
                self._note(Note(f"the split {split} came out empty"))
        if left_out := self._dataset.left_out:
            summary.notes.append(counted(left_out, "sample(s) left out by --where"))
        summary.rejected = list(self._dataset.problems)
        summary.notes += self._dataset.notes
        return summary
