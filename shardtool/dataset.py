"""Any source as a stream of samples: the one way in for every command."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import TYPE_CHECKING, Any, get_args

import msgspec

from . import storage, workers
from .ahead import ahead, all_bytes
from .errors import DataError, MissingKeyError, ShardtoolError, UsageError, whole_number
from .frames import KALDI, Framing
from .ledger import Ledger
from .manifest.order import Order, in_order, ranked
from .manifest.select import Selection
from .manifest.store import RowStore
from .notes import Notes
from .parts import Job, Outcome, Part, cut, same
from .sample import Sample, load, shelved, to_row
from .shards.shard import Shard
from .sources import detect
from .sources.axes import time_axes_of
from .sources.labels import Classes
from .sources.settings import Found, Settings, Times
from .text import check_encoding
from .workers import R

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .decode import Decoder

Source = str | os.PathLike[str]

_AMBIGUOUS = -1


class Dataset(Ledger):
    """The samples of folders, shards, globs, brace patterns, manifests, or `-`.

    Iterate over it, take its `len`, or look a sample up by key. Nothing is read before that.
    Each option is the command-line option of the same name; `kind` is `--from`. An `executor`
    takes the place of this machine's cores, for up to `jobs` tasks at once.
    """

    def __init__(
        self,
        *sources: Source | Iterable[Source],
        kind: str | None = None,
        encoding: str | None = None,
        root: Source | None = None,
        audio_column: str | None = None,
        text_column: str | None = None,
        speaker_column: str | None = None,
        times: Times | None = None,
        drop_labels: bool = False,
        drop_metadata: bool = False,
        allow_commands: bool = False,
        allow_cut_wav: bool = False,
        channel: int | None = None,
        where: str | Iterable[str] = (),
        all_splits: bool = False,
        keys: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        texts: Mapping[str, str] | None = None,
        limit: int | None = None,
        sort: bool = False,
        descending: bool = False,
        shuffle: bool = False,
        seed: int = 0,
        time_axis: int | None = None,
        frame_length: float = KALDI.length_ms,
        frame_shift: float = KALDI.shift_ms,
        skip_bad: bool = False,
        jobs: int | None = None,
        executor: "Executor | None" = None,
    ) -> None:
        given = dict(locals())
        if shuffle and (sort or descending):
            raise UsageError("samples can be sorted or shuffled, not both")
        if kind not in (None, *detect.KINDS):
            raise UsageError(f"unknown kind {kind!r}", remedy=f"use {', '.join(detect.KINDS)}")
        if times not in (None, *get_args(Times)):
            raise UsageError(f"unknown times {times!r}", remedy=f"use {', '.join(get_args(Times))}")
        if time_axis not in (None, 0, 1) or (limit is not None and limit < 0):
            raise UsageError("the time axis must be 0 or 1, and the limit at least 0")
        if encoding is not None:
            check_encoding(encoding)
        super().__init__([os.fspath(each) for some in sources for each in _several(some)], skip_bad)
        if not self.sources:
            raise UsageError("no source was given")
        self.settings = Settings(
            kind=kind,
            encoding=encoding,
            root=os.fspath(root) if root else None,
            audio_column=audio_column,
            text_column=text_column,
            speaker_column=speaker_column,
            times=times,
            drop_labels=drop_labels,
            drop_metadata=drop_metadata,
            allow_commands=allow_commands,
            skip_bad=skip_bad,
        )
        self.jobs = workers.job_count(jobs, executor)
        self.executor = executor
        self.seed = seed
        self.progress: Callable[[int], object] | None = None
        """Told how many more samples the workers have read."""
        self.time_axes: dict[str, int] = {}
        """By field, for arrays whose own samples are too few to tell."""
        self.needs_time_axis = True
        """Whether a pass stops at arrays whose time axis nothing tells."""
        framing = Framing(frame_length, frame_shift)
        self._job = Job(
            selection=Selection(_several(where), _several(keys), _several(exclude), texts),
            encoding=encoding,
            framing=KALDI if framing == KALDI else framing,
            time_axis=time_axis,
            salvages=skip_bad,
            allow_cut_wav=allow_cut_wav,
            channel=channel if channel is None else whole_number("the channel", channel, 0, 1023),
        )
        self.may_merge_splits = all_splits or self._job.selection.names_splits
        self.options = _recorded(given, self._job.selection)
        """Those that decide the samples and are not at their defaults, fit for JSON."""
        self.order: Order | None = (
            "shuffle" if shuffle else "descending" if descending else "sort" if sort else None
        )
        self._limit = limit or None
        self._pipes_read: set[str] = set()
        self._passes = 0
        self._table: tuple[RowStore, dict[str, int]] | None = None

    def __iter__(self) -> Iterator[Sample]:
        """Samples with their lengths, text and metadata. Their bytes are read on demand."""
        return map(load, self._table[0]) if self._table else self.samples()

    def __len__(self) -> int:
        if not (self._table or self._job.selection.is_partial or self._reads_pipe()):
            count = 0
            storage.forget()
            for item in self._listing():
                if not (isinstance(item, Shard) and item.entry and item.is_as_indexed()):
                    break
                count += item.entry.nsamples
            else:
                if count:
                    return min(count, self._limit or count)
        return len(self._rows_by_key()[0])

    def __contains__(self, key: object) -> bool:
        return key in self._rows_by_key()[1]

    def __getitem__(self, key: str) -> Sample:
        """The first look-up reads every row; each later one costs no more than a `dict`'s."""
        rows, places = self._rows_by_key()
        if key not in places or places[key] == _AMBIGUOUS:
            raise self._not_one(key, is_missing=key not in places)
        return load(rows[places[key]])

    def find(self, key: str) -> Sample:
        """One look-up, perhaps without lengths and text. With an index it parses a single row."""
        if self._table or self._limit or self._job.selection.is_partial:
            return self[key]
        job = msgspec.structs.replace(self._job, selection=Selection(keys=[key]), probes=False)
        samples = chain.from_iterable(map(self._results, self._here(job)))
        found = [sample for sample in samples if sample.key == key]
        if len(found) != 1:
            raise self._not_one(key, is_missing=not found)
        return found[0]

    def decode(self, decoder: "Decoder | None" = None) -> Iterator[dict[str, Any]]:
        """Each sample as a dict of decoded fields, with the key under `__key__`."""
        from .decode import Decoder

        workers.keep_heap()
        decoder = decoder or Decoder(encoding=self.settings.encoding)
        for sample in ahead(self, all_bytes):
            try:
                yield sample.decode(decoder)
            except DataError as error:
                self.reject(error)

    def samples(self, *, probed: bool = True) -> Iterator[Sample]:
        """Lazily, in this process. Unless `probed`, they may lack their lengths and text."""
        if self.order is not None:
            return map(load, self._ordered(shelved))
        job = msgspec.structs.replace(self._job, probes=probed, content=True, is_lazy=True)
        return self._account(job, self._here(job), self._limit)

    def map(
        self,
        function: Callable[[Sample], R],
        *,
        content: bool = True,
        probed: bool = True,
        rescan: bool = False,
    ) -> Iterator[R]:
        """`function` of each sample, in order, computed on every core. It must be picklable.

        `content` says whether it reads the samples' bytes. `rescan` has each shard compared with
        its index. A DataError that it raises makes the sample a bad one.
        """
        job = msgspec.structs.replace(self._job, probes=probed, content=content, rescan=rescan)
        if self.order is None and self._limit is None:
            outcomes = self._on_cores(job, function, self._parts(job))
            return _ending(outcomes, self._account(job, outcomes, None))
        return self._map(job, function, self.samples(probed=False))

    def map_samples(
        self, function: Callable[[Sample], R], samples: Iterable[Sample], *, content: bool = True
    ) -> Iterator[R]:
        """Like `map`, for a later stage, over samples that came from this dataset."""
        job = msgspec.structs.replace(self._job, content=content)
        return self._map(job, function, samples)

    def rows(self) -> Iterator[bytes]:
        """The manifest, a JSON object at a time."""
        return self._ordered(to_row) if self.order else self.map(to_row, content=False)

    def listed_splits(self) -> Iterator[str | None]:
        """The split of each sample or shard, without reading any. A pipe tells none."""
        for item in () if self._reads_pipe() else self._listing():
            if isinstance(item, Shard):
                yield (item.entry and item.entry.split) or item.split
            elif isinstance(item, Sample):
                yield item.split

    def protect(self, path: str) -> None:
        """Refuse to read the file at this real path, as the output is going to replace it."""
        self.settings = msgspec.structs.replace(self.settings, output=path)
        has_run = self._passes > 0
        if (self._limit or has_run) and not self._reads_pipe():  # No pass will get that far.
            deque(self._listing(), 0)

    def avoid(self, folder: str) -> None:
        """Pass over a folder that is being written, given by its real path."""
        self.settings = msgspec.structs.replace(self.settings, avoid=folder)

    def _map(
        self, job: Job, function: Callable[[Sample], R], chosen: Iterable[Sample]
    ) -> Iterator[R]:
        job.selection, job.channel = Selection(), None
        job.allow_cut_wav = False
        outcomes = self._on_cores(job, function, cut(chosen, {}, job, self._cores))
        results = chain.from_iterable(map(self._results, outcomes))
        return _ending(outcomes, self.unless_all_bad(results))

    def _ordered(self, encode: Callable[[Sample], bytes]) -> Iterator[bytes]:
        assert self.order is not None
        encoded = partial(ranked, encode, self.order, self.seed)
        outcomes = self._on_cores(self._job, encoded, self._parts(self._job))
        return in_order(self._account(self._job, outcomes, None), self._limit)

    def _rows_by_key(self) -> tuple[RowStore, dict[str, int]]:
        if self._table is None:
            rows, places = RowStore(), dict[str, int]()
            for sample in self.samples():
                places[sample.key] = _AMBIGUOUS if sample.key in places else len(rows)
                rows.append(shelved(sample))
            self._table = rows, places
        return self._table

    @property
    def _cores(self) -> int | None:
        return self.jobs if self.executor is None else None

    def _reads_pipe(self) -> bool:
        return any(map(detect.is_pipe, self.sources))

    def _groups(self) -> Iterator[Iterator[Found]]:
        """A folder is a group of its own. Files in a row are one, as if a glob had named them."""
        for source in filter(detect.is_pipe, self.sources):
            if source in self._pipes_read:
                raise UsageError("a pipe can be read only once", path=source)
            self._pipes_read.add(source)
        readers, classes = detect.read_sources(self.sources, self.settings), Classes()
        for _, group in groupby(zip(self.sources, readers, strict=True), _own_group):
            found: Iterator[Found] = chain.from_iterable([reader for _, reader in group])
            if len(self.sources) > 1:
                found = classes.numbered(found)
            yield map(self.settings.check_input, found) if self.settings.output else found

    def _listing(self) -> Iterator[Found]:
        return chain.from_iterable(self._groups())

    def _sources(self) -> Iterator[tuple[dict[str, int], Iterator[Found]]]:
        self.notes, self.problems, self.left_out = Notes(), [], 0
        storage.forget()
        self._passes += 1
        self._check_split_names()
        axes = self.time_axes
        for found in self._groups():  # Each may have features of its own kind.
            if self._job.time_axis is None:
                told, found = time_axes_of(found, axes, self.needs_time_axis)
                axes = axes | told
            yield axes, found

    def _check_split_names(self) -> None:
        """Before any sample is given, where the source allows. The end of a pass checks again."""
        selection, splits = self._job.selection, set[str | None]()
        for split in self.listed_splits() if selection.names_splits else ():
            if split not in splits:
                splits.add(split)
                if not selection.unknown_split(splits):
                    return
        if splits and (mistake := selection.unknown_split(splits)):
            raise mistake

    def _parts(self, job: Job) -> Iterator[Part]:
        for axes, found in self._sources():
            yield from cut(found, axes, job, self._cores)

    def _here(self, job: Job) -> Iterator[Outcome[Sample]]:
        for axes, found in self._sources():
            outcome = Outcome[Sample]()
            outcome.outputs = job.apply(same, job.items(found), axes, outcome)
            yield outcome

    def _on_cores(
        self, job: Job, function: Callable[[Sample], R], parts: Iterable[Part]
    ) -> Generator[Outcome[R], None, None]:
        run = partial(job.run, function)
        first = list(islice(parts := iter(parts), 1))
        # Sending a pipe's bytes to a worker costs more than measuring them here.
        is_piped = bool(first) and first[0].is_piped
        if is_piped and self.executor is not None:
            remedy = "give the shards by path or URL"
            raise UsageError("a cluster's workers cannot read a piped tar", remedy=remedy)
        jobs = 1 if is_piped and not job.content else self.jobs
        seconds, parts = attrgetter("seconds"), chain(first, parts)
        for outcome in workers.ordered_map(run, parts, jobs, seconds, self.executor, Part.files):
            if self.progress is not None:
                self.progress(outcome.met)
            yield outcome

    def _not_one(self, key: str, is_missing: bool) -> ShardtoolError:
        error = MissingKeyError("no such key") if is_missing else DataError("the key is used twice")
        return error.at(path=", ".join(self.sources), key=key)


def opened(source: Source | Iterable[Source] | Dataset, options: dict[str, Any]) -> Dataset:
    """For functions that take either a dataset, or the arguments to open one."""
    if not isinstance(source, Dataset):
        return Dataset(source, **options)
    if options:
        raise UsageError(f"give {', '.join(options)} to shardtool.open, as the source is open")
    return source


def _recorded(given: dict[str, Any], selection: Selection) -> dict[str, Any]:
    defaults = Dataset.__init__.__kwdefaults__ or {}
    given |= selection.described() | {
        "root": given["root"] and storage.absolute(str(given["root"]))
    }
    names = (name for name in defaults if name not in ("jobs", "executor"))
    return {name: given[name] for name in names if given[name] not in (defaults[name], None)}


def _ending(work: Generator[Any, None, None], results: Iterator[R]) -> Iterator[R]:
    """An error's traceback would keep the work alive, and its workers writing."""
    with closing(work):
        yield from results


def _own_group(named: tuple[str, object]) -> str | None:
    source = named[0]
    return source if storage.is_folder(storage.absolute(source)) else None


def _several(names: Any) -> Any:
    return [names] if isinstance(names, str | os.PathLike) else names
