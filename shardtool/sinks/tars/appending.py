"""What the samples that join a set must have in common with it."""

from collections.abc import Iterable, Iterator
from typing import Any, get_args

import msgspec

from ... import storage
from ...base.errors import UsageError
from ...base.report import Note
from ...core.keys import KeyPlaces
from ...core.meta import as_text
from ...core.sample import Sample
from ...dataset import Dataset
from ...sets.commit import MisfitError
from ...sets.index import Run, SetIndex, ShardEntry, option_as_typed
from ...sources.labels import Classes
from ...sources.splits import split_named_by, split_of
from ...stages.order import Order
from ...stages.select import column, split_names
from .options import MEL_OPTIONS, PackOptions

_SPLITTING = ("split", "split_by", "split_seed")
_FEATURES = ("fbank", "mel", *MEL_OPTIONS)
_LEVELLING = ("loudness", "trim")
_CONVERTING = ("rate", "mono", "audio", "bits", *_LEVELLING)
_BINDING = (*_SPLITTING, *_FEATURES, *_CONVERTING, "fields", "gzip_fields")
"""What a set was made with holds for all of it."""
_SIZING = ("max_count", "max_size")
_INHERITED = (*_BINDING, "name", "gzip", "require")

_Form = dict[str, Any]
"""What a loader expects of every sample."""


def inherit(options: PackOptions, dataset: Dataset, runs: list[Run]) -> tuple[PackOptions, Dataset]:
    """Add the options of the runs that made the set, and refuse those that contradict them."""
    packs = [run.options for run in runs if run.command == "pack"]
    if not packs:
        return options, dataset
    given, made = options.given(), dict(packs[-1])
    if _is_split_by_hash(runs):
        made = {"split_by": None, "split_seed": 0} | made
    else:  # Shares that placed one source's samples are no rule of the set.
        made = {name: value for name, value in made.items() if name not in _SPLITTING}
    if made.keys() & _FEATURES:  # Features of other kinds may have the same shape.
        made = dict.fromkeys(_FEATURES) | made
    made = dict.fromkeys(_LEVELLING) | made  # No row would show that only some had these.
    for name in _BINDING:
        if name in made and given.get(name, made[name]) != made[name]:
            option = f"--{name.replace('_', '-')}"
            how = f"with {option_as_typed(name, made[name])}" if made[name] else f"without {option}"
            raise UsageError(f"the set was made {how}", remedy=f"--append needs no {option}")
    if not dataset.order and (order := next((o for o in get_args(Order) if o in made), None)):
        dataset = dataset.replace(order=order, options=dataset.options | {order: True})
    is_sized = not given.keys().isdisjoint({*_SIZING, "shards"})
    names = _INHERITED if is_sized else (*_INHERITED, *_SIZING)
    return PackOptions(**{name: made[name] for name in names if made.get(name)} | given), dataset


def _is_split_by_hash(runs: list[Run]) -> bool:
    """Whether the set is known to have had one rule for its splits from the start."""
    return bool(runs) and "split" in runs[0].options and "append" not in runs[0].options


class ExistingSet:
    """What the rows of the set show, which holds even if it records no options."""

    def __init__(self, folder: str, listing: SetIndex, new: Dataset, options: PackOptions) -> None:
        self.keys = KeyPlaces()
        self.time_axes: dict[str, int] = {}
        self.classes = Classes()
        self._splits = {entry.split for entry in listing.shardlist}
        self._form: _Form = {}
        is_split, self._is_hashed = self._splits != {None}, _is_split_by_hash(listing.runs)
        old_sources = [name for run in listing.runs for name in run.sources]
        old_names = _named_splits(old_sources or [folder])
        new_names = _named_splits(map(storage.real, new.sources))
        self._named_splits = set() if is_split else (old_names | new_names) - {None}
        # Sources with different names bring their own splits.
        is_new = len(new_names) == 1 and new_names != old_names and not options.resplit
        self._held_out = next(filter(_is_held_out, new_names), None) if is_new else None
        """The split that the new source is named after, unless that is one to train on."""
        self._assigns_to_train = not all(map(_is_held_out, options.shares))
        may_leak = is_split and not self._is_hashed
        self._groups = _Groups(options) if may_leak else None
        where = f"the set in {folder}"
        for number, sample in enumerate(Dataset(folder, kind="shards", jobs=1)):
            self._learn(sample, is_first=not number)
            self.keys.add(sample.key, where)

    def _learn(self, sample: Sample, is_first: bool) -> None:
        form = _form_of(sample)
        if is_first:
            self._form = form
            for name, field in sample.fields.items():
                if field.time_axis is not None:
                    self.time_axes[name.removesuffix(".gz")] = field.time_axis
        elif form != self._form:
            self._form = {name: old for name, old in self._form.items() if form.get(name) == old}
        if "cls" in sample.fields:
            self.classes.number(sample)
        if self._groups is not None:
            self._groups.learn(sample)

    def check_splits(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Beside splits, a sample without one would be missed by whoever trains on `train`."""
        for sample in samples:
            if sample.split is None and None not in self._splits:
                example = self._held_out or max(map(str, self._splits))
                raise MisfitError(
                    f"the set has the splits {split_names(self._splits)}, and this sample has none",
                    key=sample.key,
                    remedy=f"give --split, as in --split {example}=100",
                )
            if sample.split is None and len(self._named_splits) > 1:
                raise MisfitError(
                    f"this would merge sources named {split_names(self._named_splits)}",
                    remedy="pack them together, which keeps those as splits",
                )
            if self._held_out and (sample.split is None or self._assigns_to_train):
                raise self._into_train()
            if self._groups is not None:
                self._groups.check(sample)
            yield sample

    def _into_train(self) -> MisfitError:
        apart = "pack it as a set of its own"
        apart = apart if self._is_hashed else f"give --split {self._held_out}=100"
        merge = "add --resplit" if self._assigns_to_train else "pipe its `manifest` into `pack`"
        return MisfitError(
            f"the source is named {self._held_out}, and this would mix it with data to train on",
            remedy=f"{apart}, or to mix them {merge}",
        )

    def check_form(self, rows: list[Sample]) -> None:
        """Of new samples as they are stored."""
        for sample in rows:
            form = _form_of(sample)
            for name, old in self._form.items():
                if form.get(name) != old:
                    raise _misfit(name, old, form.get(name)).at(key=sample.key)

    def new_splits(self, entries: list[ShardEntry]) -> Iterator[Note]:
        for split in sorted({entry.split for entry in entries if entry.split} - self._splits):
            yield Note("split(s) that the set did not have before", split, matters=True)


def _named_splits(sources: Iterable[str]) -> set[str | None]:
    """The splits that sources are named after, as `corpus/train` is."""
    return {split_named_by(name, name.rfind("/") + 1) for name in sources}


def _is_held_out(split: str | None) -> bool:
    return "train" not in (split_of(split or "") or "train")


def _form_of(sample: Sample) -> _Form:
    roles, features = sample.roles, sample.fields.get(sample.features_field or "")
    bins = features and features.shape and features.shape[0 if features.time_axis else 1]
    form = {"sample rate": sample.sample_rate, "number of channels": sample.channels}
    others = sample.fields.keys() - {roles.text, roles.meta, sample.audio_field}
    return {**form, "audio": sample.audio_field, "number of feature bins": bins} | {
        f"field {name}": "present" for name in sorted(others)
    }


def _misfit(name: str, old: Any, new: Any) -> MisfitError:
    remedy = "pack it as a set of its own"
    match name, old:
        case "sample rate", int():
            remedy = f"give --rate {old}"
        case "number of channels", 1:
            remedy = "give --mono or --channel"
        case "audio", "wav" | "flac" | "opus" | "mp3":
            remedy = f"give --audio {old}"
        case "number of feature bins", int():
            remedy = "give the --fbank or --mel that makes such features"
    cause = f"the {name} is {old or 'absent'} throughout the set, but here {new or 'absent'}"
    return MisfitError(cause, remedy=remedy)


class _Column(msgspec.Struct):
    splits: dict[str, str | None] = {}
    """Of each value."""
    grouped: set[str | None] = set()
    """The splits in which some value comes twice."""


class _Groups:
    """The metadata, such as the speaker, whose values each lie in one split. They must go on so."""

    def __init__(self, options: PackOptions) -> None:
        self._split_by = options.split_by
        self._assigns = bool(options.split)
        """Splits that a source brings are its maker's choice, unless they move a known speaker."""
        self._columns: dict[str, _Column] = {}
        self._shared: set[str] = set()
        """The names that have a value in several splits."""
        self._kept: list[str] | None = None

    def learn(self, sample: Sample) -> None:
        others = (sample.meta or ()) if self._assigns else ()
        for name in {"speaker", self._split_by or "speaker", *others} - self._shared:
            value = column(sample, name)
            if isinstance(value, str | int) and (text := as_text(value)):
                found = self._columns.setdefault(name, _Column())
                if text not in found.splits:
                    found.splits[text] = sample.split
                elif found.splits[text] == sample.split:
                    found.grouped.add(sample.split)
                else:
                    self._shared.add(name)
                    del self._columns[name]

    def check(self, sample: Sample) -> None:
        if self._kept is None:  # Values that never repeat lie in one split by chance.
            columns = sorted(self._columns.items(), key=lambda item: item[0] != "speaker")
            self._kept = [n for n, c in columns if len(c.grouped) > 1 or n == self._split_by]
            speakers = self._columns.get("speaker")
            if self._assigns and not self._split_by and speakers and len(speakers.grouped) == 1:
                self._kept.append("speaker")  # The rows cannot show how the set was split.
        for name in self._kept:
            if (text := as_text(column(sample, name))) is None:
                continue
            known = self._columns[name].splits
            split = (known.setdefault if self._assigns else known.get)(text, sample.split)
            if split != sample.split:
                is_shown = len(self._columns[name].grouped) > 1 or self._split_by
                other = (
                    "pack both anew with --resplit" if is_shown else "allow it with --split-by key"
                )
                raise MisfitError(
                    f"the set keeps each {name} in one split, but this would put {text!r} "
                    f"in both {split} and {sample.split}",
                    key=sample.key,
                    remedy=f"give the --split that it was made with, --split-by {name} and its "
                    f"seed as --split-seed, or {other}",
                )
