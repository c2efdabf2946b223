"""MPEG audio frames: exact lengths, and the bytes that hold a span, without decoding.

Every frame decodes to the same number of samples, so counting frames gives the length. A Xing
or Info frame in front holds no audio; it declares the count and the encoder's delay and padding.
"""

import re
import struct
from array import array
from collections.abc import Iterator
from functools import cache, cached_property

import msgspec

from .info import AudioInfo, cut_off, damaged, no_samples
from .tags import after_tags, before_tags, plain_tag_bytes
from .view import View

_DECODER_DELAY = 529
_LONG_BYTES = 4 << 20  # Past this, a walk through every frame is worth avoiding.
_SEARCH_BYTES = 4096
_WALK_BYTES = 1 << 20
_RUN_FRAMES = 64  # What they decode to stays in the processor's cache.
_LARGEST_FRAME = 2881
_RUN = 4  # This many frames in a row are no accident.
_MONO = b"\xc0"  # And above, in a header's last byte.
_SYNC = re.compile(rb"\xff(?=[\xe2-\xe7\xf2-\xf7\xfa-\xff])")

# Kilobits a second, by (is MPEG-1, layer).
_LOW_BITRATES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_BITRATES = {
    (True, 1): tuple(range(32, 449, 32)),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 1): (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (False, 2): _LOW_BITRATES,
    (False, 3): _LOW_BITRATES,
}


class _Kind:
    """What the frames of one stream have in common."""

    def __init__(self, version: int, layer: int, rate_code: int, mono: bool) -> None:
        mpeg1 = version == 3
        self.layer, self.channels = layer, 1 if mono else 2
        self.sample_rate = rate = (44100, 48000, 32000)[rate_code] // {3: 1, 2: 2, 0: 4}[version]
        self.samples = 384 if layer == 1 else 1152 if mpeg1 or layer == 2 else 576
        self.side_bytes = (17 if mono else 32) if mpeg1 else (9 if mono else 17)
        self.reservoir = 511 if mpeg1 else 255
        """How many bytes before its header a layer 3 frame's bits may begin."""
        slot, second = 4 if layer == 1 else 1, 0xE0 | version << 3 | (4 - layer) << 1
        self.sizes = {
            bytes((0xFF, second | unprotected, code << 4 | rate_code << 2 | low)): size
            for code, kilobits in enumerate(_BITRATES[mpeg1, layer], 1)
            for low in range(4)
            for size in [(self.samples * 125 * kilobits // rate // slot + (low >> 1)) * slot]
            for unprotected in (0, 1)
        }
        """A frame's size by the first three bytes of its header."""

    def size_at(self, view: View, offset: int) -> int:
        """The size of the frame at `offset`; 0 if none begins there."""
        header = view.read(offset, 4)
        same_channels = (header[3:] >= _MONO) == (self.channels == 1)
        return self.sizes.get(header[:3], 0) if same_channels else 0

    def frames_in(self, data: bytes | memoryview) -> tuple[int, int]:
        """How many whole frames follow one another from its start, and their size."""
        found = self.frame_or_rest.findall(data)
        rest = len(found[-1]) if found else 0
        return len(found) - bool(rest), len(data) - rest

    @cached_property
    def frame_or_rest(self) -> re.Pattern[bytes]:
        """A loop in Python would take five times as long, and be most of probing an MP3."""
        seconds = bytes({header[1] for header in self.sizes})
        mode = b"[\xc0-\xff]" if self.channels == 1 else b"[^\xc0-\xff]"
        sizes = {header[2]: size for header, size in self.sizes.items()}
        usual_first = sorted(sizes, key=lambda third: third & 1)
        rests = (b"\\x%x%s.{%d}" % (third, mode, sizes[third] - 4) for third in usual_first)
        return re.compile(b"(?s)\xff[%s](?:%s)|(.+)" % (seconds, b"|".join(rests)))


_kind = cache(_Kind)


_Ranges = list[tuple[int, int]]
"""The bytes that frames fill; tags lie between."""


class _Tag(msgspec.Struct, frozen=True):
    """What a stream's first frame declares; zeros where it does not."""

    own_bytes: int = 0
    frames: int = 0
    size: int = 0
    skip: int = 0
    """The samples that decoders drop at the start."""
    padding: int = 0
    is_constant: bool = False

    def length(self, frames: int, kind: _Kind) -> int:
        # Of files joined end to end, the tag tells only of the first.
        padding = max(self.padding - _DECODER_DELAY, 0) if frames == self.frames else 0
        return frames * kind.samples - self.skip - padding


class Mp3:
    """The stream whose first frame is at `start`, as `find` gives it."""

    def __init__(self, view: View, start: int, container: str) -> None:
        kind = _kind_of(view.read(start, 4))
        assert kind
        self._view = view
        self._kind = kind
        self._first = start
        self._tag = tag = _read_tag(view.read(start, kind.size_at(view, start)), kind)
        self._start = start + tag.own_bytes
        self._ranges: _Ranges | None = None

        declared, size = tag.frames, tag.size
        self._end = start + size
        if declared and size > _LONG_BYTES and self._end in (view.size, before_tags(view)):
            self._count = declared
        else:
            self._count, self._ranges = _walk(view, kind, self._start)
            if self._count < declared:
                evidence = f"its header declares {declared:,} frames but {self._count:,} are there"
                raise cut_off("MP3", evidence)
        length = tag.length(self._count, kind)
        if length <= 0:
            raise no_samples()
        if self._count == 1:  # Decoders take it for chance.
            raise cut_off("MP3", "it has a single frame")
        codec = f"{container}mp{kind.layer}"
        self.layer, self.frame_samples = kind.layer, kind.samples
        self._info = AudioInfo(length, kind.sample_rate, kind.channels, codec)

    def info(self) -> AudioInfo:
        return self._info

    def runs(self, start: int, stop: int) -> Iterator[tuple[int, int, bytes | memoryview]]:
        """Whole frames that decode right in [start, stop): first sample, number, and bytes."""
        kind, skip = self._kind, self._tag.skip
        # The filters remember two frames, and those may keep their bits in still earlier ones.
        needed = max((start + skip) // kind.samples - 2, 0)
        room = max(min(kind.sizes.values()) - kind.side_bytes - 6, 1)
        frame = max(needed - kind.reservoir // room - 1, 0) if needed else 0
        view, offset = self._bytes_from(frame), 0
        usual = min(self._view.size // self._count, _LARGEST_FRAME)
        while (left := -(-(stop + skip) // kind.samples) - frame) > 0:
            data = view.buffer(offset, min(left, _RUN_FRAMES) * usual + _LARGEST_FRAME)
            count, size = kind.frames_in(data)
            if not count:
                return
            yield frame * kind.samples - skip, count, data[:size]
            frame, offset = frame + count, offset + size

    def flaw(self) -> str | None:
        """Why readers that do not count its frames would go wrong. Leading tags are not judged."""
        if self._first:
            return "an MP3 with padding before its frames"
        if self._tag.skip:
            return "several MP3s joined" if self._count > self._tag.frames else None
        # Without a Xing header, they divide the file's size by that of its first frame.
        assert self._ranges
        (start, stop), *others = self._ranges
        is_guessed = self._count * self._kind.size_at(self._view, start) <= stop - start
        if is_guessed and not others and stop == before_tags(self._view):
            return None
        return "an MP3 that does not declare its length"

    def tidied(self) -> View | None:
        """The same frames alone, behind a true Xing header. Only layer 3 can have one."""
        kind, frames = self._kind, self._bytes_from(0)
        if kind.layer != 3:
            return None
        first = frames.read(0, 4)
        unprotected = (header for header in kind.sizes if header[1] & 1)
        header = max(unprotected, key=lambda header: (header[2] >> 4, -header[2]))
        empty = (header + first[3:]).ljust(kind.sizes[header], b"\0")
        count, skip = self._count, self._tag.skip
        if not skip:  # With a header, decoders drop their own delay; a silent frame makes it good.
            frames, count, skip = View.join(View.of(empty), frames), count + 1, kind.samples
        padding = count * kind.samples - skip - self._info.num_samples + _DECODER_DELAY
        gaps = skip - _DECODER_DELAY << 12 | padding
        size = min(len(empty) + frames.size, 0xFFFFFFFF)
        tag = struct.pack(">4sIII21s", b"Xing", 3, count, size, b"LAME") + gaps.to_bytes(3)
        return View.join(View.of(empty).patched(4 + kind.side_bytes, tag), frames)

    def _bytes_from(self, frame: int) -> View:
        view, kind = self._view, self._kind
        if self._ranges is None and frame and self._tag.is_constant:
            # At one bit rate, padding keeps each frame within a byte or two of its even share.
            size = (self._end - self._start) / self._count
            guess = self._start + round(size * frame)
            for offset in range(guess - 2, guess + 3):
                if abs(kind.size_at(view, offset) - size) < 1 and _is_run(view, offset):
                    return view.part(offset, self._end)
        offset = self._offsets[frame] if frame else self._start
        ranges = self._ranges or [(self._start, self._end)]
        return View.join(*(view.part(max(a, offset), b) for a, b in ranges if b > offset))

    @cached_property
    def _offsets(self) -> "array[int]":
        view, offsets = self._view, array("q")
        count, self._ranges = _walk(view, self._kind, self._start, offsets)
        if count != self._count:
            raise damaged("MP3", f"it has {count:,} of its {self._count:,} frames")
        return offsets


def declared_length(view: View) -> int | None:
    """What a Xing header says where other readers look for one, and which they go by."""
    kind = _kind_of(view.read(start := plain_tag_bytes(view), 4))
    tag = kind and _read_tag(view.read(start, kind.size_at(view, start)), kind)
    return tag.length(tag.frames, kind) if kind and tag and tag.skip else None


def _read_tag(frame: bytes, kind: _Kind) -> _Tag:
    at = 4 + kind.side_bytes
    name = frame[at : at + 4]
    if frame[36:40] == b"VBRI":
        return _Tag(frames=int.from_bytes(frame[50:54]))
    if kind.layer != 3 or name not in (b"Xing", b"Info") or any(frame[6:at]):
        return _Tag()
    flags = int.from_bytes(frame[at + 4 : at + 8])
    at += 8
    values = []
    for flag, width in ((1, 4), (2, 4), (4, 100), (8, 4)):
        width = width if flags & flag else 0
        values.append(int.from_bytes(frame[at : at + width]))
        at += width
    frames, size = values[:2]
    if not frames:
        return _Tag(len(frame))
    encoder = frame[at : at + 24]
    gaps = int.from_bytes(encoder[21:]) if len(encoder) == 24 and encoder[0] else 0
    skip = (gaps >> 12) + _DECODER_DELAY
    return _Tag(len(frame), frames, size, skip, gaps & 0xFFF, name == b"Info")


def _walk(
    view: View, kind: _Kind, offset: int, offsets: "array[int] | None" = None
) -> tuple[int, _Ranges]:
    """Count the frames. Tags may lie between them, and anything but more frames may follow."""
    total, ranges = 0, []
    while kind.size_at(view, offset):
        start = offset
        while kind.size_at(view, offset):
            count, size = kind.frames_in(data := view.buffer(offset, _WALK_BYTES))
            if not count:
                raise cut_off("MP3", "it ends inside a frame")
            if offsets is not None:
                offsets.extend(
                    offset + f.start() for f in kind.frame_or_rest.finditer(data, 0, size)
                )
            total, offset = total + count, offset + size
        ranges.append((start, offset))
        offset = after_tags(view, offset)
    rest = view.read(offset, 4)
    if 0 < len(rest) < 4 and any(header.startswith(rest) for header in kind.sizes):
        raise cut_off("MP3", "it ends inside a frame")
    if _kind_of(rest) or _search(view, offset, view.size, kind) is not None:
        raise damaged("MP3", f"its frames break off or change format at byte {offset:,}")
    return total, ranges


def find(view: View) -> int | None:
    """The offset of the first frame, which padding or part of a frame may precede."""
    start = 0
    if _is_run(view, start):
        return start
    while (data := view.read(start, _SEARCH_BYTES)).startswith(b"\0"):
        start += len(data) - len(data.lstrip(b"\0"))
    found = _search(view, start, start + _SEARCH_BYTES)
    if found is not None and _kind_of(data[:4]) is _kind_of(view.read(found, 4)):
        return start  # It does begin with a frame, so what lies between is damage.
    return found


def _search(view: View, start: int, stop: int, kind: _Kind | None = None) -> int | None:
    """The first run of frames; of a known `kind`, a short one that ends the view will do."""
    for window in range(start, stop, _WALK_BYTES):
        for match in _SYNC.finditer(view.read(window, min(stop - window, _WALK_BYTES) + 1)):
            offset = window + match.start()
            size = kind.size_at(view, offset) if kind else 0
            if _is_run(view, offset, may_end=0 < size <= view.size - offset):
                return offset
    return None


def _is_run(view: View, offset: int, *, may_end: bool = True) -> bool:
    """Whether frames follow one another from `offset`: several, or all that the view has."""
    kind = _kind_of(view.read(offset, 4))
    if kind is None:
        return False
    for _ in range(_RUN):
        size = kind.size_at(view, offset)
        if not size:
            return may_end and (offset + 4 > view.size or offset == before_tags(view))
        offset += size
    return True


def _kind_of(header: bytes) -> _Kind | None:
    if len(header) < 4 or header[0] != 0xFF or header[1] < 0xE0:
        return None
    version, layer, rate = header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3), header[2] >> 2 & 3
    if version == 1 or layer == 4 or rate == 3 or header[2] >> 4 in (0, 15):
        return None
    return _kind(version, layer, rate, header[3:4] >= _MONO)
