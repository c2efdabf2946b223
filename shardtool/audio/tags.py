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
            offset += _id3_bytes(header) + (10 if header[5] & 0x10 else 0)  # A footer.
            if offset > view.size:
                raise cut_off("audio", "it ends inside an ID3 tag")
        elif header.startswith(b"APETAGEX"):
            offset += _APE_FOOTER_BYTES + int.from_bytes(header[12:], "little")
        elif header.startswith(b"TAG") and offset:
            offset += _ID3V1_BYTES
        else:
            return min(offset, view.size)


def plain_tag_bytes(view: View) -> int:
    """The size of one ID3 tag without a footer, which every reader of MP3 and FLAC passes over."""
    header = view.read(0, 10)
    return _id3_bytes(header) if header.startswith(b"ID3") and len(header) == 10 else 0


def _id3_bytes(header: bytes) -> int:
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
