"""How finely each codec holds its samples."""

import re
from functools import cache
from typing import NamedTuple

_FLOAT_BITS = {"float": 32, "double": 64, "pcm_64": 64}  # No reader takes 64-bit integers.
_LOSSY = {"mp1", "mp2", "mp3", "opus", "vorbis"}
_LOUDEST = {"ulaw": 32124 / 32768, "alaw": 32256 / 32768}


class Depth(NamedTuple):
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
