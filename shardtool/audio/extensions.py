"""Which extensions suit some audio, told by its content."""

from .containers import ASF_MAGIC, MATROSKA_MAGIC
from .names import VIDEO_EXTENSIONS
from .wav import MAGICS

_BY_MAGIC: dict[bytes | tuple[bytes, ...], tuple[str, ...]] = {
    MAGICS: ("wav", "wave", "wavex", "rf64"),
    b"fLaC": ("flac",),
    b"OggS": ("ogg", "oga"),
    b"NIST_1A": ("sph", "nist"),
    b"caff": ("caf",),
    b"riff": ("w64",),
    (b".snd", b"dns."): ("au", "snd"),
    b"Creative Voice": ("voc",),
    b".SoX": ("sox",),
    b"wvpk": ("wv",),
    b"MAC ": ("ape",),
    b"ajkg": ("shn",),
    b"TTA1": ("tta",),
    b"#!AMR": ("amr", "awb"),
    ASF_MAGIC: ("wma",),
    MATROSKA_MAGIC: ("mka", "webm", "weba"),
}


def extensions_for(head: bytes, codec: str) -> tuple[str, ...]:
    """The usual one first, for audio that begins with `head`; none for a rare format."""
    if head[4:8] == b"ftyp":
        return ("m4a", "m4b", "3ga", *VIDEO_EXTENSIONS)
    if head.startswith(b"FORM") and head[8:12] in (b"AIFF", b"AIFC"):
        return ("aiff", "aif", "aifc")
    if head.startswith(b"OggS") and codec in ("opus", "speex"):
        return ("opus" if codec == "opus" else "spx", "ogg", "oga")
    for magic, extensions in _BY_MAGIC.items():
        if head.startswith(magic):
            return extensions
    return (codec,) if codec in ("mp3", "mp2", "aac", "ac3") else ()
