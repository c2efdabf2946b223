"""Measuring, and reading through three layers."""

import io
import subprocess
import sys
from functools import partial
from pathlib import Path

from ..harness import Race, audio_of, call, on_every_core, shardtool, tars, webdataset_samples
from ..peers import print_rows
from .training import FRAMES, load


def races(bench):
    for name in ("flac", "mp3", "opus"):
        shards = bench.shards(name, "--shards=4")
        peer = "webdataset, soundfile and pyloudnorm", call(loudness, shards)
        yield Race(
            f"`measure`, {name}", shardtool("measure", shards), *peer, 2 if name == "flac" else 1
        )
    for name, epochs in (("flac", 3), ("short", 1)):
        made = bench.made(f"layers-{name}", partial(_stack, bench.shards(name, "--shards=4")))
        for what, job in (("", partial(call, load)), (", first batch", partial(call, start))):
            top, flat = (job(made / each, "waveforms", epochs) for each in ("clean", "flat"))
            yield Race(f"`Loader` over three layers, {name}{what}", top, "the flat set", flat, 0.9)


def loudness(shards):
    print_rows(row for rows in on_every_core(_loudness, tars(shards)) for row in rows)


def _loudness(shard):
    import pyloudnorm
    import soundfile

    rows = []
    for sample in webdataset_samples(shard):
        wave, rate = soundfile.read(io.BytesIO(audio_of(sample)), dtype="float32")
        level = pyloudnorm.Meter(rate).integrated_loudness(wave)
        rows.append({"key": sample["__key__"], "loudness": float(level)})
    return rows


def codes(sample):
    return {"codes.npy": (sample.waveform()[::320] * 512).astype("i2")}


def _stack(shards, out):
    Path(out).mkdir()
    for command in (
        ("measure", shards, "--layer", out / "measured"),
        ("annotate", out / "measured", "--function", f"{__name__}:codes", "--layer", out / "coded"),
        ("pack", out / "coded", "--where", "peak>0", "--layer", out / "clean"),
        ("pack", out / "clean", "-o", out / "flat", "--shards=4"),
    ):
        subprocess.run(shardtool(*command), check=True)


def start(folder, *_):
    from shardtool import Loader

    sys.exit(not next(iter(Loader(folder, max_frames=FRAMES))))
