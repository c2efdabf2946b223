"""A spectrogram or features as a small PNG, without matplotlib."""

import struct
import zlib

import numpy as np

from ..dsp.framing import Floats
from .sketch import RANGE_DB, pool

_COLOURS = ((8, 8, 24), (60, 20, 110), (170, 45, 115), (245, 130, 70), (255, 250, 190))


def stretched(values: Floats) -> Floats:
    """Values of any scale over the range of decibels that `png` shades, with NaN at the foot."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    shaded = np.interp(np.nan_to_num(values, nan=low), (low, high), (-RANGE_DB, 0))
    return shaded.astype(np.float32)


def png(decibels: Floats, height: int) -> bytes:
    """A spectrogram in 16 colours, low frequencies at the bottom."""
    rows = np.full((min(height, len(decibels)), decibels.shape[1]), -RANGE_DB, np.float32)
    pool(np.maximum, rows, decibels, 0, len(decibels))
    shades = np.rint((rows[::-1] / RANGE_DB + 1) * 15).clip(0, 15).astype(np.uint8)
    stops = np.linspace(0, 15, len(_COLOURS))
    palette = np.stack([np.interp(range(16), stops, part) for part in np.transpose(_COLOURS)], 1)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", shades.shape[1], len(shades), 8, 3, 0, 0, 0),
        b"PLTE": palette.astype(np.uint8).tobytes(),
        b"IDAT": zlib.compress(np.pad(shades, ((0, 0), (1, 0))).tobytes()),  # 0 is "no filter".
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
