"""The members of an archive in any dialect, and whatever is wrong with it."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from ...base import limits
from ...base.errors import DataError
from .. import too_large
from . import header
from .header import BLOCK
from .streams import CutOffError

ReadAt = Callable[[int, int], bytes]
"""(count, offset) to bytes, as `os.pread`."""

FILE, HARD_LINK, SPARSE, OTHER = "file", "hard link", "sparse", "other"

Member = tuple[str, bytes, int, int, bytes]
"""Kind, name, offset of the data, size, and the data or its start (for a link, its target)."""

_REGULAR = frozenset([b"0", b"\0", b"7"])
_EXTENDED = frozenset([b"x", b"X", b"g", b"L", b"K"])
_WITHOUT_DATA = frozenset([b"1", b"2", b"3", b"4", b"5", b"6"])
_USUAL_RECORD = 20 * BLOCK
_RUN = 132  # Just over the 64 pairs that tell a source's time axis.
_WINDOW = 8 * BLOCK
_only_times = re.compile(rb"(?:\d\d [acm]time=[-.\d]+\n)+").fullmatch


class Damage(DataError):
    """A fault in the archive itself."""

    member: bytes | None = None
    """The member whose data is, or may be, harmed."""

    at_end = False
    """Whether it lies behind a sound end marker, so that no member is missing."""


def members(
    read: ReadAt, length: int | None, hold: int = limits.MEMBER_BYTES
) -> Iterator[Member | Damage]:
    """Walk an archive, reporting damage in its place.

    A file, whose `length` is known, gives the first block of each member's data, and the walk goes
    on past damage. A stream gives all the data of members up to `hold` bytes, and ends at damage.
    """
    return chain.from_iterable(_runs(read, length, hold))


def _runs(read: ReadAt, length: int | None, hold: int) -> Iterator[Sequence[Member | Damage]]:
    offset: int | None = 0
    while offset is not None:
        walk = _Walk(read, length, hold, offset)
        try:
            while run := walk.usual_members() or walk.any_member():
                yield run
            return
        except DataError as error:
            damage = Damage(error.cause, remedy=error.remedy, offset=walk.offset, code=error.code)
            is_cut = isinstance(error, CutOffError)
        offset = None if length is None else walk.next_header(length)
        damage.member = walk.harmed(offset, is_cut)
        damage.at_end = walk.ended and length is None and "stream" in damage.cause
        yield [damage]


class _Walk:
    """One undamaged run of members."""

    def __init__(self, read: ReadAt, length: int | None, hold: int, offset: int) -> None:
        self.offset = offset
        self.ended = False
        self._read = read
        self._length = length
        self._hold = hold
        self._block = b""
        self._inside: bytes | None = None
        self._last: Member | None = None

    def usual_members(self) -> list[Member]:
        """A run of a file's regular members, quickly. It ends before anything else."""
        run: list[Member] = []
        read, length, offset, decode = self._read, self._length or 0, self.offset, header.decode
        window, base, known_block, known_fields = b"", offset, b"", None
        for _ in range(_RUN if length else 0):
            at = offset - base
            if at + 4 * BLOCK > len(window):
                window, base, at = read(_WINDOW, offset), offset, 0
            block = window[at : at + BLOCK]
            fields = known_fields if block == known_block else decode(block)
            at += BLOCK
            # Python's tarfile puts the same PAX header, for nothing but a time, before each member.
            if fields and fields[0] == b"x" and fields[2] <= BLOCK:
                known_block, known_fields = block, fields
                if _only_times(window, at, at + fields[2]):
                    at += 2 * BLOCK
                    fields = decode(window[at - BLOCK : at])
            if not fields:
                break
            code, name, size = fields
            start = base + at
            if code != b"0" or start + size > length or size > limits.GIB or name[-1:] == b"/":
                break
            head = window[at : at + (size if size < BLOCK else BLOCK)]
            run.append((FILE, name, start, size, head))
            offset = start + size + -size % BLOCK
        if run:
            self.offset, self._last = offset, run[-1]
        return run

    def any_member(self) -> list[Member]:
        """The next member of whatever kind, or none at a sound end."""
        records: dict[bytes, bytes] = {}
        while True:
            self._block = self._read(BLOCK, self.offset)
            if (fields := header.decode(self._block)) is None:
                self._end(self._block, pending=bool(records))
                return []
            code, name, size = fields
            start = self.offset + BLOCK
            if code not in _EXTENDED:
                break
            records |= self._records(code, start, size)
            self.offset = start + size + -size % BLOCK
        kind, name, start, size = self._resolve(code, name, start, size, records)
        self._inside = name
        if size > limits.MEMBER_BYTES:
            raise too_large(size, limits.MEMBER_BYTES)
        if kind is HARD_LINK:
            data = records.get(b"linkpath") or header.link_target(self._block)
        elif self._length is None:
            data = self._streamed(start, size)
        elif start + size > self._length:
            raise _cut_inside(name)
        else:
            data = self._read(min(size, BLOCK), start)
        self._inside = None
        self._last = kind, name, start, size, data
        self.offset = start + size + -size % BLOCK
        return [self._last]

    def _streamed(self, start: int, size: int) -> bytes:
        data = self._read(size if size <= self._hold else BLOCK, start)
        if len(data) < size and (size <= self._hold or not self._read(1, start + size - 1)):
            raise _cut_inside(self._inside or b"")
        return data

    def _records(self, code: bytes, start: int, size: int) -> dict[bytes, bytes]:
        if size > limits.EXTENDED_HEADER_BYTES:
            raise too_large(size, limits.EXTENDED_HEADER_BYTES)
        data = self._read(size, start)
        if len(data) < size:
            raise CutOffError("cut off inside an extended header")
        if _only_times(data):
            return {}
        if code in b"LK":
            return {b"path" if code == b"L" else b"linkpath": data.partition(b"\0")[0]}
        records = header.decode_records(data)
        return {} if code == b"g" else records

    def _resolve(
        self, code: bytes, name: bytes, start: int, size: int, records: dict[bytes, bytes]
    ) -> tuple[str, bytes, int, int]:
        name = records.get(b"GNU.sparse.name") or records.get(b"path") or name
        size = 0 if code in _WITHOUT_DATA else int(records.get(b"size", size))
        if code == b"S":
            more = self._block[482:483]
            while more == b"\1":  # The map of holes goes on in further blocks.
                more = self._read(BLOCK, start)[504:505]
                start += BLOCK
        if code == b"S" or b"GNU.sparse." in b" ".join(records):
            return SPARSE, name, start, size
        if code in _REGULAR and not name.endswith(b"/"):
            return FILE, name, start, size
        return HARD_LINK if code == b"1" else OTHER, name, start, size

    def _end(self, block: bytes, pending: bool) -> None:
        """Return only if `block` starts a sound end of the archive."""
        if any(block):
            if not self.offset and b"ustar" not in block:
                raise DataError("not a tar archive, or its first header is damaged")
            if len(block) < BLOCK:
                raise CutOffError("cut off inside a header")
            raise DataError("a header is damaged: its checksum is wrong")
        if not block and not self.offset:
            raise DataError("the file is empty")
        end = self.offset + len(block)
        self.ended = True
        while rest := self._read(limits.MIB, end):
            if rest.count(0) < len(rest):
                zeros = end + len(rest) - len(rest.lstrip(b"\0")) - self.offset
                if zeros < 2 * BLOCK:
                    raise DataError("a header is zeroed")
                raise DataError("there is data after the end marker, or blocks were zeroed")
            end += len(rest)
        if end - self.offset < 2 * BLOCK or pending:
            raise CutOffError("cut off: the end marker is missing, so samples may be too")
        if not _is_padding(end - self.offset - 2 * BLOCK, end):
            raise DataError("it ends in more zeros than padding explains: blocks were zeroed")

    def next_header(self, length: int) -> int | None:
        """Where a sound header lies past the damage, even if bytes were lost or added."""
        magic_at = 257
        position = self.offset + 1 if self._inside or not self._last else self._last[2]
        while position < length:
            window = self._read(limits.MIB + BLOCK, position)
            found = magic_at - 1
            while 0 <= (found := window.find(b"ustar", found + 1)) < limits.MIB + magic_at:
                offset = position + found - magic_at
                # Before the damage, a header on a block boundary has been read already.
                is_new = offset > self.offset or (offset - self.offset) % BLOCK
                if is_new and header.decode(window[found - magic_at :][:BLOCK]):
                    return offset
            position += limits.MIB
        return None

    def harmed(self, resumed: int | None, is_cut: bool) -> bytes | None:
        """The member that the damage lies in, or seems to have begun in."""
        if self._inside or not self._last:
            return self._inside
        _, name, start, size, _ = self._last
        if is_cut:
            return None
        if self._length is None:  # Damage to compressed data shows only at the next header.
            return None if self.ended and any(self._last[4][-4:]) else name
        end = start + size + -size % BLOCK
        last_block, used = self._read(BLOCK, end - BLOCK), size % BLOCK or BLOCK
        is_shifted = resumed is not None and (resumed - end) % BLOCK and not self.ended
        is_zeroed = not any(self._block + last_block[:used][-4:])
        return name if is_shifted or is_zeroed or any(last_block[used:]) else None


def _cut_inside(name: bytes) -> DataError:
    return CutOffError(f"cut off inside {name.decode(errors='replace')}")


def _is_padding(count: int, length: int) -> bool:
    """Writers pad to a record: 20 blocks, unless told to use 126 or a power of two."""
    records = (126 * BLOCK, *(BLOCK << shift for shift in range(5, 14)))
    return count < _USUAL_RECORD or any(count < size and not length % size for size in records)
