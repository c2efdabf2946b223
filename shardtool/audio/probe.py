"""Exact lengths, from headers wherever they can be trusted and by decoding elsewhere."""

from .info import AudioInfo
from .view import HEAD_BYTES, ReadAt, View
from .wav import CODECS, MAGICS, plain_info

_SHORT_HEADERS = (*MAGICS, b"fLaC")
"""Of formats that need not be read all through."""
_USUAL_WAV = frozenset(CODECS.values()) - {"wav/pcm_64"}


def probe(head: bytes, size: int, read_at: ReadAt) -> AudioInfo:
    """Describe `size` bytes of audio, or raise a DataError if they are cut off or no audio.

    `head` is the first bytes, at least 512 of them unless there are fewer in all.
    `read_at(offset, count)` gives any others.
    """
    if info := plain_info(head, size):
        return info
    from .identify import identify

    view = View(head, size, read_at)
    view, stream = identify(view if head.startswith(_SHORT_HEADERS) else view.loaded())
    if stream and (info := stream.info()):
        return info
    from .decoders import reader_for  # Brings numpy, which most corpora never need.

    with reader_for(view, stream) as reader:
        return reader.info()


def is_usual(
    name: str, head: bytes, size: int, read_at: ReadAt, codec: str | None, length: int | None
) -> bool:
    """At a glance, whether probed audio is rightly named and has nothing to mend. Most is so."""
    if name == "wav":
        return (
            codec in _USUAL_WAV
            and head[:4] == b"RIFF"
            and (at := 36 if head[36:40] == b"data" else head.find(b"data", 36, HEAD_BYTES)) > 0
            and int.from_bytes(head[at + 4 : at + 8], "little") == size - at - 8
            and (at == 36 or (at % 2 == 0 and head.count(b"fmt ", 0, at) == 1))
        )
    from . import flac, mp3, ogg

    view = View(head, size, read_at)
    if name == "flac" and codec in flac.USUAL_CODECS and head.startswith(flac.MAGIC):
        return flac.declared_length(head) == length
    if name == codec == "mp3":
        return length is not None and mp3.declared_length(view) == length
    is_ogg = (name, codec) in (("opus", "opus"), ("ogg", "opus"), ("ogg", "vorbis"))
    return is_ogg and head.startswith(ogg.MAGIC) and ogg.with_one_end(view) is view
