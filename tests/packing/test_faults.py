"""Whatever stops a run, the folder never passes for something that it is not."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest

import shardtool
from shardtool.sets.commit import claim
from tests.helpers import COMMAND, audio, clips, members, rows, run, snapshot, spawn, write_files


@pytest.fixture
def corpus():
    return write_files("in", clips(7))


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).glob("*.tar")}


def test_packing_the_same_thing_again_changes_nothing(corpus):
    run("pack", corpus, "--max-count", 3)
    before = snapshot("shards"), stamps("shards")
    run("pack", corpus, "--max-count", 3)
    run("pack", shutil.copytree(corpus, "copy", copy_function=shutil.copy), "--max-count", 3)
    for other in (
        ["--max-count", 4],
        ["--max-count", 3, "--limit", 6],
        ["--gzip"],
        ["--name", "x"],
    ):
        assert "--overwrite" in run("pack", corpus, *other, status=1).stderr
    assert (snapshot("shards"), stamps("shards")) == before


def test_an_edit_that_hides_its_time_is_still_a_different_set(corpus):
    run("pack", corpus)
    status = (corpus / "u001.txt").stat()
    time.sleep(0.01)
    (corpus / "u001.txt").write_text("clip number X")
    os.utime(corpus / "u001.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "different set" in run("pack", corpus, status=1).stderr


def test_shards_that_no_index_lists_are_never_touched(corpus):
    write_files("shards", {"shard-000000.tar": b"theirs"})
    for options in ([], ["--overwrite"], ["--append"]):
        assert "different set" in run("pack", corpus, *options, status=1).stderr
    assert snapshot("shards") == {"shard-000000.tar": b"theirs"}


def test_a_stray_shard_beside_a_set_is_met_before_anything_is_written(corpus):
    run("pack", corpus)
    write_files("shards", {"shard-000009.tar": b"theirs"})
    assert "shard-000009.tar" in run("pack", corpus, "--overwrite", status=1).stderr


def test_resuming_keeps_the_shards_whose_inputs_are_unchanged(corpus):
    good = (corpus / "u006.wav").read_bytes()
    (corpus / "u006.wav").write_bytes(b"broken")
    run("pack", corpus, "--max-count", 2, status=1)
    for command in ("manifest shards", "verify shards", "cat shards u000", "inspect shards/*.tar"):
        assert "unfinished" in run(*command.split(), status=1).stderr
    assert "other sources" in run("pack", write_files("other", clips(1)), status=1).stderr
    before = stamps("shards")
    write_files(corpus, {"u006.wav": good, "u002.txt": "corrected"})
    run("pack", corpus, "--max-count", 2)
    kept = before.items() & stamps("shards").items()
    assert sorted(dict(kept)) == ["shard-000000.tar", "shard-000002.tar"]
    run("pack", corpus, "-o", "undisturbed", "--max-count", 2)
    assert snapshot("shards") == snapshot("undisturbed")


def test_resuming_with_fewer_shards_leaves_no_stale_one(corpus):
    (corpus / "u006.wav").write_bytes(b"broken")
    run("pack", corpus, "--max-count", 2, status=1)
    run("pack", corpus, "--skip-bad")
    assert list(stamps("shards")) == ["shard-000000.tar"] and len(rows("shards")) == 6


def test_append_adds_shards_and_refuses_keys_that_are_there(corpus):
    run("pack", corpus, "--max-count", 4)
    before = snapshot("shards")
    assert "u000" in run("pack", corpus, "--append", status=1).stderr
    assert snapshot("shards") == before
    run("pack", write_files("more", clips(2, prefix="v")), "--append")
    assert list(members("shards/shard-000002.tar")) == list(clips(2, prefix="v"))
    assert len(rows("shards")) == 9
    run("verify", "shards")


def test_overwrite_removes_the_old_set_alone_and_only_at_the_end(corpus):
    run("pack", corpus, "--max-count", 2, "--name", "old")
    write_files("shards", {"notes.txt": "mine", "backup.tar": "mine"})
    write_files("new", clips(3, prefix="v") | {"z.wav": b"broken"})
    run("pack", "new", "--max-count", 2, "--overwrite", status=1)
    listed = run("manifest", "shards", "--from", "shards")
    assert listed.stdout.count("\n") == 7 and "unfinished" in listed.stderr
    run("pack", "new", "--max-count", 2, "--overwrite", "--skip-bad")
    visible = sorted(path.name for path in Path("shards").glob("[!.]*"))
    assert visible == ["backup.tar", "notes.txt", "shard-000000.tar", "shard-000001.tar"]


def test_overwrite_is_refused_when_an_input_lies_in_the_output(corpus):
    run("pack", corpus)
    before = snapshot("shards")
    Path("alias").symlink_to("shards")
    run("manifest", "alias", "-o", "rows.jsonl")
    for source in ("shards", "alias/*.tar", "rows.jsonl"):
        assert "input lies in" in run("pack", source, "--overwrite", status=1).stderr
    with open("shards/shard-000000.tar", "rb") as shard:
        redirected = subprocess.run([*COMMAND, "pack", "-", "--overwrite"], stdin=shard, stderr=-1)
    assert b"input lies in" in redirected.stderr
    run("manifest", "shards", "-o", "shards/shard-000000.tar", status=2)
    assert snapshot("shards") == before


def test_an_output_that_is_a_stream_is_added_to(corpus):
    with write_files(".", {"log": "kept\n"}).joinpath("log").open("ab") as log:
        subprocess.run([*COMMAND, "manifest", corpus, "-o", "/dev/stdout"], stdout=log, check=True)
    assert Path("log").read_text().startswith('kept\n{"key"')
    run("manifest", corpus, "-o", "folder/", status=2)
    run("pack", corpus, "-o", "", status=2)


def test_the_output_may_lie_in_the_source(corpus):
    for _ in range(2):
        assert shardtool.pack(corpus, corpus / "shards").samples == 7


def test_a_second_run_at_once_is_refused(corpus):
    with claim("shards"):
        assert b"another run" in spawn("pack", corpus, status=1).stderr


class Crash(BaseException):
    """Ends a run with no tidying, as a kill would."""


def crash_at(step, patch):
    """From the nth change to the file system on, every one fails."""
    steps = iter(range(10**6))

    def change(real, *arguments, **options):
        if next(steps) >= step:
            raise Crash
        return real(*arguments, **options)

    for name in ("replace", "rename", "unlink", "rmdir", "mkdir", "fsync"):
        patch.setattr(os, name, partial(change, getattr(os, name)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"append": True},
        {"overwrite": True},
        {"layout": "nemo"},
        {"layout": "shar", "overwrite": True},
    ],
    ids=str,
)
def test_a_crash_at_any_step_is_resumed(corpus, options):
    has_old = options.keys() & {"append", "overwrite"}
    Path("start").mkdir()
    if has_old:
        shardtool.pack(write_files("old", clips(3, prefix="old")), "start", max_count=1)

    def pack(out):
        shardtool.pack(corpus, out, max_count=4, **options)

    def keys(folder):
        try:
            return sorted(sample.key for sample in shardtool.open(folder) if sample.read())
        except shardtool.DataError as error:
            assert "unfinished" in str(error) or (not has_old and "no samples" in str(error))

    pack(shutil.copytree("start", "undisturbed"))
    for step in range(1000):
        out = shutil.copytree("start", f"out{step}")
        with pytest.MonkeyPatch.context() as patch:
            crash_at(step, patch)
            try:
                pack(out)
                break
            except Crash:
                pass
        assert keys(out) in (None, keys("start"), keys("undisturbed"))
        if options.get("append") and keys(out) == keys("undisturbed"):
            continue  # It was complete, so its keys are there already.
        pack(out)
        assert snapshot(out) == snapshot("undisturbed"), step
    assert step > 15


@pytest.fixture(scope="module")
def slow_job(tmp_path_factory):
    """A command that takes long enough to be interrupted, and the files that it should give."""
    folder = tmp_path_factory.mktemp("slow")
    clip = audio(100_000)
    write_files(folder / "in", {f"{number:03d}.wav": clip for number in range(160)})
    arguments = ["pack", str(folder / "in"), "--gzip", "--max-count", "4", "-j", "2"]
    spawn(*arguments, "-o", folder / "out")
    return arguments, snapshot(folder / "out")


def start_and_wait_for_a_shard(arguments):
    process = subprocess.Popen(
        [*COMMAND, *arguments], stderr=subprocess.PIPE, start_new_session=True
    )
    while not any(Path("shards").glob("*.gz")):
        assert process.poll() is None
        time.sleep(0.002)
    return process


def assert_resumable(arguments, expected):
    for path in Path("shards").glob("*.gz"):
        assert path.read_bytes() == expected[path.name]
    assert "unfinished" in run("manifest", "shards", status=1).stderr
    run(*arguments)
    assert snapshot("shards") == expected


@pytest.mark.parametrize("fault", ["kill", "interrupt", "dead worker"])
def test_signals(slow_job, fault):
    process = start_and_wait_for_a_shard(slow_job[0])
    os.killpg(process.pid, signal.SIGSTOP)  # So that it cannot finish meanwhile.
    if fault == "kill":
        process.kill()
    elif fault == "interrupt":
        os.killpg(process.pid, signal.SIGINT)
    else:
        children = subprocess.check_output(["pgrep", "-P", str(process.pid)]).split()
        os.kill(int(children[0]), signal.SIGKILL)
    os.killpg(process.pid, signal.SIGCONT)
    # The pipe ends only when every worker, which shares it, is gone too.
    message = process.communicate(timeout=30)[1].decode()
    outcome = {"kill": (-9, ""), "interrupt": (130, "interrupted"), "dead worker": (1, "worker")}[
        fault
    ]
    assert process.returncode == outcome[0] and outcome[1] in message and "Traceback" not in message
    assert_resumable(*slow_job)


def test_a_file_that_cannot_grow(slow_job):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    message = spawn(*slow_job[0], status=1, preexec_fn=limit).stderr.decode()
    assert os.strerror(errno.EFBIG) in message and "shard-00000" in message
    assert_resumable(*slow_job)


@pytest.mark.parametrize("command", ["manifest", "frames"])
def test_an_output_file_is_replaced_whole_or_not_at_all(corpus, command):
    write_files(".", {"in/z.wav": b"broken", "out/file": b"before"})
    run(command, corpus, "-o", "out/file", status=1)
    assert snapshot("out") == {"file": b"before"}


@pytest.mark.parametrize("command", [[], ["--overwrite"]])
@pytest.mark.parametrize("kept_bytes", [0, 30])
def test_a_mark_that_is_cut_short_is_rebuilt_from_the_finished_shards(corpus, command, kept_bytes):
    Path("in/u006.wav").rename("whole")
    Path("in/u006.wav").write_bytes(b"junk")
    run("pack", corpus, "--max-count", 3, status=1)
    finished = stamps("shards")
    os.truncate("shards/.shardtool/unfinished.json", kept_bytes)
    Path("whole").replace("in/u006.wav")
    assert "unfinished" in run("manifest", "shards", status=1).stderr
    run("pack", corpus, "--max-count", 3, *command)
    run("pack", corpus, "--max-count", 3, "-o", "undisturbed")
    assert snapshot("shards") == snapshot("undisturbed")
    assert len(finished) == 2 and finished.items() < stamps("shards").items()


def test_a_mark_cut_short_in_the_middle_of_an_append_is_rebuilt_too(corpus):
    run("pack", corpus)
    shutil.copytree("shards", "undisturbed")
    run("pack", write_files("more", clips(2, prefix="v")), "--append", "-o", "undisturbed")
    for name in ("shard-000001.tar", ".shardtool/shard-000001.tar.jsonl"):
        shutil.copy(f"undisturbed/{name}", f"shards/{name}")
    Path("shards/.shardtool/unfinished.json").write_text('{"format_version": 1, "sha')
    run("pack", "more", "--append")
    assert snapshot("shards") == snapshot("undisturbed")
