"""The index is evidence: it moves with the folder, is never dropped, and can be rebuilt."""

import json
import os
import shutil
from pathlib import Path

import pytest

import shardtool
from tests.helpers import audio, clips, rows, run, snapshot, tar, write_files


@pytest.fixture
def shards(packed):
    return Path(shutil.copytree(packed, "set"))


def rewrite(path, old, new):
    status, data = path.stat(), path.read_bytes()
    assert len(old) == len(new) and old in data
    path.write_bytes(data.replace(old, new, 1))
    return status


def test_manifest_reads_no_audio_and_the_index_moves_with_the_folder(shards):
    expected = [row["num_samples"] for row in rows(shards)]
    for path in shards.glob("*.tar"):
        status = path.stat()
        path.write_bytes(bytes(status.st_size))
        os.utime(path, ns=(status.st_mtime_ns, status.st_mtime_ns))
    moved = rows(shards.rename("moved"))
    assert [row["num_samples"] for row in moved] == expected
    assert moved[0]["fields"]["wav"]["path"] == str(Path("moved/shard-000000.tar").resolve())
    assert "hash" in run("cat", "moved", "utt01", status=1).stderr


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_bytes(tar(clips(1)))])
def test_a_missing_or_resized_shard_names_the_rebuild(shards, change):
    change(shards / "shard-000001.tar")
    for command in ("manifest", "frames", "index"):
        message = run(command, shards, status=1).stderr
        assert "shard-000001.tar" in message and "index --rebuild" in message
    assert "old index: shard-000001.tar" in run("index", shards, "--rebuild").stderr
    assert len(rows(shards)) in (7, 8)
    run("verify", shards)


def test_a_glob_meets_the_shards_that_are_missing(shards):
    (shards / "shard-000001.tar").unlink()
    assert "shard is missing" in run("manifest", "set/*.tar", status=1).stderr
    assert len(rows("set/*2.tar")) == 2


def test_a_newer_shard_is_compared(shards):
    expected = rows(shards)
    os.utime(shards / "shard-000000.tar")
    assert rows(shards) == expected
    rewrite(shards / "shard-000000.tar", b"The kettle", b"The nettle")
    assert "utt01" in run("manifest", shards, status=1).stderr


def test_index_settles_shards_that_were_only_copied(shards):
    shard = shards / "shard-000000.tar"
    os.utime(shard, (4e9, 4e9))
    run("index", shards)
    assert (shards / ".shardtool/shard-000000.tar.jsonl").stat().st_mtime >= shard.stat().st_mtime


@pytest.mark.parametrize("name", ["set.json", "shard-000001.tar.jsonl"])
@pytest.mark.parametrize(
    "change", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])]
)
def test_a_damaged_index_is_an_error_and_can_be_rebuilt(shards, name, change):
    expected = rows(shards)
    change(shards / ".shardtool" / name)
    run("manifest", shards, status=1)
    assert len(rows(shards, "--skip-bad")) == 12
    run("index", shards, "--rebuild")
    assert rows(shards) == expected


def test_rebuilding_keeps_a_chosen_time_axis(pairs):
    run("pack", pairs, "--time-axis", 1)
    run("index", "shards", "--rebuild")
    assert {row["num_frames"] for row in rows("shards")} == {40}


def test_a_later_format_asks_for_an_upgrade(shards):
    (shards / ".shardtool/set.json").write_text('{"format_version": 3}')
    assert "upgrade" in run("manifest", shards, status=1).stderr


def test_an_index_cannot_name_files_elsewhere(shards, pairs):
    Path("precious.tar").write_text("mine")
    listing = json.loads((shards / ".shardtool/set.json").read_text())
    listing["shardlist"][0]["url"] = "../../precious.tar"
    (shards / ".shardtool/set.json").write_text(json.dumps(listing))
    assert "damaged" in run("pack", pairs, "-o", shards, "--overwrite", status=1).stderr
    assert Path("precious.tar").exists()


@pytest.mark.parametrize("options", [[], ["--gzip"], ["--split", "train=2,holdout=1"]])
def test_the_tars_alone_give_the_same_index(pairs, options):
    run("pack", pairs, "-o", "set", *options)
    before = {name: data for name, data in snapshot("set").items() if "set.json" not in name}
    shutil.rmtree("set/.shardtool")
    run("index", "set")
    assert before.items() <= snapshot("set").items()


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_foreign_shards_read_the_same_with_an_index(mode):
    files = clips(40, samples=20_000)
    write_files("set", {"a-0.tar": tar(files, mode), "a-1.tar": tar({}, mode)})
    before = [(row["key"], row["num_samples"], row["text"]) for row in rows("set")]
    run("index", "set")
    assert [(row["key"], row["num_samples"], row["text"]) for row in rows("set")] == before
    assert run("cat", "set", "u031").stdout_bytes == files["u031.wav"]
    assert {
        f"{s.key}.wav": s.read() for s in shardtool.open("set", shuffle=True)
    }.items() < files.items()
    run("verify", "set", "--strict")


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_an_old_manifest_over_rewritten_shards_is_an_error(indexed, mode):
    write_files("set", {"a-0.tar": tar({"one.wav": audio(9000, seed=1)}, mode)})
    if indexed:
        run("index", "set")
    run("manifest", "set", "-o", "old.jsonl")
    write_files("set", {"a-0.tar": tar({"two.wav": audio(9000, seed=2)}, mode)})
    assert "rewritten" in run("pack", "old.jsonl", "-o", "out", status=1).stderr


def test_the_first_format_still_opens():
    """These bytes are a released format: change the reader, never the sample."""
    folder = Path(__file__).with_name("format-1")
    assert [(s.key, s.text, s.num_samples) for s in shardtool.open(folder)] == [
        ("u000", "clip number 0", 100),
        ("u001", "clip number 1", 359),
    ]
    run("verify", folder, "--strict")
