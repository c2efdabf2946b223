"""The tree of the TIMIT CTC loader: `inputs/SPLIT/NAME.npy` and `labels/SPLIT/TYPE/NAME.npy`."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...base.errors import DataError, ShardtoolError
from ...base.report import Note
from ...core.features import Features, Kind, mixed_kinds
from ...core.sample import Sample
from ..frames import pickled
from .files import File, Output, field_file
from .unpack import Spooled

CHARACTER = "character"
LABEL_TYPES = ("phone39", "phone48", "phone61", CHARACTER, "character_capital_divide")
"""A sample's `TYPE.npy` field is that kind of labels."""

_FEATURES = Features()
_UNLABELLED = "sample(s) without a transcript, so without labels"

check = _FEATURES.kind


def write(samples: Spooled, output: Output) -> int:
    splits = {sample.split for sample in samples}
    if None in splits and len(splits) > 1:
        raise ShardtoolError(
            "only some samples have a split, and the others would go to train",
            remedy="leave them out with --where, or give them a `split` in a manifest",
        )
    alphabet = _alphabet(samples)
    frames = defaultdict[str, dict[str, int]](dict)
    for split, name, count in samples.map(partial(_write_sample, output, alphabet)):
        frames[split][name] = count
    files: list[File] = [
        (f"inputs/{split}/frame_num.pickle", [pickled(counts)]) for split, counts in frames.items()
    ]
    if alphabet:
        lines = (f"{letter.replace(' ', '<space>')} {id}\n" for letter, id in alphabet.items())
        files.append((f"labels/{CHARACTER}.txt", map(str.encode, lines)))
    output.write_together(files)
    return sum(map(len, frames.values()))


def _alphabet(samples: Spooled) -> dict[str, int]:
    """Refuse what would not make one set, and number the characters of the transcripts."""
    letters: set[str] = set()
    keys: dict[tuple[str, str], str] = {}
    first: tuple[str, Kind] | None = None
    has_own_labels = needs_labels = False
    for sample in samples:
        kind, place = _FEATURES.kind(sample), _place(sample)
        first = first or (sample.key, kind)
        if kind != first[1]:
            remedy = "select one kind, or make them alike with `pack --rate` or `pack --fbank`"
            raise mixed_kinds(first, (sample.key, kind), remedy)
        if place in keys:
            cause = f"{keys[place]} and {sample.key} would both be named {place[1]}"
            raise DataError(cause, remedy="edit a key in a manifest, or leave one out")
        keys[place] = sample.key
        letters.update(_text(sample))
        labels = _label_fields(sample)
        has_own_labels |= CHARACTER in labels
        needs_labels |= CHARACTER not in labels and sample.text is not None
        if sample.text is None and not labels:
            samples.report.notes.add(Note(_UNLABELLED, sample.key, matters=True))
    if has_own_labels and needs_labels:
        cause = "only some samples store character labels, and their alphabet is unknown"
        raise DataError(cause, remedy="unpack the two kinds apart")
    return {} if has_own_labels else {letter: id for id, letter in enumerate(sorted(letters))}


def _place(sample: Sample) -> tuple[str, str]:
    """The split and the name, both flat. The loader cuts a name at its first dot."""
    split, name = (re.sub(r"[/.]", "_", part) for part in (sample.split or "train", sample.key))
    return split, name


def _text(sample: Sample) -> str:
    return " ".join((sample.text or "").split())


def _label_fields(sample: Sample) -> dict[str, str]:
    names = {name.removesuffix(".gz").removesuffix(".npy"): name for name in sample.roles.arrays}
    return {kind: name for kind, name in names.items() if kind in LABEL_TYPES}


def _write_sample(output: Output, alphabet: dict[str, int], sample: Sample) -> tuple[str, str, int]:
    split, name = _place(sample)
    blocks = list(_FEATURES.blocks(sample))
    if not blocks:
        raise DataError("the sample is too short for one frame", remedy="use --where num_frames>0")
    inputs = np.ascontiguousarray(np.concatenate(blocks))

    def files() -> Iterator[File]:
        yield f"inputs/{split}/{name}.npy", [_npy(inputs)]
        for kind, field in _label_fields(sample).items():
            yield f"labels/{split}/{kind}/{name}.npy", field_file(sample, field, expand=True)[1]
        if alphabet and sample.text is not None:
            text = _text(sample)
            ids = np.array([alphabet[letter] for letter in text], np.int32)
            labels = np.array(text) if split == "test" else ids
            yield f"labels/{split}/{CHARACTER}/{name}.npy", [_npy(labels)]

    output.write_together(files())
    return split, name, len(inputs)


def _npy(array: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
