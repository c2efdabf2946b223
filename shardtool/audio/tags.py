"""Step over the ID3 and APE tags that taggers put around MP3 and FLAC streams."""

from .info import cut_off
from .view import View

_ID3V1_BYTES = 128
_APE_FOOTER_BYTES = 32


def after_tags(view: View, offset: int = 0) -> int:
    """The offset past any tags that begin at `offset`."""
    while True:
        header = view.read(offset, 16)
        if header.startswith(b"ID3") and len(header) >= 10 and 2 <= header[3] <= 4:
            offset += id3_bytes(header) + (10 if header[5] & 0x10 else 0)  # A footer.
            if offset > view.size:
                raise cut_off("audio", "it ends inside an ID3 tag")
        elif header.startswith(b"APETAGEX"):
            offset += _APE_FOOTER_BYTES + int.from_bytes(header[12:], "little")
        elif header.startswith(b"TAG") and offset:
            offset += _ID3V1_BYTES
        else:
            return min(offset, view.size)


def id3_bytes(header: bytes) -> int:
    """The size of the ID3v2 tag with this header, but for a footer."""
    return 10 + (header[6] << 21 | header[7] << 14 | header[8] << 7 | header[9])


def before_tags(view: View) -> int:
    """The offset of the tags that end the view; its size if there are none."""
    end = view.size
    if view.read(end - _ID3V1_BYTES, 3) == b"TAG":
        end -= _ID3V1_BYTES
    footer = view.read(end - _APE_FOOTER_BYTES, _APE_FOOTER_BYTES)
    if footer.startswith(b"APETAGEX"):
        has_header = footer[23] >> 7
        end -= int.from_bytes(footer[12:16], "little") + has_header * _APE_FOOTER_BYTES
    return max(end, 0)
