"""The way in, the plain layout, and the samples as the other layouts are given them."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import msgspec
from xxhash import xxh3_64, xxh3_64_hexdigest

from ... import storage
from ...base.errors import UsageError
from ...base.report import Note
from ...base.tasks import R, advance, telling, thread_map
from ...core.rows import RowFile
from ...core.sample import Sample, from_json, to_json
from ...dataset import Dataset, Source, Sources, opened
from ...engine.chunk import Chunk, Place, Stage, flattened
from ...engine.run import run
from ...sources.splits import as_split, split_of
from ...stages.apply import Apply
from .files import Output, check_unused, field_file, writing, writing_anew

LAYOUTS = ("plain", "audiofolder", "ljspeech", "ctc")

_UPLOADS = 32
_SPLITS_LOST = (
    "each split has its own folder, but their names will not all be read back as these splits; "
    "--layout audiofolder records them"
)


class Spooled:
    """For layouts that must know every sample first. `check` raises for one that is unfit."""

    def __init__(self, dataset: Dataset, check: Callable[[Sample], object]) -> None:
        self._workers, self._rows, self.report = dataset.workers, RowFile(), dataset.new_report()
        with telling(None):  # Progress counts what is written.
            for row in dataset.map(partial(_checked, check), content=False, report=self.report):
                self._rows.append(row)

    def __iter__(self) -> Iterator[Sample]:
        return map(from_json, self._rows)

    def map(self, function: Callable[[Sample], R]) -> Iterator[R]:
        return self.report.unless_all_bad(run(self, [Apply(function)], self._workers, self.report))


def unpack(source: Sources | Dataset, out: Source, *, layout: str = "plain", **options: Any) -> int:
    """Write the samples below `out`, and return their number.

    The plain layout has each field as `KEY.FIELD`; "audiofolder" is Hugging Face's, "ljspeech" is
    for Piper and StyleTTS2, and "ctc" is the TIMIT loader's. Nothing is written outside `out`, or
    over a file, and the same call finishes one that was interrupted. `options` are `Dataset`'s.
    """
    if layout not in LAYOUTS:
        raise UsageError(f"unknown layout {layout!r}", remedy=f"use {', '.join(LAYOUTS)}")
    folder = storage.real(os.fspath(out))
    dataset = opened(source, options).with_settings(avoid=folder, needs_time_axis=layout == "ctc")
    if layout == "plain":
        return _unpack_plain(dataset, folder)
    module = import_module(f".{layout}", __package__)
    check_unused(folder, layout)
    samples = Spooled(dataset, module.check)
    with writing_anew(folder, layout, _digest_of_keys(samples)) as output:
        count: int = module.write(samples, output)
    return count


def _digest_of_keys(samples: Spooled) -> str:
    digest = xxh3_64()
    for sample in samples:
        digest.update(msgspec.json.encode([sample.key, sample.split, list(sample.fields)]))
    return digest.hexdigest()


def _digest_of_choice(dataset: Dataset) -> str:
    """Of all that decides which samples a dataset gives, for when they are not known ahead."""
    sources = [source if source == "-" else storage.real(source) for source in dataset.sources]
    options = sorted(item for item in dataset.options.items() if item[0] != "skip_bad")
    return xxh3_64_hexdigest(ascii([sources, options]).encode())


def _unpack_plain(dataset: Dataset, folder: str) -> int:
    report = dataset.new_report()
    with writing(folder, f"plain-{_digest_of_choice(dataset)}") as output:
        write = partial(_write_plain, output)
        stage = _Upload(write, place=Place.COORDINATOR) if storage.is_url(folder) else Apply(write)
        lost = Counter(dataset.run([stage], report, probed=False))
    if lost[True]:
        report.notes.add(Note(_SPLITS_LOST, matters=True))
    return lost.total()


class _Upload(Apply):
    """Small uploads wait for the network, and not for a core."""

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        singles = (Chunk([item]) for item in flattened(chunks))
        for chunk in thread_map(partial(Stage.apply, self), singles, _UPLOADS):
            advance(sum(type(item) is bool for item in chunk.items))
            yield chunk


def _write_plain(output: Output, sample: Sample) -> bool:
    """Returns whether the paths fail to tell the sample's split."""
    stem, split = sample.key, sample.split
    if split is not None and not (_tells(stem, split) or stem.startswith(f"{split}/")):
        stem = f"{as_split(split) or '_'}/{stem}"  # Or else test would be mixed with train.
    fields = (field_file(sample, name) for name in sample.fields)
    output.write_together((f"{stem}.{name}", chunks) for name, chunks in fields)
    return split is not None and not _tells(stem, split)


def _tells(stem: str, split: str) -> bool:
    return split_of(stem.rpartition("/")[0]) == split.lower()


def _checked(check: Callable[[Sample], object], sample: Sample) -> bytes:
    check(sample)
    return to_json(sample)
