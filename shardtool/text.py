"""Bytes to text and JSON, and text that is safe to show."""

import io
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import webencodings

from . import limits
from .errors import DataError, UsageError

_OTHER_ENCODING = "name its encoding with --encoding"
# Controls, overrides of writing direction, and the stand-ins for bytes that were not UTF-8.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def check_encoding(label: str) -> None:
    if webencodings.lookup(label) is None:
        raise UsageError(
            f"unknown encoding {label!r}",
            remedy="use a name such as utf-8, utf-16le, gbk, shift_jis or latin1",
        )


def decode_text(data: bytes, encoding: str | None = None) -> str:
    """Decode by the byte order mark if there is one, else as `encoding` (UTF-8 by default)."""
    try:
        text: str = webencodings.decode(data, encoding or webencodings.UTF8, "strict")[0]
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

    return re.sub(_UNPRINTABLE, spelled, text)


def is_utf8(name: str) -> bool:
    """False for a name from the system or a tar that had bytes which are not UTF-8."""
    return name.isascii() or not re.search(r"[\ud800-\udfff]", name)


def read_lines(
    read: Callable[[int], bytes], path: str, encoding: str | None = None
) -> Iterator[tuple[int, str]]:
    """The numbered lines of a text of any length, without their ends or the blank ones."""
    chunks = iter(lambda: read(1 << 16), b"")
    number, rest = 0, ""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    try:
        for text in webencodings.iter_decode(chunks, encoding or webencodings.UTF8, "strict")[0]:
            if "\0" in text:
                raise _has_nuls()
            first, *lines = newlines.decode(text).split("\n")
            rest += first
            if len(rest) > limits.TEXT_BYTES:
                raise DataError(f"a line is longer than the limit of {limits.TEXT_BYTES >> 20} MiB")
            for following in lines:
                number += 1
                if rest and not rest.isspace():
                    yield number, rest
                rest = following
    except UnicodeDecodeError as error:
        line = number + 1 + error.object.count(b"\n", 0, error.start)
        raise _undecodable(error, encoding).at(path=path, line=line) from None
    except DataError as error:
        raise error.at(path=path, line=number + 1) from None
    if rest.strip():
        yield number + 1, rest


def _undecodable(error: UnicodeDecodeError, encoding: str | None) -> DataError:
    cause = f"text is not {encoding or 'UTF-8'} (it has the byte {error.object[error.start]:#x})"
    return DataError(cause, remedy=_OTHER_ENCODING)


def _has_nuls() -> DataError:
    return DataError("text holds NUL characters: binary, zeroed or UTF-16", remedy=_OTHER_ENCODING)
