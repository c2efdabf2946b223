"""The samples that a run will store, in order, before they are dealt to shards."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from ..dataset import Dataset
from ..errors import DataError, UsageError
from ..notes import Note
from ..sample import Sample
from . import metadata, splits
from .layouts import LAYOUTS
from .options import PackOptions
from .plan import is_name
from .recipe import AUDIO, Recipe, is_named

Reject = Callable[[DataError], None]

_KEY_IN_PATH = "/\0."


def intake(
    dataset: Dataset, samples: Iterator[Sample], options: PackOptions, taken: dict[str, str]
) -> Iterator[Sample]:
    """`taken` maps the keys that are used already to where they are."""

    def note(item: Note) -> None:
        dataset.notes.add(item)

    if shares := options.shares:
        by, seed = options.split_by, dataset.seed
        samples = splits.assign(samples, shares, by, seed, options.resplit, dataset.reject)
    if options.fields:
        wanted = [name for name in options.fields if not (options.fbank and name == "npy")]
        wanted += [AUDIO] * options.drops_audio
        samples = _keep_only(samples, wanted, options.audio, dataset.reject)
    if options.fbank:
        samples = map(partial(_without_npy, note), samples)
    if (layout := LAYOUTS[options.layout]).is_trainers:
        samples = (layout.admit(sample, note) for sample in samples)
    samples = _unique(samples, taken, dataset.reject)
    samples = metadata.uniform(samples, dataset.settings.encoding, note)
    if options.prepares_first:
        recipe = options.recipe(dataset.settings.encoding)
        samples = dataset.map_samples(partial(_prepared, recipe), samples, content=recipe.is_costly)
    return samples


def _keep_only(
    samples: Iterable[Sample], wanted: list[str], audio: str | None, reject: Reject
) -> Iterator[Sample]:
    """A field may be named as it is in the source, or as it will be stored."""
    met: set[str] = set()
    for sample in samples:
        becomes = {sample.roles.text: "txt", sample.audio_field: audio}
        unwanted = []
        for name in sample.fields:
            matches = [kept for kept in wanted if is_named(name, kept) or becomes.get(name) == kept]
            met.update(matches)
            unwanted += [] if matches else [name]
        if len(unwanted) == len(sample.fields):
            reject(sample.locate(DataError(f"it has none of the fields {', '.join(wanted)}")))
        else:
            sample.drop(unwanted)
            yield sample
    if met and (unknown := [name for name in wanted if name not in met]):
        raise UsageError(f"--fields names {unknown[0]}, which no sample has")


def _without_npy(note: Callable[[Note], None], sample: Sample) -> Sample:
    if stored := [name for name in ("npy", "npy.gz") if name in sample.fields]:
        sample.drop(stored)
        note(Note("npy field(s) replaced by the filter banks", sample.key))
    return sample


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


def _prepared(recipe: Recipe, sample: Sample) -> Sample:
    recipe.apply(sample)
    for field in sample.fields.values():
        field.peek()
    sample.forget_reads()
    return sample
