"""What each field of a sample is for, told by its name."""

from functools import lru_cache
from typing import NamedTuple

from ..audio.names import AUDIO_EXTENSIONS, VIDEO_EXTENSIONS

TRANSCRIPTS = ("txt", "txt.gz", "lab", "lab.gz")
"""The earliest that a sample has is its transcript."""

METADATA = ("json", "json.gz")


class Roles(NamedTuple):
    audio: tuple[str, ...]
    """Every audio field; the first is the sample's audio."""
    text: str | None
    meta: str | None
    arrays: tuple[str, ...]
    """Every `npy` field, in the order in which they are tried as the sample's features."""


def extension(name: str) -> str:
    """What a field holds: `wav` for `wav`, `noisy.wav` and `wav.gz` alike."""
    return name.removesuffix(".gz").rpartition(".")[2]


@lru_cache(maxsize=1024)
def roles_of(names: tuple[str, ...]) -> Roles:
    def parts(name: str) -> int:
        return name.removesuffix(".gz").count(".")

    audio = [name for name in names if extension(name) in AUDIO_EXTENSIONS]
    # Beside other audio, a video may well have no sound.
    audio = [name for name in audio if extension(name) not in VIDEO_EXTENSIONS] or audio
    audio.sort(key=lambda name: (parts(name), AUDIO_EXTENSIONS.index(extension(name)), name))
    arrays = [name for name in names if extension(name) == "npy"]
    arrays.sort(key=lambda name: (parts(name), name))
    return Roles(
        tuple(audio),
        next((name for name in TRANSCRIPTS if name in names), None),
        next((name for name in METADATA if name in names), None),
        tuple(arrays),
    )


@lru_cache(maxsize=1024)
def probed_of(names: tuple[str, ...]) -> tuple[str, ...]:
    """Those that probing reads."""
    audio, text, meta, arrays = roles_of(names)
    return tuple(name for name in names if name in (*audio, text, meta, *arrays))
