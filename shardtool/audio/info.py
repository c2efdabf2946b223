"""What every format reports: its length and depth, or why it has none."""

import re
from functools import cache

import msgspec

from ..base.errors import DataError

_FLOAT_BITS = {"float": 32, "double": 64, "pcm_64": 64}  # No reader takes 64-bit integers.
_LOSSY = {"mp1", "mp2", "mp3", "opus", "vorbis"}
_LOUDEST = {"ulaw": 32124 / 32768, "alaw": 32256 / 32768}


class AudioInfo(msgspec.Struct, gc=False):
    """`num_samples` is per channel, and is what a full decode yields."""

    num_samples: int
    sample_rate: int
    channels: int
    codec: str
    """The container and sample type ("wav/pcm_16"), or a lossy codec alone ("mp3", "opus")."""


class Depth(msgspec.Struct, frozen=True):
    bits: int
    is_float: bool = False
    is_lossy: bool = False
    """Decoded to floats whose precision is the decoder's, not the recording's."""
    full_scale: float = 1.0
    """The largest positive sample, or where floats would clip."""

    @property
    def fits_float32(self) -> bool:
        return self.bits <= (32 if self.is_float else 24)


def lossless_format(codec: str) -> str:
    """What audio of this codec is stored as once it is cut or converted, unless told otherwise."""
    depth = depth_of(codec)
    return "flac" if depth.is_lossy or (codec.startswith("flac") and depth.bits <= 24) else "wav"


@cache
def depth_of(codec: str) -> Depth:
    _, inside_container, kind = codec.partition("/")
    if kind in _FLOAT_BITS:
        return Depth(_FLOAT_BITS[kind], is_float=True)
    if not inside_container or kind in _LOSSY:
        return Depth(32, is_float=True, is_lossy=True)
    # What names no depth (mu-law, ADPCM, GSM) decodes to 16-bit integers.
    named = re.fullmatch(r"(?:d?pcm|alac|dwvw)_[su]?(\d+)", kind)
    bits = int(named[1]) if named else 16
    return Depth(bits, full_scale=_LOUDEST.get(kind, 1 - 2.0 ** (1 - bits)))


def cut_off(name: str, evidence: str) -> DataError:
    return DataError(f"the {name} is cut off: {evidence}", remedy="copy or download it again")


def damaged(name: str, evidence: str) -> DataError:
    return DataError(f"the {name} is damaged: {evidence}")


def no_samples() -> DataError:
    return DataError("the audio is empty: it has a header but no samples")


def require_bytes(name: str, declared: int, present: int) -> None:
    if declared > present:
        raise cut_off(name, f"its header declares {declared:,} bytes but {present:,} are there")


def check_channel(channel: int | None, channels: int) -> None:
    if channel is not None and channel >= channels:
        cause = f"there is no channel {channel}: the audio has {channels}, counted from 0"
        raise DataError(cause)


def not_finite() -> DataError:
    return DataError("the audio holds NaN or infinity")
