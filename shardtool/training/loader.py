"""Planned batches of any source, by themselves or under PyTorch's `DataLoader`."""

import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from functools import partial
from operator import index
from typing import Any, NamedTuple, NoReturn

import msgspec
from xxhash import xxh3_64

from .. import storage
from ..base.errors import DataError, ShardtoolError, UsageError, whole_number
from ..base.report import Note
from ..core.rows import RowFile
from ..core.sample import Sample, from_json, to_json
from ..dataset import Dataset, Sources, opened
from .batch import Batch, Padding, State, collate, pad
from .batching import MOST, Budget, Order, Schedule
from .checks import MAX_DROPPED, Checks, Kind, Missing, refuse_framing
from .example import Example, Inputs, Pipeline, Step
from .plan import Plan, Planner
from .shared import pad_to_send
from .sizes import IndexedSamples, Size, Sizes, from_catalog, gather, size
from .vocab import Vocabulary

_Entry = tuple[Size, Kind, Missing | None, bytes]


class Loader:
    """Padded batches, each sample once an epoch, the same for the same seed.

    With `epochs`, a loop runs through all of them, and the loader is a sequence that a `DataLoader`
    with `batch_size=None` can share among workers. Without, each loop is the next epoch.
    To resume, save the `state` of the last batch used, and give it to a new loader.
    Steps and `skip_bad` together may leave out the share `max_dropped` of the samples.
    Further options are those of `shardtool.open`.
    """

    def __init__(
        self,
        source: Sources | Dataset,
        steps: Iterable[Step] = (),
        *,
        inputs: Inputs | None = None,
        batch_size: int | None = None,
        max_frames: int | None = None,
        max_seconds: float | None = None,
        order: Order = "bucketed",
        sort_stop_epoch: int | None = None,
        epochs: int | None = None,
        seed: int = 0,
        rank: int | None = None,
        ranks: int | None = None,
        state: Mapping[str, int] | None = None,
        max_dropped: float = MAX_DROPPED,
        **options: Any,
    ) -> None:
        if misplaced := sorted(options.keys() & {"sort", "descending", "shuffle"}):
            raise UsageError(f"a loader takes no {misplaced[0]}", remedy="choose an `order`")
        refuse_framing(options)
        if ranks is None:
            ranks = _sole_rank()
        budget = Budget(batch_size=batch_size, max_frames=max_frames, max_seconds=max_seconds)
        schedule = Schedule(order=order, sort_stop_epoch=sort_stop_epoch, ranks=ranks, seed=seed)
        if rank is None and ranks > 1:
            raise UsageError(f"which of the {ranks} ranks is this?", remedy="give rank as well")
        self._rank = whole_number("the rank", rank or 0, 0, ranks - 1)
        self._epochs = epochs if epochs is None else whole_number("epochs", epochs, 1, MOST)
        steps = list(steps)
        self._pipeline = Pipeline(steps, inputs)

        if not isinstance(source, Dataset):
            options.setdefault("jobs", 1)  # Every rank plans, and a script may not be fit to spawn.
        dataset = opened(source, options)
        report = dataset.new_report()
        checks = Checks(steps, report, max_dropped)
        try:
            sizes, self._samples = self._from_catalog(dataset)
        except ShardtoolError:  # The rows can tell more, and say what is wrong with any sample.
            rows = RowFile()
            sizes, places = gather(self._from_rows(dataset, budget, checks, rows))
            self._samples = _Copies(rows, places)
        self._frames, self._seconds = sizes.frames, sizes.seconds
        self._planner = Planner(sizes.frames, sizes.seconds, budget, schedule)
        for place in self._planner.oversized.tolist():
            key = self._samples.sample(place).key
            report.notes.add(Note("sample(s) over the budget, each alone", key))
        self.num_samples = len(sizes.frames)
        """In an epoch, on all ranks together."""
        self.notes = list(report.notes)
        """What was dropped, ignored or over the budget: a line for each kind."""
        self.problems = report.problems
        """The samples that `skip_bad` left out of the plan."""

        self._hash = _fingerprint(sizes, budget, schedule)
        self._epoch, self._step = (0, 0) if state is None else self._place_of(state)
        self._starts = [-self._step]
        """The index at which each epoch from `_epoch` on begins, as far as that is known."""
        self._latest: tuple[int, Plan] | None = None
        self._plan(self._epoch)  # Fails now if it must, and forked workers inherit it.

    def __iter__(self) -> Iterator[Batch]:
        first, step = self._epoch, self._step
        for epoch in range(first, self._epochs or first + 1):
            while step < len(self._plan(epoch)):
                batch = self._batch(epoch, step, pad)
                step += 1
                if self._epochs is None:
                    self._epoch, self._step = (epoch + 1, 0) if batch.ends_epoch else (epoch, step)
                yield batch
            step = 0

    def __len__(self) -> int:
        """The batches that a loop would give."""
        if self._epochs is None:
            return len(self._plan(self._epoch)) - self._step
        while self._count_next_epoch():
            pass
        return max(self._starts[-1], 0)

    def __getitem__(self, number: int) -> Batch:
        if self._epochs is None:
            raise UsageError(
                "a DataLoader cannot move the loader on, and would repeat its first epoch",
                remedy="give the loader epochs=N; one loop then runs through all N",
            )
        number = index(number) + (len(self) if number < 0 else 0)
        while number >= self._starts[-1] and self._count_next_epoch():
            pass
        if not 0 <= number < self._starts[-1]:
            raise IndexError("there is no such batch")
        passed = bisect_right(self._starts, number) - 1
        return self._batch(self._epoch + passed, number - self._starts[passed], pad_to_send)

    def __getitems__(self, numbers: object) -> NoReturn:
        """What a `DataLoader` calls when it means to make batches itself."""
        raise UsageError("these are batches already", remedy="give the DataLoader batch_size=None")

    def _from_catalog(self, dataset: Dataset) -> tuple[Sizes, "IndexedSamples | _Copies"]:
        if not self._pipeline.goes_by_length:
            raise DataError("the steps need more than lengths")
        kinds, sample = set[Kind](), Sample(key="", fields={})

        def outline_of(length: int, rate: int) -> tuple[int, float]:
            sample.num_samples, sample.sample_rate, sample.duration = length, rate, length / rate
            if (outline := self._pipeline.outline(sample)) is None:
                raise DataError("a step drops samples, which are to be named")
            kinds.add((outline.rate, outline.width))
            if len(kinds) > 1:
                raise DataError("the inputs differ in kind, so two samples are to be named")
            return outline.frames, outline.seconds or 0

        return from_catalog(dataset, outline_of)

    def _from_rows(
        self, dataset: Dataset, budget: Budget, checks: Checks, rows: RowFile
    ) -> Iterator[Size]:
        entry_of = partial(_entry, self._pipeline, budget, checks.vocabulary)
        for entry in dataset.map(entry_of, content=False, report=checks.report, unmixed=True):
            if isinstance(entry, str):
                checks.drop(entry)
                continue
            found, kind, missing, row = entry
            checks.keep(found[0], kind, missing)
            rows.append(row)
            yield found
        checks.check_unknown()
        if checks.kept:  # An empty plan has a message of its own.
            checks.check_dropped()
        rows.spill()  # A fork then has no objects to copy.

    def _place_of(self, given: Mapping[str, int]) -> tuple[int, int]:
        try:
            state = msgspec.convert(given, State)
        except msgspec.ValidationError as error:
            raise UsageError(f"not a batch's state: {error}") from None
        epoch = whole_number("the state's epoch", state["epoch"], 0, MOST)
        if state["step"] and state["plan"] != self._hash:
            raise UsageError(
                "the state is from the middle of an epoch with other samples, lengths or options",
                remedy="use the same ones, or set the state's step to 0 to begin that epoch anew",
            )
        last = self._planner.steps(epoch) - 1
        return epoch, whole_number("the state's step", state["step"], 0, last)

    def _count_next_epoch(self) -> bool:
        epoch = self._epoch + len(self._starts) - 1
        if is_due := epoch < (self._epochs or 0):
            self._starts.append(self._starts[-1] + self._planner.steps(epoch))
        return is_due

    def _plan(self, epoch: int) -> Plan:
        latest = self._latest
        if latest is None or latest[0] != epoch:
            latest = self._latest = None  # Two plans at once would double the memory.
            latest = self._latest = epoch, self._planner.plan(epoch)
        return latest[1]

    def _batch(self, epoch: int, step: int, padding: Padding) -> Batch:
        plan = self._plan(epoch)
        places = plan.batch(step, self._rank).tolist()
        samples = [self._samples.sample(place) for place in places]
        if (main := samples[0].main_field) and main.path and storage.is_slow(main.path):
            storage.expect(wanted for sample in samples for wanted in self._pipeline.wanted(sample))
        examples = [self._example(*pair, epoch) for pair in zip(places, samples, strict=True)]
        is_last = step == len(plan) - 1
        state = State(epoch=epoch + is_last, step=0 if is_last else step + 1, plan=self._hash)
        return collate(examples, is_last, state, padding)

    def _example(self, place: int, sample: Sample, epoch: int) -> Example:
        example = self._pipeline.run(sample, self._planner.schedule.seed, epoch)
        real = example.outline()
        if real.frames > self._frames[place] or (real.seconds or 0) > self._seconds[place]:
            raise UsageError(
                "a step made the sample longer than planned, which could break the budget",
                key=sample.key,
                remedy="give that step an `outline` that tells the most it can yield",
            )
        return example


class _Copies(NamedTuple):
    """Rows in the order of the source, and where that of each sample is."""

    rows: RowFile
    places: Sequence[int]

    def sample(self, place: int) -> Sample:
        return from_json(self.rows[self.places[place]])


def _sole_rank() -> int:
    """The default number of ranks. In a distributed run, all would train on the same batches."""
    distributed: Any = sys.modules.get("torch.distributed")
    is_running = distributed and distributed.is_available() and distributed.is_initialized()
    if is_running and (count := distributed.get_world_size()) > 1:
        raise UsageError(
            f"this is one of {count} distributed processes",
            remedy="give rank and ranks, or ranks=1 for this process to load everything",
        )
    return 1


def _entry(
    pipeline: Pipeline, budget: Budget, vocabulary: Vocabulary | None, sample: Sample
) -> _Entry | str:
    """What the loader keeps of a sample, or just its key if a step drops it."""
    if (outline := pipeline.outline(sample)) is None:
        return sample.key
    found = size(budget, sample.key, outline.frames, outline.seconds)
    missing = None if vocabulary is None else vocabulary.missing(outline.text or "")
    return found, (outline.rate, outline.width), missing, to_json(sample)


def _fingerprint(sizes: Sizes, budget: Budget, schedule: Schedule) -> int:
    """Small enough for any format that holds numbers as doubles."""
    options = [
        value if value is None or isinstance(value, str) else float(value)
        for value in (*astuple(budget), *astuple(schedule))
    ]
    digest = xxh3_64(msgspec.json.encode([options, sizes.keys_hash]))
    digest.update(sizes.frames.data)
    digest.update(sizes.seconds.data)
    return digest.intdigest() >> 16
