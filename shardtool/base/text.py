"""Bytes to text and JSON, and text that is safe to show."""

import codecs
import functools
import io
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from . import limits
from .errors import DataError, UsageError

_OTHER_ENCODING = "name its encoding with --encoding"
# Controls, overrides of writing direction, and the stand-ins for bytes that were not UTF-8.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_ANY_MARK = tuple(_BYTE_ORDER_MARKS)
# What files said to be in an encoding really hold. Python's own latin1, for one, would turn the
# curly quotes of a file from Windows into control characters.
_READ_AS = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "iso8859-11": "cp874",
    "tis-620": "cp874",
    "gb2312": "gbk",
    "big5": "big5hkscs",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
    "utf-8-sig": "utf-8",
    "utf-16": "utf-16-le",
    "utf-32": "utf-32-le",
}
# Python counts these as text encodings, but they are ways to escape text.
_ESCAPES = frozenset({"idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7"})


@functools.cache
def codec_of(label: str | None) -> str:
    """The name of the codec that reads the encoding `label`, which is UTF-8 by default."""
    if label is None:
        return "utf-8"
    try:
        name = codecs.lookup(label).name
        "a".encode(name)  # Refuses codecs that are not for text, such as base64.
    except (LookupError, ValueError):
        name = None
    if name is None or name in _ESCAPES:
        raise UsageError(
            f"unknown encoding {label!r}",
            remedy="use one of Python's names, such as utf-8, utf-16le, gbk, cp932 or latin1",
        )
    return _READ_AS.get(name, name)


def _without_mark(start: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The start of a text without its byte order mark, and the codec for it."""
    if not start.startswith(_ANY_MARK):
        return start, codec_of(encoding)
    mark = next(filter(start.startswith, _ANY_MARK))
    return start[len(mark) :], _BYTE_ORDER_MARKS[mark]


def decode_start(data: bytes, encoding: str | None = None) -> str:
    """Decode a file's first bytes to see what it is. What is not text becomes U+FFFD."""
    data, codec = _without_mark(data, encoding)
    return data.decode(codec, "replace")


def decode_text(data: bytes, encoding: str | None = None) -> str:
    """Decode by the byte order mark if there is one, else as `encoding` (UTF-8 by default)."""
    codec = "utf-8"
    if encoding is not None or data.startswith(_ANY_MARK):
        data, codec = _without_mark(data, encoding)
    try:
        text = data.decode(codec)
    except UnicodeDecodeError as error:
        raise _undecodable(error, encoding) from None
    if "\0" in text:
        raise _has_nuls()
    return text


def clean_transcript(text: str) -> str:
    """A transcript as it is stored: no carriage returns, no outer white space."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.strip()


def parse_json(text: str) -> Any:
    """Parse JSON as Python writes it, which allows NaN and Infinity."""
    try:
        try:
            value = msgspec.json.decode(text)
        except msgspec.DecodeError:
            import json

            value = json.loads(text)
            msgspec.json.encode(value)  # Refuses half a surrogate pair, which no row can hold.
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise DataError(f"invalid JSON: {error}") from None
    if text.count("[") + text.count("{") > limits.JSON_DEPTH:
        check_depth(value)
    return value


def check_depth(value: object) -> None:
    """Refuse lists and mappings nested past the limit."""
    level = [value]
    for _ in range(limits.JSON_DEPTH + 1):
        nests = [item for item in level if isinstance(item, dict | list)]
        if not nests:
            return
        level = [item for n in nests for item in (n.values() if isinstance(n, dict) else n)]
    raise too_deep()


def too_deep() -> DataError:
    return DataError(f"JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels")


def printable(text: str, keep: str = "") -> str:
    """`text` with whatever a terminal would act on spelled out, in a way that JSON can read."""

    def spelled(found: re.Match[str]) -> str:
        if found[0] in keep:
            return found[0]
        return {"\n": "\\n", "\t": "\\t", "\r": "\\r"}.get(found[0]) or f"\\u{ord(found[0]):04x}"

    return text if text.isprintable() else re.sub(_UNPRINTABLE, spelled, text)


def is_utf8(name: str) -> bool:
    """False for a name from the system or a tar that had bytes which are not UTF-8."""
    return name.isascii() or not re.search(r"[\ud800-\udfff]", name)


def read_lines(
    read: Callable[[int], bytes], path: str, encoding: str | None = None, keep_blank: bool = False
) -> Iterator[tuple[int, str]]:
    """The numbered lines of a text of any length, without their ends.

    Lines of nothing but white space are left out, unless `keep_blank` is true.
    """
    number, rest = 0, ""
    try:
        for text in decoded_chunks(read, encoding):
            if "\0" in text:
                raise _has_nuls()
            first, *lines = text.split("\n")
            rest += first
            if len(rest) > limits.TEXT_BYTES:
                raise DataError(f"a line is longer than the limit of {limits.TEXT_BYTES >> 20} MiB")
            for following in lines:
                number += 1
                if keep_blank or (rest and not rest.isspace()):
                    yield number, rest
                rest = following
    except UnicodeDecodeError as error:
        line = number + 1 + error.object.count(b"\n", 0, error.start)
        raise _undecodable(error, encoding).at(path=path, line=line) from None
    except DataError as error:
        raise error.at(path=path, line=number + 1) from None
    if rest and (keep_blank or not rest.isspace()):
        yield number + 1, rest


def decoded_chunks(read: Callable[[int], bytes], encoding: str | None) -> Iterator[str]:
    """A text in pieces, with every kind of line end as a newline."""
    chunks = iter(lambda: read(1 << 16), b"")
    start = b""
    while len(start) < len(codecs.BOM_UTF32) and (chunk := next(chunks, b"")):
        start += chunk
    start, codec = _without_mark(start, encoding)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(codec)(), translate=True)
    yield decoder.decode(start)
    yield from map(decoder.decode, chunks)
    yield decoder.decode(b"", final=True)


def _undecodable(error: UnicodeDecodeError, encoding: str | None) -> DataError:
    cause = f"text is not {encoding or 'UTF-8'} (it has the byte {error.object[error.start]:#x})"
    return DataError(cause, remedy=_OTHER_ENCODING)


def _has_nuls() -> DataError:
    return DataError("text holds NUL characters: binary, zeroed or UTF-16", remedy=_OTHER_ENCODING)
