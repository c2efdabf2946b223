"""Archives that can only be read forwards: compressed ones, and pipes."""

from collections.abc import Callable
from typing import Any, Literal

from ...base import limits
from ...base.errors import DataError
from . import header

Read = Callable[[int], bytes]
Compression = Literal["gzip", "bzip2", "xz"]

_MAGIC: dict[bytes, Compression] = {b"\x1f\x8b": "gzip", b"BZh": "bzip2", b"\xfd7zXZ\0": "xz"}

_INPUT_BYTES = 1 << 17
_STEP_BYTES = 16 * limits.MIB


class CutOffError(DataError):
    """The archive ends early. Unlike other damage, that casts no doubt on what came before."""


def compression_of(start: bytes) -> Compression | None:
    """Told from a file's first block. A plain tar may well begin with a name like `BZh.wav`."""
    for magic, name in _MAGIC.items():
        if start.startswith(magic) and not header.decode(start[: header.BLOCK]):
            return name
    return None


def after(start: bytes, read: Read) -> Read:
    """Put back the bytes that were read to tell what a stream is."""

    def read_on(count: int) -> bytes:
        nonlocal start
        if not start:
            return read(count)
        data, start = start[:count], start[count:]
        return data

    return read_on


class Stream:
    """The bytes of an archive by offset, as long as the offsets never go back.

    `compression` may also be `deflate`, for a raw stream that begins at a flush point.
    """

    def __init__(self, read: Read, compression: str | None, position: int = 0) -> None:
        self.position = position
        self.parts = 0
        """How many concatenated compressed streams have been met."""
        self._input = read
        self._compression = compression
        self._next = self._inflate if compression else read
        self._inflater: Any = None

    def read(self, count: int, offset: int) -> bytes:
        """Fewer than `count` bytes only at the end. The order of arguments is `os.pread`'s."""
        while self.position < offset:
            if not self._step(offset - self.position):
                return b""
        pieces = []
        while count and (piece := self._step(count)):
            pieces.append(piece)
            count -= len(piece)
        return b"".join(pieces)

    def _step(self, count: int) -> bytes:
        piece = self._next(min(count, _STEP_BYTES))
        self.position += len(piece)
        return piece

    def _inflate(self, count: int) -> bytes:
        while True:
            data = b""
            is_input_over = False
            if self._inflater is None or self._inflater.eof:
                if not (data := self._next_part()):
                    return b""
            elif self._inflater.needs_input:
                data = self._input(_INPUT_BYTES)
                is_input_over = not data
            try:
                piece: bytes = self._inflater.decompress(data, count)
            except MemoryError:
                raise
            except Exception as error:  # Each library has its own, and bz2's is OSError.
                raise self._explained(error) from None
            if piece:
                return piece
            if is_input_over and not self._inflater.eof:
                raise CutOffError(f"cut off: the {self._name} stream has no end or trailer")

    def _next_part(self) -> bytes:
        """Start on the next compressed stream and return its first bytes, if there is one."""
        data = b""
        if self._inflater is not None:
            if self._compression == "deflate":
                return b""
            data = self._inflater.unused_data.lstrip(b"\0")  # Tape blocking pads with zeros.
        while len(data) < header.BLOCK and (more := self._input(_INPUT_BYTES)):
            data = data + more if data or not self.parts else more.lstrip(b"\0")
        if data:
            if self.parts and compression_of(data) != self._compression:
                raise DataError(f"there is data after the end of the {self._name} stream")
            self._inflater = _inflater(self._compression)
            self.parts += 1
        return data

    @property
    def _name(self) -> str | None:
        return "gzip" if self._compression == "deflate" else self._compression

    def _explained(self, error: Exception) -> DataError:
        """Gzip stumbles near broken structure, but a wrong checksum does not say where it is."""
        if self._name == "gzip" and "checksum" not in str(error).lower():
            return DataError(f"the gzip data is damaged ({error})")
        cause = f"the {self._name} CRC or length is wrong, so any sample here may have changed"
        return DataError(cause, code="wrong-crc")


def _inflater(compression: str | None) -> Any:
    if compression == "bzip2":
        import bz2

        return bz2.BZ2Decompressor()
    if compression == "xz":
        import lzma

        return lzma.LZMADecompressor()
    from isal import igzip_lib

    flag = igzip_lib.DECOMP_GZIP if compression == "gzip" else igzip_lib.DECOMP_DEFLATE
    return igzip_lib.IgzipDecompressor(flag=flag)
