"""Single fields that are gzipped, such as `npy.gz`."""

import io

from . import limits
from .errors import DataError

LEVEL = 3
"""At level 2, ISA-L now and then gives other bytes for the same input in another process."""


def compress(data: bytes) -> bytes:
    from isal import igzip

    return igzip.compress(data, LEVEL, mtime=0)


def expand(data: bytes, limit: int | None = None) -> bytes:
    from isal import igzip, igzip_lib

    limit = limit or limits.EXPANDED_BYTES
    pieces, size = [], 0
    try:
        with igzip.open(io.BytesIO(data)) as stream:
            while piece := stream.read(limits.MIB):
                pieces.append(piece)
                size += len(piece)
                if size > limit:
                    raise DataError(f"gzip data expands past the limit of {limit >> 20} MiB")
    except (OSError, EOFError, igzip_lib.IsalError) as error:  # type: ignore[misc]
        raise DataError(f"damaged gzip data: {error}") from None
    if not data:
        raise DataError("damaged gzip data: it is empty")
    return b"".join(pieces)
