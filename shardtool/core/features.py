"""A sample's features: those that it stores, or the filter banks or mels of its audio."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..audio.convert import check_rate
from ..base.errors import DataError, ShardtoolError, whole_number
from ..base.frames import KALDI, Framing
from ..decode.npy import array_header
from ..dsp.fbank import fbank_blocks
from ..dsp.framing import BLOCK_SAMPLES
from ..dsp.mel import mel_blocks
from ..dsp.presets import MelSettings
from ..dsp.settings import MAX_BINS
from .field import Field
from .probe import plain
from .sample import Sample
from .waves import mono_blocks

BINS = 80


class Kind(NamedTuple):
    """Features of different kinds mean different things, so a job takes only one."""

    bins: int
    rate: int | None
    """Of the audio that they are computed from; None if they are stored."""

    def __str__(self) -> str:
        return f"audio at {self.rate} Hz" if self.rate else f"stored features of {self.bins} bins"


class Features(msgspec.Struct, frozen=True, kw_only=True):
    """Which features are meant. Any setting of the filter banks implies `from_audio`."""

    from_audio: bool = False
    rate: int | None = None
    bins: int | None = None
    framing: Framing = KALDI
    mel: MelSettings | None = None
    """In place of filter banks and their settings."""

    def __post_init__(self) -> None:
        check_rate(self.rate)
        if self.bins is not None:
            whole_number("the number of mel bins", self.bins, 1, MAX_BINS)

    def kind(self, sample: Sample) -> Kind:
        if (name := self.stored_field(sample)) is not None:
            field = sample.fields[name]
            return Kind((field.shape or (0, 0))[0 if field.time_axis else 1], None)
        if sample.sample_rate is None:
            lacks = "no audio" if sample.features_field else "neither audio nor features"
            raise DataError(f"the sample has {lacks}")
        if self.mel:
            return Kind(self.mel.bins, self.mel.mel_rate)
        return Kind(self.bins or BINS, self.rate or sample.sample_rate)

    def blocks(self, sample: Sample) -> Iterator[NDArray[Any]]:
        """(frames, bins), a few frames at a time."""
        name, (bins, rate) = self.stored_field(sample), self.kind(sample)
        try:
            if self.mel:
                yield from mel_blocks(partial(mono_blocks, sample, self.mel.mel_rate), self.mel)
            elif rate is not None:
                waves = mono_blocks(sample, rate)
                yield from fbank_blocks(waves, rate, bins=bins, framing=self.framing)
            elif name is not None:
                field = sample.fields[name]
                yield from _stored_blocks(plain(name, field), field.time_axis or 0)
        except DataError as error:
            raise sample.locate(error, name) from None

    def stored_field(self, sample: Sample) -> str | None:
        """The field that the features are read from, unless they are computed."""
        computed = self.from_audio or self.mel or self.rate or self.bins or self.framing != KALDI
        return None if computed else sample.features_field


def mixed_kinds(first: tuple[str, Kind], other: tuple[str, Kind], remedy: str) -> ShardtoolError:
    """No one sample is at fault, so `skip_bad` does not pass over this."""
    cause = f"{first[0]} has {first[1]} and {other[0]} has {other[1]}"
    return ShardtoolError(cause, remedy=remedy)


def _stored_blocks(field: Field, time_axis: int) -> Iterator[NDArray[Any]]:
    if field.fetch() is None:
        field.check()
    header = array_header(field.peek(), field.size or 0, field.read_at)
    if len(header.shape) != 2 or not header.is_float or not header.shape[1 - time_axis]:
        raise DataError(f"an array of {header.dtype} and shape {header.shape} is no features")
    count, bins = header.shape[time_axis], header.shape[1 - time_axis]
    try:
        dtype = np.dtype(header.dtype)
    except TypeError:
        raise DataError(f"the array has the unknown type {header.dtype}") from None

    def read(start: int, length: int) -> NDArray[Any]:
        size = dtype.itemsize
        return np.frombuffer(field.read_at(header.offset + start * size, length * size), dtype)

    step = max(BLOCK_SAMPLES // bins, 1)
    for start in range(0, count, step):
        length = min(step, count - start)
        if header.fortran_order == bool(time_axis):  # The frames lie one after another.
            yield read(start * bins, length * bins).reshape(length, bins)
        elif length == count:
            yield read(0, bins * count).reshape(bins, count).T
        else:
            yield np.stack([read(bin * count + start, length) for bin in range(bins)], axis=1)
