"""Audio that we read whole and soundfile, which most trainers use, may not; and its repair.

This goes by headers. What soundfile does not claim to read, such as M4A, has no flaw here.
"""

import msgspec

from . import flac, mp3, wav
from .containers import ASF_MAGIC, MATROSKA_MAGIC
from .identify import identify
from .names import VIDEO_EXTENSIONS
from .tags import after_tags, plain_tag_bytes
from .view import View

_SOUNDFILE_FORMATS = ("wav", "flac", "ogg", "spx", "aiff", "sph", "caf", "w64", "au", "voc")

_BY_MAGIC: dict[bytes | tuple[bytes, ...], tuple[str, ...]] = {
    wav.MAGICS: ("wav", "wave", "wavex", "rf64"),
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


class Flaw(msgspec.Struct, frozen=True):
    what: str
    """Such as `several MP3s joined`."""
    mended: View | None
    """The same encoded samples under a sound header; None if they must be converted."""


def true_extensions(view: View, codec: str) -> tuple[str, ...]:
    """The extensions that suit its content, the usual one first; none for a rare format."""
    head = view.read(after_tags(view), 16)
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


def find_flaw(whole: View, codec: str) -> Flaw | None:
    """For audio that has been probed, and found to be of `codec`."""
    tags = after_tags(whole)
    untagged = whole.part(tags, whole.size)
    view, stream = identify(untagged)
    tagged = "audio behind an ID3 tag that its format does not allow" if tags else None
    if wav.is_wav(untagged.read(0, 12)):
        header = stream if isinstance(stream, wav.Wav) else wav.parse(untagged)
        if isinstance(stream, mp3.Mp3) and (what := stream.flaw()):
            return Flaw(what, None)
        if codec == "wav/pcm_64" or (not header.info() and _needs_ffmpeg(whole)):
            return _unknown(codec)
        what = header.flaw or tagged
        return Flaw(what, header.tidied(untagged)) if what else None
    if isinstance(stream, mp3.Mp3 | flac.Flac) and tags == plain_tag_bytes(whole):
        tagged = None
    if isinstance(stream, mp3.Mp3):
        what = stream.flaw() or tagged
        return Flaw(what, stream.tidied()) if what else None
    if isinstance(stream, flac.Flac):
        if codec not in flac.USUAL_CODECS:
            return _unknown(codec)
        if stream.declared is None:
            from .decoders import reader_for

            with reader_for(view, stream) as reader:
                mended = flac.with_length(stream.stream, reader.info().num_samples)
            return Flaw("a FLAC with a wrong length in its header, or none", mended)
        return Flaw(tagged, stream.stream) if tagged else None
    if codec not in ("opus", "vorbis"):
        format, *_ = true_extensions(view, codec) or [None]
        if format in _SOUNDFILE_FORMATS and _needs_ffmpeg(whole):
            return _unknown(codec)
    if view is not untagged:
        return Flaw("an Ogg file with two last pages", view)
    return Flaw(tagged, view) if tagged else None


def _unknown(codec: str) -> Flaw:
    return Flaw(f"audio of the rare kind {codec}", None)


def _needs_ffmpeg(view: View) -> bool:
    from .decoders import reader_for
    from .ffmpeg import FfmpegReader

    with reader_for(*identify(view), whole=False) as reader:
        return isinstance(reader, FfmpegReader)
