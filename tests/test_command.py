"""What every command has in common."""

import os
import pty
import subprocess
import sys

import pytest

from shardtool_cli.main import COMMANDS
from tests.helpers import COMMAND, audio, clips, run, spawn, tar, unread, write_files
from tests.manual import page, shell


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_and_is_in_the_manual(name):
    said = run(name, "--help").stdout
    assert f"shardtool {name} " in said and "\n  [SOURCE]" not in said
    assert f"`{name}" in page("commands")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("man", "manifest"),
        ("stft ch", "check"),
        ("pack --max-c", "--max-count"),
        ("pack --audio fl", "flac"),
    ],
)
def test_the_manuals_line_makes_bash_complete(typed, offered):
    if shell("echo $BASH_VERSINFO").stdout == "3\n":
        pytest.skip("this bash, such as that of macOS, is too old")
    [setup] = [line for line in page("commands").splitlines() if "bash_source" in line]
    press_tab = f"""
        COMP_WORDS=(shardtool {typed}) COMP_CWORD={len(typed.split())}
        registered=($(complete -p shardtool))
        "${{registered[-2]}}" shardtool
        echo "${{COMPREPLY[@]}}"
    """
    assert shell(setup + press_tab).stdout.split() == [offered]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    assert "click" in log and not any(name in log for name in ("numpy", "msgspec", "rich", "tqdm"))


def test_a_closed_pipe_ends_quietly():
    write_files(".", {"a.tar": tar({f"{n}.txt": b"x" * 500 for n in range(2000)})})
    for arguments in ("manifest a.tar", "pack a.tar -o -", "inspect a.tar --limit 0"):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*COMMAND, *arguments.split()], **pipes) as process:
            process.stdout.read(10)
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_closed_pipe_does_not_hide_damage():
    write_files("in", {"a.wav": b"RIFFxx"})
    assert unread("verify", "in", "--json")[0] == unread("inspect", "in")[0] == 1


def test_the_source_is_a_pipe_or_else_the_current_folder():
    write_files(".", clips(2))
    assert spawn("manifest", stdin=tar(clips(3))).stdout.count(b"\n") == 3
    listed = subprocess.check_output([*COMMAND, "manifest"], stdin=subprocess.DEVNULL)
    assert listed.count(b"\n") == 2


def on_terminal(*arguments):
    ours, theirs = pty.openpty()
    status = subprocess.run([*COMMAND, *arguments], stdout=theirs, stderr=theirs).returncode
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        return status, screen.read(1 << 16).decode()


def test_text_stays_text_on_a_terminal():
    write_files("in", {"a.wav": audio(), "a.txt": "\x1b]0;title\x07 \x9b31m"})
    for arguments in (["manifest", "in"], ["cat", "in", "a.txt"]):
        status, shown = on_terminal(*arguments)
        assert not status and "title" in shown and not {"\x1b", "\x07", "\x9b"} & set(shown)
    for arguments in (["cat", "in", "a"], ["pack", "in", "-o", "-"]):
        status, shown = on_terminal(*arguments)
        assert status == 2 and "not for a terminal" in shown
    write_files("in", {"b\x1b[2J.wav": b"?"})
    assert "\x1b" not in run("manifest", "in", status=1).stderr


def test_cat_names_what_is_missing(packed, pairs):
    assert run("cat", packed, "utt03.NPY").stdout_bytes == (pairs / "utt03.npy").read_bytes()
    assert "no such key" in run("cat", packed, "utt0", status=1).stderr
    assert "npy, txt, wav" in run("cat", packed, "utt03.json", status=1).stderr
