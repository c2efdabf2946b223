"""The samples that a run will store, in order, before they are dealt to shards."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from ..dataset import Dataset
from ..errors import DataError, ShardtoolError, UsageError
from ..frames import KALDI
from ..notes import Note
from ..sample import Sample
from ..sources.labels import Classes
from . import metadata, splits
from .layouts import LAYOUTS
from .options import PackOptions
from .plan import is_name
from .recipe import AUDIO, Recipe, is_named

if TYPE_CHECKING:
    from .appending import ExistingSet

Reject = Callable[[DataError], None]

_KEY_IN_PATH = "/\0."
_EDGE_FRAMES = 3  # Padding the ends of the audio gives up to so many more.


def intake(
    dataset: Dataset, samples: Iterator[Sample], options: PackOptions, old: "ExistingSet | None"
) -> Iterator[Sample]:
    """`old` is the set that they are appended to."""

    def note(item: Note) -> None:
        dataset.notes.add(item)

    if shares := options.shares:
        by, seed = options.split_by, options.split_seed or 0
        samples = splits.assign(samples, shares, by, seed, options.resplit, dataset.reject)
    if options.fbank:
        samples = _ready_for_fbank(samples, options, note)
    if options.fields:
        wanted = [name for name in options.fields if not (options.fbank and name == "npy")]
        wanted += [AUDIO] * options.drops_audio
        samples = _keep_only(samples, wanted, options.audio, dataset.reject, old is None)
    if (layout := LAYOUTS[options.layout]).is_trainers:
        samples = (layout.admit(sample, note) for sample in samples)
    samples = _unique(samples, old.keys if old else {}, dataset.reject)
    samples = metadata.uniform(samples, dataset.settings.encoding, note)
    samples = (old.classes if old else Classes()).numbered(samples)
    if old is not None:
        samples = old.check_splits(samples)
    if options.prepares_first:
        recipe = options.recipe(dataset.settings.encoding)
        prepare = partial(_prepared, recipe, dataset.executor is None)
        samples = _noted(dataset.map_samples(prepare, samples, content=recipe.is_costly), note)
    return samples


def _keep_only(
    samples: Iterable[Sample], wanted: list[str], audio: str | None, reject: Reject, is_typed: bool
) -> Iterator[Sample]:
    """A field may be named as it is in the source, or as it will be stored."""
    met: set[str] = set()
    for sample in samples:
        becomes = {sample.roles.text: "txt", sample.audio_field: audio}
        unwanted = []
        for name in (names := tuple(sample.fields)):
            matches = [w for w in wanted if is_named(name, w, names) or becomes.get(name) == w]
            met.update(matches)
            unwanted += [] if matches else [name]
        if len(unwanted) == len(sample.fields):
            reject(sample.locate(DataError(f"it has none of the fields {', '.join(wanted)}")))
        else:
            sample.drop(unwanted)
            yield sample
    # Names that an append takes from its set are no typing errors.
    if is_typed and met and (unknown := [name for name in wanted if name not in met]):
        raise UsageError(f"--fields names {unknown[0]}, which no sample has")


def _ready_for_fbank(
    samples: Iterable[Sample], options: PackOptions, note: Callable[[Note], None]
) -> Iterator[Sample]:
    """Filter banks of different rates are different features, and they need the name `npy`."""
    rate, first = options.rate, None
    for sample in samples:
        if rate is None and sample.sample_rate is not None:
            first = first or (sample.key, sample.sample_rate)
            if sample.sample_rate != first[1]:
                cause = f"{first[0]} is at {first[1]} Hz and {sample.key} at "
                cause += f"{sample.sample_rate} Hz, so their filter banks would not be alike"
                raise ShardtoolError(cause, remedy="give the rate that you train at with --rate")
        for name in {"npy", "npy.gz"}.intersection(sample.fields):
            _make_room(sample, name, options, note)
        yield sample


def _make_room(
    sample: Sample, name: str, options: PackOptions, note: Callable[[Note], None]
) -> None:
    if options.stored_npy not in (None, "drop"):
        new_name = f"{options.stored_npy}{name.removeprefix('npy')}"
        if new_name in sample.fields:
            raise UsageError(f"--stored-npy names {new_name}, which is taken", key=sample.key)
        sample.fields[new_name] = sample.fields.pop(name)
        return
    if options.stored_npy is None and (not options.fields or "npy" in options.fields):
        frames = KALDI.count(sample.num_samples or 0, sample.sample_rate or 1)
        if name != sample.features_field or abs((sample.num_frames or 0) - frames) > _EDGE_FRAMES:
            raise UsageError(
                f"--fbank would replace a stored {name} that is no filter bank of its audio",
                key=sample.key,
                remedy="keep it with --stored-npy NAME.npy, or give --stored-npy drop",
            )
        note(Note("stored filter bank(s) replaced by new ones", sample.key, matters=True))
    sample.drop([name])


def _unique(samples: Iterable[Sample], taken: dict[str, str], reject: Reject) -> Iterator[Sample]:
    """Refuse a key that is taken, and a split that no shard can be named after."""
    splits: set[str | None] = {None}
    patterns: dict[str, str] = {}  # Paths without their keys are few, so they cost no memory.
    for sample in samples:
        if sample.split not in splits:
            if not is_name(sample.split or ""):
                cause = f"the split {sample.split!r} cannot be part of a file name"
                reject(sample.locate(DataError(cause, remedy="use letters, digits, - and _")))
                continue
            splits.add(sample.split)
        if sample.key in taken:
            first = taken[sample.key].replace(_KEY_IN_PATH, f"/{sample.key}.")
            cause = f"the key is already used by {first}"
            reject(sample.locate(DataError(cause, remedy="rename one, or leave it out")))
            continue
        main = sample.main_field
        origin = (main and main.path) or "an earlier sample"
        pattern = origin.replace(f"/{sample.key}.", _KEY_IN_PATH)
        taken[sample.key] = patterns.setdefault(pattern, pattern)
        yield sample


def _prepared(recipe: Recipe, spills: bool, sample: Sample) -> tuple[Sample, list[Note]]:
    notes = recipe.apply(sample, spills)
    for field in sample.fields.values():
        field.peek()
    sample.forget_reads()
    return sample, notes


def _noted(
    prepared: Iterable[tuple[Sample, list[Note]]], note: Callable[[Note], None]
) -> Iterator[Sample]:
    for sample, notes in prepared:
        for each in notes:
            note(each)
        yield sample
