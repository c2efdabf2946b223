"""Filter banks as the field `npy`."""

from typing import Any

from ..base.errors import ShardtoolError, UsageError
from ..base.frames import KALDI
from ..base.report import Note
from ..core.locators import LARGE_BYTES
from ..core.sample import Sample
from ..engine.chunk import Needs, Place, Stage
from .spool import discard, new_field

_EDGE_FRAMES = 3  # Padding the ends of the audio gives up to so many more.


class ReadyForFbank(Stage):
    """Filter banks of different rates are different features, and they need the name `npy`."""

    rate: int | None
    stored_npy: str | None
    """What becomes of a stored `npy`: a new name, or "drop"."""
    first: tuple[str, int] | None = None
    """The key and rate of the first sample with audio."""

    place = Place.COORDINATOR

    def each(self, sample: Sample) -> list[Any]:
        if self.rate is None and (rate := sample.sample_rate) is not None:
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
        frames = KALDI.count(sample.num_samples or 0, sample.sample_rate or 1)
        is_alike = abs((sample.num_frames or 0) - frames) <= _EDGE_FRAMES
        if self.stored_npy is None and not (name == sample.features_field and is_alike):
            raise UsageError(
                f"--fbank would replace a stored {name} that is no filter bank of its audio",
                remedy="keep it with --stored-npy NAME.npy, or give --stored-npy drop",
            )
        sample.drop([name])
        what = "stored filter bank(s) replaced by new ones"
        return None if self.stored_npy else Note(what, sample.key, matters=True)


class AddFbank(Stage):
    """Of the audio as it is stored, so that the two agree whatever was converted."""

    drops_audio: bool

    needs = Needs.CONTENT
    cost = 3e-4

    def each(self, sample: Sample) -> None:
        from numpy.lib.format import write_array_header_1_0

        from ..core.features import BINS, Features

        header = {"descr": "<f4", "fortran_order": False, "shape": (0, BINS)}
        is_large = (sample.duration or 0) * 100 * BINS * 4 > LARGE_BYTES
        with new_field(on_disk=is_large) as (field, file):
            write_array_header_1_0(file, header)  # Its size leaves room for any number of frames.
            frames = 0
            for block in Features(from_audio=True).blocks(sample):
                file.write(block.astype("<f4", copy=False).tobytes())
                frames += len(block)
            file.seek(0)
            write_array_header_1_0(file, header | {"shape": (frames, BINS)})
        field.shape, field.time_axis = (frames, BINS), 0
        if self.drops_audio:
            for name in sample.roles.audio:
                discard(sample.fields[name])
            sample.drop(sample.roles.audio)
        sample.fields["npy"], sample.num_frames = field, frames
