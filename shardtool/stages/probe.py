"""Measuring samples, and the options that say how their audio and arrays are to be read."""

from collections.abc import Iterator
from typing import Any

from ..audio.info import check_channel, lossless_format
from ..audio.wav import plain_info, with_true_size
from ..base.errors import DataError
from ..base.frames import KALDI, Framing
from ..base.report import Note, Seen
from ..core.probe import probe, replace_non_finite
from ..core.roles import extension
from ..core.sample import Sample
from ..engine.chunk import Chunk, Needs, Stage


class Probe(Stage):
    encoding: str | None = None
    framing: Framing = KALDI
    recounts: bool = False
    """Whether the options count frames otherwise than an index does."""

    needs = Needs.HEADERS

    def apply(self, chunk: Chunk) -> Chunk:
        is_known = None not in [getattr(item, "num_frames", 0) for item in chunk.items]
        return chunk if is_known and not self.recounts else super().apply(chunk)

    def each(self, sample: Sample) -> list[Any] | None:
        is_indexed = sample.num_frames is not None
        note = probe(sample, self.encoding, self.framing)
        replaced = replace_non_finite(sample) if sample.meta and not is_indexed else None
        return [*filter(None, (note, replaced)), sample] if note or replaced else None


class SetTimeAxis(Stage):
    axis: Any

    def each(self, sample: Sample) -> list[Any]:
        for field in (sample.fields[name] for name in sample.roles.arrays):
            if field.shape or sample.num_frames is None:
                field.time_axis = self.axis
        return [Seen(arrays=set(sample.roles.arrays)), sample]


class MendCutWavs(Stage):
    needs = Needs.HEADERS

    def each(self, sample: Sample) -> Iterator[Any]:
        for name in sample.roles.audio if sample.num_frames is None else ():
            start = (field := sample.fields[name]).peek()
            is_doubtful = start[:4] in (b"RIFF", b"RF64") and not plain_info(start, field.size or 0)
            if is_doubtful and (data := with_true_size(field.stored())):
                field.data, field.size = data, len(data)
                yield Note("cut-off WAV(s) taken as far as they go", sample.key, matters=True)
        yield sample


class ChooseChannel(Stage):
    """Of samples that are probed."""

    channel: int

    def each(self, sample: Sample) -> None:
        if sample.channels is None:
            raise DataError("the sample has no audio to take a channel of")
        check_channel(self.channel, sample.channels)
        for name in sample.roles.audio[sample.channels == 1 :]:
            if (field := sample.fields[name]).channel is None:
                field.channel = self.channel
            # One channel of an MP3 reads as FLAC.
            new_name = name.removesuffix(extension(name)) + lossless_format(field.codec or "")
            if new_name not in sample.fields and not name.endswith(".gz"):
                sample.fields[new_name] = sample.fields.pop(name)
        sample.channels = 1
