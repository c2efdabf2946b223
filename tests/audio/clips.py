"""Audio made by other encoders, for the tests to read."""

import io
import struct

import av
import numpy as np
import soundfile

from shardtool.audio.probe import probe

ID3V1 = b"TAG" + bytes(125)
ID3V2 = b"ID3\x04\0\0\0\0\x01\0" + bytes(128)


def signal(length=20_000, channels=1, seed=0):
    """A wavering tone in noise, whose loudness varies enough to exercise variable bit rates."""
    time = np.arange(length)[:, None]
    noise = np.random.default_rng(seed).uniform(-0.2, 0.2, (length, channels))
    samples = (0.5 * np.sin(time * 0.07) + noise) * np.sin(time / 1500 + 1) ** 4
    return samples[:, 0] if channels == 1 else samples


def encoded(format="WAV", subtype=None, samples=None, rate=16000, **options):
    file = io.BytesIO()
    samples = signal() if samples is None else samples
    soundfile.write(file, samples, rate, subtype, format=format, **options)
    return file.getvalue()


def by_ffmpeg(format, codec, rate=16000, sample_format="s16", frames=1, bit_rate=64000):
    file = io.BytesIO()
    with av.open(file, "w", format=format) as container:
        stream = container.add_stream(codec, rate, layout="mono", format=sample_format)
        stream.codec_context.bit_rate = bit_rate
        values = (signal() * 32768).astype(np.int16)[None]
        for index in range(frames):
            frame = av.AudioFrame.from_ndarray(values, "s16", "mono")
            frame.sample_rate, frame.pts = rate, index * values.size
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file.getvalue()


def reference(data, dtype="float32"):
    return soundfile.read(io.BytesIO(data), dtype=dtype)[0]


def probe_bytes(data):
    return probe(data, len(data), lambda offset, count: data[offset : offset + count])


def patched(data, offset, new):
    new = struct.pack("<I", new) if isinstance(new, int) else new
    return data[:offset] + new + data[offset + len(new) :]


def ogg_pages(data):
    return [b"OggS" + page for page in data.split(b"OggS")[1:]]


def flagged_last(page):
    return with_checksum(patched(page, 5, bytes([page[5] | 4])))


def with_checksum(page):
    """Worked out bit by bit."""
    page, crc = patched(page, 22, 0), 0
    for byte in page:
        crc ^= byte << 24
        for _ in range(8):
            crc = crc << 1 ^ (0x104C11DB7 if crc >> 31 else 0)
    return patched(page, 22, crc)


def with_total(flac, total):
    return patched(flac, 18, (int.from_bytes(flac[18:26]) >> 36 << 36 | total).to_bytes(8))


def without_xing(mp3):
    """Drop the first frame, which the next header of the same stream ends."""
    return mp3[mp3.index(mp3[:2], mp3.index(b"LAME")) :]


class Counting(io.BytesIO):
    """A file with no descriptor that counts the bytes read."""

    count = 0

    def read(self, size=-1):
        data = super().read(size)
        self.count += len(data)
        return data
