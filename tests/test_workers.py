"""What a worker process does with whatever its function prints, raises or is writing."""

import io
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
import soundfile

import shardtool
from shardtool.audio import sndfile
from shardtool.loose.files import Output
from shardtool.workers.pool import pool_map
from tests.helpers import audio, clips, write_files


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
    code = "from shardtool.workers.pool import pool_map; list(pool_map(print, iter('abc'), 2))"
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    said = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert sorted(said.split()) == ["a", "b", "c"]


def slowly():
    time.sleep(0.2)
    yield b"late"


def write_or_fail(writes):
    if writes:
        return Output(os.path.realpath("out")).write_together([("a.x", [b""]), ("a.y", slowly())])
    while not os.path.exists("out/a.x"):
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
    monkeypatch.setattr("shardtool.parts._PER_SAMPLE", 1)
    with pytest.raises(shardtool.DataError) as held:
        list(shardtool.open(write_files("in", clips(2)), jobs=2).map(refuse_or_linger))
    time.sleep(0.4)
    assert "refused" in str(held.value) and not os.path.exists("late")
