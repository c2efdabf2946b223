"""How a command ends when it is told to."""

import os
import pty
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import COMMAND, audio, members, tar, write_files

PAUSING = """
import os, sys, time
from pathlib import Path
import shardtool.engine.workers, shardtool.sets.commit, shardtool.sinks.tars
import shardtool.storage.local as local
from shardtool_cli.main import run

def pause(file, sync=local.sync):
    if file.tell() > 5000:
        Path(f"paused-{os.getpid()}").touch()
        while not os.path.exists("go"):
            time.sleep(0.005)
    sync(file)

local.sync = shardtool.storage.sync = pause
shardtool.engine.workers.POOL_SECONDS = 0
run()
"""
"""The command, which waits with each large output half written until there is a file `go`."""


@pytest.fixture(autouse=True)
def corpus(monkeypatch):
    texts = "".join(f"LJ001-{number:04d}|Text|Text\n" for number in range(40))
    wavs = {f"LJ/wavs/LJ001-{number:04d}.wav": audio(seed=number) for number in range(40)}
    write_files(".", {"LJ.tar.gz": tar({"LJ/metadata.csv": texts.encode(), **wavs}, "w:gz")})
    os.mkdir("tmp")
    monkeypatch.setenv("TMPDIR", os.path.abspath("tmp"))


@pytest.fixture
def start():
    """Starts a process in a group of its own, which ends with the test."""
    started = []

    def start(*command, ignoring=(), **options):
        def set_signals():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN if number in ignoring else signal.SIG_DFL)

        options = {"stderr": subprocess.PIPE, "start_new_session": True} | options
        started.append(subprocess.Popen(command, preexec_fn=set_signals, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def wait_for(process, pattern, count=1):
    while len(list(Path().glob(pattern))) < count:
        assert process.poll() is None
        time.sleep(0.005)


def paused(start, line, workers=1, **options):
    process = start(sys.executable, "-c", PAUSING, *line.split(), **options)
    wait_for(process, "paused-*", workers)
    assert list(Path("tmp").glob("*/*")) and list(Path().rglob("*.part"))
    return process


def leftovers():
    return [*Path("tmp").iterdir(), *Path().rglob("*.part"), *Path().rglob("lock")]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize(
    ("number", "status", "cause"),
    [
        (signal.SIGINT, 130, "interrupted"),
        (signal.SIGTERM, 143, "terminated"),
        (signal.SIGHUP, 129, "hung up"),
    ],
)
def test_a_stopped_run_leaves_no_temporary_files(start, send, number, status, cause):
    process = paused(start, "pack LJ.tar.gz -o set --max-count 10 -j 2", workers=2)
    send(process.pid, number)
    said = process.communicate(timeout=60)[1].decode()  # The workers share this pipe.
    assert not leftovers()
    assert (process.returncode, said) == (status, f"error: {cause}\n")


def test_a_signal_that_comes_twice_leaves_no_half_written_output(start):
    process = paused(start, "manifest LJ.tar.gz -o rows.jsonl")
    os.kill(process.pid, signal.SIGTERM)  # As `timeout` does.
    os.killpg(process.pid, signal.SIGTERM)
    assert process.wait(60) == 143 and not leftovers() and not os.path.exists("rows.jsonl")


def test_a_closed_terminal_cannot_be_told_why(start):
    ours, theirs = pty.openpty()
    process = paused(start, "manifest LJ.tar.gz -o rows.jsonl", stderr=theirs)
    os.close(theirs)
    os.close(ours)
    process.send_signal(signal.SIGHUP)
    assert process.wait(60) == 129 and not leftovers()


def test_under_nohup_the_run_and_its_workers_go_on(start):
    line = "pack LJ.tar.gz -o set --max-count 10 -j 2"
    process = paused(start, line, workers=2, ignoring=[signal.SIGHUP])
    os.killpg(process.pid, signal.SIGHUP)
    Path("go").touch()
    assert process.wait(60) == 0 and sum(name.endswith(".wav") for name in members("set")) == 40


@pytest.mark.parametrize("line", ["manifest a.tar", "pack a.tar -o -"])
def test_a_reader_who_has_stalled_does_not_keep_the_command_alive(start, line):
    write_files(".", {"a.tar": tar({f"{n}.txt": b"x" * 500 for n in range(2000)})})
    reader, writer = os.pipe()
    with open(reader, "rb"), open(writer, "wb") as pipe:
        process = start(*COMMAND, *line.split(), stdout=pipe)
        while select.select([], [pipe], [], 0)[1]:
            assert process.poll() is None
            time.sleep(0.005)
        process.terminate()
        assert process.wait(60) == 143


INTERRUPTING = """
import os, runpy, signal, sys

def interrupt():
    os.kill(os.getpid(), signal.SIGINT)
    for _ in range(100):
        pass

def as_import_error():
    try:
        interrupt()
    except KeyboardInterrupt:
        raise ImportError("as a compiled module does") from None

def in_a_finaliser():
    type("Doomed", (), {{"__del__": lambda self: interrupt()}})()
    __import__("time").sleep(5)

class Finder:
    def find_spec(self, name, *rest):
        if name == {module!r}:
            sys.meta_path.remove(self)
            {how}()

sys.meta_path.insert(0, Finder())
runpy.run_module("shardtool_cli", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("module", "how", "argument"),
    [
        ("click", "interrupt", "manifest"),
        ("shardtool_cli.stats", "interrupt", "--help"),
        ("msgspec", "as_import_error", "manifest"),
        ("msgspec", "in_a_finaliser", "manifest"),
    ],
)
def test_ctrl_c_during_imports_is_one_line(start, module, how, argument):
    code = INTERRUPTING.format(module=module, how=how)
    process = start(sys.executable, "-c", code, argument, stdin=subprocess.DEVNULL)
    said = process.communicate(timeout=60)[1]
    assert (process.returncode, said) == (130, b"error: interrupted\n")
