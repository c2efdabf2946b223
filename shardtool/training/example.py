"""A sample on its way through the steps: outlined when planning, and read when its turn comes."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, cast

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from ..audio.decode import decode
from ..audio.mix import mix_down
from ..base.errors import DataError, ShardtoolError, UsageError
from ..base.frames import KALDI
from ..base.tasks import keep_heap
from ..core.probe import plain
from ..core.sample import Sample
from ..decode.npy import load_npy
from ..dsp.framing import Floats, not_finite
from ..storage import Wanted

Inputs = Literal["audio", "features"]


class Outline(msgspec.Struct, gc=False):
    """What an example will be like, told without reading its inputs."""

    sample: Sample
    length: int
    """Of the inputs: samples of a waveform, or frames of features."""
    width: int | None
    """Of features; None for a waveform."""
    rate: int | None
    """Of the waveform, or of the one that the features were computed from."""
    text: str | None
    labels: list[int] | None = None

    @property
    def frames(self) -> int:
        """What a budget counts: for a waveform, Kaldi's frames of 25 ms every 10 ms."""
        return self.length if self.width else KALDI.count(self.length, self.rate or 0)

    @property
    def seconds(self) -> float | None:
        return self.sample.duration if self.width else self.length / (self.rate or 0)


class Example(msgspec.Struct):
    """What steps work on. A step may change it, and returns it."""

    sample: Sample
    inputs: Floats
    """A mono waveform (samples,), or features (frames, width)."""
    rate: int | None
    text: str | None
    labels: list[int] | None = None
    seed: int = 0
    epoch: int = 0
    _random: "np.random.Generator | None" = None

    @property
    def key(self) -> str:
        return self.sample.key

    @property
    def random(self) -> "np.random.Generator":
        """Depends on the seed, the epoch and the key alone, so resuming repeats its draws."""
        if self._random is None:
            place = [self.epoch, xxh3_64_intdigest(self.key.encode())]
            self._random = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=place))
        return self._random

    def outline(self) -> Outline:
        width = self.inputs.shape[1] if self.inputs.ndim > 1 else None
        return Outline(self.sample, len(self.inputs), width, self.rate, self.text, self.labels)


Step = Callable[[Example], Example]
"""One that makes inputs longer, or drops samples, has an attribute `outline` that says so."""


class Pipeline:
    """Reads a sample's inputs and takes them through steps."""

    def __init__(self, steps: Iterable[Step], inputs: Inputs | None) -> None:
        if inputs not in (None, "audio", "features"):
            raise UsageError(f"inputs are 'audio' or 'features', not {inputs!r}")
        self._inputs = inputs
        self._steps = list(steps)
        for step in self._steps:
            if isinstance(step, type) or not callable(step):
                remedy = "give a function, or an instance as in Fbank()"
                raise UsageError(f"{step!r} is no step", remedy=remedy)
        self._outlining: list[Any] = [step for step in self._steps if hasattr(step, "outline")]

    @property
    def goes_by_length(self) -> bool:
        """Whether the length and rate of a sample's audio are all that its outline depends on."""
        by_length = all(getattr(step, "by_length", False) for step in self._outlining)
        return by_length and self._inputs != "features"

    def outline(self, sample: Sample) -> Outline | None:
        """None for a sample that a step drops."""
        if self._reads_audio(sample):
            length = sample.num_samples or 0
            outline = Outline(sample, length, None, sample.sample_rate, sample.text)
        else:
            field = sample.fields[_features_field(sample)]
            shape, axis = field.shape or (0, 0), field.time_axis or 0
            outline = Outline(sample, shape[axis], shape[1 - axis], None, sample.text)
            if not outline.width:
                raise DataError(f"the features are empty: their shape is {shape}")
        for step in self._outlining:
            if (stepped := step.outline(outline)) is None:
                return None
            outline = stepped
        if not outline.length:
            raise DataError(
                "the sample is too short to have any frames",
                remedy="drop such samples with a last step Keep(min_frames=1)",
            )
        return outline

    def wanted(self, sample: Sample) -> list[Wanted]:
        """What `run` is going to read."""
        name = sample.audio_field if self._reads_audio(sample) else sample.features_field
        return sample.fields[name].wanted() if name else []

    def run(self, sample: Sample, seed: int, epoch: int) -> Example:
        keep_heap()  # A spawned worker needs it too.
        try:
            if self._reads_audio(sample):
                inputs, rate = _waveform(sample), sample.sample_rate
            else:
                inputs, rate = _features(sample), None
            sample.release()
            example = Example(sample, inputs, rate, sample.text, None, seed, epoch)
            for step in self._steps:
                example = step(example)
                if not isinstance(example, Example):
                    raise UsageError(f"the step {step!r} did not return the example")
        except ShardtoolError as error:
            raise sample.locate(error) from None
        except Exception as error:
            error.add_note(f"while loading the sample {sample.key!r}")
            raise
        return example

    def _reads_audio(self, sample: Sample) -> bool:
        has_audio = sample.sample_rate is not None
        if self._inputs == "audio" and not has_audio:
            raise DataError("the sample has no audio", remedy="ask for inputs='features'")
        return has_audio and self._inputs != "features"


def _waveform(sample: Sample) -> Floats:
    name = sample.field_name(None)
    field = sample.fields[name]
    wave, rate = decode(plain(name, field).source(), field.span, field.channel)
    if (len(wave), rate) != (sample.num_samples, sample.sample_rate):
        raise _changed(f"{len(wave):,} samples at {rate} Hz")
    if "pcm" not in (field.codec or "") and not np.isfinite(wave).all():
        raise not_finite("audio")
    if wave.ndim == 1:
        return wave
    (mixed,) = mix_down([wave])
    return cast("Floats", mixed)


def _features_field(sample: Sample) -> str:
    if (name := sample.features_field) is None:
        what = "no stored features" if sample.sample_rate else "neither audio nor features"
        raise DataError(f"the sample has {what}", remedy="features are a 2-D float .npy")
    return name


def _features(sample: Sample) -> Floats:
    name = _features_field(sample)
    field = sample.fields[name]
    try:
        array = load_npy(plain(name, field).stored())
        if array.shape != field.shape:
            raise _changed(f"the shape {array.shape}")
        with np.errstate(over="ignore"):
            features = np.ascontiguousarray(array.T if field.time_axis else array, np.float32)
        if not np.isfinite(features).all():
            raise not_finite("features")
    except ShardtoolError as error:
        raise sample.locate(error, name) from None
    return features


def _changed(found: str) -> DataError:
    return DataError(f"it has changed since its length was read, and now has {found}")
