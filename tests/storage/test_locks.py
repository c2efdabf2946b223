"""File systems that lack `flock` and other calls, as some on clusters and behind FUSE do."""

import errno
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import shardtool
from shardtool.engine.pool import pool_map
from shardtool.storage import Scratch
from shardtool.storage.remote import lease
from tests.helpers import run, snapshot, write_files

PACKING_UNTIL_KILLED = """
import errno, fcntl, sys, shardtool

def lacking(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")

fcntl.flock = lacking
shardtool.pack(sys.argv[1], "set", max_count=5, progress=lambda _: input("packing"))
"""


def lack(monkeypatch, call, number=errno.ENOSYS):
    def lacking(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(call, lacking)


@pytest.fixture(autouse=True)
def _without_flock(packed, monkeypatch):
    lack(monkeypatch, "fcntl.flock")
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.1)


def assert_same_set(folder, packed):
    ours, theirs = snapshot(folder), snapshot(packed)
    assert ours.keys() == theirs.keys()
    assert all(ours[name] == theirs[name] for name in ours if name.endswith(".tar"))


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_packing_needs_no_flock(pairs, packed, monkeypatch, number):
    lack(monkeypatch, "fcntl.flock", number)
    run("pack", pairs, "-o", "set", "--max-count", 5)
    assert_same_set("set", packed)


def test_nor_modes_nor_fsync(pairs, monkeypatch):
    lack(monkeypatch, "os.fchmod")
    lack(monkeypatch, "os.fsync", errno.EINVAL)
    write_files(".", {"rows.jsonl": "old"})
    run("manifest", pairs, "-o", "rows.jsonl")
    assert len(shardtool.open("rows.jsonl")) == 12
    lack(monkeypatch, "os.fsync", errno.EIO)
    assert os.strerror(errno.EIO) in run("manifest", pairs, "-o", "rows.jsonl", status=1).stderr


def test_a_second_run_is_kept_out(pairs, packed, monkeypatch):
    monkeypatch.setattr("shardtool.storage.remote.lease._BEATS_MISSED", 100)
    said = []

    def second_run(count):
        said.append(run("pack", pairs, "-o", "set", status=1).stderr)

    shardtool.pack(pairs, "set", max_count=5, progress=second_run, jobs=1)
    assert said and all("another run is writing here" in each for each in said)
    assert_same_set("set", packed)


@pytest.mark.parametrize("left", [None, b"1 another-machine 5f3a", b""])
def test_the_lock_of_a_killed_run_is_taken_over(pairs, packed, left):
    command = [sys.executable, "-c", PACKING_UNTIL_KILLED, pairs]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(7) == b"packing"
        process.kill()
    [lock] = Path("set").rglob("*.lease")
    if left is not None:
        lock.write_bytes(left)
    run("pack", pairs, "-o", "set", "--max-count", 5)
    assert_same_set("set", packed)


def copied(name):
    def write(file):
        with open("writers", "ab") as log:
            log.write(b"x")
        time.sleep(0.3)
        file.write(b"whole")

    return Path(Scratch.copy(name, write)).read_bytes()


@pytest.mark.parametrize("has_flock", [False, True])
def test_workers_make_a_temporary_copy_once(tmp_path, monkeypatch, has_flock):
    if has_flock:
        monkeypatch.undo()
        monkeypatch.chdir(tmp_path)
    assert list(pool_map(copied, iter([str(tmp_path)] * 3), 3)) == [b"whole"] * 3
    assert Path("writers").read_bytes() == b"x"
