"""Parquet with the audio inside, as `datasets` writes it."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from ..harness import CORES, Race, call, on_every_core, shardtool, without_torch
from ..peers import clips

FILES = 4


def races(bench):
    out = bench.out
    for name in ("flac", "mp3", "short"):
        folder = bench.made(f"parquet-{name}", partial(_write_repository, bench.corpus(name)))
        ours, peer = shardtool("pack", folder, "-o", out), call(pack_with_datasets, folder, out)
        yield Race(f"`pack` from Parquet, {name}", ours, "datasets and webdataset", peer, 2.5)
    corpus = bench.corpus("flac")
    ours = shardtool("pack", corpus, "--layout", "parquet", "-o", out)
    yield Race("`pack` to Parquet, flac", ours, "datasets", call(write_with_datasets, corpus, out))
    ours, shards = (
        shardtool("verify", bench.folder / "parquet-flac"),
        bench.shards("flac", "--shards=4"),
    )
    yield Race(
        "`verify` of Parquet, flac", ours, "that of shards", shardtool("verify", shards), None
    )


def _datasets():
    os.environ.update(USE_TORCH="0", HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")
    import datasets

    return datasets


def _write_repository(corpus, out):
    subprocess.run(call(write_with_datasets, corpus, out), check=True)


def write_with_datasets(corpus, out):
    os.makedirs(f"{out}/data")
    paths = list(clips(corpus))
    size = -(-len(paths) // FILES)
    on_every_core(_write_file, [(paths[n * size :][:size], n, out) for n in range(FILES)])


def _write_file(task):
    datasets = _datasets()
    paths, number, out = task
    cells = [{"bytes": Path(path).read_bytes(), "path": Path(path).name} for path in paths]
    texts = [Path(path).with_suffix(".txt").read_text() for path in paths]
    table = datasets.Dataset.from_dict({"audio": cells, "text": texts})
    name = f"{out}/data/train-{number:05d}-of-{FILES:05d}.parquet"
    table.cast_column("audio", datasets.Audio(decode=False)).to_parquet(name, batch_size=100)


def pack_with_datasets(folder, out):
    os.makedirs(out)
    files = sorted(map(str, Path(folder).rglob("*.parquet")))
    on_every_core(_pack_files, [(files[n::CORES], f"{out}/{n}") for n in range(min(CORES, FILES))])


def _pack_files(task):
    without_torch()
    import webdataset

    del sys.modules["torch"]  # datasets takes the name there for the package.
    datasets = _datasets()
    files, prefix = task
    rows = datasets.load_dataset("parquet", data_files=files, split="train", streaming=True)
    with webdataset.ShardWriter(f"{prefix}-%06d.tar", maxcount=1000, verbose=0) as writer:
        for row in rows.cast_column("audio", datasets.Audio(decode=False)):
            key, _, ending = row["audio"]["path"].rpartition(".")
            writer.write({"__key__": key, ending: row["audio"]["bytes"], "txt": row["text"]})
