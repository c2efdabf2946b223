import gzip
import io
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import shardtool
from tests.helpers import audio, clips, npy, rows, run, snapshot, spawn, tar, write_files


def manifest(*rows):
    """Rows that all have `a.wav` as their audio, unless they say otherwise."""
    write_files(".", {"a.wav": audio()})
    lines = (json.dumps({"fields": {"wav": {"path": "a.wav"}}} | row) for row in rows)
    Path("rows.jsonl").write_text("\n".join(lines))
    return "rows.jsonl"


def test_plain_gives_the_files_back(pairs, packed):
    assert shardtool.unpack(packed, "out") == 12
    stored = {n: d.strip() if n.endswith(".txt") else d for n, d in snapshot(pairs).items()}
    assert snapshot("out") == stored


@pytest.mark.parametrize("layout", ["plain", "audiofolder", "ctc"])
@pytest.mark.parametrize("key", ["../up", "a/../../up", "{here}/up", "//up"])
@pytest.mark.parametrize("split", [None, "..", "../up"])
def test_nothing_is_written_outside(layout, key, split):
    source = manifest({"key": key.format(here=os.getcwd()), "split": split})
    is_refused = layout == "plain" and ".." in key.split("/")
    run("unpack", source, "-o", "deep/out", "--layout", layout, "--skip-bad", status=is_refused)
    assert {name for name in snapshot(".") if not name.startswith("deep/out/")} == {"a.wav", source}


def test_links_are_not_followed_out():
    write_files(".", {"in.tar": tar({"d/a.txt": b"x", "b.txt": b"x", "c.txt": b"x"})})
    write_files(".", {"out/keep": "", "far/f": ""})
    os.symlink("../far", "out/d")
    os.symlink("../far/new", "out/b.txt")
    errors = run("unpack", "in.tar", "-o", "out", "--skip-bad").stderr
    assert "a link leads out" in errors
    assert "exists already" in errors
    assert os.listdir("far") == ["f"]


def test_no_file_is_replaced_and_no_half_sample_is_left(packed):
    write_files("out", {"utt01.wav": "mine"})
    assert "exists already" in run("unpack", packed, "-o", "out", status=1).stderr
    assert {n: d for n, d in snapshot("out").items() if "utt01" in n or ".part" in n} == {
        "utt01.wav": b"mine"
    }
    for layout in ("audiofolder", "ctc"):
        result = run("unpack", packed, "-o", "out", "--layout", layout, status=2)
        assert "new or empty" in result.stderr


LAYOUTS = ["plain", "audiofolder", "ctc"]
KILLER = """
import itertools, os, sys
from shardtool import storage, unpack

calls, write_new = itertools.count(1), storage.write_new
source, out, layout, last = sys.argv[1:]

def dying(chunks):
    yield from chunks
    if next(calls) == int(last):
        os.kill(os.getpid(), 9)

storage.write_new = lambda path, chunks: write_new(path, dying(chunks))
unpack(source, out, layout=layout, jobs=1)
"""


def killed(source, out, layout, last=7):
    """Unpack in a process that is killed in the middle of a file."""
    done = subprocess.run([sys.executable, "-c", KILLER, source, out, layout, str(last)])
    assert done.returncode == -signal.SIGKILL


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_killed_run_is_known_as_unfinished_and_resumes(layout):
    write_files("in/train", clips(8))
    run("unpack", "in", "-o", "whole", "--layout", layout)
    killed("in", "above/out", layout)
    below = "above/out/inputs" if layout == "ctc" else "above/out/train"
    for source in ("above/out", "above", below, *["above/out/train/*.wav"] * (layout != "ctc")):
        assert "unfinished" in run("manifest", source, status=1).stderr
    assert "unfinished" in run("verify", "above/out", status=1).output
    assert "8 samples" in run("unpack", "in", "-o", "above/out", "--layout", layout).stderr
    assert snapshot("above/out") == snapshot("whole")
    assert sorted(os.listdir("above/out")) == sorted(os.listdir("whole"))
    assert len(rows("above")) == 8


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_killed_run_resumes_in_a_bucket(bucket, layout):
    write_files("in", clips(5))
    out = f"{bucket.url}/out"
    run("unpack", "in", "-o", "whole", "--layout", layout)
    killed("in", out, layout, last=len(snapshot("whole")))
    assert "unfinished" in run("manifest", out, status=1).stderr
    run("unpack", "in", "-o", out, "--layout", layout)
    assert snapshot(bucket.folder / "out") == snapshot("whole")
    assert len(rows(out)) == 5


@pytest.mark.parametrize(
    ("layout", "name"),
    [("plain", "u007.wav"), ("audiofolder", "metadata.jsonl"), ("ctc", "inputs/train/u000.npy")],
)
def test_resuming_takes_no_other_file_for_its_own(layout, name):
    killed(write_files("in", clips(8)), "out", layout)
    write_files("out", {name: "mine"})
    said = run("unpack", "in", "-o", "out", "--layout", layout, status=1).stderr
    assert name in said and "holds something else" in said
    assert Path("out", name).read_text() == "mine"
    assert "unfinished" in run("manifest", "out", status=1).stderr


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_same_command_finishes_a_run(layout):
    killed(write_files("in", clips(8)), "out", layout)
    other = ["unpack", "in", "-o", "out", "--layout", layout, "--where", "key=u007"]
    run(*other, status=0 if layout == "plain" else 2)
    assert "unfinished" in run("manifest", "out", status=1).stderr


def test_a_refused_run_leaves_a_finished_folder_finished(packed):
    run("unpack", packed, "-o", "out")
    before = snapshot("out")
    assert "exists already" in run("unpack", packed, "-o", "out", status=1).stderr
    assert snapshot("out") == before and len(rows("out")) == 12


def test_plain_keeps_splits_apart():
    splits = {"a": "train", "b": "test", "dev/c": "dev", "train/d": "dev"}
    source = manifest(*({"key": key, "split": split} for key, split in splits.items()))
    assert "splits" not in run("unpack", source, "-o", "out").stderr
    assert {row["key"]: row["split"] for row in rows("out")} == {
        "train/a": "train",
        "test/b": "test",
        "dev/c": "dev",
        "dev/train/d": "dev",
    }
    said = run("unpack", manifest({"key": "a", "split": "holdout"}), "-o", "other").stderr
    assert "not all be read back" in said and list(snapshot("other")) == ["holdout/a.wav"]


def test_ctc_puts_no_sample_into_train_beside_real_splits():
    source = manifest({"key": "a", "split": "test"}, {"key": "b"})
    assert "have a split" in run("unpack", source, "-o", "o", "--layout", "ctc", status=1).stderr
    assert not Path("o").exists()


@pytest.mark.parametrize("layout", ["plain", "audiofolder"])
@pytest.mark.parametrize(
    ("field", "format", "name"),
    [("flac", "FLAC", "s.flac"), ("mp3", "MP3", "s.flac"), ("wav.gz", "WAV", "s.wav")],
)
def test_a_segment_is_cut_and_named_for_what_it_holds(layout, field, format, name):
    data = audio(9000, format=format)
    Path("rec").write_bytes(gzip.compress(data) if field.endswith(".gz") else data)
    source = manifest({"key": "s", "fields": {field: {"path": "rec", "span": [3000, 5000]}}})
    run("unpack", source, "-o", "out", "--layout", layout)
    expected = soundfile.read(io.BytesIO(data))[0][3000:5000]
    assert soundfile.read(f"out/{name}")[0] == pytest.approx(
        expected, abs=2**-15 if field == "mp3" else 0
    )
    assert soundfile.info(f"out/{name}").format == name[2:].upper()


@pytest.fixture
def loaded(monkeypatch, tmp_path):
    """Unpacks a source as an audio folder, and gives what `datasets` loads, by split and key."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    def load(source):
        run("unpack", source, "-o", "out", "--layout", "audiofolder")
        splits = datasets.load_dataset(
            "audiofolder", data_dir="out", streaming=True, cache_dir=str(tmp_path / "cache")
        )
        found = {}
        for name, split in splits.items():
            tables = split.decode(False).with_format("arrow")
            rows = [row for table in tables for row in table.to_pylist()]
            found[name] = {row.get("key") or Path(row["audio"]["path"]).stem: row for row in rows}
            assert len(found[name]) == len(rows)
        return found

    return load


def test_datasets_loads_every_sample(pairs, packed, loaded):
    (found,) = loaded(packed).values()
    assert len(found) == 12
    for key, row in found.items():
        assert Path(row["audio"]["path"]).read_bytes() == (pairs / f"{key}.wav").read_bytes()
        assert row["text"] == (pairs / f"{key}.txt").read_text().strip()
    assert Path("out/metadata.jsonl").exists()


AWKWARD = ["my_test_1", "spk/dev/u", "train", ".hid/u", "__x/u", "a\\b", "c::d", "e[1]", "é 007"]


@pytest.mark.parametrize("splits", [[None], ["train", "dev-clean", "TEST"], ["other"]])
def test_names_that_the_loader_would_misread_lose_nothing(loaded, splits):
    rows = [{"key": f"{k}-{n}", "split": s} for n, s in enumerate(splits) for k in AWKWARD]
    found = loaded(manifest(*rows))
    names = {"dev-clean": "validation", "TEST": "test"}
    assert {(name, key) for name in found for key in found[name]} == {
        (names.get(row["split"], "train"), row["key"]) for row in rows
    }
    assert all(Path(r["audio"]["path"]).is_file() for one in found.values() for r in one.values())


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (
            {"text": "007", "meta": {"n": 1, "audio": "x"}},
            {"text": "NA", "meta": {"n": 1.5, "audio": ""}},
        ),
        ({"text": "said", "meta": {"n": 1}}, {}),
        ({"text": "2020-01-01"}, {"text": "words"}),
    ],
)
def test_splits_whose_cells_look_different_still_load(loaded, train, test):
    rows = {"train": train, "test": test}
    found = loaded(manifest(*({"key": "a", "split": name} | row for name, row in rows.items())))
    for name, row in rows.items():
        assert found[name]["a"]["text"] == row.get("text")
        assert found[name]["a"].get("n") == row.get("meta", {}).get("n")


def test_splits_that_the_loader_merges_keep_a_column(loaded):
    found = loaded(manifest({"key": "a", "split": "dev-clean"}, {"key": "b", "split": "dev-other"}))
    assert sorted(row["split"] for row in found["validation"].values()) == [
        "dev-clean",
        "dev-other",
    ]


@pytest.mark.parametrize(("one", "other"), [("train", "holdout"), ("train", None), ("fit", "hold")])
def test_a_split_that_the_loader_would_misplace_is_refused_before_writing(one, other):
    source = manifest({"key": "a", "split": one}, {"key": "b", "split": other})
    result = run("unpack", source, "-o", "out", "--layout", "audiofolder", status=1)
    assert "would misplace" in result.stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("layout", "name"), [("audiofolder", "a.wav"), ("ctc", "inputs/train/a.npy")]
)
def test_layouts_take_a_piped_tar(layout, name):
    data = tar({"a.txt": b"hi", "a.wav": audio(50_000)}, "w:gz")
    spawn("unpack", "-", "-o", "out", "--layout", layout, stdin=data)
    assert Path("out", name).stat().st_size > 90_000


def test_ctc_has_stored_features_with_time_first():
    mels = {"x/a": np.ones((8, 30), "f4").cumsum(1), "x/b": np.ones((8, 41), "f4").cumsum(0)}
    write_files("in", {f"{key}.npy": npy(mel) for key, mel in mels.items()})
    write_files("in", {"x/a.txt": "ab a", "x/b.txt": "b", "x/b.phone39.npy": npy(np.arange(3))})
    run("unpack", "in", "-o", "out", "--layout", "ctc")
    frames = pickle.loads(Path("out/inputs/train/frame_num.pickle").read_bytes())
    assert frames == {"x_a": 30, "x_b": 41}
    for key, mel in mels.items():
        assert np.array_equal(np.load(f"out/inputs/train/{key.replace('/', '_')}.npy"), mel.T)
    assert Path("out/labels/character.txt").read_text() == "<space> 0\na 1\nb 2\n"
    assert np.load("out/labels/train/character/x_a.npy").tolist() == [1, 2, 0, 1]
    assert np.load("out/labels/train/phone39/x_b.npy").tolist() == [0, 1, 2]


def test_ctc_computes_features_of_a_segment_and_keeps_test_labels_as_text():
    fields = {"wav": {"path": "a.wav", "span": [100, 1300]}}
    source = manifest({"key": "s", "split": "test", "text": "hi there", "fields": fields})
    run("unpack", source, "-o", "out", "--layout", "ctc")
    expected = shardtool.fbank(soundfile.read("a.wav")[0][100:1300], 16000)
    assert np.array_equal(np.load("out/inputs/test/s.npy"), expected)
    assert pickle.loads(Path("out/inputs/test/frame_num.pickle").read_bytes()) == {"s": 6}
    assert np.load("out/labels/test/character/s.npy").item() == "hi there"


def test_ctc_refuses_clashing_names_and_mixed_rates_before_writing():
    write_files("in", {"a.wav": audio(), "b.wav": audio(rate=8000)})
    for source, message in [
        (manifest({"key": "a/b"}, {"key": "a_b"}), "would both be named a_b"),
        ("in", "audio at 8000 Hz"),
    ]:
        assert message in run("unpack", source, "-o", "out", "--layout", "ctc", status=1).stderr
    assert not Path("out").exists()


def test_ctc_never_mixes_two_alphabets():
    files = {"a.wav": audio(), "a.character.npy": npy(np.arange(2)), "b.wav": audio(), "b.txt": "b"}
    result = run("unpack", write_files("in", files), "-o", "out", "--layout", "ctc", status=1)
    assert "alphabet is unknown" in result.stderr


def test_the_layouts_are_sources_again(pairs, packed):
    run("unpack", packed, "-o", "folder", "--layout", "audiofolder")
    assert [(s.key, s.text, s.num_samples, s.meta) for s in shardtool.open("folder")] == [
        (s.key, s.text, s.num_samples, s.meta) for s in shardtool.open(packed)
    ]
    shardtool.unpack(packed, "once", layout="ctc")
    shardtool.unpack("once", "twice", layout="ctc")
    once = snapshot("once")
    del once["labels/character.txt"]
    assert snapshot("twice") == once
