"""Tell the format by content, and read its header where it is one that we parse ourselves."""

from ..base.errors import DataError
from . import flac, mp3, ogg, opus, wav
from .containers import ASF_MAGIC, MATROSKA_MAGIC
from .tags import after_tags
from .view import View

Stream = wav.Wav | flac.Flac | mp3.Mp3 | opus.Opus

# Their samples or packets can pass for MP3 frames, so they are never searched for those.
_CONTAINERS = (
    *(b"FORM", b"NIST", b"caff", b"riff", b"RIFF", b".snd", b"dns.", b"FLV\x01"),
    *(b"\0\0\x01\xba", ASF_MAGIC, MATROSKA_MAGIC),
)


def identify(view: View) -> tuple[View, Stream | None]:
    """The view without leading tags, and its stream; None for a format left to the decoders."""
    if not view.size:
        raise DataError("the audio is empty: 0 bytes")
    head = view.read(0, 12)
    if head.startswith(b"ID3"):
        view = view.part(after_tags(view), view.size)
        head = view.read(0, 12)
    container = ""
    if wav.is_wav(head):
        stream = wav.parse(view)
        if stream.tag != wav.MP3:
            return view, stream
        view, container = view.part(stream.start, stream.start + stream.size), "wav/"
    elif head.startswith(flac.MAGIC):
        return view, flac.parse(view)
    elif head.startswith(ogg.MAGIC):
        view = ogg.with_one_end(view)
        return view, opus.parse(view)
    elif head.startswith(_CONTAINERS) or head[4:8] == b"ftyp":
        return view, None
    start = mp3.find(view)
    return view, None if start is None else mp3.Mp3(view, start, container)
