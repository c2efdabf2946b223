"""Ogg Opus (RFC 7845): its length, and the packets that hold a span, without decoding."""

import struct
from collections.abc import Iterator

import msgspec

from . import ogg
from .info import AudioInfo, damaged
from .view import View

_CLOCK = 48_000
"""Ogg's positions count at this rate, whatever the audio is decoded at."""

_SHORTEST_FRAME = 120
_RATES = (8000, 12000, 16000, 24000, _CLOCK)
_HEAD = struct.Struct("<8sBBHIhB")
_FRAME_SAMPLES = 3 * (480, 960, 1920, 2880) + 2 * (480, 960) + 4 * (120, 240, 480, 960)
"""By the first five bits of a packet: SILK's, those of both modes together, and CELT's."""
_SAMPLES = [samples * frames for samples in _FRAME_SAMPLES for frames in 2 * (1, 2, 2, 0)]
"""By its first byte; 0 where the second counts the frames."""


class Opus(msgspec.Struct, gc=False):
    view: View
    audio: AudioInfo
    skip: int
    """The samples that decoders drop at the start."""
    gain: float
    tags: ogg.Page
    """The last page before the audio."""
    origin: int
    """The position of the first packet. A capture of a stream does not begin at 0."""

    def info(self) -> AudioInfo:
        ogg.check(self.view)
        return self.audio

    def packets_from(self, start: int) -> Iterator[tuple[int, int, list[bytes]]]:
        """By page, from one before sample `start`: its first sample, how many, and its packets."""
        factor = _CLOCK // self.audio.sample_rate
        target = self.origin + (start + self.skip) * factor - _SHORTEST_FRAME
        before = ogg.page_before(self.view, self.tags, target) if start else self.tags
        position = 0 if before is self.tags else self._samples_to(before)
        pages = ogg.packets(self.view, before.start)
        next(pages)  # A packet may begin there.
        for page, packets in pages:
            count = _samples_in(packets)
            is_late = self._samples_to(page) > position + count
            is_early = page.position < max(before.position, self.origin) + count
            if is_late or (is_early and not page.is_last):
                raise damaged("Opus file", f"the page at byte {page.start:,} has a wrong position")
            yield position // factor - self.skip, count // factor, packets
            before, position = page, position + count

    def _samples_to(self, page: ogg.Page) -> int:
        """Up to its end, in whole frames, as a position may have been rounded to milliseconds."""
        return round((page.position - self.origin) / _SHORTEST_FRAME) * _SHORTEST_FRAME


def parse(view: View) -> Opus | None:
    """The usual kind: one stream of one or two channels. Else None."""
    if view.read(28, 8) != b"OpusHead" or (last := ogg.last_page(view)) is None:
        return None
    pages = ogg.packets(view, 0)
    match next(pages, None), next(pages, None), next(pages, None):
        case (first, [head]), (tags, [comments]), (page, packets) if len(head) >= _HEAD.size:
            _, version, channels, skip, recorded, gain, mapping = _HEAD.unpack_from(head)
        case _:
            return None
    rate = next((rate for rate in _RATES if rate >= recorded), _CLOCK)
    origin = page.position - _samples_in(packets)
    length = (last.position - max(origin, 0) - skip) * rate // _CLOCK
    if not (
        (version, mapping, comments[:8]) == (1, 0, b"OpusTags")
        and channels in (1, 2)
        and first.serial == last.serial
        and (origin <= 0 if page.is_last else origin >= 0)
        and length > 0 >= tags.position
    ):
        return None
    info = AudioInfo(length, rate, channels, "opus")
    return Opus(view, info, skip * rate // _CLOCK, 10 ** (gain / 256 / 20), tags, max(origin, 0))


def _samples_in(packets: list[bytes]) -> int:
    try:
        return sum([_SAMPLES[p[0]] or _FRAME_SAMPLES[p[0] >> 3] * (p[1] & 63) for p in packets])
    except IndexError:
        raise damaged("Opus file", "a packet is empty") from None
