"""One huge shard, thousands of tiny ones, gzip with no index, and pipes."""

import io
import os
import subprocess
import tarfile
from functools import partial
from pathlib import Path

from ..harness import (
    CORES,
    Race,
    call,
    link_tars,
    on_every_core,
    piped,
    shardtool,
    tars,
    webdataset_samples,
    without_torch,
)
from ..peers import print_rows
from .reading import PEER, decode_with_webdataset, manifest_with_webdataset

READERS = ("manifest", manifest_with_webdataset), ("verify", decode_with_webdataset)


def races(bench):
    out = bench.out
    huge = bench.unindexed(bench.shards("deep", "--shards=1"))
    tiny = bench.shards("flat-40000", "--max-count=10")
    gzipped = bench.made("gzip-some", partial(write_gzipped, bench.disk.shards("some")))
    for name, shards in (("one huge shard", huge), ("4,000 shards", tiny), ("gzip", gzipped)):
        for command, peer in READERS:
            yield Race(f"`{command}`, {name}", shardtool(command, shards), PEER, call(peer, shards))

    def index(title, shards, *peer):
        return Race(title, shardtool("index", out), *peer, before=partial(link_tars, shards, out))

    yield index(
        "`index`, one huge shard",
        huge,
        "tarfile, soundfile and xxhash",
        call(index_with_tarfile, huge),
    )
    yield index(
        "`index`, gzip", gzipped, "`gzip -t`", call(for_each_shard, gzipped, "gzip", "-t"), None
    )

    (shard,) = tars(huge)
    key = "0/1/0/3/2/0/2/0/clip0010000"  # Halfway.
    peer = ["tar", "-xOf", shard, f"{key}.wav"]
    yield Race("`cat`, one huge shard", shardtool("cat", huge, key), "GNU tar", peer)
    ours, peer = shardtool("unpack", huge, "-o", out), ["tar", "-xf", shard, "-C", out]
    yield Race("`unpack`, one huge shard", ours, "GNU tar", peer, before=out.mkdir)

    for name, shards in (("4,000 shards", tiny), ("gzip", gzipped)):
        ours = shardtool("pack", shards, "-o", out)
        yield Race(f"resharding, {name}", ours, "webdataset", call(reshard, shards, out))

    cat = ["cat", shard]
    ours, peer = shardtool("pack", "-", "-o", out), call(reshard, "-", out)
    yield Race("`pack`, a pipe", piped(cat, ours), "webdataset", piped(cat, peer))
    ours, peer = shardtool("verify", "-"), call(decode_with_webdataset, "-")
    yield Race("`verify`, a pipe", piped(cat, ours), PEER, piped(cat, peer))
    ours = shardtool("manifest", "-")
    yield Race("`manifest`, a pipe", piped(cat, ours), "`cat`", piped(cat, ["cat"]), None)


def write_gzipped(shards, out):
    out.mkdir()
    for shard in map(Path, tars(shards)):
        (out / f"{shard.name}.gz").write_bytes(subprocess.check_output(["pigz", "-c", shard]))


def for_each_shard(folder, *command):
    on_every_core(subprocess.check_call, [[*command, shard] for shard in tars(folder)])


def index_with_tarfile(folder):
    import soundfile
    import xxhash

    def rows(archive):
        for member in archive:
            data = archive.extractfile(member).read()
            is_audio = member.name.endswith(".wav")
            about = soundfile.info(io.BytesIO(data)).frames if is_audio else data.decode()
            yield member.name, member.offset_data, len(data), xxhash.xxh3_64_hexdigest(data), about

    with tarfile.open(*tars(folder)) as archive:
        print_rows(rows(archive))


def reshard(folder, out):
    without_torch()
    os.makedirs(out)
    shards = tars(folder)
    on_every_core(partial(_rewrite, shards, out), range(min(CORES, len(shards))))


def _rewrite(shards, out, share):
    from webdataset import ShardWriter

    with ShardWriter(f"{out}/part{share}-%06d.tar", maxcount=1000, verbose=0) as writer:
        for shard in shards[share::CORES]:
            for sample in webdataset_samples(shard):
                writer.write(sample)
