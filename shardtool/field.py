"""A field of a sample: where its bytes are, read only when needed."""

import os
from collections import deque
from collections.abc import Iterator
from typing import Annotated, BinaryIO, Literal

import msgspec
from xxhash import xxh3_64, xxh3_64_hexdigest, xxh32_hexdigest

from . import limits, storage
from .errors import DataError
from .tar import header
from .tar.header import BLOCK

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]

LARGE_BYTES = 32 * limits.MIB
"""A field above this is streamed wherever the job allows."""

NOT_FEATURES = -1

_PEEK_BYTES = storage.START_BYTES
_CHUNK_BYTES = limits.MIB
_AHEAD_BYTES = 4 * limits.MIB
_STALE = "the shard is damaged, or was rewritten after these rows were made"

_checked: set[object] = set()
"""The recordings whose segments this process has found to match their hash."""


class Field(msgspec.Struct, omit_defaults=True, gc=False):
    """Inline bytes, a whole file, a place in an archive, or the output of a command."""

    path: str | None = None
    offset: Count | None = None
    """Of the data within the uncompressed tar, or of the member in a zip; None for a whole file."""
    size: Count | None = None
    member: str | None = None
    head: bytes | None = None
    """What has been read so far: the start of the stored bytes, or all of them. Never in a row."""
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
    """The content itself, which wins over any locator. Never in a row."""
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

    @property
    def is_cut(self) -> bool:
        """Whether the field is only a part of the recording that is stored."""
        return self.span is not None or self.channel is not None

    def read(self, limit: int = limits.MEMBER_BYTES) -> bytes:
        """The field's bytes, checked against their hash where one is known."""
        if self.is_cut:
            from .audio.convert import cut

            return cut(self.source(), self.span, self.channel)
        return self.stored(limit)

    def stored(self, limit: int = limits.MEMBER_BYTES) -> bytes:
        """Like `read`, but for a segment the whole recording."""
        if self.data is not None:
            if len(self.data) > limit:
                raise storage.too_large(len(self.data), limit)
            return self.data
        data = self.head
        if data is None or len(data) != self.size:
            if self.offset is None:
                return self._read_file(limit, limit)
            if (size := self.size or 0) > limit:
                raise storage.too_large(size, limit)
            if data is None and self.xxh3 is None:
                self._check_header()
            data = self._read_stored(0, size)
        if self.xxh3 is not None and xxh3_64_hexdigest(data) != self.xxh3:
            raise self._changed()
        return data

    def peek(self) -> bytes:
        """At least the first block of the stored bytes; afterwards `size` is known."""
        if self.data is not None:
            self.size = len(self.data)
            return self.data
        if self.head is None:
            if self.offset is None:
                self.head = self._read_file(limits.MEMBER_BYTES, _PEEK_BYTES)
            elif (self.size or 0) <= (LARGE_BYTES if self._is_read_whole() else _PEEK_BYTES):
                self.head = self.stored()
            else:
                self._check_header()
                self.head = self._read_stored(0, _PEEK_BYTES)
        return self.head

    def load(self) -> bytes | None:
        """Read the stored bytes and keep them, unless they are large."""
        if self.offset is None and self.head is None and self.data is None:
            head = self.head = self._read_file(limits.MEMBER_BYTES, LARGE_BYTES)
            return head if len(head) == self.size else None
        if self.data is not None:
            return self.peek()
        if (self.size or 0) > LARGE_BYTES:
            return None
        self.head = self.stored()
        return self.head

    def read_at(self, offset: int, count: int) -> bytes:
        """Part of the stored bytes, or less at their end. No hash can vouch for a part."""
        head = self.peek()
        count = max(0, min(count, (self.size or 0) - offset))
        if offset + count <= len(head):
            return head[offset : offset + count]
        return self._read_stored(offset, count)

    def chunks(self) -> Iterator[bytes]:
        """The stored bytes in bounded memory. A wrong hash raises after the last chunk."""
        self.peek()
        digest = xxh3_64()
        for offset in range(0, self.size or 0, _CHUNK_BYTES):
            chunk = self.read_at(offset, _CHUNK_BYTES)
            if self.xxh3 is not None:
                digest.update(chunk)
            yield chunk
        if self.data is None and self.xxh3 not in (None, digest.hexdigest()):
            raise self._changed()

    def check(self) -> None:
        """Raise unless the stored bytes match their hash, if there is one."""
        if self.xxh3 is not None and self.load() is None:
            for _ in self.chunks():
                pass

    def make_stamp(self, head: bytes) -> str:
        """Hashing all of a loose file would make listing it many times slower."""
        path = self.path or ""
        changed = self.version if storage.is_url(path) else os.stat(path).st_mtime_ns
        digest = xxh3_64_hexdigest(head[:_PEEK_BYTES], (changed or 0) + (self.size or 0))
        return xxh32_hexdigest(os.fsencode(path)) + digest

    def source(self, *, checks_segment: bool = True) -> bytes | BinaryIO:
        """The stored bytes for an audio decoder: in memory, or as a file if large or a segment.

        For segments, a process checks each recording's hash once, unless told to spare that read.
        """
        if self.span is None:
            if (data := self.load()) is not None:
                return data
            self.check()
        elif checks_segment and self.xxh3 is not None and self.data is None:
            place = self.path, self.offset, self.xxh3, storage.status_of(self.path or "").version
            if place not in _checked:
                deque(self.chunks(), 0)
                _checked.add(place)
        self.peek()
        return storage.window(self.read_at, self.size or 0)

    def wanted(self, *, whole: bool = True) -> list[storage.Wanted]:
        """What `load`, or else `peek`, is going to read. Of a large field, the start."""
        path, size, offset = self.path, self.size, self.offset
        if path is None or self.data is not None or (self.head and len(self.head) == size):
            return []
        if self.span is not None or not whole:
            if self.head is not None:
                return []
            count = _PEEK_BYTES
        else:
            count = _CHUNK_BYTES if size is None else _AHEAD_BYTES
        count = count if size is None else min(count, size)
        if offset is None:
            is_listed = self.version is not None and size is not None and size < _AHEAD_BYTES
            listed = storage.Status(size or 0, self.version or 0) if is_listed else None
            return [storage.Wanted(path, 0, count + 1, listed)]
        if self.flush is not None:
            from .tar import access

            return [access.behind_flush(path, self.flush, offset + min(size or 0, _AHEAD_BYTES))]
        before = min(offset, 5 * BLOCK)  # For `_check_header`.
        return [] if self.compression else [storage.Wanted(path, offset - before, before + count)]

    def _is_read_whole(self) -> bool:
        """Inflating favours one read, but a segment seeks in a plain copy of its recording."""
        return self.compression is not None and (self.span is None or self.flush is not None)

    def _read_output(self, command: str, limit: int, whole: int) -> bytes:
        from . import shell

        if self.span is None:
            data = shell.output(command)
            self.size = len(data)
            if self.size > limit:
                raise storage.too_large(self.size, limit)
        else:
            data, self.size, _ = storage.read_file(shell.output_copy(command), limit, whole)
        self.version = int.from_bytes(os.urandom(7))  # The next run may print something else.
        return data

    def _read_file(self, limit: int, whole: int) -> bytes:
        if self.path is None and self.command is not None:
            return self._read_output(self.command, limit, whole)
        if self.path is None:
            raise DataError(
                "the row does not say where this field is, as rows from a piped tar cannot",
                remedy="make the manifest from the shard's path, or pipe the tar itself",
            )
        data, self.size, self.version = storage.read_file(self.path, limit, whole)
        if self.stamp is not None and (now := self.make_stamp(data)) != self.stamp:  # noqa: SIM102
            if now[:8] == self.stamp[:8]:  # Whoever edits the path means the other file.
                cause = "the file was replaced or changed after its row was made"
                remedy = "make the rows again, or if it is only a copy, delete their `stamp`s"
                raise DataError(cause, path=self.path, remedy=remedy)
        return data

    def _read_stored(self, offset: int, count: int) -> bytes:
        path = self.path or ""
        if self.path is None and self.command is not None:
            from . import shell

            return storage.read_range(shell.output_copy(self.command), offset, count, exact=True)
        if self.compression == "zip":
            from . import unzip

            member = path, self.member or "", self.size or 0
            if count == self.size and self.span is None:
                return unzip.unzipped(*member)
            return storage.read_range(unzip.unzipped_copy(*member), offset, count, exact=True)
        offset += self.offset or 0
        if self.compression is not None:
            from .tar import access

            if self.flush is not None:
                data = access.read_from_flush(path, self.flush, offset, count)
                if len(data) < count:
                    raise self._changed()
                return data
            path = access.inflated_copy(path, self.compression)
        return storage.read_range(path, offset, count, exact=True)

    def _check_header(self) -> None:
        """See that the member is still at its offset, where there is no hash to say so."""
        if self.member is None or self.flush is not None or self.compression == "zip":
            return
        name = self.member.encode()
        before = min(self.offset or 0, len(name) + 4 * BLOCK)  # Reaches an extended header.
        headers = self._read_stored(-before, before)
        _, found, size = header.decode(headers[-BLOCK:]) or (b"", b"", -1)
        is_extended = len(name) > header.NAME_BYTES or not name.isascii()
        is_named = found == name or (is_extended and name in headers)
        if not is_named or (size != self.size and b" size=%d\n" % (self.size or 0) not in headers):
            cause = f"{self.member} is not where its row says: {_STALE}"
            raise DataError(cause, path=self.path, offset=self.offset, remedy="make them again")

    def _changed(self) -> DataError:
        cause = f"the bytes do not match their hash: {_STALE}"
        return DataError(cause, path=self.path, offset=self.offset)
