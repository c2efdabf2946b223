"""Kaldi's filter banks, or a model's mels, as the field `npy`."""

from typing import TYPE_CHECKING, Any

from ..base.errors import ShardtoolError, UsageError
from ..base.frames import KALDI
from ..base.report import Note
from ..core.locators import LARGE_BYTES
from ..core.sample import Sample
from ..engine.chunk import Needs, Place, Stage
from .spool import discard, new_field

if TYPE_CHECKING:
    from ..dsp.presets import MelSettings

_EDGE_FRAMES = 3  # Padding the ends of the audio gives up to so many more.


def require_mel_rate(mel: "MelSettings", rate: int) -> None:
    mel.require_rate(rate, "resample it with --rate {}", "--mel-rate {}")


def _count_frames(sample: Sample, mel: "MelSettings | None") -> int:
    """To within a frame, as the audio may not be resampled yet."""
    if mel is None:
        return KALDI.count(sample.num_samples or 0, sample.sample_rate or 1)
    return mel.stft.count(round((mel.pad_to or sample.duration or 0) * mel.mel_rate))


class ReadyForFeatures(Stage):
    """Audio of different rates gives different features, and they need the name `npy`."""

    mel: "MelSettings | None"
    """None for filter banks."""
    rate: int | None
    stored_npy: str | None
    """What becomes of a stored `npy`: a new name, or "drop"."""
    first: tuple[str, int] | None = None
    """The key and rate of the first sample with audio."""

    place = Place.COORDINATOR

    def each(self, sample: Sample) -> list[Any]:
        if self.rate is None and (rate := sample.sample_rate) is not None:
            if self.mel:
                require_mel_rate(self.mel, rate)
            key, first_rate = self.first = self.first or (sample.key, rate)
            if rate != first_rate:
                cause = f"it is at {rate} Hz and {key} at {first_rate} Hz, so filter banks differ"
                raise ShardtoolError(cause, remedy="give the rate that you train at with --rate")
        names = {"npy", "npy.gz"}.intersection(sample.fields)
        return [*filter(None, [self._make_room(sample, name) for name in names]), sample]

    def _make_room(self, sample: Sample, name: str) -> Note | None:
        if self.stored_npy not in (None, "drop"):
            if (new_name := f"{self.stored_npy}{name.removeprefix('npy')}") in sample.fields:
                raise UsageError(f"--stored-npy names {new_name}, which is taken")
            sample.fields[new_name] = sample.fields.pop(name)
            return None
        is_alike = abs((sample.num_frames or 0) - _count_frames(sample, self.mel)) <= _EDGE_FRAMES
        if self.stored_npy is None and not (name == sample.features_field and is_alike):
            option = "--mel" if self.mel else "--fbank"
            raise UsageError(
                f"{option} would replace a stored {name} that does not have the same frames",
                remedy="keep it with --stored-npy NAME.npy, or give --stored-npy drop",
            )
        sample.drop([name])
        what = "sample(s) had their stored features replaced by new ones"
        return None if self.stored_npy else Note(what, sample.key, matters=True)


class AddFeatures(Stage):
    """Of the audio as it is stored, so that the two agree whatever was converted."""

    mel: "MelSettings | None"
    drops_audio: bool

    needs = Needs.CONTENT
    cost = 3e-4

    def each(self, sample: Sample) -> None:
        from numpy.lib.format import write_array_header_1_0

        from ..core.features import Features

        features = Features(from_audio=True, mel=self.mel)
        bins = features.kind(sample).bins
        header = {"descr": "<f4", "fortran_order": False, "shape": (0, bins)}
        is_large = _count_frames(sample, self.mel) * bins * 4 > LARGE_BYTES
        with new_field(on_disk=is_large) as (field, file):
            write_array_header_1_0(file, header)  # Its size leaves room for any number of frames.
            frames = 0
            for block in features.blocks(sample):
                file.write(block.astype("<f4", copy=False).tobytes())
                frames += len(block)
            file.seek(0)
            write_array_header_1_0(file, header | {"shape": (frames, bins)})
        field.shape, field.time_axis = (frames, bins), 0
        if self.drops_audio:
            for name in sample.roles.audio:
                discard(sample.fields[name])
            sample.drop(sample.roles.audio)
        sample.fields["npy"], sample.num_frames = field, frames
