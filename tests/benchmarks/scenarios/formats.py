"""24-bit stereo WAV, surveys of FLAC, and features with no audio."""

import io
import pickle
from collections import Counter
from pathlib import Path

from ..harness import (
    Race,
    call,
    on_every_core,
    shardtool,
    tars,
    webdataset_samples,
    without_torch,
)
from ..peers import clips, decode_files, pack_files


def races(bench):
    out = bench.out
    stereo = bench.corpus("stereo")
    yield Race(
        "`verify`, stereo", shardtool("verify", stereo), "soundfile", call(decode_files, stereo)
    )
    flac = bench.corpus("flac-44k")
    yield Race(
        "`leaks`, flac-44k",
        shardtool("leaks", flac),
        "soundfile and xxhash",
        call(count_duplicates, flac),
    )
    ours = shardtool("report", flac, "-o", out)
    yield Race("`report`, flac-44k", ours, "decoding it", call(decode_files, flac), None)

    corpus = bench.corpus("features")
    peer = call(pack_files, corpus, out)
    yield Race("`pack`, features", shardtool("pack", corpus, "-o", out), "webdataset", peer)
    shards = bench.unindexed(bench.shards("features"))
    for command, peer in (("frames", frames_with_numpy), ("cmvn", cmvn_with_numpy)):
        ours = shardtool(command, shards, "-o", out)
        yield Race(f"`{command}`, features", ours, "webdataset and numpy", call(peer, shards, out))


def count_duplicates(corpus):
    counts = Counter(on_every_core(_digest, clips(corpus)))
    print(sum(counts.values()) - len(counts))


def _digest(path):
    import soundfile
    import xxhash

    return xxhash.xxh3_128_digest(soundfile.read(path, dtype="float32")[0])


def _arrays(shard):
    import numpy as np

    return ((s["__key__"], np.load(io.BytesIO(s["npy"]))) for s in webdataset_samples(shard))


def frames_with_numpy(folder, out):
    without_torch()
    frames = dict(pair for pairs in on_every_core(_lengths, tars(folder)) for pair in pairs)
    Path(out).write_bytes(pickle.dumps(frames))


def _lengths(shard):
    return [(key, len(array)) for key, array in _arrays(shard)]


def cmvn_with_numpy(folder, out):
    without_torch()
    Path(out).write_text(str([*map(sum, zip(*on_every_core(_sums, tars(folder)), strict=True))]))


def _sums(shard):
    sums = squares = frames = 0
    for _, array in _arrays(shard):
        sums += array.sum(axis=0).astype(float)
        squares += (array**2).sum(axis=0).astype(float)
        frames += len(array)
    return sums, squares, frames
