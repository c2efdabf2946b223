"""Each key's number of frames, in the forms that loaders read."""

import pickle
from collections.abc import Iterator

from ..base.errors import DataError
from ..core.sample import Sample
from ..dataset import Dataset


def _key_and_frames(sample: Sample) -> tuple[str, int]:
    if sample.num_frames is None:
        raise DataError("the sample has neither audio nor features, so no frames")
    return sample.key, sample.num_frames


def count(dataset: Dataset) -> dict[str, int]:
    frames: dict[str, int] = {}
    for key, length in dataset.map(_key_and_frames, content=False):
        if key in frames:
            raise DataError("two samples have this key", key=key, remedy="`verify` says where")
        frames[key] = length
    if not frames:
        raise DataError("no sample is left to count the frames of")
    return frames


def pickled(frames: dict[str, int]) -> bytes:
    return pickle.dumps(frames, protocol=4)


def kaldi_lines(frames: dict[str, int]) -> Iterator[bytes]:
    """`utt2num_frames`, which Kaldi wants sorted."""
    for key in sorted(frames):
        if key.split() != [key]:
            raise DataError("Kaldi's ids cannot hold white space", key=key)
        yield f"{key} {frames[key]}".encode()
