"""FLAC, Opus and MP3."""

import os
from pathlib import Path

from ..harness import CORES, Race, call, shardtool
from ..peers import convert_files
from .packing import pack_with_webdataset
from .reading import PEER, decode_with_webdataset, manifest_with_webdataset
from .training import load, load_with_webdataset

DECODING = {"flac": 2, "opus": 2.5, "mp3": 1.2}
LISTING = {"flac": 5, "opus": 2, "mp3": 2}
EPOCHS = 5


def races(bench):
    out = bench.out
    for name in ("flac", "opus", "mp3", "flac-stereo", "opus-16k"):
        codec, corpus = name.partition("-")[0], bench.corpus(name)
        shards, foreign = bench.shards(name, "--shards=4"), bench.foreign_shards(name)
        ours, peer = shardtool("verify", shards), call(decode_with_webdataset, shards)
        yield Race(f"`verify`, {name}", ours, PEER, peer, DECODING[codec])
        if name == codec:
            ours, peer = (
                call(f, shards, "waveforms", EPOCHS) for f in (load, load_with_webdataset)
            )
            yield Race(f"`Loader`, {name}", ours, PEER, peer, DECODING[codec])
            ours, peer = (
                shardtool("pack", corpus, "-o", out),
                call(pack_with_webdataset, corpus, out),
            )
            yield Race(f"`pack`, {name}", ours, "webdataset", peer, 2)
            ours, peer = (
                shardtool("manifest", foreign, "--sort"),
                call(manifest_with_webdataset, foreign),
            )
            yield Race(f"`manifest --sort` with no index, {name}", ours, PEER, peer, LISTING[codec])

    corpus = bench.corpus("flac-44k")
    ours, peer = (
        shardtool("pack", corpus, "--rate", 16000, "-o", out),
        call(convert_with_lhotse, corpus, out),
    )
    yield Race("`pack --rate 16000`, flac-44k", ours, "Lhotse", peer, 3)
    for name in ("mp3", "opus", "stereo"):
        corpus = bench.corpus(name)
        ours = shardtool("pack", corpus, "--rate", 16000, "--mono", "--audio", "flac", "-o", out)
        peer = call(convert_files, corpus, out)
        yield Race(
            f"`pack` to 16 kHz mono FLAC, {name}", ours, "soundfile, soxr and webdataset", peer
        )


def convert_with_lhotse(corpus, out):
    import lhotse

    cuts = []
    for path in sorted(Path(corpus).rglob("*.flac")):
        cut = lhotse.Recording.from_file(path).to_cut()
        text = path.with_suffix(".txt").read_text()
        cut.supervisions = [lhotse.SupervisionSegment(cut.id, cut.id, 0, cut.duration, text=text)]
        cuts.append(cut.resample(16000))
    os.makedirs(out)
    lhotse.CutSet(cuts).to_shar(out, {"recording": "flac"}, shard_size=100, num_jobs=CORES)
