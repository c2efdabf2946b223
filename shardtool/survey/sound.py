"""What tells one sound from another."""

import numpy as np
from xxhash import xxh3_128

from ..audio.decode import decode
from ..audio.info import depth_of
from ..audio.reader import CACHED_FRAMES
from ..core.field import Field
from ..core.waves import listening


def digest(name: str, field: Field) -> bytes:
    """A hash of the decoded values, whatever container and bit depth hold them."""
    is_plain = name == "wav" and field.codec == "wav/pcm_16" and not field.is_cut
    if is_plain and (data := field.fetch()) is not None:  # The same hash, without a reader's cost.
        return xxh3_128(decode(data).waveform.data).digest()
    hashed = xxh3_128()
    with listening(name, field) as reader, np.errstate(all="ignore"):
        depth = depth_of(reader.codec)
        dtype = np.float32 if depth.fits_float32 else np.float64
        for block in reader.blocks(CACHED_FRAMES, field.span, dtype):
            if depth.is_float:
                block = block + 0.0  # Makes 0 of -0.
            if dtype is np.float64 and np.array_equal(narrow := block.astype(np.float32), block):
                block = narrow
            hashed.update(np.ascontiguousarray(block).data)
    return hashed.digest()
