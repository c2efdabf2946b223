"""Fields that packing makes. A large one waits in a temporary file until it is in its shard."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ..errors import ShardtoolError
from ..field import Field
from ..storage import Scratch

_SUFFIX = ".spilled"


@contextmanager
def new_field(*, on_disk: bool) -> Iterator[tuple[Field, BinaryIO]]:
    """A field, and the file to write its bytes to."""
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
    field.size = os.path.getsize(field.path)
    if (data := field.load()) is not None:  # It came out small after all.
        discard(field)
        field.data, field.path, field.head, field.version = data, None, None, None


def discard(field: Field) -> None:
    """Remove the field's file, if it is one of those."""
    if field.path and field.path.endswith(_SUFFIX) and field.path.startswith(Scratch.path()):
        with suppress(FileNotFoundError):
            os.remove(field.path)
