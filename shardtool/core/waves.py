"""A sample's audio, a block at a time, so that a recording of any length fits in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np

from ..audio.convert import check_rate, finite, resample_blocks
from ..audio.decode import decode, open_audio
from ..audio.mix import mix_down
from ..audio.reader import BLOCK_VALUES, Reader, Span
from ..base.errors import DataError
from ..dsp.framing import Floats
from .field import Field
from .probe import plain, probe
from .sample import Sample


@contextmanager
def listening(name: str, field: Field) -> Iterator[Reader]:
    """Read it with `span=field.span`."""
    source = plain(name, field).source()
    with open_audio(source, whole=field.span is None, channel=field.channel) as reader:
        yield reader


def within(field: Field, start: int, stop: int) -> Span:
    """Samples [start, stop) of a clip, as a span of the recording that it may be a segment of."""
    first = field.span[0] if field.span else 0
    return first + start, first + stop


def is_one_block(sample: Sample) -> bool:
    return (sample.num_samples or 0) * (sample.channels or 1) <= BLOCK_VALUES


def blocks(sample: Sample) -> Iterator[Floats]:
    """Shaped (N,) or (N, C). An ordinary clip is one block. The sample must be probed."""
    if (name := sample.audio_field) is None:
        raise DataError("the sample has no audio")
    field = sample.fields[name]
    if is_one_block(sample):
        yield decode(plain(name, field).source(), field.span, field.channel).waveform
        return
    with listening(name, field) as reader:
        yield from cast("Iterator[Floats]", reader.blocks(span=field.span))


def waveform(sample: Sample, rate: int | None) -> Floats:
    check_rate(rate)
    if sample.sample_rate is None:
        probe(sample)
    with np.errstate(all="ignore"):
        whole = np.concatenate([*mono_blocks(sample, rate or sample.sample_rate or 0)])
    return np.asarray(finite(whole), np.float32)


def mono_blocks(sample: Sample, rate: int) -> Iterator[Floats]:
    """The mean of the channels, at `rate` hertz."""
    mono = mix_down(blocks(sample))
    own = sample.sample_rate or rate
    return cast("Iterator[Floats]", mono if own == rate else resample_blocks(mono, own, rate, 1))
