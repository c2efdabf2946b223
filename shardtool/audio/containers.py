"""Notice cut-off files in the containers that others decode, since they read on without a word."""

import re
import struct
from collections.abc import Iterator
from typing import Any

from . import ogg
from .info import cut_off, damaged, require_bytes
from .view import View

ASF_MAGIC = bytes.fromhex("3026b2758e66cf11")
MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_HEADER_BYTES = 1 << 16
_MAX_CHUNKS = 100_000
_MAX_TRACK_BYTES = 1 << 26
_SOX_AIFF_PLACEHOLDER = 0x7F000008


def check(view: View) -> None:
    """Raise if the container declares more than the view holds."""
    head = view.read(0, 24)
    if head.startswith(ogg.MAGIC):
        ogg.check(view)
    elif head.startswith(b"FORM") and head[8:12] in (b"AIFF", b"AIFC"):
        _check_aiff(view)
    elif head.startswith(b"NIST_1A"):
        _check_sphere(view)
    elif head.startswith(b"caff"):
        _check_caf(view)
    elif head.startswith(b"riff\x2e\x91"):
        size = int.from_bytes(head[16:], "little")
        if size < 1 << 62:
            require_bytes("Wave64 file", size, view.size)
    elif head.startswith(b".snd"):
        _check_au(view)
    elif head[4:8] == b"ftyp":
        _check_mp4(view)
    elif head.startswith(ASF_MAGIC):
        _check_asf(view)
    elif head.startswith(MATROSKA_MAGIC):
        _check_matroska(view)


def _check_aiff(view: View) -> None:
    offset = 12
    for _ in range(_MAX_CHUNKS):
        name, size = _unpack(view, offset, ">4sI", "AIFF")
        offset += 8
        if name == b"SSND":
            if not 0 <= _SOX_AIFF_PLACEHOLDER - size < 256:
                require_bytes("AIFF", size, view.size - offset)
            return
        offset += size + (size & 1)


def _check_au(view: View) -> None:
    start, size = _unpack(view, 4, ">II", "AU file")
    if start < 24:
        raise damaged("AU file", "its samples begin inside its header")
    if size != 0xFFFFFFFF:
        require_bytes("AU file", size, max(view.size - start, 0))


def _check_caf(view: View) -> None:
    offset = 8
    for _ in range(_MAX_CHUNKS):
        name, size = _unpack(view, offset, ">4sq", "CAF file")
        offset += 12
        require_bytes("CAF file", size, view.size - offset)
        if name == b"data" or size < 0:
            return
        offset += size


def _check_sphere(view: View) -> None:
    length = view.read(8, 8).strip()
    header_size = int(length) if length.isdigit() else 1024
    require_bytes("SPHERE file", header_size, view.size)
    header = view.read(0, min(header_size, _HEADER_BYTES))
    if b"embedded-" not in header:  # Compressed samples have no size to go by.
        fields = dict(re.findall(rb"(\w{1,32}) -(?:i|s\d) (\d{1,18})", header))
        size = int(fields.get(b"sample_count", 0)) * int(fields.get(b"channel_count", 1))
        size *= int(fields.get(b"sample_n_bytes", 1))
        require_bytes("SPHERE file", size, view.size - header_size)


def _check_mp4(view: View) -> None:
    for name, _, end in _mp4_boxes(view):
        if name in (b"moov", b"moof", b"mdat"):
            require_bytes("MP4 file", end, view.size)


def lacks_sound_track(view: View) -> bool:
    """Whether it is a whole MP4 that lists its tracks, and none of them is sound."""
    boxes = list(_mp4_boxes(view)) if view.read(4, 4) == b"ftyp" else []
    for name, start, end in boxes:
        if name == b"moov" and boxes[-1][2] <= view.size and end - start <= _MAX_TRACK_BYTES:
            return not re.search(rb"(?s)hdlr.{8}soun", view.read(start, end - start))
    return False


def _mp4_boxes(view: View) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each."""
    offset = 0
    for _ in range(_MAX_CHUNKS):
        if offset + 8 > view.size:
            return
        size, name = _unpack(view, offset, ">I4s", "MP4 file")
        if size == 1:
            size = int.from_bytes(view.read(offset + 8, 8))
        if size < 8:
            return
        yield name, offset, offset + size
        offset += size


def _check_asf(view: View) -> None:
    header = view.read(0, _HEADER_BYTES)
    at = header.find(_ASF_FILE_PROPERTIES)
    is_broadcast = int.from_bytes(header[at + 88 : at + 89]) & 1
    if at >= 0 and not is_broadcast:
        require_bytes("WMA file", int.from_bytes(header[at + 40 : at + 48], "little"), view.size)


def _check_matroska(view: View) -> None:
    _, found, rest = (head := view.read(0, 256)).partition(_MATROSKA_SEGMENT)
    if found and rest and rest[0]:
        width = 9 - rest[0].bit_length()
        unknown = (1 << 7 * width) - 1
        size = int.from_bytes(rest[:width]) & unknown
        if size != unknown:
            require_bytes("Matroska file", len(head) - len(rest) + width + size, view.size)


def _unpack(view: View, offset: int, layout: str, name: str) -> tuple[Any, ...]:
    try:
        return struct.unpack(layout, view.read(offset, struct.calcsize(layout)))
    except struct.error:
        raise cut_off(name, "it ends before its samples begin") from None
