"""Samples to bytes, the same bytes every time."""

import io
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from ..base.errors import DataError
from . import ogg, wav
from .convert import MAX_RATE
from .info import Depth
from .pcm import to_bytes, to_integers
from .reader import Samples

_RATES = {
    "opus": (8000, 12000, 16000, 24000, 48000),
    "mp3": (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000),
}
_MAX_CHANNELS = {"flac": 8, "opus": 8, "mp3": 2}
_NAMES = {"flac": "FLAC", "opus": "Opus", "mp3": "MP3"}
_FLAC_SUBTYPES = {8: "PCM_S8", 16: "PCM_16", 24: "PCM_24"}
_LOSSY_SETTINGS = {
    "opus": {"format": "OGG", "subtype": "OPUS", "compression_level": 0.77},
    "mp3": {"format": "MP3", "compression_level": 0.2, "bitrate_mode": "VARIABLE"},
}


def encode(
    file: BinaryIO, blocks: Iterable[Samples], format: str, rate: int, channels: int, depth: Depth
) -> None:
    """Fill an empty file. A depth that is not whole bytes is widened, which changes no value."""
    width = (depth.bits + 7) // 8
    if format == "wav":
        _wav(file, blocks, wav.FLOAT if depth.is_float else wav.PCM, width, channels, rate)
        return
    from .sndfile import write

    _check_fits(format, rate, channels, depth)
    if format == "flac":
        integers = (to_integers(block, 8 * width) for block in blocks)
        write(file, integers, rate, channels, format="FLAC", subtype=_FLAC_SUBTYPES[8 * width])
        return
    floats = (block.astype("float32").clip(-1, 1) for block in blocks)
    write(file, floats, rate, channels, **_LOSSY_SETTINGS[format])
    if format == "opus":  # libsndfile draws the serial number at random.
        ogg.set_serial_from_content(file)


def wav_of(waveform: Any, rate: int) -> bytes:
    """Of 16 bits where that loses nothing, else of floats."""
    values = np.asarray(waveform)
    values = values / 32768 if values.dtype == np.int16 else values
    is_rate = 0 < rate <= MAX_RATE and rate == int(rate)
    if values.dtype.kind != "f" or values.ndim not in (1, 2) or not is_rate:
        raise ValueError("a waveform is floats or int16, shaped (N,) or (N, C), with its rate")
    if values.ndim == 2 and values.shape[1] > len(values):
        raise ValueError(f"a waveform has its channels last, but this is shaped {values.shape}")
    steps = values * 32768.0
    is_16_bit = np.array_equal(steps, steps.round().clip(-32768, 32767))
    depth, channels = Depth(16) if is_16_bit else Depth(32, True), values[0:1].size
    encode(file := io.BytesIO(), [values.astype(np.float32)], "wav", int(rate), channels, depth)
    return file.getvalue()


def _check_fits(format: str, rate: int, channels: int, depth: Depth) -> None:
    name = _NAMES[format]
    if format in _RATES and rate not in _RATES[format]:
        rates = ", ".join(map(str, _RATES[format]))
        raise DataError(f"{name} cannot hold {rate} Hz", remedy=f"give --rate one of {rates}")
    if format == "flac" and (rate > 655350 or (rate > 65535 and rate % 10)):
        raise DataError(f"FLAC cannot hold {rate} Hz", remedy="give another --rate, or --audio wav")
    if channels > _MAX_CHANNELS[format]:
        raise DataError(
            f"{name} cannot hold {channels} channels", remedy="use --mono or --audio wav"
        )
    if format == "flac" and (depth.is_float or depth.bits > 24):
        kind = "float" if depth.is_float else "integer"
        raise DataError(
            f"{depth.bits}-bit {kind} samples cannot be written to FLAC without loss",
            remedy="round them with --bits 16 or 24, or use --audio wav",
        )


def _wav(
    file: BinaryIO, blocks: Iterable[Samples], tag: int, width: int, channels: int, rate: int
) -> None:
    file.seek(wav.PLAIN_HEADER_BYTES)
    size = 0
    for block in blocks:
        size += file.write(to_bytes(block, tag, width))
        if size > wav.MAX_DATA_BYTES:
            raise DataError("the audio is past the 4 GiB that WAV holds", remedy="use --audio flac")
    file.write(bytes(size & 1))
    file.seek(0)
    file.write(wav.header(tag, width, channels, rate, size))
