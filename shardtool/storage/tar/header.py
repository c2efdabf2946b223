"""The 512-byte tar header, both ways. `tarfile` costs fifty times as much for each member."""

import struct
from functools import lru_cache
from zlib import adler32

from ...base.errors import DataError

BLOCK = 512
END_MARKER = bytes(2 * BLOCK)
NAME_BYTES = 100
"""The name field, which is all that some readers look at."""

_PREFIX_BYTES = 155
_LARGEST_SIZE = 8**11 - 1

# Name, the size's digits and what ends them, checksum, type, and the first byte of the prefix.
_unpack = struct.Struct("100s24x11sB12x8sc188xB166x").unpack
_OWNERS_AND_SIZE = b"0000644\0" + 2 * b"0000000\0" + b"%011o"
# After the size's digits: time, checksum, type, magic and version, prefix.
_pack_rest = struct.Struct("x12s8sc100x8s80x155s12x").pack


def encode(name: str, size: int) -> bytes:
    """A regular file's header: plain ustar, behind a PAX header only where ustar falls short."""
    raw = name.encode()
    if len(raw) <= NAME_BYTES and size <= _LARGEST_SIZE:
        return _block(raw, size)
    records, prefix = b"", b""
    if len(raw) > NAME_BYTES:
        slash = raw.rfind(b"/", 1, _PREFIX_BYTES + 1)
        if slash > 0 and len(raw) - slash - 1 <= NAME_BYTES:
            prefix, raw = raw[:slash], raw[slash + 1 :]
        else:
            records += _record(b"path", raw)
            raw = raw[:NAME_BYTES].decode(errors="ignore").encode()
    if size > _LARGEST_SIZE:
        records += _record(b"size", b"%d" % size)
        size = 0
    header = _block(raw, size, prefix)
    if not records:
        return header
    extended = _block(b"././@PaxHeader", len(records), kind=b"x")
    return extended + records + bytes(-len(records) % BLOCK) + header


def stored_size(name: str, size: int) -> int:
    """What a member adds to an archive: headers, data and padding."""
    return len(encode(name, size)) + size + -size % BLOCK


def _block(name: bytes, size: int, prefix: bytes = b"", kind: bytes = b"0") -> bytes:
    start = name.ljust(NAME_BYTES, b"\0") + _OWNERS_AND_SIZE % size
    # Adler-32's low half is one more than the sum of the bytes, and ten times faster to get.
    return start + _rest((adler32(start) & 0xFFFF) - 1, prefix, kind)


@lru_cache(maxsize=1 << 12)
def _rest(sum_before: int, prefix: bytes, kind: bytes) -> bytes:
    time, magic = b"00000000000", b"ustar\x0000"
    total = sum_before + sum(time + b" " * 8 + kind + magic + prefix)
    return _pack_rest(time, b"%06o\0 " % total, kind, magic, prefix)


def _record(keyword: bytes, value: bytes) -> bytes:
    body = b" %s=%s\n" % (keyword, value)
    digits = len(str(len(body) + len(str(len(body)))))  # The length counts its own digits.
    return b"%d%s" % (len(body) + digits, body)


def decode(block: bytes) -> tuple[bytes, bytes, int] | None:
    """The type, name and size in a header; None if the block is none."""
    try:
        name, digits, last, checksum, kind, has_prefix = _unpack(block)
        if adler32(block) & 0xFFFF != _adler_of(checksum) and not _has_signed_sum(block, checksum):
            return None
        size = int(digits, 8) if not last and digits.isdigit() else _unusual_size(block[124:136])
    except (ValueError, struct.error):
        return None
    name = name.partition(b"\0")[0]
    if has_prefix and block[257:263] == b"ustar\0":
        name = block[345:500].partition(b"\0")[0] + b"/" + name
    return kind, name, size


def _sum_of(checksum: bytes) -> int:
    """The sum of a sound header's bytes. Its checksum is taken with spaces in place of itself."""
    return int(checksum.strip(b" \0"), 8) - 8 * ord(" ") + sum(checksum)


@lru_cache(maxsize=1 << 13)
def _adler_of(checksum: bytes) -> int:
    return (_sum_of(checksum) + 1) % 65521


def _has_signed_sum(block: bytes, checksum: bytes) -> bool:
    """Some old writers summed signed characters."""
    return sum(memoryview(block).cast("b")) == _sum_of(checksum)


def _unusual_size(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's base 256.
        return int.from_bytes(field[1:])
    digits = field.partition(b"\0")[0].strip() or b"0"
    if not digits.isdigit():
        raise ValueError(digits)
    return int(digits, 8)


def link_target(block: bytes) -> bytes:
    return block[157:257].partition(b"\0")[0]


def decode_records(data: bytes) -> dict[bytes, bytes]:
    """The keywords and values of a PAX header."""
    records, start = {}, 0
    while start < len(data) and data[start]:
        digits = data[start : start + 12].partition(b" ")[0]
        end = start + int(digits) if digits.isdigit() else start
        keyword, equals, value = data[start + len(digits) + 1 : end].partition(b"=")
        if not equals or end > len(data) or not value.endswith(b"\n"):
            raise DataError("a PAX header is malformed")
        records[keyword] = value[:-1]
        start = end
    size = records.get(b"size", b"0")
    if not size.isdigit() or len(size) > 100:
        raise DataError("a PAX header gives a size that is no number")
    return records
