"""Iterating, looking up by key, and loading batches."""

import io
import random
import tarfile

from ..harness import Race, audio_of, call, tars, webdataset_samples, without_torch
from .reading import PEER
from .sizes import FEW, MANY, growth

LOOK_UPS = 2000


def races(bench):
    for name, shards in (
        ("some", bench.disk.shards("some")),
        ("flac", bench.shards("flac", "--shards=4")),
    ):
        ours, peer = call(iterate, shards), call(iterate_with_webdataset, shards)
        yield Race(f"`shardtool.open` and `decode`, {name}", ours, PEER, peer)

    few, many = bench.shards(FEW), bench.shards(MANY)
    ours = call(look_up, few)
    yield Race(f"{LOOK_UPS:,} look-ups, 40,000", ours, "tarfile", call(look_up_with_tarfile, few))
    yield growth(f"{LOOK_UPS:,} look-ups", call(look_up, many), ours)
    sides = call(first_batch, bench.shards("million")), call(first_batch, few)
    yield Race(
        "`Loader`, first batch of a million", sides[0], "the same of 40,000", sides[1], 1 / 25
    )


def first_batch(folder):
    from shardtool import Loader

    next(iter(Loader(folder, max_frames=200)))


def iterate(folder):
    """Both sides are a plain loop in one process."""
    import shardtool

    samples = shardtool.open(folder).decode()
    print(sum(len((s.get("wav") or s["flac"])[0]) + len(s["txt"]) for s in samples))


def iterate_with_webdataset(folder):
    without_torch()
    from soundfile import read

    samples = (sample for shard in tars(folder) for sample in webdataset_samples(shard))
    print(
        sum(
            len(read(io.BytesIO(audio_of(s)), dtype="float32")[0]) + len(s["txt"].decode())
            for s in samples
        )
    )


def _keys():
    return [f"clip{number:07d}" for number in random.Random(0).sample(range(40_000), LOOK_UPS)]


def look_up(folder):
    import shardtool

    dataset = shardtool.open(folder)
    print(sum(len(dataset[key].read("wav")) for key in _keys()))


def look_up_with_tarfile(folder):
    archives = map(tarfile.open, tars(folder))
    places = {member.name: (archive, member) for archive in archives for member in archive}
    found = (places[f"{key}.wav"] for key in _keys())
    print(sum(len(archive.extractfile(member).read()) for archive, member in found))
