"""Packing and resharding."""

import os
from functools import partial
from shlex import quote

from ..harness import CORES, Race, call, on_every_core, shardtool, without_torch
from ..peers import read


def races(bench):
    def pack(source, *options):
        return shardtool("pack", source, "-o", bench.out, *options)

    for name, target in (("long", 2), ("short", 4)):
        corpus = bench.corpus(name)
        title = f"`pack`, {name}"
        peer = call(pack_with_webdataset, corpus, bench.out)
        yield Race(title, pack(corpus), "webdataset", peer, target)
        yield Race(title, pack(corpus), "GNU tar", ["tar", "-cf", bench.out, corpus], 1)
        resharding = pack(bench.shards(name), "--max-count", 700)
        yield Race(f"resharding, {name}", resharding, "`pack` of the folder", pack(corpus), 1 / 1.3)

    peer = call(pack_with_webdataset, bench.corpus("tiny"), bench.out)
    yield Race("`pack`, tiny", pack(bench.corpus("tiny")), "webdataset", peer)

    corpus = bench.corpus("long")
    pigz = f"tar -c {quote(str(corpus))} | pigz -1 > {quote(str(bench.out))}"
    yield Race("`pack --gzip`, long", pack(corpus, "--gzip"), "tar and pigz -1", pigz, 3)


def pack_with_webdataset(corpus, out):
    """A writer for each core. It checks nothing and writes no index."""
    without_torch()
    os.makedirs(out)
    on_every_core(partial(_write_share, corpus, out), range(CORES))


def _write_share(corpus, out, share):
    from webdataset import ShardWriter

    with ShardWriter(f"{out}/part{share}-%06d.tar", maxcount=1000, verbose=0) as writer:
        for speaker in sorted(os.listdir(corpus))[share::CORES]:
            names = sorted(os.listdir(os.path.join(corpus, speaker)))
            for name in (name for name in names if not name.endswith(".txt")):
                key, _, extension = f"{speaker}/{name}".rpartition(".")
                files = {field: read(f"{corpus}/{key}.{field}") for field in ("txt", extension)}
                writer.write({"__key__": key, **files})
