"""The built-in decoders that are little more than a call, each importing what it needs."""

import io
from typing import Any

import msgspec

from ..base import limits
from ..base.errors import DataError, import_extra
from ..base.text import decode_text, parse_json


def load_text(data: bytes, encoding: str | None) -> str:
    if len(data) > limits.TEXT_BYTES:
        raise DataError(f"text is longer than the limit of {limits.TEXT_BYTES // limits.MIB} MiB")
    return decode_text(data, encoding)


def load_integer(data: bytes, encoding: str | None) -> int:
    text = load_text(data, encoding)
    try:
        return int(text)
    except ValueError:
        raise DataError(f"expected an integer and found {text[:40]!r}") from None


def load_json(data: bytes, encoding: str | None) -> Any:
    return parse_json(load_text(data, encoding))


def load_msgpack(data: bytes) -> Any:
    try:
        # Skimming builds nothing, and proves that every claimed length is really there.
        msgspec.msgpack.decode(data, type=msgspec.Raw)
        return msgspec.msgpack.decode(data)
    except (msgspec.DecodeError, RecursionError) as error:
        raise DataError(f"invalid MessagePack: {error}") from None


def load_cbor(data: bytes) -> Any:
    cbor2 = import_extra("cbor2", "formats", "decoding CBOR")
    stream = io.BytesIO(data)
    try:
        # With shared values, a few bytes could stand for a key that takes years to hash.
        value = cbor2.load(stream, value_sharing=False)
    except cbor2.CBORDecodeError as error:
        raise DataError(f"invalid CBOR: {error}") from None
    require_end(stream, "CBOR")
    return value


def require_end(stream: io.BytesIO, format: str) -> None:
    """A loader stops after one value, and would drop any others without a word."""
    end = stream.tell()
    if stream.read(1):
        raise DataError(f"invalid {format}: more data follows the value, at byte {end}")
