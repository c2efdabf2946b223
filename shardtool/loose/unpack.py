"""The way in, and the plain layout."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

from .. import storage
from ..ahead import ahead, all_bytes
from ..dataset import Dataset, Source, opened
from ..errors import DataError, UsageError
from ..notes import Note
from ..sample import Sample
from ..sources.splits import split_of
from ..workers import thread_map
from .files import Output, field_file

LAYOUTS = ("plain", "audiofolder", "ctc")

_UPLOADS = 32
_SPLITS_LOST = "the paths do not tell the splits; --layout audiofolder keeps them"


def unpack(
    source: Source | Iterable[Source] | Dataset,
    out: Source,
    *,
    layout: str = "plain",
    **options: Any,
) -> int:
    """Write the samples below `out`, and return their number.

    The plain layout has each field as `KEY.FIELD`; "audiofolder" is Hugging Face's, and "ctc" the
    TIMIT loader's. Nothing is written outside `out`, or over a file. `options` are `Dataset`'s.
    """
    if layout not in LAYOUTS:
        raise UsageError(f"unknown layout {layout!r}", remedy=f"use {', '.join(LAYOUTS)}")
    dataset = opened(source, options)
    folder = storage.real(os.fspath(out))
    dataset.avoid(folder)
    if layout == "plain":
        write = partial(_write_plain, Output(folder))
        if storage.is_url(folder):
            lost = Counter(dataset.unless_all_bad(_on_threads(dataset, write)))
        else:
            lost = Counter(dataset.map(write, probed=False))
        if lost[True]:
            dataset.notes.add(Note(_SPLITS_LOST))
        return lost.total()
    # Tables from an earlier run could not be extended, and loaders would miss the new samples.
    if not storage.is_vacant(folder):
        cause = f"the {layout} layout needs a new or empty folder"
        raise UsageError(cause, path=os.fspath(out), remedy="choose another")
    count: int = import_module(f".{layout}", __package__).write(dataset, Output(folder))
    return count


def _on_threads(dataset: Dataset, write: Callable[[Sample], bool]) -> Iterator[bool]:
    """Small uploads wait for the network, and not for a core."""

    def attempt(sample: Sample) -> bool | DataError:
        try:
            return write(sample)
        except DataError as error:
            return sample.locate(error)

    samples = ahead(dataset.samples(probed=False), all_bytes)
    for outcome in thread_map(attempt, samples, _UPLOADS):
        if dataset.progress is not None:
            dataset.progress(1)
        if isinstance(outcome, DataError):
            dataset.reject(outcome)
        else:
            yield outcome


def _write_plain(output: Output, sample: Sample) -> bool:
    """Returns whether the sample loses its split."""
    fields = (field_file(sample, name) for name in sample.fields)
    output.write_together((f"{sample.key}.{name}", chunks) for name, chunks in fields)
    return sample.split not in (None, split_of(sample.key.rpartition("/")[0]))
