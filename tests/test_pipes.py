"""What cannot be seen to be whole is not trusted, and no output replaces an input."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import clips, rows, run, snapshot, write_files
from tests.manual import shell


@pytest.fixture
def cut():
    """300 clips, of which one past the first block of rows is cut off, and a set of all."""
    run("pack", write_files("b", clips(300, samples=20)), "-o", "s", "--max-count", 100)
    os.truncate("b/u280.wav", 50)
    return snapshot("s")


@pytest.mark.parametrize(
    "line",
    [
        "shardtool manifest b | shardtool pack - -o s --overwrite",
        "cat s/shard-000000.tar | shardtool pack - -o s --overwrite",
        "shardtool pack <(cat s/shard-000000.tar) -o s --overwrite",
        "echo u001 | shardtool pack b --keys - -o s --overwrite",
        "cd b; shardtool pack $UNSET --limit 5 -o ../s --overwrite",
        "mkdir c; cp b/u001.wav c/new.wav; cd c; shardtool pack $UNSET -o ../s --append",
        'shardtool pack b --limit 5 --exclude "$UNSET" -o s --overwrite',
    ],
)
def test_a_set_outlives_a_source_that_may_not_be_the_whole(cut, line):
    shell(f"set +o pipefail; {line}", status=2)
    assert snapshot("s") == cut


def test_a_file_on_standard_input_can_replace_a_set(cut):
    shell("shardtool manifest b --limit 5 > five; shardtool pack - -o s --overwrite < five")
    assert len(rows("s")) == 5


@pytest.mark.parametrize(
    "line",
    [
        "shardtool manifest b | shardtool pack - -o new",
        "shardtool manifest b | shardtool pack - -o new --skip-bad",
        "shardtool manifest b | grep -v u001 | sort | shardtool pack - -o new",
        "shardtool manifest b > rows; shardtool pack rows -o new",
        "shardtool manifest b --format nemo | shardtool pack - -o new",
        "shardtool manifest nothing | shardtool pack s - -o new --skip-bad",
        "(shardtool manifest s; shardtool manifest nothing) | shardtool pack - -o new",
        "shardtool pack <(shardtool manifest s) <(true) -o new --skip-bad",
        "head -c -1024 s/shard-000000.tar | shardtool pack - -o new --skip-bad",
        "gzip < s/shard-000000.tar | head -c -999 | shardtool pack - -o new --skip-bad",
        "shardtool pack <(head -c 99999 s/shard-000000.tar) -o new --skip-bad",
        "shardtool manifest b --sort --format keys | shardtool pack s --keys - -o new",
        "shardtool leaks s nothing --format keys | shardtool pack s --exclude - -o new",
    ],
)
def test_when_one_command_fails_the_next_does(cut, line):
    shell(f"set +o pipefail; {line}", status=1)
    assert not Path("new/.shardtool/set.json").exists()


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_a_failure_survives_jq(cut):
    def stops(printed, edit, *command):
        edited = subprocess.run(["jq", "-cr", *edit], input=printed, capture_output=True).stdout
        said = run("pack", *command, "-o", "new", "--skip-bad", stdin=edited, status=1).stderr
        assert "the shardtool command that wrote it failed" in said, edit

    printed = run("manifest", "b", status=1).stdout_bytes
    for edit in (
        *(".text |= ascii_downcase", ".meta.x = 1", "del(.fields.npy)", '.key |= "a/" + .'),
        *("select(.duration < 8)", 'select(.text != "")', "{key, text, fields}"),
        "select(.SHARDTOOL_FAILED or .duration > 0.01)",
    ):
        stops(printed, [edit], "-")
    stops(printed, ["-S", "."], "-")
    stops(printed, [".key"], "s", "--keys", "-")
    stops(printed, ["[.key, .text] | @tsv"], "s", "--texts", "-")
    stops(run("manifest", "b", "--format", "nemo", status=1).stdout_bytes, ["."], "-")


def test_the_first_rows_of_a_failing_command_can_still_be_used(cut):
    shell("set +o pipefail; shardtool manifest b | head -3 | shardtool pack - -o new")
    assert len(rows("new")) == 3


def test_a_killed_command_leaves_a_row_cut_off(cut):
    Path("many").write_bytes(run("manifest", "s").stdout_bytes * 9)
    line = "(cat many; until [ -s printed ]; do sleep 0.01; done; kill -9 $(cat pid)) | "
    shell(line + "sh -c 'echo $$ > pid; exec shardtool manifest - -j1' > printed", status=137)
    assert "invalid JSON" in run("manifest", "printed", status=1).stderr


@pytest.mark.parametrize(
    "line",
    [
        "manifest af --limit 1 -o af/train/metadata.csv",
        "manifest af -o af/test/metadata.csv",
        "manifest af/test/metadata.csv -o link.csv",
        "batches af --where split=test --batch-size 1 -o af/train/metadata.csv",
        "frames pairs --limit 1 -o pairs/u002.txt",
        "vocab pairs -o pairs/u001.txt",
        "report pairs -o pairs/u001.txt",
        "cmvn rows.jsonl -o rows.jsonl",
        "manifest pairs --keys keys -o keys",
        "manifest set -o set/.shardtool/set.json",
    ],
)
def test_no_output_replaces_an_input(pairs, line):
    shutil.copytree(pairs.parent / "audiofolder", "af")
    run("pack", write_files("pairs", clips(3)), "-o", "set")
    run("manifest", "pairs", "-o", "rows.jsonl")
    Path("keys").write_text("u001\n")
    Path("link.csv").symlink_to("af/test/metadata.csv")
    before = snapshot(".")
    assert "would replace" in run(*line.split(), status=2).stderr
    assert snapshot(".") == before


def test_an_earlier_output_within_the_source_is_replaced():
    write_files("in", clips(3))
    for _ in range(2):
        run("manifest", "in", "--limit", 2, "-o", "in/rows.csv")
        run("cmvn", "in", "-o", "in/cmvn.json")
    assert len(Path("in/rows.csv").read_text().splitlines()) == 3
