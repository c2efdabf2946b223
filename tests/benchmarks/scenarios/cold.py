"""Reading from a real disk, with the files' pages dropped before each run."""

import os
from functools import partial

from ..harness import Race, call, shardtool
from ..peers import list_files
from .containers import for_each_shard


def races(bench):
    if not hasattr(os, "posix_fadvise"):
        return
    corpus, shards, out = bench.disk.corpus("some"), bench.disk.shards("some"), bench.out
    cold = partial(Race, before=partial(drop_pages, corpus))
    yield cold(
        "`pack`, cold", shardtool("pack", corpus, "-o", out), "GNU tar", ["tar", "-cf", out, corpus]
    )
    yield cold(
        "`manifest`, cold", shardtool("manifest", corpus), "soundfile", call(list_files, corpus)
    )
    cold = partial(Race, before=partial(drop_pages, shards))
    yield cold(
        "`verify`, cold",
        shardtool("verify", shards),
        "`cat`",
        call(for_each_shard, shards, "cat"),
        None,
    )


def drop_pages(folder):
    """The kernel still knows the names and inodes, which only root can have it forget."""
    os.sync()  # Dirty pages are not dropped.
    for path in folder.rglob("*"):
        descriptor = os.open(path, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)
