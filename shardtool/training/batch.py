"""Examples padded into arrays."""

from array import array
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from ..base.errors import DataError, UsageError, whole_number
from ..dsp.framing import Floats
from .batching import MOST, Integers
from .example import Example

NO_LABEL = -1
Padding = Callable[[Sequence[Floats]], Floats]


class State(TypedDict):
    """Where to go on. It is the same on every rank."""

    epoch: int
    step: int
    plan: int
    """A hash of the samples and the options, which tells whether the place means the same."""


class Batch(NamedTuple):
    """A named tuple, so that PyTorch's `DataLoader` turns its arrays into tensors."""

    keys: list[str]
    inputs: Floats
    """(count, samples) or (count, frames, width), padded with 0."""
    input_lengths: Integers
    labels: NDArray[np.int32] | None
    """(count, tokens), padded with -1. None unless a step made labels."""
    label_lengths: Integers | None
    texts: list[str | None]
    epoch: int
    ends_epoch: bool
    state: State | None
    """Resumes with the batch after this one. None in a stream."""

    def split(self, parts: int) -> list["Batch"]:
        """Consecutive views for as many devices. Earlier ones take the remainder."""
        each, more = divmod(len(self.keys), whole_number("the number of parts", parts, 1, MOST))
        bounds = accumulate((each + (part < more) for part in range(parts)), initial=0)
        columns: dict[str, Any] = {name: getattr(self, name) for name in _COLUMNS}
        return [
            self._replace(**{n: c[start:stop] for n, c in columns.items() if c is not None})
            for start, stop in pairwise(bounds)
        ]


_COLUMNS = ("keys", "inputs", "input_lengths", "labels", "label_lengths", "texts")


def pad(rows: Sequence[Floats]) -> Floats:
    padded = np.empty(padded_shape(rows), np.float32)
    for out, row in zip(padded, rows, strict=True):
        out[: len(row)] = row
        out[len(row) :] = 0
    return padded


def collate(
    examples: Sequence[Example],
    ends_epoch: bool,
    state: State | None = None,
    padding: Padding = pad,
) -> Batch:
    first = examples[0]
    form = first.inputs.shape[1:], first.labels is None
    for example in examples:
        if (example.inputs.shape[1:], example.labels is None) != form:
            cause = f"it has {_form(example)}, and {first.key} in the same batch {_form(first)}"
            raise DataError(cause, key=example.key)
    inputs = [example.inputs for example in examples]
    labels, label_lengths = (None, None) if first.labels is None else _padded_labels(examples)
    return Batch(
        [example.key for example in examples],
        padding(inputs),
        np.array([len(row) for row in inputs], np.int64),
        labels,
        label_lengths,
        [example.text for example in examples],
        first.epoch,
        ends_epoch,
        state,
    )


def _form(example: Example) -> str:
    labels = "no labels" if example.labels is None else "labels"
    return f"frames of shape {example.inputs.shape[1:]} and {labels}"


def _padded_labels(examples: Sequence[Example]) -> tuple[NDArray[np.int32], Integers]:
    rows = list(map(_labels_of, examples))
    lengths = np.array([len(row) for row in rows], np.int64)
    labels = np.full((len(rows), lengths.max()), NO_LABEL, np.int32)
    for padded, row in zip(labels, rows, strict=True):
        padded[: len(row)] = row
    return labels, lengths


def _labels_of(example: Example) -> "array[int]":
    try:
        return array("i", () if example.labels is None else example.labels)
    except (TypeError, OverflowError):
        raise UsageError(
            "a step made labels that are not 32-bit integers", key=example.key
        ) from None


def padded_shape(rows: Sequence[Floats]) -> tuple[int, ...]:
    return len(rows), max(map(len, rows)), *rows[0].shape[1:]
