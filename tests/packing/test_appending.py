"""A set remembers how it was made, and what joins it must fit."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import shardtool
from tests.helpers import audio, clips, members, npy, rows, run, snapshot, write_files

BY_SPEAKER = ("--split", "train=60,test=40", "--split-by", "speaker")


def speakers(folder, rate=16000, name="speaker", numbers=range(20)):
    files = {}
    for number in numbers:
        for take in range(3):
            stem = f"{folder}-{number}-{take}"
            files[f"{stem}.wav"] = audio(400, rate, seed=take)
            files[f"{stem}.json"] = json.dumps({name: f"s{number}"})
    return write_files(folder, files)


def splits_by_group(name="speaker"):
    found = defaultdict(set)
    for row in rows("shards"):
        found[row["meta"][name].strip()].add(row["split"])
    return found


def forget_runs():
    """Make it a set of the first release."""
    path = Path("shards/.shardtool/set.json")
    listing = json.loads(path.read_text())
    listing.pop("runs", None)
    path.write_text(json.dumps(listing))


def test_append_takes_on_the_options_of_the_set():
    run("pack", speakers("old"), *BY_SPEAKER, "--rate", 8000, "--audio", "flac", "--gzip")
    run("pack", speakers("new"), "--append")
    run("pack", speakers("newer"), "--append", "--split", "test=40,train=60")
    found = rows("shards")
    assert len(found) == 180 and {row["sample_rate"] for row in found} == {8000}
    assert all("flac" in row["fields"] for row in found) and not [*Path("shards").glob("*.tar")]
    assert sorted(map(len, splits_by_group().values())) == [1] * 20


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (["--rate", 16000], "made with --rate 8000"),
        (["--audio", "wav"], "made with --audio flac"),
        (["--split", "train=90,test=10"], "made with --split train=60,test=40"),
        (["--split-by", "key"], "made with --split-by speaker"),
        (["--split-seed", 1], "made without --split-seed"),
        ([*BY_SPEAKER, "--seed", 1], "--seed applies only with --shuffle"),
        (["--fbank"], "feature bins is absent throughout"),
    ],
)
def test_append_refuses_other_options(other, said):
    run("pack", speakers("old"), *BY_SPEAKER, "--rate", 8000, "--audio", "flac")
    before = snapshot("shards")
    result = run("pack", speakers("new"), "--append", *other, status=2)
    assert said in result.stderr
    assert snapshot("shards") == before


def test_the_seed_of_a_shuffle_moves_no_sample_to_another_split():
    corpus = speakers("old")
    for seed in (1, 2):
        run("pack", corpus, "-o", f"s{seed}", "--split", "a=1,b=1", "--shuffle", "--seed", seed)
    one, two = ([(row["key"], row["split"]) for row in rows(name)] for name in ("s1", "s2"))
    assert one != two and sorted(one) == sorted(two)


@pytest.mark.parametrize("name", ["speaker", "book"])
@pytest.mark.parametrize("numbers", [range(20), range(20, 40)])
def test_a_set_that_records_nothing_keeps_its_groups_apart(name, numbers):
    by = ("--split", "train=60,test=40", "--split-by", name)
    run("pack", speakers("old", name=name), *by)
    forget_runs()
    before, new = snapshot("shards"), speakers("new", name=name, numbers=numbers)
    said = run("pack", new, "--append", *by[:2], status=2).stderr
    assert f"keeps each {name} in one split" in said and f"--split-by {name}" in said
    assert snapshot("shards") == before
    run("pack", new, "--append", *by)
    assert set(map(len, splits_by_group(name).values())) == {1}


def test_a_set_that_records_nothing_shows_another_seed():
    run("pack", speakers("old"), *BY_SPEAKER)
    forget_runs()
    said = run("pack", speakers("new"), "--append", *BY_SPEAKER, "--split-seed", 3, status=2).stderr
    assert "--split-seed" in said


def test_a_set_split_by_key_takes_any_speaker():
    run("pack", speakers("old"), "--split", "train=60,test=40")
    forget_runs()
    assert "--split train=100" in run("pack", speakers("new"), "--append", status=2).stderr
    assert "did not have before: dev" in run("pack", "new", "--append", "--split", "dev=1").stderr


def test_a_sources_own_split_cannot_move_a_test_speaker_to_train():
    speakers("a", numbers=[0, 1]).rename(write_files("c", {"x": ""}) / "train")
    speakers("b", numbers=[2, 3]).rename("c/test")
    run("pack", "c")
    speakers("d", numbers=[3]).rename(write_files("more", {"x": ""}) / "train")
    assert "'s3' in both test and train" in run("pack", "more", "--append", status=2).stderr


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(
    ("new", "option"),
    [
        ({"n.wav": audio(rate=8000)}, ["--rate", "16000"]),
        ({"n.wav": audio(channels=2)}, ["--mono"]),
        ({"n.flac": audio(format="FLAC")}, ["--audio", "wav"]),
    ],
)
def test_new_samples_must_be_like_the_rows(recorded, new, option):
    run("pack", write_files("old", clips(3)))
    if not recorded:
        forget_runs()
    before = snapshot("shards")
    assert " ".join(option) in run("pack", write_files("new", new), "--append", status=2).stderr
    assert snapshot("shards") == before
    run("pack", "new", "--append", *option)
    assert {(row["sample_rate"], row["channels"]) for row in rows("shards")} == {(16000, 1)}


def test_features_without_audio_remember_its_rate():
    run("pack", write_files("old", clips(2)), "--fbank", "--fields", "npy,txt")
    run("pack", write_files("new", {"n.wav": audio(8000, 8000)}), "--append")
    run("pack", "new", "-o", "alone", "--fbank", "--rate", 16000)
    assert members("shards")["n.npy"] == members("alone")["n.npy"]


def test_appending_test_to_train_is_refused():
    write_files("corpus/train", clips(2))
    write_files("corpus/test", clips(2, prefix="t"))
    run("pack", "corpus/train")
    assert (
        "merge sources named test, train" in run("pack", "corpus/test", "--append", status=2).stderr
    )
    assert "no set to append" in run("pack", "corpus/test", "-o", "typo", "--append", "-q").stderr


def test_stats_show_each_run():
    Path("not.txt").write_text("old-0-0\n")
    run("pack", speakers("old"), *BY_SPEAKER, "--where", "duration<9", "--exclude", "not.txt")
    shardtool.pack(speakers("new", rate=8000), "shards", append=True, rate=16000, jobs=1)
    run("index", "shards", "--rebuild")
    first, second, third = json.loads(Path("shards/.shardtool/set.json").read_text())["runs"]
    split = {"split": {"train": 60, "test": 40}, "split_by": "speaker"}
    assert first == {
        "command": "pack",
        "version": shardtool.__version__,
        "sources": [str(Path("old").resolve())],
        "options": {"where": ["duration<9"], "exclude": 1, **split},
        "samples": 59,
    }
    assert second["options"] == {"rate": 16000, "append": True, **split}
    assert (third["command"], third["samples"]) == ("index", 119)
    assert [*json.loads(run("stats", "shards", "--json").stdout)["runs"].values()] == [
        [first, second, third]
    ]
    shown = " ".join(run("stats", "shards").stdout.split())
    assert "--where 'duration<9' --exclude (1 listed) --split train=60,test=40" in shown
    assert f"60 samples, by shardtool {shardtool.__version__}" in shown


def classes(source):
    return {(s.meta["label"], int(s.read("cls"))) for s in shardtool.open(*source)}


def class_folders(folder, *names):
    return write_files(
        folder, {f"{name}/{folder}{n}.wav": audio() for name in names for n in (0, 1)}
    )


def test_classes_have_one_numbering_across_sources_and_runs():
    class_folders("a", "no", "yes"), class_folders("b", "up", "no", "down")
    expected = {("no", 0), ("yes", 1), ("down", 2), ("up", 3)}
    assert classes(["a", "b"]) == expected
    run("pack", "a", "b", "-o", "both")
    run("pack", "a", "-o", "appended")
    run("pack", "b", "-o", "appended", "--append")
    run("pack", "a", "-o", "sa"), run("pack", "b", "-o", "sb")
    run("pack", "sa", "sb", "-o", "merged")
    run("pack", "-", "-o", "piped", stdin=run("manifest", "a").stdout + run("manifest", "b").stdout)
    for name in ("both", "appended", "merged", "piped"):
        assert classes([name]) == expected


def test_numbers_that_one_set_has_are_left_alone():
    files = {f"{n}.{e}": c for n in (0, 1) for e, c in (("wav", audio()), ("cls", str(n)))}
    write_files("in", files | {f"{n}.json": '{"label": "other"}' for n in (0, 1)})
    run("pack", "in", "-o", "one"), run("pack", "one", "-o", "two")
    assert classes(["two"]) == {("other", 0), ("other", 1)}


def test_filter_banks_replace_no_embedding():
    embedding = npy(np.ones(192, np.float32))
    write_files("in", {"a.wav": audio(), "a.npy": embedding})
    for more in ([], ["--fields", "npy"]):
        assert "--stored-npy" in run("pack", "in", "--fbank", *more, status=2).stderr
    run("pack", "in", "--fbank", "--stored-npy", "embedding.npy")
    assert members("shards")["a.embedding.npy"] == embedding
    assert rows("shards")[0]["fields"]["npy"]["shape"] == [8, 80]
    run("pack", "in", "--fbank", "--stored-npy", "drop", "-o", "dropped")
    assert set(members("dropped")) == {"a.wav", "a.npy"}
    assert (
        "replaced" in run("pack", "dropped", "--fbank", "--rate", 8000, "-o", "again", "-q").stderr
    )


def test_filter_banks_replace_no_features_of_another_kind():
    files = {f"{n}.wav": audio(16000 * n) for n in (1, 2)}
    write_files("in", files | {f"{n}.npy": npy(np.ones((50 * n, 768), "f")) for n in (1, 2)})
    assert "--stored-npy" in run("pack", "in", "--fbank", status=2).stderr


def test_filter_banks_of_two_rates_are_refused():
    write_files("in", {"a.wav": audio(), "b.wav": audio(rate=22050)})
    for more in ([], ["--skip-bad"], ["--fields", "npy"]):
        assert "--rate" in run("pack", "in", "--fbank", *more, status=1).stderr
    run("pack", "in", "--fbank", "--rate", 16000)
    assert [row["num_frames"] for row in rows("shards")] == [8, 5]


@pytest.mark.parametrize("source", ["corpus/test", "test.csv"])
def test_a_held_out_source_is_not_dealt_to_train(source):
    write_files("corpus/test", clips(2, prefix="t"))
    Path("test.csv").write_text("path,text\ncorpus/test/t000.wav,a\ncorpus/test/t001.wav,b\n")
    run("pack", write_files("corpus/train", clips(2)), "--split", "train=98,dev=2")
    before = snapshot("shards")
    assert "--resplit" in run("pack", source, "--append", status=2).stderr
    assert snapshot("shards") == before
    run("pack", source, "--append", "--resplit")
    assert len(rows("shards")) == 4


@pytest.mark.parametrize("old", ["corpus", "corpus/train"])
def test_a_held_out_source_is_told_its_own_split(old):
    write_files("corpus/train", clips(2))
    write_files("corpus/dev", clips(2, prefix="d"))
    run("pack", old)
    forget_runs()
    new = write_files("more/test", clips(2, prefix="t"))
    for more in ([], ["--split", "train=100"]):
        assert "--split test=100" in run("pack", new, "--append", *more, status=2).stderr
    run("pack", new, "--append", "--split", "test=100")
    assert [row["key"] for row in rows("shards", "--where", "split=test")] == ["t000", "t001"]


def test_a_test_set_takes_more_test_data():
    run("pack", write_files("a/test", clips(2)))
    run("pack", write_files("b/test", clips(2, prefix="t")), "--append")
    assert len(rows("shards")) == 4


def test_speakers_of_a_set_with_one_split_are_not_scattered_unasked():
    run("pack", speakers("old", numbers=range(4)), "--split", "train=1", "--split-by", "speaker")
    forget_runs()
    append = ("pack", speakers("new", numbers=range(4)), "--append", *BY_SPEAKER[:2])
    assert "--split-by speaker" in run(*append, status=2).stderr
    run(*append, "--split-by", "key")
    assert {"train", "test"} in splits_by_group().values()
