"""Any source as a stream of samples: the one way in for every command."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Final, Self, get_args

import msgspec

from . import storage
from .base.errors import DataError, MissingKeyError, ShardtoolError, UsageError, whole_number
from .base.frames import KALDI, Framing
from .base.report import Notes, Report, Seen
from .base.tasks import R
from .base.text import codec_of
from .core.rows import RowFile
from .core.sample import Sample, from_json, to_json, to_row
from .engine import run as engine
from .engine.chunk import Needs, Place, Stage
from .engine.workers import Workers, job_count
from .sets.shard import Shard
from .sources import detect
from .sources.settings import Found, Settings, Times
from .stages.apply import Apply
from .stages.order import Order, Rank, Sort
from .stages.probe import ChooseChannel, MendCutWavs, Probe, SetTimeAxis
from .stages.select import ChooseKeys, Limit, Selection, TellSplits, Where, split_names

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .decode import Decoder

Source = str | os.PathLike[str]
Sources = Source | Iterable[Source] | Iterable[Sample | Mapping[str, Any]]

_AMBIGUOUS = -1
_OBJECTS = "<samples from Python>"


class _Memory(msgspec.Struct):
    """All that using a dataset changes. No pass depends on what another has left here."""

    latest: Report
    running: int = 0
    """How many passes have begun and not ended."""
    pipes_read: set[str] = set()
    table: tuple[RowFile, dict[str, int]] | None = None


class Dataset:
    """The samples of folders, shards, globs, brace patterns, manifests, `-`, or of an iterable.

    It only describes what to read. Iterate over it, take its `len`, or look a sample up by key.
    Each option is the command-line option of the same name; `kind` is `--from`. An `executor`
    takes the place of this machine's cores, for up to `jobs` tasks at once.
    """

    def __init__(
        self,
        *sources: Sources,
        kind: str | None = None,
        encoding: str | None = None,
        root: Source | None = None,
        audio_column: str | None = None,
        text_column: str | None = None,
        speaker_column: str | None = None,
        key_column: str | None = None,
        times: Times | None = None,
        config: str | None = None,
        pair: str | Iterable[str] = (),
        prefix: str | Iterable[str] = (),
        path_pattern: str | None = None,
        no_text: bool = False,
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
        join: Source | Iterable[Source] = (),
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
        for name, known in (("kind", detect.KINDS), ("times", get_args(Times))):
            if given[name] not in (None, *known):
                raise UsageError(
                    f"unknown {name} {given[name]!r}", remedy=f"use {', '.join(known)}"
                )
        if time_axis not in (None, 0, 1) or (limit is not None and limit < 0):
            raise UsageError("the time axis must be 0 or 1, and the limit at least 0")
        if encoding is not None:
            codec_of(encoding)
        if channel is not None:
            given["channel"] = whole_number("the channel", channel, 0, 1023)
        paths, objects = _paths_or_objects(sources)
        self.sources: Final = paths
        self._objects: Final = objects
        given["root"] = storage.absolute(os.fspath(root)) if root else None
        given["needs_whole_pipe"] = skip_bad
        given["pair"] = tuple(word.lower() for word in _words(pair))
        given["prefix"] = _prefixes(_words(prefix), len(paths))
        settings = Settings(**{n: given[n] for n in given if hasattr(Settings, n)})
        tables = list(map(os.fspath, _several(join)))
        given |= {
            "texts": len(texts or ()) or None,
            "join": [*map(storage.absolute, tables)] or None,
        }
        additions, settings = _additions(settings, texts, tables, waits=bool(limit))
        self.settings: Final = settings
        self._additions: Final = additions
        """The stages that add to the samples, before any is chosen."""
        self.selection: Final = Selection(_several(where), _several(keys), _several(exclude))
        self.workers: Final = Workers(job_count(jobs, executor), executor)
        self.order: Final[Order | None] = (
            "shuffle" if shuffle else "descending" if descending else "sort" if sort else None
        )
        self.seed: Final = seed
        self.skip_bad: Final = skip_bad
        self.options: Final = _recorded(given | self.selection.described())
        """Those that decide the samples and are not at their defaults, fit for JSON."""
        self.may_merge_splits: Final = all_splits or self.selection.names_splits
        self._framing: Final = Framing(frame_length, frame_shift)
        self._memory: Final = _Memory(Report(skip_bad))

    def replace(self, **attributes: Any) -> Self:
        """A copy, whose passes count as this dataset's."""
        vars(other := copy(self)).update(attributes)
        return other

    def with_settings(self, **changes: Any) -> Self:
        return self.replace(settings=msgspec.structs.replace(self.settings, **changes))

    @property
    def notes(self) -> Notes:
        """What the latest pass has to tell, such as which files it ignored."""
        return self._memory.latest.notes

    @property
    def problems(self) -> list[DataError]:
        """What the latest pass skipped under `skip_bad`."""
        return self._memory.latest.problems

    def new_report(self) -> Report:
        """For a pass, or for several that make up one job."""
        self._memory.latest = Report(self.skip_bad)
        return self._memory.latest

    def __iter__(self) -> Iterator[Sample]:
        """Samples with their lengths, text and metadata. Their bytes are read on demand."""
        table = self._memory.table  # Only now, as `list` asks for the length after the iterator.
        yield from map(from_json, table[0]) if table else self.run()

    def __len__(self) -> int:
        if self._memory.table or self.selection.is_partial or not (shards := self.indexed()):
            return len(self._table()[0])
        count = sum(shard.entry.nsamples for shard in shards if shard.entry)
        return min(count, self.options.get("limit") or count) or len(self._table()[0])

    def __contains__(self, key: object) -> bool:
        return key in self._table()[1]

    def __getitem__(self, key: str) -> Sample:
        """The first look-up reads every row; each later one costs no more than a `dict`'s."""
        rows, places = self._table()
        if key not in places or places[key] == _AMBIGUOUS:
            raise self._not_one(key, is_missing=key not in places)
        return from_json(rows[places[key]])

    def find(self, key: str, report: Report | None = None) -> Sample:
        """One look-up, perhaps without lengths and text. With an index it parses a single row."""
        is_plain = not (self.options.get("limit") or self.selection.is_partial or self._additions)
        if self._memory.table or not is_plain:
            return self[key]
        one = self.replace(selection=Selection(keys=[key]), order=None)
        samples = one._start([], report or Report(self.skip_bad), probed=False)
        found: list[Sample] = [sample for sample in samples if sample.key == key]
        if len(found) != 1:
            raise self._not_one(key, is_missing=not found)
        return found[0]

    def decode(self, decoder: "Decoder | None" = None) -> Iterator[dict[str, Any]]:
        """Each sample as a dict of decoded fields, with the key under `__key__`."""
        from .decode import Decoder

        decode = partial(Sample.decode, decoder=decoder or Decoder(encoding=self.settings.encoding))
        stages = [Apply(decode, place=Place.COORDINATOR)]
        if self._memory.table and self.pipes():
            return engine.run(iter(self), stages, self.workers, self._memory.latest)
        return self.run(stages)

    def map(
        self, function: Callable[[Sample], R], *, content: bool = True, **options: Any
    ) -> Iterator[R]:
        """`function` of each sample, in order, computed on every core. It must be picklable.

        `content` says whether it reads the samples' bytes, and `options` are those of `run`.
        A DataError that it raises makes the sample a bad one.
        """
        return self.run([Apply(function, Needs.CONTENT if content else Needs.ROWS)], **options)

    def rows(self, report: Report | None = None) -> Iterator[bytes]:
        """The manifest, a JSON object at a time."""
        if self.order is None:
            return self.map(to_row, content=False, report=report)
        return self._checked(report or self.new_report(), [], as_rows=True)

    def run(
        self,
        stages: Sequence[Stage] = (),
        report: Report | None = None,
        *,
        probed: bool = True,
        rescan: bool = False,
        unmixed: bool = False,
    ) -> Generator[Any, None, None]:
        """One pass: the chosen samples through `stages`.

        Unless `probed`, they may lack their lengths and text. `rescan` has each shard compared
        with its index. `unmixed` is for a job that makes one result of all samples, into which
        held-out data is merged only on request.
        """
        report = report or self.new_report()
        if unmixed and not self.may_merge_splits:
            stages = [TellSplits(), *stages]
            report.on_seen = self._refuse_mixed
            if self.options.get("limit"):  # The pass may end within the first.
                report.seen.chosen_splits.update(self._listed_splits())
        return self._checked(report, stages, probed=probed, rescan=rescan)

    def unopened(self) -> Iterator[Found]:
        """What the source holds, with its shards still closed. Nothing, if that is a pipe."""
        return iter(()) if self.pipes() else self._read(self.settings, finds_axes=False)

    def indexed(self) -> list[Shard]:
        """The shards, if the source is nothing else and their index is true."""
        if self._additions:
            return []
        storage.forget()
        shards = []
        for item in self.unopened():
            if not (isinstance(item, Shard) and item.is_as_indexed()):
                return []
            shards.append(item)
        return shards

    def pipes(self) -> list[str]:
        """The sources that can be read only once."""
        if self._objects is not None:
            return self.sources * isinstance(self._objects, Iterator)
        return list(filter(detect.is_pipe, self.sources))

    def _start(
        self,
        stages: Sequence[Stage],
        report: Report,
        probed: bool = True,
        rescan: bool = False,
        as_rows: bool = False,
    ) -> Generator[Any, None, None]:
        options, selection, limit = self.options, self.selection, self.options.get("limit") or None
        own: list[Stage] = [*self._additions, ChooseKeys(selection)]
        if "time_axis" in options:
            own.append(SetTimeAxis(options["time_axis"]))
        if "allow_cut_wav" in options:
            own.append(MendCutWavs())
        if probed or selection.conditions or self.order or "channel" in options:
            recounts = self._framing != KALDI or "time_axis" in options
            own.append(Probe(self.settings.encoding, self._framing, recounts))
        if "channel" in options:
            own.append(ChooseChannel(options["channel"]))
        if selection.conditions:
            own.append(Where(selection))
        if self.order:
            own += (
                Rank(self.order, self.seed, to_row if as_rows else to_json),
                Sort(limit, not as_rows),
            )
        elif limit:
            own.append(Limit(limit, selection, rescan))
        for pipe in self.pipes():
            if pipe in self._memory.pipes_read:
                raise UsageError("a pipe or an iterator can be read only once", path=pipe)
            self._memory.pipes_read.add(pipe)
        storage.forget()
        self._check_split_names()
        few_keys = None if self._additions or self.settings.prefix else selection.few_keys
        settings = msgspec.structs.replace(self.settings, few_keys=few_keys)
        source = self._read(settings, finds_axes="time_axis" not in options)
        opening = engine.OpenShards(rescan, report.skip_bad, marks=limit is not None)
        return engine.run(source, [*own, *stages], self.workers, report, opening)

    def _checked(
        self, report: Report, stages: Sequence[Stage], **how: bool
    ) -> Generator[Any, None, None]:
        """The results of a pass, and afterwards the checks that only a whole pass allows."""
        results = self._start(stages, report, **how)
        self._memory.running += 1
        try:
            first = list(islice(results, 1))
            yield from first
            yield from results
        finally:
            self._memory.running -= 1
            results.close()
        seen = report.seen
        if not seen.samples and self.selection.few_keys is None:
            reasons = [*map(str, report.problems[:1]), *report.notes]
            cause = f"no samples found ({'; '.join(reasons)})" if reasons else "no samples found"
            raise DataError(cause, path=", ".join(self.sources))
        if not first:
            report.refuse_all_bad()
        if mistake := self.selection.mistake(seen):
            raise mistake
        if not seen.is_cut_short:
            if "time_axis" in self.options and first and not seen.arrays:
                raise UsageError("--time-axis needs stored arrays, and no sample has one")
            report.notes.add(*self.selection.unmatched(seen))

    def _read(self, settings: Settings, finds_axes: bool) -> Iterator[Found]:
        return detect.read(self.sources, self._objects, settings, finds_axes)

    def _listed_splits(self) -> Iterator[str | None]:
        for item in () if self._additions else self.unopened():  # Those may give other splits.
            if isinstance(item, Shard):
                yield (item.entry and item.entry.split) or item.split
            elif isinstance(item, Sample):
                yield item.split

    def _refuse_mixed(self, seen: Seen) -> None:
        if len(seen.chosen_splits) > 1:
            splits = seen.chosen_splits.union(self._listed_splits())
            example = min(filter(None, splits), key=lambda name: ("train" not in name, name))
            raise UsageError(
                f"the source has several splits: {split_names(splits)}",
                remedy=f"choose with --where split={example}, or merge them with --all-splits "
                f'(in Python, where="split={example}" or all_splits=True)',
            )

    def _check_split_names(self) -> None:
        """Before any sample is given, where the source allows. The end of a pass checks again."""
        splits = set[str | None]()
        for split in self._listed_splits() if self.selection.names_splits else ():
            if split not in splits:
                splits.add(split)
                if not self.selection.unknown_split(splits):
                    return
        if splits and (mistake := self.selection.unknown_split(splits)):
            raise mistake

    def _table(self) -> tuple[RowFile, dict[str, int]]:
        if self._memory.table is None:
            rows, places = RowFile(), dict[str, int]()
            report = Report(self.skip_bad) if self._memory.running else self.new_report()
            for place, sample in enumerate(self.run(report=report)):
                places[sample.key] = _AMBIGUOUS if sample.key in places else place
                rows.append(to_json(sample))
            self._memory.table = rows, places
        return self._memory.table

    def _not_one(self, key: str, is_missing: bool) -> ShardtoolError:
        error = MissingKeyError("no such key") if is_missing else DataError("the key is used twice")
        return error.at(path=", ".join(self.sources), key=key)


def opened(source: Sources | Dataset, options: dict[str, Any]) -> Dataset:
    """For functions that take either a dataset, or the arguments to open one."""
    if not isinstance(source, Dataset):
        return Dataset(source, **options)
    if options:
        raise UsageError(f"give {', '.join(options)} to shardtool.open, as the source is open")
    return source


def _paths_or_objects(sources: tuple[Any, ...]) -> tuple[list[str], Iterable[Any] | None]:
    lists = [[each] if isinstance(each, Sample | Mapping) else _several(each) for each in sources]
    given = lists[0] if len(lists) == 1 else chain.from_iterable(lists)
    first = list(islice(rest := iter(given), 1))
    if not first:
        raise UsageError("no source was given, or an empty one")
    if not isinstance(first[0], str | os.PathLike):
        return [_OBJECTS], chain(first, rest) if isinstance(given, Iterator) else given
    paths: list[Any] = [*first, *rest]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError("the sources must be all paths, or all samples")
    return list(map(os.fspath, paths)), None


def _additions(
    settings: Settings, texts: Mapping[str, str] | None, tables: list[str], waits: bool
) -> tuple[list[Stage], Settings]:
    """The stages for what options add to samples, and the settings that are left for the source."""
    stages: list[Stage] = []
    if settings.no_text and (texts or settings.text_column):
        raise UsageError("--no-text excludes --texts and --text-column")
    if pattern := settings.path_pattern:
        from .stages.path_pattern import MatchPath, NumberLabels, compiled

        names = compiled(pattern).groupindex
        stages += [MatchPath(pattern, settings.encoding), *[NumberLabels()] * ("label" in names)]
        settings = msgspec.structs.replace(settings, is_given_text="text" in names)
    if tables or texts or settings.no_text:
        from .sources.joined import Joined
        from .stages.join import DropText, Join

        for joined in [Joined(table, settings) for table in tables]:
            stages.append(Join(joined.rows, joined.path, settings.encoding, waits))
            settings = joined.left_of(settings)
        if texts:
            stages.append(Join(dict(texts), None, settings.encoding, waits))
            settings = msgspec.structs.replace(settings, is_given_text=True)
        stages += [DropText()] * settings.no_text
    return stages, settings


def _words(given: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(word.strip() for each in _several(given) for word in each.split(","))


def _prefixes(given: tuple[str, ...], sources: int) -> tuple[str, ...]:
    if not all(prefix.strip("/") for prefix in given):
        raise UsageError("a prefix is empty")
    if len(given) not in (0, 1, sources):
        cause = f"there are {len(given)} prefixes for {sources} sources"
        raise UsageError(cause, remedy="give one for each, or '{name}' for their own names")
    return given


def _recorded(given: dict[str, Any]) -> dict[str, Any]:
    defaults = Dataset.__init__.__kwdefaults__ or {}
    names = (name for name in defaults if name not in ("jobs", "executor"))
    return {name: given[name] for name in names if given[name] not in (defaults[name], None)}


def _several(names: Any) -> Any:
    return [names] if isinstance(names, str | os.PathLike) else names
