"""Where bytes lie. Each kind of place is one small type, which holds nothing that it reads."""

import os

import msgspec

from .. import storage
from ..base import limits
from ..base.errors import DataError
from ..storage import START_BYTES, Wanted
from ..storage.tar import header
from ..storage.tar.header import BLOCK

LARGE_BYTES = 32 * limits.MIB
"""A field above this is streamed wherever the job allows."""

STALE = "the shard is damaged, or was rewritten after these rows were made"

Opened = tuple[bytes, int, int | None]
"""The bytes or their start, their full size, and a version if they can change."""


class Locator(msgspec.Struct, frozen=True, gc=False):
    def open(self, limit: int, whole: int) -> Opened:
        """All the bytes if they are at most `whole`, else their start. More than `limit` raise."""
        raise NotImplementedError

    def read(self, offset: int, count: int) -> bytes:
        raise NotImplementedError

    def wanted(self, count: int) -> list[Wanted]:
        """What a store can fetch ahead for the first `count` bytes."""
        return []

    @property
    def cheap_bytes(self) -> int:
        """Up to this size, all of it costs no more than its start."""
        return START_BYTES


class File(Locator, frozen=True):
    path: str
    listed: storage.Status | None = None

    def open(self, limit: int, whole: int) -> Opened:
        return storage.read_file(self.path, limit, whole)

    def read(self, offset: int, count: int) -> bytes:
        return storage.read_range(self.path, offset, count, exact=True)

    def wanted(self, count: int) -> list[Wanted]:
        return [Wanted(self.path, 0, count + 1, self.listed)]


class Output(Locator, frozen=True):
    """What a shell command prints."""

    command: str
    is_kept: bool
    """Whether it is saved, so that its segments need not run the command again."""

    def open(self, limit: int, whole: int) -> Opened:
        from ..storage import shell

        if self.is_kept:
            data, size, _ = storage.read_file(shell.output_copy(self.command), limit, whole)
        elif (size := len(data := shell.output(self.command))) > limit:
            raise storage.too_large(size, limit)
        return data, size, int.from_bytes(os.urandom(7))  # The next run may print something else.

    def read(self, offset: int, count: int) -> bytes:
        from ..storage import shell

        return storage.read_range(shell.output_copy(self.command), offset, count, exact=True)


class Cell(Locator, frozen=True):
    """Of a Parquet or Arrow file."""

    path: str
    place: tuple[int | str, ...]

    def open(self, limit: int, whole: int) -> Opened:
        from .cells import read_cell

        data, version = read_cell(self.path, self.place)
        if len(data) > limit:
            raise storage.too_large(len(data), limit)
        return data, len(data), version

    def read(self, offset: int, count: int) -> bytes:
        return self.open(limits.MEMBER_BYTES, 0)[0][offset : offset + count]


class Member(Locator, frozen=True):
    """Of a plain tar."""

    path: str
    offset: int
    size: int
    name: str | None
    """Where nothing else shows that the member is still at its offset, its name."""

    def open(self, limit: int, whole: int) -> Opened:
        if self.size > limit:
            raise storage.too_large(self.size, limit)
        if self.name is not None:
            self._check_header(self.name)
        return self.read(0, self.size if self.size <= whole else START_BYTES), self.size, None

    def read(self, offset: int, count: int) -> bytes:
        return storage.read_range(self.path, self.offset + offset, count, exact=True)

    def wanted(self, count: int) -> list[Wanted]:
        before = min(self.offset, 5 * BLOCK)  # For `_check_header`.
        return [Wanted(self.path, self.offset - before, before + count)]

    def _check_header(self, member: str) -> None:
        name = member.encode()
        before = min(self.offset, len(name) + 4 * BLOCK)  # Reaches an extended header.
        headers = self.read(-before, before)
        _, found, size = header.decode(headers[-BLOCK:]) or (b"", b"", -1)
        is_extended = len(name) > header.NAME_BYTES or not name.isascii()
        is_named = found == name or (is_extended and name in headers)
        if not is_named or (size != self.size and b" size=%d\n" % self.size not in headers):
            cause = f"{member} is not where its row says: {STALE}"
            raise DataError(cause, path=self.path, offset=self.offset, remedy="make them again")


class CompressedMember(Member, frozen=True):
    """Of a compressed tar that can be read only from its start, and so is inflated to a copy."""

    compression: str
    is_segment: bool

    def read(self, offset: int, count: int) -> bytes:
        from ..storage.tar import access

        copy = access.inflated_copy(self.path, self.compression)
        return storage.read_range(copy, self.offset + offset, count, exact=True)

    def wanted(self, count: int) -> list[Wanted]:
        return []

    @property
    def cheap_bytes(self) -> int:
        return START_BYTES if self.is_segment else LARGE_BYTES


class ZipMember(CompressedMember, frozen=True):
    member: str

    def read(self, offset: int, count: int) -> bytes:
        from ..storage import zips

        if count == self.size and not self.is_segment:
            return zips.unzipped(self.path, self.member, self.size)
        copy = zips.unzipped_copy(self.path, self.member, self.size)
        return storage.read_range(copy, offset, count, exact=True)


class SeekableMember(Member, frozen=True):
    """Of a gzipped tar with flush points."""

    flush: tuple[int, int]

    def read(self, offset: int, count: int) -> bytes:
        from ..storage.tar import access

        data = access.read_from_flush(self.path, self.flush, self.offset + offset, count)
        if len(data) < count:
            raise changed(self.path, self.offset)
        return data

    def wanted(self, count: int) -> list[Wanted]:
        from ..storage.tar import access

        return [access.behind_flush(self.path, self.flush, self.offset + count)]

    @property
    def cheap_bytes(self) -> int:
        return LARGE_BYTES


def changed(path: str | None, offset: int | None) -> DataError:
    how = "the file has changed since its row was made" if offset is None else STALE
    return DataError(f"the bytes do not match their hash: {how}", path=path, offset=offset)
