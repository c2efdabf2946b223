"""What scenarios are made of."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SHARDTOOL = str(Path(sys.executable).with_name("shardtool"))
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


@dataclass
class Race:
    title: str
    ours: list
    peer_name: str
    peer: list | str
    """A string is a shell pipeline."""
    target: float | None = 1
    """The least ratio of the peer's time to ours; None beside a physical limit."""
    before: Callable | None = None
    """Called before each run of either side, and not timed."""


def shardtool(*arguments):
    return [SHARDTOOL, *arguments]


def call(function, *arguments):
    """The command that calls a scenario's function with these arguments as strings."""
    start = "import sys; sys.path.append(sys.path.pop(0))"  # The installed shardtool comes first.
    code = f"{start}; from {function.__module__} import {function.__name__} as f; f(*sys.argv[1:])"
    return [sys.executable, "-c", code, *arguments]


def piped(*commands):
    return " | ".join(shlex.join(map(str, command)) for command in commands)


def on_every_core(function, items):
    from multiprocessing import Pool

    if len(items) == 1:
        return [function(items[0])]
    with Pool(CORES) as pool:
        return pool.map(function, items, chunksize=1 + len(items) // (32 * CORES))


def tars(folder):
    """The shards in a folder; `-` is the one on standard input."""
    return ["/dev/stdin"] if folder == "-" else sorted(map(str, Path(folder).glob("*.tar*")))


def link_tars(folder, out):
    out.mkdir()
    for shard in map(Path, tars(folder)):
        (out / shard.name).hardlink_to(shard)


def webdataset_samples(shard):
    import webdataset

    return webdataset.WebDataset([shard], shardshuffle=False)


def audio_of(sample):
    return sample.get("wav") or sample.get("flac") or sample.get("mp3") or sample["opus"]


def without_torch():
    """webdataset imports torch where it finds it, which is no part of the job being timed."""
    sys.modules["torch"] = None


class Bench:
    """The inputs, each made on first use. `out` is removed before every timed run."""

    def __init__(self, folder, disk=None):
        self.folder = Path(folder).resolve()
        self.disk = disk and Bench(disk)
        """The same on a real disk."""
        self.out = self.folder / "out"

    def corpus(self, name):
        """Loose files, by their name in `corpora.CORPORA`."""
        from .corpora import write_corpus

        return self.made(name, lambda path: write_corpus(name, path))

    def shards(self, name, *options):
        """The corpus as our indexed set, packed with these options."""
        command = shardtool("pack", self.corpus(name), *options, "--quiet", "-o")
        label = "".join(["set-", name, *options])
        return self.made(label, lambda path: subprocess.run([*command, path], check=True))

    def unindexed(self, shards):
        """The tars of a set, alone."""
        return self.made(f"bare-{shards.name}", lambda path: link_tars(shards, path))

    def foreign_shards(self, name):
        """The corpus as webdataset writes it."""
        from .scenarios.packing import pack_with_webdataset

        command = call(pack_with_webdataset, self.corpus(name))
        return self.made(f"wds-{name}", lambda path: subprocess.run([*command, path], check=True))

    def made(self, name, make):
        """The path `name` in the folder, which `make(path)` writes if it is not there."""
        path, staged = self.folder / name, self.folder / f"{name}.part"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(staged, ignore_errors=True)
            make(staged)
            staged.rename(path)
        return path
