"""The same results on a Dask cluster, or any executor, as on this machine's cores."""

import os
import pickle
import shutil
import socket
import subprocess
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

import shardtool
from shardtool.engine.cluster import executor_map
from shardtool.storage import Scratch
from tests.helpers import COMMAND, audio, clips, members, run, snapshot, spawn, tar, write_files
from tests.servers import dask, wait_for


@pytest.fixture(scope="module")
def cluster(_s3):
    with dask(2) as (address, _):
        yield "--cluster", address


def test_each_command_gives_what_it_gives_here(cluster, pairs, packed):
    for command in (
        ["manifest", "--sort"],
        ["verify", "--json"],
        ["cmvn"],
        ["stft", "check", "--json"],
    ):
        for source in (pairs, packed):
            assert run(*command, source, *cluster).stdout == run(*command, source).stdout
    for number, options in enumerate(
        [(), ("--gzip", "--shuffle"), ("--rate", 8000, "--fields", "wav", "--max-size", "300kB")]
    ):
        run("pack", pairs, "-o", f"here{number}", "--max-count", 5, *options)
        run("pack", pairs, "-o", f"there{number}", "--max-count", 5, *options, *cluster)
        assert snapshot(f"there{number}").keys() == snapshot(f"here{number}").keys()
        assert shards(f"there{number}") == shards(f"here{number}")
    for folder, options in (("a", ()), ("b", cluster)):
        shutil.copytree(packed, folder, ignore=shutil.ignore_patterns(".*"))
        run("index", folder, *options)
    assert snapshot("a") == snapshot("b")


def shards(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.tar*")}


def test_a_layer_is_what_it_is_here(cluster, packed):
    Path("own.py").write_text("def f(sample):\n    return {'a.npy': sample.waveform(8000)[:9]}")
    for command in (["measure"], ["annotate", "--function", "own.py:f"], ["pack", "--rate", 8000]):
        selected = ["--fields", "wav"] if "pack" in command else []
        run(*command, *selected, packed, "--layer", "here", "--overwrite")
        run(*command, *selected, packed, "--layer", "there", "--overwrite", *cluster)
        assert snapshot("there") == snapshot("here")


def test_a_cluster_packs_from_and_into_a_bucket(cluster, bucket, pairs, packed):
    shutil.copytree(pairs, bucket.folder / "pairs")
    run("pack", f"{bucket.url}/pairs", "-o", f"{bucket.url}/set", "--max-count", 5, *cluster)
    piped = run("pack", pairs, "-o", "-").stdout_bytes
    run("pack", "-", "-o", f"{bucket.url}/piped", "--max-count", 5, *cluster, stdin=piped)
    assert shards(bucket.folder / "set") == shards(bucket.folder / "piped") == shards(packed)
    run("verify", f"{bucket.url}/set", *cluster)


def test_a_worker_that_cannot_see_the_files_says_so(cluster, pairs):
    # Each process has its own /proc/self, as each machine has its own disks.
    write_files("in", clips(3))
    for arguments in (["verify"], ["pack", "-o", "out", "--skip-bad"]):
        said = run(*arguments, "/proc/self/cwd/in", *cluster, status=1).stderr
        assert "cannot see this file" in said
    said = run("pack", pairs, "-o", "/proc/self/cwd/out", *cluster, status=1).stderr
    assert "cannot see this file" in said


def test_bad_samples_are_reported_as_they_are_here(cluster):
    write_files("in", clips(4) | {"u001.wav": b"no audio"})
    assert run("verify", "in", *cluster, status=1).stderr == run("verify", "in", status=1).stderr
    assert "u001" in run("pack", "in", *cluster, status=1).stderr


def test_a_run_leaves_the_temporary_files_of_another(cluster, tmp_path):
    def hold_a_file(folder):
        Path(path := Scratch.file()).touch()
        (folder / "begun").touch()
        for _ in range(2000):
            time.sleep(0 if (folder / "go").exists() else 0.01)
        return path, Path(path).exists()

    with shardtool.connect(cluster[1]) as executor, ThreadPoolExecutor() as pool:
        held = pool.submit(list, executor_map(executor, hold_a_file, [tmp_path], 1, lambda _: ()))
        wait_for(Path("begun").exists, 20)
        with shardtool.connect(cluster[1]):
            pass
        Path("go").touch()
        [(path, was_kept)] = held.result()
    assert was_kept
    assert not path.startswith(Scratch.path())  # Another machine may have no such folder.
    assert not Path(path).exists()


def test_a_killed_worker_changes_nothing_and_a_killed_scheduler_is_one_line():
    write_files("in", {f"u{n:02d}.wav": audio(160_000, seed=n) for n in range(40)})
    options = ["--max-count", "2", "--rate", "22050", "--audio", "flac"]
    run("pack", "in", "-o", "here", *options)
    with dask(2) as (address, (scheduler, worker, _)):
        command = [*COMMAND, "pack", "in", "-o", "there", "--cluster", address, *options]
        with subprocess.Popen(command) as packing:
            wait_for(lambda: len(shards("there")) >= 3)
            worker.kill()
            assert len(shards("there")) < 20
            assert packing.wait(120) == 0
        with subprocess.Popen([*command, "-o", "lost"], stderr=subprocess.PIPE) as packing:
            wait_for(lambda: shards("lost"))
            scheduler.kill()
            try:
                said = packing.communicate(timeout=60)[1].decode()
            finally:
                packing.kill()
    assert "the cluster failed" in said
    assert said.count("\n") == 1, said
    assert shards("there") == shards("here")
    assert snapshot("there").keys() == snapshot("here").keys()


def test_a_worker_without_shardtool_says_so_and_lives(pairs, tmp_path):
    write_files("bare", {"shardtool.py": "raise ImportError"})
    with dask(1, env=os.environ | {"PYTHONPATH": str(tmp_path / "bare")}) as (address, processes):
        said = spawn("verify", pairs, "--cluster", address, status=1).stderr
        assert b"every worker needs the same shardtool" in said
        assert all(process.poll() is None for process in processes)


def test_no_scheduler_is_one_line(pairs, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("shardtool.engine.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        said = run("verify", pairs, "--cluster", address, status=1).stderr
    assert "no Dask scheduler answers" in said
    assert said.count("\n") == 1


def test_a_task_that_a_lost_scheduler_never_settles_is_an_error():
    class Lost(Executor):
        _client = SimpleNamespace(status="connecting")

        def submit(self, function, *arguments):
            return Future()

    with pytest.raises(shardtool.ShardtoolError, match="scheduler has gone"):
        list(executor_map(Lost(), abs, [1], 1, lambda task: ()))


class Twice(Executor):
    """Runs each task again after it has finished, as Dask may, and keeps what it was sent."""

    def __init__(self):
        self.sent = []

    def submit(self, function, *arguments):
        self.sent.append(pickle.dumps(arguments))
        function(*pickle.loads(self.sent[-1]))
        future = Future()
        future.set_result(function(*pickle.loads(self.sent[-1])))
        return future


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_tasks_can_be_repeated_and_carry_no_audio(mode):
    files = clips(6, 3000)
    Path("in-0.tar").write_bytes(tar(files, mode))
    twice = Twice()
    summary = shardtool.pack("in-0.tar", "out", max_count=2, executor=twice)
    assert (summary.samples, summary.kept) == (6, 0)
    assert members("out") == files
    for source in ("in-0.tar", "out"):
        assert shardtool.Verification(source, executor=twice).ok
        assert shardtool.Verification(source, limit=3, executor=twice).ok
    sent = b"".join(twice.sent)
    assert not any(data[600:700] in sent for name, data in files.items() if name.endswith("wav"))


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_the_standard_executors(kind, pairs, packed):
    done = []
    with kind(3) as executor:
        shardtool.pack(pairs, "out", max_count=5, executor=executor, progress=done.append)
        rows = list(shardtool.open(packed, executor=executor).rows())
    assert shards("out") == shards(packed)
    assert sum(done) == 12
    assert rows == list(shardtool.open(packed).rows())
