"""A field of a sample, as a row gives it: where its bytes lie, and what is known of them."""

from collections import deque
from collections.abc import Iterator
from typing import Annotated, Final, Literal

import msgspec
from xxhash import xxh3_64, xxh3_64_hexdigest, xxh32_hexdigest

from .. import storage
from ..audio.view import View
from ..base import limits
from ..base.errors import DataError
from ..storage import START_BYTES
from . import locators
from .locators import LARGE_BYTES

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]

NOT_FEATURES: Final = -1

_PIECE_BYTES = limits.MIB
_AHEAD_BYTES = 4 * limits.MIB

_checked_recordings: set[object] = set()
_latest_hash: dict[object, str] = {}


class Field(msgspec.Struct, omit_defaults=True, gc=False):
    """It is flat, like its row, since msgspec then makes one from the other with no Python."""

    path: str | None = None
    offset: Count | None = None
    """Of the data within the uncompressed tar, or of the member in a zip; None for a whole file."""
    size: Count | None = None
    member: str | None = None
    fetched: bytes | None = None
    """The stored bytes or their start, until their chunk lets them go. Never in a row."""
    xxh3: str | None = None
    codec: str | None = None
    compression: Literal["gzip", "bzip2", "xz", "zip"] | None = None
    """Of the archive."""
    flush: tuple[Count, Count] | None = None
    """Where inflating can start, as (compressed, plain) offsets."""
    span: tuple[Count, Count] | None = None
    """For a segment of a recording: its first sample, and the one after its last."""
    shape: tuple[Count, ...] | None = None
    """Of a 2-D float array."""
    time_axis: Literal[-1, 0, 1] | None = None
    """Of such an array; -1 when it is no features."""
    data: bytes | None = None
    """The content itself, which wins over any locator. In a row only if it is `carried`."""
    version: int | None = None
    """Of a whole file when it was read, or listed in a bucket. Never in a row."""
    declared: float | None = None
    """The seconds that a table claims for this audio, until they are checked. Never in a row."""
    command: str | None = None
    """A shell command that prints the bytes. Sources set it only under `allow_commands`, and it
    never runs for a field that has a path, which all those from an index have."""
    literal: str | None = None
    """A copy of `data` that rows do carry, for a short field that no file holds."""
    channel: Count | None = None
    """For one channel of a recording: its number, from 0."""
    stamp: str | None = None
    """In a row, for a whole file: a hash of its path, and one of its size, time and first bytes."""
    cell: tuple[int | str, ...] | None = None
    """In a Parquet or Arrow file: the row group, the row in it, the column, and the way into it."""

    @classmethod
    def inline(cls, data: bytes) -> "Field":
        return cls(size=len(data), data=data)

    @classmethod
    def carried(cls, data: bytes) -> "Field":
        """One whose bytes travel in its row, as the hash marks. Those of a piped tar do not."""
        return cls(size=len(data), data=data, xxh3=xxh3_64_hexdigest(data))

    @property
    def is_cut(self) -> bool:
        """Whether the field is only a part of the recording that is stored."""
        return self.span is not None or self.channel is not None

    def read(self) -> bytes:
        """The field's bytes, checked against their hash where one is known."""
        if self.is_cut:
            from ..audio.convert import cut

            return cut(self.source(), self.span, self.channel)
        return self.stored()

    def stored(self, limit: int = limits.MEMBER_BYTES) -> bytes:
        """Like `read`, but for a segment the whole recording."""
        if (data := self.data) is None:
            if (data := self.fetched) is None or len(data) != self.size:
                data = self._open(limit, limit)
            if self.xxh3 is not None and xxh3_64_hexdigest(data) != self.xxh3:
                raise locators.changed(self.path, self.offset)
        if len(data) > limit:
            raise storage.too_large(len(data), limit)
        return data

    def peek(self) -> bytes:
        """At least the first block of the stored bytes; afterwards `size` is known."""
        if self.data is not None:
            self.size = len(self.data)
            return self.data
        if self.fetched is None:
            self.fetched = self._open(limits.MEMBER_BYTES, None)
            if len(self.fetched) == self.size:
                return self.stored()
        return self.fetched

    def fetch(self) -> bytes | None:
        """Like `stored`, and they stay at hand. None if they are large."""
        if self.data is not None:
            return self.peek()
        data = self.fetched
        if data is None or len(data) < (self.size or 0) <= LARGE_BYTES:
            data = self.fetched = self._open(limits.MEMBER_BYTES, LARGE_BYTES)
        if len(data) != self.size:
            return None
        return data if self.xxh3 is None else self.stored()

    def read_at(self, offset: int, count: int) -> bytes:
        """Part of the stored bytes, or less at their end. No hash can vouch for a part."""
        start = self.peek()
        count = max(0, min(count, (self.size or 0) - offset))
        if offset + count <= len(start):
            return start[offset : offset + count]
        return self._locator().read(offset, count)

    def pieces(self) -> Iterator[bytes]:
        """The stored bytes in bounded memory. A wrong hash raises after the last piece."""
        self.peek()
        digest = xxh3_64()
        for offset in range(0, self.size or 0, _PIECE_BYTES):
            piece = self.read_at(offset, _PIECE_BYTES)
            if self.xxh3 is not None:
                digest.update(piece)
            yield piece
        if self.data is None and self.xxh3 not in (None, digest.hexdigest()):
            raise locators.changed(self.path, self.offset)

    def hashed(self) -> str:
        """The hash of the stored bytes. A recording is read once for the segments in a row."""
        start = self.peek()
        if len(start) == self.size:
            return xxh3_64_hexdigest(start)
        place = self.path, self.offset, self.size, self.version
        if self.span is None or (found := _latest_hash.get(place)) is None:
            digest = xxh3_64()
            for piece in self.pieces():
                digest.update(piece)
            _latest_hash.clear()
            found = _latest_hash[place] = digest.hexdigest()
        return found

    def check(self) -> None:
        """Raise unless the stored bytes match their hash, if there is one."""
        if self.xxh3 is not None and self.fetch() is None:
            deque(self.pieces(), 0)

    def source(self) -> bytes | View:
        """The stored bytes for an audio decoder: in memory, unless large or a segment's."""
        if self.span is None or self.data is not None:
            if (data := self.fetch()) is not None:
                return data
            self.check()
        self.peek()
        version = self.path and storage.status_of(self.path).version
        identity = (
            self.path or self.command,
            self.offset or self.cell,
            self.size,
            self.xxh3,
            version,
        )
        if self.span and self.xxh3 and identity not in _checked_recordings:
            deque(self.pieces(), 0)  # Once for all of its segments.
            _checked_recordings.add(identity)
        view = View.of(storage.window(self.read_at, self.size or 0))
        view.identity = identity
        return view

    def wanted(self, *, whole: bool = True) -> list[storage.Wanted]:
        """What a store can fetch ahead for `fetch`, or else `peek`. Of a large field, the start."""
        size, whole = self.size, whole and self.span is None
        is_at_hand = self.fetched is not None and (len(self.fetched) == size or not whole)
        if self.path is None or self.data is not None or is_at_hand or self.cell:
            return []
        listed = None
        if self.version is not None and size is not None and size < _AHEAD_BYTES:
            listed = storage.Status(size, self.version)
        locator = locators.File(self.path, listed) if self.offset is None else self._locator()
        count = min(_AHEAD_BYTES, LARGE_BYTES if whole else locator.cheap_bytes)
        return locator.wanted(min(count, _PIECE_BYTES if size is None else size))

    def make_stamp(self) -> str:
        """Hashing all of a loose file would make listing it many times slower."""
        digest = xxh3_64_hexdigest(self.peek()[:START_BYTES], (self.version or 0) & 0xFFFFFFFF)
        return xxh32_hexdigest((self.path or "").encode(errors="surrogateescape")) + digest

    def _open(self, limit: int, whole: int | None) -> bytes:
        locator = self._locator(by_hash=whole is not None and (self.size or 0) <= whole)
        data, self.size, self.version = locator.open(limit, whole or locator.cheap_bytes)
        if self.stamp is not None:
            now = Field(self.path, fetched=data, version=self.version).make_stamp()
            if now != self.stamp and now[:8] == self.stamp[:8]:  # An edited path is another file.
                cause = "the file was replaced or changed after its row was made"
                remedy = "make the rows again, or if it is only a copy, delete their `stamp`s"
                raise DataError(cause, path=self.path, remedy=remedy)
        return data

    def _locator(self, by_hash: bool = False) -> locators.Locator:
        """`by_hash` says that all of it is read, so that a hash can vouch for its place."""
        path, offset, size = self.path, self.offset, self.size or 0
        if path is None:
            if self.command is not None:
                return locators.Output(self.command, self.span is not None)
            raise DataError(
                "the row does not say where this field is, as rows from a piped tar cannot",
                remedy="make the manifest from the shard's path, or pipe the tar itself",
            )
        if offset is None:
            return locators.File(path) if self.cell is None else locators.Cell(path, self.cell)
        is_placed = self.fetched is not None or (by_hash and self.xxh3 is not None)
        name, is_segment = None if is_placed else self.member, self.span is not None
        if self.compression is None:
            return locators.Member(path, offset, size, name)
        if self.flush is not None:
            return locators.SeekableMember(path, offset, size, None, self.flush)
        if self.compression == "zip":
            return locators.ZipMember(
                path, offset, size, None, "zip", is_segment, self.member or ""
            )
        return locators.CompressedMember(path, offset, size, name, self.compression, is_segment)
