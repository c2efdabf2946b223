"""NumPy's `.npy` and `.npz`. Reading a header needs no numpy."""

import io
import re
from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from ..base import limits
from ..base.errors import DataError

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MAGIC = b"\x93NUMPY"
_HEADER_BYTES = 10_000  # numpy's own limit.
_MAX_RANK = 64  # Likewise.
# What numpy.save writes for a vector or matrix of numbers.
_USUAL = re.compile(
    rb"\x93NUMPY\x01\x00(..)\{'descr': '([<>|][biufc](1|2|4|8|16))', 'fortran_order': False, "
    rb"'shape': \((0|[1-9]\d{0,17}),(?: (0|[1-9]\d{0,17}))?\), \} *\n",
    re.DOTALL,
)
_SCALAR = r"[<>|=]?([biufcSUVMm])(\d{1,9})(?:\[\w+\])?"


class ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    """As the file spells it, such as `<f4`; for records, their list of fields as text."""
    fortran_order: bool
    offset: int
    """Where the elements start."""

    @property
    def is_float(self) -> bool:
        return self.dtype.lstrip("<>|=").startswith("f")


def array_header(head: bytes, size: int, read_at: Callable[[int, int], bytes]) -> ArrayHeader:
    """Describe the `.npy` of `size` bytes that starts with `head`, and check that it is whole.

    `read_at(offset, count)` is called only for a header that is longer than `head`.
    """
    usual = _USUAL.match(head)
    if usual and (offset := usual.end()) == 10 + int.from_bytes(usual[1], "little"):
        _, dtype, width, rows, columns = usual.groups()
        shape = (int(rows), int(columns)) if columns else (int(rows),)
        header, item_bytes = ArrayHeader(shape, dtype.decode(), False, offset), int(width)
    else:
        header, item_bytes = _any_header(bytes(head), size, read_at)
    needed = prod(header.shape) * item_bytes
    if size - header.offset < needed:
        raise DataError(
            f"array is cut short: shape {header.shape} of {header.dtype} needs {needed} bytes "
            f"and has {size - header.offset}"
        )
    # numpy would give the first of several arrays saved to one file, and so a false length.
    if size - header.offset > needed and "|O" not in header.dtype:
        raise DataError(
            f"a damaged array, or several in one file: more data follows shape {header.shape} "
            f"of {header.dtype} at byte {header.offset + needed}"
        )
    return header


def _any_header(
    head: bytes, size: int, read_at: Callable[[int, int], bytes]
) -> tuple[ArrayHeader, int]:
    if not head.startswith(_MAGIC):
        raise DataError("not a NumPy array: it does not start as an .npy file does")
    version = head[6:8]
    start = 10 if version == b"\1\0" else 12
    length = int.from_bytes(head[8:start], "little")
    end = start + length
    if size >= 8 and version not in (b"\1\0", b"\2\0", b"\3\0"):
        raise DataError(f"unknown .npy version {version[0]}.{version[1]}")
    if end > size:
        raise DataError("array is cut short inside its header")
    if length > _HEADER_BYTES:
        raise DataError(f"array header is longer than the limit of {_HEADER_BYTES} bytes")
    raw = head[start:end] if end <= len(head) else read_at(start, length)
    try:
        match _literal(str(raw, "utf-8" if version == b"\3\0" else "latin-1")):
            case {"descr": descr, "fortran_order": bool(fortran), "shape": shape, **rest} if (
                not rest
            ):
                return ArrayHeader(check_shape(shape), str(descr), fortran, end), _item_bytes(descr)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        pass
    raise DataError("damaged array header: it does not give a valid type, order and shape")


def _literal(text: str) -> Any:
    import ast
    import warnings

    with warnings.catch_warnings(action="ignore"):  # The compiler warns about odd literals.
        # Python 2 wrote a shape as `(3L, 4L)`.
        return ast.literal_eval(re.sub(r"(?<=\d)L(?=[,)])", "", text))


def check_shape(shape: object) -> tuple[int, ...]:
    if not isinstance(shape, tuple) or len(shape) > _MAX_RANK:
        raise ValueError("an array has no valid shape")
    if not all(type(length) is int and 0 <= length < 2**63 for length in shape):
        raise ValueError("an array has an impossible length")
    return shape


def _item_bytes(descr: object, repeats: object = ()) -> int:
    """The least that one element takes; objects are pickled, so nothing is known of them."""
    if isinstance(descr, list) and all(isinstance(field, tuple | list) for field in descr):
        width = sum(_item_bytes(*field[1:]) for field in descr)
    elif descr in ("|O", "|O4", "|O8"):
        width = 0
    elif isinstance(descr, str) and (scalar := re.fullmatch(_SCALAR, descr, re.ASCII)):
        width = int(scalar[2]) * (4 if scalar[1] == "U" else 1)
    else:
        raise ValueError(descr)
    if (total := width * prod(check_shape(repeats))) >= 2**31:
        raise ValueError(descr)
    return total


def load_npy(data: bytes) -> "NDArray[Any]":
    """A writable copy of the array."""
    import numpy as np

    header = array_header(data, len(data), lambda offset, count: data[offset : offset + count])
    try:
        descr: Any = _literal(header.dtype) if header.dtype.startswith("[") else header.dtype
        dtype = np.lib.format.descr_to_dtype(descr)
        if dtype.hasobject:
            raise DataError(
                "the array holds Python objects, and loading them could run code",
                remedy="save it with a numeric or string dtype",
            )
        return array_from(data, dtype, header.shape, header.fortran_order, header.offset)
    except (ValueError, TypeError) as error:
        raise DataError(f"damaged array header: {error}") from None


def array_from(
    data: bytes | memoryview, dtype: Any, shape: tuple[int, ...], fortran: bool, offset: int = 0
) -> "NDArray[Any]":
    """A writable array of the elements in `data`, which numpy checks to be enough."""
    import numpy as np

    if dtype.itemsize == 0:  # Any number of these would fit in no bytes at all.
        raise ValueError(f"elements of type {dtype} have no size")
    elements = bytearray(memoryview(data)[offset:])
    return np.ndarray(shape, dtype, elements, order="F" if fortran else "C")


def load_npz(data: bytes) -> "dict[str, NDArray[Any]]":
    arrays = {}
    for name, content in unzip(data).items():
        try:
            arrays[name.removesuffix(".npy")] = load_npy(content)
        except DataError as error:
            raise DataError(f"in {name!r}: {error.cause}", remedy=error.remedy) from None
    return arrays


def unzip(data: bytes) -> dict[str, bytes]:
    """The members of a small zip, such as an `.npz` or `.pth` field."""
    import zipfile

    contents = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        # zipfile stops at the size that a member claims, so the claims are a true upper bound.
        if sum(member.file_size for member in members) > max(limits.EXPANDED_BYTES, len(data)):
            limit = limits.EXPANDED_BYTES // limits.MIB
            raise DataError(f"the archive expands past the limit of {limit} MiB")
        for member in members:
            # Other methods are expanded in one go, whatever is asked for.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise DataError(f"{member.filename!r} is neither stored nor deflated")
            with archive.open(member) as stream:
                contents[member.filename] = b"".join(iter(lambda: stream.read(limits.MIB), b""))
    return contents
