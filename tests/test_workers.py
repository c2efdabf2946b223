"""What a worker process does with whatever its function prints, raises or is writing."""

import io
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest
import soundfile

import shardtool
from shardtool.audio import sndfile
from shardtool.engine.pool import pool_map
from shardtool.sinks.loose.files import Output
from tests.helpers import audio, clips, run, write_files


class TwoPartError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


def fail(how):
    if how == "arguments":
        raise TwoPartError("the", "cause")
    if how == "lock":
        raise ValueError("the cause", threading.Lock())
    sys.exit("the cause")


@pytest.mark.parametrize(
    ("how", "kind"),
    [
        ("arguments", (RuntimeError, TwoPartError)),  # Importing Dask makes the latter picklable.
        ("lock", RuntimeError),
        ("exit", SystemExit),
    ],
)
def test_any_error_keeps_its_cause(how, kind):
    with pytest.raises(kind, match="the cause"):
        list(pool_map(fail, iter([how]), 2))


def test_what_a_worker_prints_reaches_a_pipe():
    code = "from shardtool.engine.pool import pool_map; list(pool_map(print, iter('abc'), 2))"
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    said = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert sorted(said.split()) == ["a", "b", "c"]


def slowly():
    time.sleep(0.2)
    yield b"late"


def write_sample(second_file):
    output = Output(os.path.realpath("out"), os.path.realpath("mark"), resumes=False)
    output.write_together([("a.x", [b""]), ("a.y", second_file)])


def write_or_fail(writes):
    if writes:
        return write_sample(slowly())
    deadline = time.monotonic() + 30
    while not os.path.exists("out/a.x") and time.monotonic() < deadline:
        time.sleep(0.005)
    raise ValueError


def test_a_stopped_worker_leaves_no_half_sample():
    with pytest.raises(ValueError):
        list(pool_map(write_or_fail, iter([False, True]), 2))
    assert sorted(os.listdir("out")) == ["a.x", "a.y"]


def sample_rate(data):
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(5)
    with sndfile.SoundFile(io.BytesIO(data)) as sound:
        return sound.samplerate


def test_a_fork_while_a_thread_opens_audio():
    data = audio(rate=8000)
    with getattr(soundfile.SoundFile, "_sf_error_lock", threading.Lock()):
        assert list(pool_map(sample_rate, iter([data]), 2)) == [8000]


def refuse_or_linger(sample):
    if sample.key == "u000":
        raise shardtool.DataError("refused")
    if sample.key == "u001":
        time.sleep(0.2)
        write_files(".", {"late": ""})


def test_no_worker_goes_on_after_a_bad_sample(monkeypatch):
    monkeypatch.setattr("shardtool.engine.costs._PER_SAMPLE", 1)
    with pytest.raises(shardtool.DataError) as held:
        list(shardtool.open(write_files("in", clips(2)), jobs=2).map(refuse_or_linger))
    time.sleep(0.4)
    assert "refused" in str(held.value) and not os.path.exists("late")


def write_while_terminated(_):
    def terminated():
        os.kill(os.getpid(), signal.SIGTERM)
        yield from slowly()

    write_sample(terminated())


def test_a_terminated_worker_leaves_no_half_sample():
    with pytest.raises(shardtool.ShardtoolError, match="killed by signal 15"):
        list(pool_map(write_while_terminated, iter([0]), 2))
    assert sorted(os.listdir("out")) == ["a.x", "a.y"]


AFTER_TORCH = """
import os, signal, torch, shardtool, shardtool.engine.run

def total(sample):
    signal.alarm(20)  # Ends a worker that hangs.
    threads = torch.get_num_threads()
    if sample.key == "u003":
        torch.set_num_threads(2)
    value = torch.ones(1 << 20).exp().log().sum().round().item()
    torch.set_num_threads(threads)
    return value, threads, torch.is_grad_enabled(), os.getpid() != caller

caller, shardtool.engine.costs._PER_SAMPLE = os.getpid(), 1
torch.set_num_threads(2)
torch.ones(1 << 20).exp()
with torch.no_grad():
    found = list(shardtool.open("in", jobs=2).map(total))
assert found == [(1 << 20, 1, False, True)] * 4, found
assert torch.get_num_threads() == 2 and torch.ones(1 << 20).sum() == 1 << 20
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="this is about Linux")


@linux_only
def test_map_may_use_torch_after_its_caller_has():
    pytest.importorskip("torch")
    write_files("in", clips(4))
    subprocess.run([sys.executable, "-c", AFTER_TORCH], check=True, timeout=120)


AFTER_NUMPY = """
import os, threading, numpy as np, shardtool, shardtool.engine.run

def native_threads(sample=None):
    np.ones((600, 600)) @ np.ones((600, 600))
    return len(os.listdir("/proc/self/task")) - threading.active_count()

shardtool.engine.costs._PER_SAMPLE = 1
before = native_threads()
assert list(shardtool.open("in", jobs=2).map(native_threads)) == [0] * 4
assert native_threads() == before
"""


@linux_only
def test_numpy_has_one_thread_in_a_worker_and_all_in_the_caller():
    write_files("in", clips(4))
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", AFTER_NUMPY], check=True, timeout=120, env=environment)


@pytest.mark.parametrize("jobs", [10**19, 5_000_000])
@pytest.mark.parametrize("line", ["pack -o set", "manifest", "verify", "inspect", "index"])
def test_an_absurd_number_of_jobs_is_refused(packed, line, jobs):
    shutil.copytree(packed, "shards")
    said = run(*line.split(), "shards", "-j", jobs, status=2).stderr
    assert "at most" in said and not os.path.exists("set")


V1 = "3:cpuset:/\n2:cpu,cpuacct:/docker/ab\n0::/\n"


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "400000 100000\n"}, 4),
        ("0::/\n", {"cpu.max": "125000 50000\n"}, 3),
        ("0::/\n", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/a/b\n", {"a/cpu.max": "200000 100000\n", "a/b/cpu.max": "800000 100000\n"}, 2),
        ("0::/a/b\n", {"a/cpu.max": "max 100000\n", "a/b/cpu.max": "800000 100000\n"}, 8),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/a\n", {"b/cpu.max": "100000 100000\n"}, 64),
        (V1, version_1("cpu", 600000), 6),
        (V1, version_1("cpu", -1) | version_1("cpu/docker/ab", 150000), 2),
        (V1, version_1("cpu", -1), 64),
        ("nonsense", {}, 64),
    ],
)
def test_the_default_jobs_obey_a_cpu_quota(pairs, monkeypatch, groups, files, cores):
    write_files("root/sys/fs/cgroup", files)
    write_files("root", {"proc/self/cgroup": groups})

    def redirected(path, *rest, real=open, **options):
        is_ours = str(path).startswith(("/proc/self/cgroup", "/sys/fs/cgroup"))
        return real(f"root{path}" if is_ours else path, *rest, **options)

    monkeypatch.setattr("builtins.open", redirected)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert [shardtool.open(pairs, jobs=n).workers.jobs for n in (None, 9)] == [cores, 9]
