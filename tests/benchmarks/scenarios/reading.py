"""Listing, verifying and looking up."""

import io
import json
import sys

from ..harness import (
    Race,
    audio_of,
    call,
    on_every_core,
    shardtool,
    tars,
    webdataset_samples,
    without_torch,
)

PEER = "webdataset and soundfile"


def races(bench):
    for name in ("long", "short"):
        shards = bench.foreign_shards(name)
        ours = shardtool("manifest", shards, "--sort")
        title = f"`manifest --sort` with no index, {name}"
        yield Race(title, ours, PEER, call(manifest_with_webdataset, shards), 10)
    for name, target in (("long", 4), ("short", 6)):
        shards = bench.shards(name)
        peer = call(decode_with_webdataset, shards)
        yield Race(f"`verify`, {name}", shardtool("verify", shards), PEER, peer, target)

    click = "`import click`", [sys.executable, "-c", "import click"]
    yield Race("`--help`", shardtool("--help"), *click, 1 / 1.5)
    shards = bench.shards("short")
    key = json.loads(max(shards.glob(".shardtool/*.jsonl")).read_text().splitlines()[-1])["key"]
    yield Race("`cat` of one key in 40,000", shardtool("cat", shards, key), *click, 1 / 4)


def manifest_with_webdataset(folder):
    without_torch()
    rows = [row for shard_rows in on_every_core(_rows, tars(folder)) for row in shard_rows]
    rows.sort(key=lambda row: (row["duration"], row["key"]))
    sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)


def _rows(shard):
    from soundfile import info

    return [
        {
            "key": s["__key__"],
            "duration": info(io.BytesIO(audio_of(s))).duration,
            "text": s["txt"].decode(),
        }
        for s in webdataset_samples(shard)
    ]


def decode_with_webdataset(folder):
    without_torch()
    on_every_core(_decode, tars(folder))


def _decode(shard):
    from soundfile import read

    for sample in webdataset_samples(shard):
        read(io.BytesIO(audio_of(sample)), dtype="float32")
