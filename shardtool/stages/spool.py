"""Bytes that no source file holds wait in temporary files, until they are in their shard."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from xxhash import xxh3_64

from .. import storage
from ..base.errors import ShardtoolError
from ..core.field import Field
from ..core.sample import Sample
from ..engine.chunk import Chunk, Stage
from ..storage import Scratch

SPOOL = ".spool"
_SUFFIX = ".spilled"
_INLINE_BYTES = 1 << 14


class Spool(Stage):
    """Move a chunk's inline bytes to one file, so that its samples can wait, and travel as rows."""

    folder: str

    def apply(self, chunk: Chunk) -> Chunk:
        waiting: list[Field] = []
        for sample in chunk.items:
            for name, field in sample.fields.items() if type(sample) is Sample else ():
                if field.data is None and field.fetched is None:
                    continue
                is_inflated = field.compression and len(field.fetched or b"") == field.size
                if field.data is None and not is_inflated and not is_spilled(field):
                    field.fetched = None
                elif (
                    name in sample.roles.audio
                    or len(field.peek()) > _INLINE_BYTES
                    or is_spilled(field)
                ):
                    waiting.append(field)
        if waiting:
            # The name says how many fields it holds, so that it can go when the last is written.
            path = f"{self.folder}/{os.urandom(8).hex()}-{len(waiting)}{SPOOL}"
            if self.folder == Scratch.path():
                Scratch.folder()  # Made for this user alone.
            with storage.publish(path, durable=False) as file:
                for field in waiting:
                    offset, digest = file.tell(), xxh3_64()
                    for piece in field.pieces():
                        digest.update(piece)
                        file.write(piece)
                    discard(field)
                    field.path, field.offset, field.xxh3 = path, offset, digest.hexdigest()
                    field.data = field.fetched = field.member = field.version = field.stamp = None
                    field.compression = field.flush = field.cell = None
        return chunk


def fields_in(spool: str) -> int:
    return int(spool.removesuffix(SPOOL).rpartition("-")[2])


@contextmanager
def new_field(*, on_disk: bool) -> Iterator[tuple[Field, BinaryIO]]:
    """A field, and the file to write its bytes to. Whoever stores it must `discard` it."""
    field = Field()
    if not on_disk:
        memory = io.BytesIO()
        yield field, memory
        field.data = memory.getvalue()
        field.size = len(field.data)
        return
    field.path = Scratch.file() + _SUFFIX
    try:
        with open(field.path, "w+b") as file:
            yield field, file
    except BaseException as error:
        discard(field)
        if isinstance(error, OSError):
            cause = f"a temporary file cannot be written: {error.strerror}"
            raise ShardtoolError(cause, remedy="set TMPDIR to a folder with room") from error
        raise
    if (data := field.fetch()) is not None:  # It came out small after all.
        discard(field)
        field.data, field.path, field.fetched, field.version = data, None, None, None


def discard(field: Field) -> None:
    """Remove the field's file, if it is one of those."""
    if is_spilled(field):
        storage.remove(field.path or "")


def is_spilled(field: Field) -> bool:
    path = field.path or ""
    return path.endswith(_SUFFIX) and path.startswith(Scratch.path())
