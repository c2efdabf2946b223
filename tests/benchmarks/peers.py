"""What one would write without shardtool to list, decode and pack loose files.

Each runs through `harness.call`, on every core where its input can be shared out.
"""

import io
import json
import os
import sys
from functools import partial

from .harness import CORES, on_every_core, without_torch

BLOCK = 1 << 20


def clips(corpus):
    """Every file but the transcripts."""
    paths = (f"{folder}/{name}" for folder, _, names in os.walk(corpus) for name in names)
    return sorted(path for path in paths if not path.endswith(".txt"))


def read(path):
    with open(path, "rb") as file:
        return file.read()


def print_rows(rows):
    sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)


def list_files(corpus):
    import soundfile  # noqa: F401  Once, for all the workers.

    print_rows(on_every_core(_row, clips(corpus)))


def _row(path):
    from soundfile import info

    key = path.rpartition(".")[0]
    return {"key": key, "duration": info(path).duration, "text": read(f"{key}.txt").decode()}


def decode_files(corpus):
    print(sum(on_every_core(_decoded_length, clips(corpus))))


def _decoded_length(path):
    from soundfile import SoundFile

    with SoundFile(path) as file:
        return sum(len(file.read(BLOCK, "float32")) for _ in range(0, file.frames, BLOCK))


def write_shards(sample_of, items, out):
    """A webdataset writer for each core."""
    without_torch()
    os.makedirs(out)
    size = -(-len(items) // CORES)
    shares = [(start, items[start : start + size]) for start in range(0, len(items), size)]
    on_every_core(partial(_write_share, sample_of, out), shares)


def _write_share(sample_of, out, share):
    from webdataset import ShardWriter

    start, items = share
    with ShardWriter(f"{out}/from{start}-%06d.tar", maxcount=1000, verbose=0) as writer:
        for item in items:
            writer.write(sample_of(item))


def pack_files(corpus, out):
    write_shards(partial(_copied, corpus), clips(corpus), out)


def _copied(corpus, path):
    stem, _, extension = path.rpartition(".")
    return {"__key__": stem[len(corpus) + 1 :], extension: read(path), "txt": read(f"{stem}.txt")}


def convert_files(corpus, out):
    """To 16 kHz mono FLAC, as deep as the source."""
    write_shards(partial(_converted, corpus), clips(corpus), out)


def _converted(corpus, path):
    import soundfile
    import soxr

    with soundfile.SoundFile(path) as file:
        wave = file.read(dtype="float32")
    if wave.ndim == 2:
        wave = (wave[:, 0] + wave[:, 1]) / 2
    subtype = "PCM_24" if file.subtype == "PCM_24" else "PCM_16"
    flac = encoded(soxr.resample(wave, file.samplerate, 16000), 16000, "flac", subtype)
    stem = path.rpartition(".")[0]
    return {"__key__": stem[len(corpus) + 1 :], "flac": flac, "txt": read(f"{stem}.txt")}


def encoded(wave, rate, extension, subtype="PCM_16"):
    import soundfile

    soundfile.write(buffer := io.BytesIO(), wave, rate, subtype, format=extension)
    return buffer.getvalue()
