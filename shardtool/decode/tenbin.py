"""WebDataset's `.ten`: a list of arrays, each a header chunk and then a data chunk."""

import struct
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base.errors import DataError
from .npy import array_from

_CHUNK = struct.Struct("=8sq")  # Magic, length of the payload.
_HEADER = struct.Struct("=8s8xq")  # Type, a label that we pass over, rank.
_PADDING = 64
_MAX_RANK = 9
_TYPES = ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")


def load_ten(data: bytes) -> list[NDArray[Any]]:
    chunks = _chunks(memoryview(data))
    return [_array(header, next(chunks, None)) for header in chunks]


def _chunks(data: memoryview) -> Iterator[memoryview]:
    offset = 0
    while offset < len(data):
        start = offset + _CHUNK.size
        if start > len(data):
            raise _damaged("it is cut short")
        magic, length = _CHUNK.unpack_from(data, offset)
        if magic != b"~TenBin~" or length < 0:
            raise _damaged(f"no chunk starts at byte {offset}")
        offset = start + length + -length % _PADDING
        if offset > len(data):
            raise _damaged("it is cut short")
        yield data[start : start + length]


def _array(header: memoryview, elements: memoryview | None) -> NDArray[Any]:
    if elements is None or len(header) < _HEADER.size:
        raise _damaged("it is cut short")
    padded_type, rank = _HEADER.unpack_from(header)
    type_name = padded_type.rstrip(b"\0").decode("latin-1")
    if type_name not in _TYPES:
        raise _damaged(f"unknown element type {type_name!r}")
    if not 0 <= rank <= _MAX_RANK or len(header) != _HEADER.size + 8 * rank:
        raise _damaged(f"a header of {len(header)} bytes claims {rank} dimensions")
    shape = struct.unpack_from(f"={rank}q", header, _HEADER.size)
    dtype = np.dtype(type_name)
    if min(shape, default=0) < 0 or prod(shape) * dtype.itemsize != len(elements):
        raise _damaged(f"{len(elements)} bytes are not an array of shape {shape} and type {dtype}")
    try:
        return array_from(elements, dtype, shape, fortran=False)
    except ValueError:  # One axis is 0, and the others overflow.
        raise _damaged(f"no array can have the shape {shape}") from None


def _damaged(why: str) -> DataError:
    return DataError(f"damaged .ten data: {why}")
