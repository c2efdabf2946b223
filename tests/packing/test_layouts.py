"""What trainers' own readers need."""

import gzip
import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

import shardtool
from tests.audio.clips import by_ffmpeg
from tests.helpers import audio, clips, json_lines, members, rows, run, snapshot, write_files


@pytest.fixture
def corpus():
    files = clips(5, prefix="spk.1/a-sub") | {"odd.aiff": audio(format="AIFF"), "odd.txt": "odd"}
    files |= {"two.flac": audio(channels=2, format="FLAC"), "two.txt": "two", "two.x.txt": "side"}
    texts = [name for name in files if name.endswith(".txt") and ".x." not in name]
    return write_files("in", files | {name[:-3] + "json": '{"speaker": "s"}' for name in texts})


def essence(source):
    return sorted((row["text"], row["num_samples"], row["meta"]["speaker"]) for row in rows(source))


@pytest.mark.parametrize("layout", ["wenet", "nemo", "shar"])
def test_each_layout_reads_back_with_or_without_its_index(corpus, layout):
    command = "pack", corpus, "-o", "set", "--layout", layout, "--max-count", 3
    assert "x.txt field left out" in run(*command).stderr
    before = snapshot("set")
    assert "there already" in run(*command).stderr and snapshot("set") == before
    run("verify", "set", *(["--for", layout] if layout != "shar" else []))
    run("pack", "set", "-o", "plain")
    assert essence("set") == essence("plain") == essence(corpus)
    assert sum(name.endswith(".txt") for name in members("plain")) == 7
    shutil.copytree("set", "bare", ignore=shutil.ignore_patterns("*.shardtool"))
    assert essence("bare") == essence(corpus)
    run("pack", corpus, "-o", "set", "--overwrite")
    assert sorted(path.name for path in Path("set").iterdir()) == [".shardtool", "shard-000000.tar"]


def test_wenet_can_split_every_name_at_its_last_dot(corpus):
    run("pack", corpus, "-o", "set", "--layout", "wenet", "--max-count", 3)
    samples = {}
    for line in Path("set/data.list").read_text().splitlines():
        assert Path(line).is_absolute()
        with tarfile.open(line) as archive:
            for member in archive:
                key, _, extension = member.name.rpartition(".")
                samples.setdefault(key, set()).add(extension)
    assert len(samples) == 7
    assert all(len(found & {"wav", "flac"}) == 1 and "txt" in found for found in samples.values())


def test_nemo_lists_every_member_and_holds_only_audio(corpus):
    summary = run("pack", corpus, "-o", "set", "--layout", "nemo", "--shards", 3).stderr
    assert "2 to 3 samples" in summary
    everything = json_lines(Path("set/tarred_audio_manifest.json").read_text())
    for number in range(3):
        listed = json_lines(Path(f"set/sharded_manifests/manifest_{number}.json").read_text())
        assert listed == [line for line in everything if line["shard_id"] == number]
        assert [line["audio_filepath"] for line in listed] == list(
            members(f"set/audio_{number}.tar")
        )
    names = [line["audio_filepath"] for line in everything]
    assert len(names) == 7 and all(
        n.count(".") == 1 and "/" not in n and "-sub" not in n for n in names
    )
    assert "num_shards: 3" in Path("set/metadata.yaml").read_text()
    assert "own manifests" in run("index", "set", "--rebuild", status=1).stderr


def test_lhotse_reads_shar(corpus):
    lhotse = pytest.importorskip("lhotse")
    run("pack", corpus, "-o", "set", "--layout", "shar", "--max-count", 3)
    cuts = {cut.id: cut for cut in lhotse.CutSet.from_shar(in_dir="set")}
    assert len(cuts) == 7
    for sample in shardtool.open(corpus):
        cut, (wave, _) = cuts[sample.key], soundfile.read(sample.main_field.path, always_2d=True)
        np.testing.assert_array_equal(cut.load_audio(), wave.T)
        assert (cut.supervisions[0].text, cut.supervisions[0].speaker) == (sample.text, "s")


@pytest.mark.parametrize("layout", ["wenet", "nemo", "shar"])
def test_each_split_gets_a_folder_of_its_own(pairs, layout):
    run("pack", pairs, "-o", "set", "--layout", layout, "--split", "train=2,dev=1")
    assert sorted(path.name for path in Path("set").iterdir()) == ["dev", "train"]
    assert {row["split"] for row in rows("set/dev")} == {"dev"} and len(rows("set")) == 12
    again = "pack", pairs, "-o", "set", "--layout", layout, "--split", "train=1", "--overwrite"
    assert "set/dev" in run(*again, status=1).stderr


def test_hugging_face_loads_every_sample(pairs, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    datasets = pytest.importorskip("datasets")
    edited = (row | {"meta": {"gain": 1.5 if row["key"] == "utt12" else 1}} for row in rows(pairs))
    stdin = "\n".join(map(json.dumps, edited))
    run(
        "pack",
        "-",
        "-o",
        "set",
        "--split",
        "train=3,dev=1",
        "--fields",
        "wav,txt,json",
        stdin=stdin,
    )
    run("verify", "set", "--for", "hf")
    loaded = datasets.load_dataset("webdataset", data_dir="set", streaming=True, cache_dir="cache")
    found = {
        row["__key__"]: (row["wav"]["bytes"], row["json"]["gain"])
        for split in loaded.values()
        for table in split.decode(False).with_format("arrow")
        for row in table.to_pylist()
    }
    gains = {"utt12": 1.5}
    assert found == {p.stem: (p.read_bytes(), gains.get(p.stem, 1)) for p in pairs.glob("*.wav")}


def nemo_lines(folder="set"):
    return json_lines(Path(folder, "tarred_audio_manifest.json").read_text())


def with_meta(*metas):
    files = clips(len(metas))
    return write_files("in", files | {f"u{n:03d}.json": json.dumps(m) for n, m in enumerate(metas)})


@pytest.mark.parametrize(
    ("name", "format", "codec"),
    [
        ("m4a", "ipod", "aac"),
        ("wma", "asf", "wmav2"),
        ("wav", "ipod", "aac"),
        ("ogg", "ogg", "flac"),
    ],
)
@pytest.mark.parametrize(("layout", "reader"), [("wenet", "paddle"), ("nemo", "nemo")])
def test_soundfile_reads_whatever_a_trainer_is_given(layout, reader, name, format, codec):
    data = by_ffmpeg(format, codec, sample_format="s16" if codec == "flac" else "fltp")
    write_files("in", {f"a.{name}": data, "a.txt": "a"})
    run("pack", "in", "-o", "set", "--layout", layout)
    (stored,) = (data for name, data in members("set").items() if name != "a.txt")
    assert len(soundfile.read(io.BytesIO(stored))[0]) == rows("in")[0]["num_samples"]
    run("verify", "set", "--for", reader, "--strict")


@pytest.mark.parametrize(
    ("samples", "options", "shards"),
    [(41, ["--max-count", 3], 16), (41, [], 8), (7, [], 4), (7, ["--max-count", 1], 7)],
)
def test_nemos_ranks_share_all_samples_evenly(samples, options, shards):
    run("pack", write_files("in", clips(samples)), "-o", "set", "--layout", "nemo", *options)
    counts = np.bincount([line["shard_id"] for line in nemo_lines()])
    assert (len(counts), counts.sum()) == (shards, samples)


def test_each_of_nemos_ranks_gets_as_many_samples_within_one():
    run("pack", write_files("in", clips(40)), "-o", "set", "--layout", "nemo", "--max-count", 3)
    counts = np.bincount([line["shard_id"] for line in nemo_lines()])
    for ranks in 2, 4, 8:  # Each takes a run of `shards // ranks` shards.
        shares = counts[: len(counts) // ranks * ranks].reshape(ranks, -1).sum(axis=1)
        assert shares.sum() == 40 and np.ptp(shares) <= 1


def test_nemo_shards_cannot_be_cut_by_size(pairs):
    refusal = run("pack", pairs, "-o", "set", "--layout", "nemo", "--max-size", "1MB", status=2)
    assert "--max-size does not go with" in refusal.stderr


@pytest.mark.parametrize("name", ["language", "locale", "lang"])
def test_nemo_finds_the_language_and_speaker_under_its_own_names(name):
    run("pack", with_meta({name: "de", "client_id": "anna"}), "-o", "set", "--layout", "nemo")
    (line,) = nemo_lines()
    assert (line["lang"], line["speaker"], line[name]) == ("de", "anna", "de")


def test_lhotse_finds_nemos_language_and_speaker():
    line = {"audio_filepath": "a.wav", "duration": 0.1, "text": "a", "lang": "de", "speaker": 7}
    write_files("in", {"a.wav": audio(), "manifest.json": json.dumps(line)})
    run("pack", "in/manifest.json", "-o", "set", "--layout", "shar")
    (cut,) = json_lines(gzip.decompress(Path("set/cuts.000000.jsonl.gz").read_bytes()).decode())
    assert (cut["supervisions"][0]["language"], cut["supervisions"][0]["speaker"]) == ("de", "7")


def test_metadata_does_not_make_nemo_skip_or_replace_a_sample():
    meta = {"audio_filename": "b.wav", "channel_selector": 1, "offset": 3, "meta_offset": 4}
    marks = ["0", 0, "false", None, "too noisy"]
    source = with_meta(*(meta | {"_skipme": mark} for mark in marks))
    run("pack", source, "-o", "set", "--layout", "nemo")
    lines = nemo_lines()
    assert [line["audio_filepath"] for line in lines if line.get("_skipme")] == ["u004.wav"]
    for line in lines:
        assert not line.keys() & {"audio_filename", "channel_selector", "offset"}
        assert (line["meta_offset"], line["meta_meta_offset"]) == (4, 3)


def test_fields_that_a_layout_leaves_out_are_told_even_quietly(pairs):
    assert (
        "12 npy fields left out" in run("pack", pairs, "-o", "set", "--layout", "shar", "-q").stderr
    )
