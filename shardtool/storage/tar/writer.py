"""Writing an archive, plain or as seekable gzip, a block of members at a time."""

import io
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO, Generic

from ...base.tasks import T, map_in_background, thread_map
from .header import END_MARKER

PLAIN_BLOCK_BYTES = 1 << 21
"""Enough to amortise a write, and little enough to stay in the cache."""
GZIP_BLOCK_BYTES = 1 << 18
"""Between flush points: a read inflates half of this in vain, and less would compress worse."""

_BLOCKS_IN_TURN = 8
_PIECES_PER_WRITE = 1024  # IOV_MAX on Linux and macOS.


class Block(Generic[T]):
    """Consecutive bytes of an archive, with the caller's notes on what they hold."""

    def __init__(self, start: int) -> None:
        self.start = start
        self.end = start
        self.pieces: list[bytes] = []
        self.notes: list[T] = []
        self.flush: tuple[int, int] | None = None
        """Once written as gzip: where inflating can start, as (compressed, plain) offsets."""


class Writer:
    def __init__(self, file: BinaryIO, gzip: bool, threads: int = 1) -> None:
        self.gzip = gzip
        self.threads = threads
        self.size = 0
        """Of what has been written, which a pipe cannot tell."""
        self._file = file

    def write(self, blocks: Iterable[Block[T]]) -> Iterator[Block[T]]:
        """Write the blocks and end the archive, yielding each block once it is written."""
        if self.gzip:
            yield from self._write_gzip(blocks)
            return
        blocks = iter(blocks)
        # Only a long archive is worth a thread that writes one block while the next is read.
        yield from map(self._written, islice(blocks, _BLOCKS_IN_TURN if self.threads > 1 else None))
        yield from map_in_background(self._written, blocks)
        self._put([END_MARKER], len(END_MARKER))

    def _written(self, block: Block[T]) -> Block[T]:
        self._put(block.pieces, block.end - block.start)
        return block

    def _write_gzip(self, blocks: Iterable[Block[T]]) -> Iterator[Block[T]]:
        from . import seekable

        def deflated(block: Block[T]) -> tuple[Block[T], bytes, bytes]:
            plain = b"".join(block.pieces)
            return block, plain, seekable.deflate(plain)

        self._put([seekable.HEADER], len(seekable.HEADER))
        end, crc = 0, 0
        for block, plain, packed in thread_map(deflated, blocks, self.threads):
            block.flush = self.size, block.start
            self._put([packed], len(packed))
            end, crc = block.end, seekable.crc32(plain, crc)
            yield block
        last = seekable.deflate(END_MARKER)
        last += seekable.trailer(seekable.crc32(END_MARKER, crc), end + len(END_MARKER))
        self._put([last], len(last))

    def _put(self, pieces: list[bytes], size: int) -> None:
        """A real file takes the pieces as they are, which saves joining them."""
        written = 0
        if type(self._file) is io.BufferedWriter:
            self._file.flush()
            whole = pieces if len(pieces) <= _PIECES_PER_WRITE else [b"".join(pieces)]
            written = os.writev(self._file.fileno(), whole)
        while written < size:
            written += self._file.write(b"".join(pieces)[written:])
        self.size += size
