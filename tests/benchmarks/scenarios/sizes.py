"""Ten samples and 400,000; one flat folder and a deep tree."""

import io
from collections import Counter
from itertools import islice

from ..harness import Race, call, on_every_core, shardtool, tars, webdataset_samples, without_torch
from ..peers import list_files, pack_files
from .reading import PEER, decode_with_webdataset, manifest_with_webdataset

FEW, MANY = "flat-40000", "flat-400000"


def races(bench):
    def pack(name):
        return shardtool("pack", bench.corpus(name), "-o", bench.out)

    def tar(name):
        return ["tar", "--hard-dereference", "-cf", bench.out, "-C", bench.corpus(name), "."]

    yield Race(
        "`pack`, ten", pack("ten"), "webdataset", call(pack_files, bench.corpus("ten"), bench.out)
    )
    ten = bench.shards("ten")
    for command, peer in (
        ("manifest", manifest_with_webdataset),
        ("verify", decode_with_webdataset),
        ("inspect", inspect_with_webdataset),
    ):
        yield Race(f"`{command}`, ten", shardtool(command, ten), PEER, call(peer, ten))

    yield Race("`pack`, deep", pack("deep"), "GNU tar", tar("deep"))
    deep = bench.corpus("deep")
    yield Race("`manifest`, deep", shardtool("manifest", deep), "soundfile", call(list_files, deep))

    few, many = bench.shards(FEW), bench.shards(MANY)
    yield Race("`pack`, 40,000 flat", pack(FEW), "GNU tar", tar(FEW))
    yield Race("`vocab`, 40,000", shardtool("vocab", few), "webdataset", call(count_symbols, few))
    yield growth("`pack`", pack(MANY), pack(FEW))
    for command, *options in (
        ["manifest", "--sort"],
        ["verify"],
        ["stats"],
        ["batches", "--batch-size", "32"],
        ["report", "--quick", "-o", bench.out],
    ):
        sides = (shardtool(command, shards, *options) for shards in (many, few))
        yield growth(f"`{command}`", *sides)


def growth(job, many, few):
    return Race(f"{job}, 400,000", many, "the same of 40,000", few, 1 / 10)


def inspect_with_webdataset(folder):
    without_torch()
    import soundfile

    for sample in islice(webdataset_samples(tars(folder)[0]), 10):
        wave, rate = soundfile.read(io.BytesIO(sample["wav"]), dtype="float32")
        print(sample["__key__"], wave.shape, rate, abs(wave).max(), sample["txt"].decode())


def count_symbols(folder):
    without_torch()
    print(*sorted(sum(on_every_core(_symbols, tars(folder)), Counter())), sep="\n")


def _symbols(shard):
    return Counter("".join(sample["txt"].decode() for sample in webdataset_samples(shard)))
