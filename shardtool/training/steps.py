"""The steps that come with the loader. Each is called with an example, and returns it."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from math import inf
from typing import Any, TypeVar

import numpy as np

from .. import storage
from ..audio.convert import MAX_RATE, resample
from ..base import limits
from ..base.errors import DataError, ShardtoolError, UsageError, whole_number
from ..base.frames import KALDI, Framing
from ..base.text import decode_text
from ..core.sample import Sample
from ..decode import Decoder
from ..dsp.cmvn import Cmvn
from ..dsp.fbank import fbank
from ..dsp.framing import Floats
from ..dsp.mel import mel_of
from ..dsp.presets import MelSettings
from ..dsp.settings import MAX_BINS
from .batching import MOST, Integers, check_share
from .example import Example, Outline
from .vocab import Vocabulary

Either = TypeVar("Either", Example, Outline)

MAX_CONTEXT = 1000
"""Frames that are stacked or spliced into one."""


class _ByLength:
    by_length = True
    """Its outline depends on nothing else, so a catalog is enough to plan by."""


@dataclass(frozen=True)
class Resample(_ByLength):
    rate: int = 16_000

    def __post_init__(self) -> None:
        whole_number("the sample rate", self.rate, 1, MAX_RATE)

    def __call__(self, example: Example) -> Example:
        if (rate := example.rate or self.rate) != self.rate:
            length = self._length(len(example.inputs), rate)
            wave = np.asarray(resample(example.inputs, rate, self.rate), np.float32)[:length]
            # The resampler rounds half a sample either way, and the plan has to know.
            example.inputs = np.pad(wave, (0, length - len(wave))) if len(wave) < length else wave
            example.rate = self.rate
        return example

    def outline(self, outline: Outline) -> Outline:
        outline.length = self._length(outline.length, _rate_for(self, outline))
        outline.rate = self.rate
        return outline

    def _length(self, length: int, rate: int) -> int:
        return (2 * length * self.rate + rate) // (2 * rate)


@dataclass(frozen=True, kw_only=True)
class Keep:
    """Drops, when planning, what lies outside the limits at this point of the steps.

    The ratio is tokens over frames. `test` is any further condition on an outline.
    """

    min_frames: float = 0
    max_frames: float = inf
    min_tokens: float = 0
    max_tokens: float = inf
    min_ratio: float = 0
    max_ratio: float = inf
    test: Callable[[Outline], bool] | None = None

    @property
    def by_length(self) -> bool:
        return self.test is None

    def __call__(self, example: Example) -> Example:
        return example

    def outline(self, outline: Outline) -> Outline | None:
        frames = outline.frames
        kept = self.min_frames <= frames <= self.max_frames
        if outline.labels is not None:
            tokens = len(outline.labels)
            kept = kept and self.min_tokens <= tokens <= self.max_tokens
            kept = kept and self.min_ratio <= tokens / max(frames, 1) <= self.max_ratio
        elif self.min_tokens or self.min_ratio or min(self.max_tokens, self.max_ratio) < inf:
            raise UsageError(
                "there are no tokens to count", remedy="put Tokenize or StoredLabels before Keep"
            )
        return outline if kept and (self.test is None or self.test(outline)) else None


class Tokenize:
    """Labels from the text, by a symbol table or by any function from text to ids.

    A table may lack the share `max_unknown` of the symbols in all transcripts together: by
    default 1% of characters, or 10% of words.
    """

    def __init__(
        self,
        table: str | os.PathLike[str] | Mapping[str, int] | Callable[[str], Iterable[int]],
        *,
        max_unknown: float | None = None,
    ) -> None:
        if isinstance(table, str | os.PathLike):
            table = Vocabulary.read(table)
        self._encode = Vocabulary(table) if isinstance(table, Mapping) else table
        self.vocabulary = self._encode if isinstance(self._encode, Vocabulary) else None
        if max_unknown is None:
            max_unknown = 0.1 if self.vocabulary is not None and self.vocabulary.words else 0.01
        elif self.vocabulary is None:
            raise UsageError("max_unknown needs a table, as a function does not tell what it lacks")
        self.max_unknown = check_share("max_unknown", max_unknown)

    def __call__(self, example: Either) -> Either:
        if example.text is None:
            raise DataError("the sample has no transcript", remedy="drop it with skip_bad=True")
        example.labels = list(self._encode(example.text))
        return example

    outline = __call__


class StoredLabels:
    """From the field or metadata entry `name`. Integers become the labels; a string, the text."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, example: Either) -> Either:
        sample: Sample = example.sample
        name = self._name
        if name.lower() in sample.fields:
            value = _decoder().decode_field(name.lower(), sample.read(name))
        elif (value := (sample.meta or {}).get(name)) is None:
            known = ", ".join([*sample.fields, *(sample.meta or ())])
            raise DataError(f"no field or metadata is named {name!r}", remedy=f"it has {known}")
        try:
            array = np.atleast_1d(value)
        except ValueError:  # Lists of unequal length.
            array = np.array([None])
        if array.ndim == 1 and (array.dtype.kind in "iu" or not array.size):
            if array.size and not 0 <= array.min() <= array.max() <= MOST:
                raise DataError(f"the labels in {name!r} are not all between 0 and {MOST}")
            example.labels = array.tolist()
        elif array.ndim == 1 and array.dtype.kind in "US":
            parts = (decode_text(s) if isinstance(s, bytes) else s for s in array.tolist())
            example.text = " ".join(parts).strip()
        else:
            raise DataError(f"{name!r} holds neither a vector of integers nor a string")
        return example

    outline = __call__


_decoder = cache(Decoder)


@dataclass(frozen=True)
class Fbank(_ByLength):
    """Kaldi's log-mel filter banks."""

    bins: int = 80
    framing: Framing = KALDI

    def __post_init__(self) -> None:
        whole_number("the number of mel bins", self.bins, 1, MAX_BINS)

    def __call__(self, example: Example) -> Example:
        rate = example.rate or 0
        example.inputs = fbank(example.inputs, rate, bins=self.bins, framing=self.framing)
        return example

    def outline(self, outline: Outline) -> Outline:
        outline.length = self.framing.count(outline.length, _rate_for(self, outline))
        outline.width = self.bins
        return outline


class Mel(_ByLength):
    """The mel spectrogram of "hifigan", "vocos" or "whisper", with the settings of `mel`."""

    def __init__(self, preset: str, **settings: Any) -> None:
        self.settings = MelSettings.of(preset, **settings)

    def __call__(self, example: Example) -> Example:
        self.outline(example.outline())  # A step before may have changed the rate unannounced.
        example.inputs = mel_of(example.inputs, self.settings)
        return example

    def outline(self, outline: Outline) -> Outline:
        rate = _rate_for(self, outline)
        self.settings.require_rate(rate, "put Resample({}) before Mel", "mel_rate={}")
        outline.length, outline.width = self.settings.count(outline.length), self.settings.bins
        return outline


class Normalize(_ByLength):
    """Global CMVN, by statistics or a file of them. It comes before padding, which so stays 0."""

    def __init__(self, statistics: Cmvn | str | os.PathLike[str]) -> None:
        if not isinstance(statistics, Cmvn):
            path = os.fspath(statistics)
            try:
                data = storage.read_all(path, limits.TEXT_BYTES)
                statistics = Cmvn.from_json(decode_text(data))
            except ShardtoolError as error:
                raise error.at(path=path) from None
        self._statistics = statistics

    def __call__(self, example: Example) -> Example:
        example.inputs = self._statistics.apply(example.inputs)
        return example

    def outline(self, outline: Outline) -> Outline:
        if (width := _width_for(self, outline)) != (bins := len(self._statistics.sums)):
            raise UsageError(
                f"the features have {width} bins and the statistics {bins}",
                remedy="use statistics of the same features, and normalize before stacking",
            )
        return outline


@dataclass(frozen=True, kw_only=True)
class SpecAugment(_ByLength):
    """A time warp, then masks that are narrower than their limits and filled with the mean."""

    warp: int = 5
    frequency_masks: int = 2
    frequency_limit: int = 30
    time_masks: int = 2
    time_limit: int = 40

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            whole_number(name, value, 0, MOST)

    def __call__(self, example: Example) -> Example:
        if not len(example.inputs):  # A step before has cropped it to less than a frame.
            return example
        random = example.random
        example.inputs = inputs = _warp(example.inputs, self.warp, random)
        mean = float(inputs.mean())
        for _ in range(self.frequency_masks):
            _mask(inputs.T, self.frequency_limit, mean, random)
        for _ in range(self.time_masks):
            _mask(inputs, self.time_limit, mean, random)
        return example

    def outline(self, outline: Outline) -> Outline:
        _width_for(self, outline)
        return outline


class Stack(_ByLength):
    """`size` frames side by side, starting every `skip` frames; by default every `size`."""

    def __init__(self, size: int, skip: int | None = None) -> None:
        self._size = whole_number("the frames to stack", size, 1, MAX_CONTEXT)
        self._skip = whole_number("the skip", size if skip is None else skip, 1, MAX_CONTEXT)

    def __call__(self, example: Example) -> Example:
        padded = np.pad(example.inputs, ((0, self._size - 1), (0, 0)))  # Zeros past the end.
        example.inputs = _windows(padded, np.arange(0, len(example.inputs), self._skip), self._size)
        return example

    def outline(self, outline: Outline) -> Outline:
        outline.width = _width_for(self, outline) * self._size
        outline.length = -(-outline.length // self._skip)
        return outline


@dataclass(frozen=True)
class Splice(_ByLength):
    """Each frame in the centre of `size` frames side by side. Those at the ends are repeated."""

    size: int

    def __post_init__(self) -> None:
        if not whole_number("the frames to splice", self.size, 1, MAX_CONTEXT) % 2:
            raise UsageError(f"{self.size} frames have no centre", remedy="splice an odd number")

    def __call__(self, example: Example) -> Example:
        starts = np.arange(len(example.inputs)) - self.size // 2
        example.inputs = _windows(example.inputs, starts, self.size)
        return example

    def outline(self, outline: Outline) -> Outline:
        outline.width = _width_for(self, outline) * self.size
        return outline


def _rate_for(step: object, outline: Outline) -> int:
    if outline.width or outline.rate is None:
        raise UsageError(f"{type(step).__name__} needs a waveform, and is given features")
    return outline.rate


def _width_for(step: object, outline: Outline) -> int:
    if not outline.width:
        raise UsageError(
            f"{type(step).__name__} needs features, and is given a waveform",
            remedy="put Fbank or a step that outlines a width before it, or use inputs='features'",
        )
    return outline.width


def _windows(features: Floats, starts: Integers, size: int) -> Floats:
    taken = features.take(starts[:, None] + np.arange(size), axis=0, mode="clip")
    return taken.reshape(len(starts), size * features.shape[1])


def _warp(features: Floats, limit: int, random: "np.random.Generator") -> Floats:
    """Move one moment by up to `limit` frames, stretching one side and squeezing the other."""
    length = len(features)
    if not limit or length <= 2 * limit:
        return features.copy()
    centre = int(random.integers(limit, length - limit))
    target = centre + int(random.integers(1 - limit, limit + 1))
    parts = _resize(features[:centre], target), _resize(features[centre:], length - target)
    return np.concatenate(parts)


def _resize(features: Floats, length: int) -> Floats:
    """To `length` frames, by cubic (Catmull-Rom) interpolation along time."""
    places = (np.arange(length) + 0.5) * (len(features) / length) - 0.5
    nearest = np.floor(places).astype(np.int64)[:, None] + np.arange(-1, 3)
    far = np.abs(nearest - places[:, None]).astype(np.float32)
    weights = np.where(
        far <= 1, (1.5 * far - 2.5) * far**2 + 1, ((2.5 - 0.5 * far) * far - 4) * far + 2
    )
    resized: Floats = weights[:, None] @ features.take(nearest, axis=0, mode="clip")
    return resized[:, 0]


def _mask(features: Floats, limit: int, fill: float, random: "np.random.Generator") -> None:
    """Fill fewer than `limit` consecutive rows, and never all of them, in place."""
    if limit:
        width = int(random.integers(min(limit, len(features))))
        start = int(random.integers(len(features) - width + 1))
        features[start : start + width] = fill
