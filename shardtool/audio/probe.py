"""Exact lengths, from headers wherever they can be trusted and by decoding elsewhere."""

from .info import AudioInfo
from .view import ReadAt, View
from .wav import plain_info


def probe(head: bytes, size: int, read_at: ReadAt) -> AudioInfo:
    """Describe `size` bytes of audio, or raise a DataError if they are cut off or no audio.

    `head` is the first bytes, at least 512 of them unless there are fewer in all.
    `read_at(offset, count)` gives any others.
    """
    if info := plain_info(head, size):
        return info
    from .identify import identify

    view, stream = identify(View(head, size, read_at))
    if stream and (info := stream.info()):
        return info
    from .decode import reader_for  # Brings numpy, which most corpora never need.

    with reader_for(view, stream) as reader:
        return reader.info()
