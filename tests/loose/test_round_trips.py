"""What `unpack` and `manifest` write is a source again."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import shardtool
from shardtool.base.formulas import guarded, unguarded
from tests.helpers import audio, npy, run, write_files

TEXTS = {"a": "-one, two", "my_test_b": "'=é;+x", "c:d": "007"}


def seen(source, *names):
    names = names or ("text", "split", "meta", "num_samples")
    return {s.key: [getattr(s, name) for name in names] for s in shardtool.open(source)}


def listed(*rows):
    write_files(".", {"a.wav": audio()})
    lines = (json.dumps({"fields": {"wav": {"path": "a.wav"}}} | row) for row in rows)
    Path("rows.jsonl").write_text("\n".join(lines))
    return "rows.jsonl"


@pytest.fixture
def segments():
    for split in ("train", "test"):
        ids = {f"{split}-{key}": text for key, text in TEXTS.items()}
        files = {
            "r.flac": audio(48000, format="FLAC"),
            "wav.scp": "r r.flac",
            "segments": "\n".join(f"{id} r {n} {n * 1.1 + 0.5}" for n, id in enumerate(ids)),
            "text": "\n".join(map(" ".join, ids.items())),
            "utt2spk": "\n".join(f"{id} 01" for id in ids),
        }
        write_files(f"k/{split}", files)
    return "k"


def test_audio_folders_keep_keys(segments):
    run("unpack", segments, "-o", "out", "--layout", "audiofolder")
    assert seen("out") == seen(segments)
    assert list(seen("out/train")) == [f"train-{key}" for key in TEXTS]


@pytest.mark.parametrize("split", [None, "holdout", "Train", "dev"])
@pytest.mark.parametrize("key", ["a", "dev/a", "test_x/.a"])
def test_no_metadata_takes_the_place_of_a_key_split_or_text(key, split):
    names = ("key", "Split", "text", "text_", "normalized_text", "transcript_", "x_file_name", "x_")
    source = listed({"key": key, "split": split, "text": "said", "meta": dict.fromkeys(names, "m")})
    run("unpack", source, "-o", "out", "--layout", "audiofolder")
    assert seen("out") == seen(source)


@pytest.mark.parametrize("name", ["out", "m.csv"])
def test_metadata_of_times_channels_or_other_text_stays_metadata(name):
    meta = {"start": "0.02", "end": "0.05", "offset": "9", "channel": "1", "sentence": "other"}
    source = listed({"key": "a", "text": "said", "meta": meta})
    write_files(".", {"a.wav": audio(channels=2)})
    command = ("unpack", "--layout", "audiofolder") if name == "out" else ("manifest",)
    run(*command, source, "-o", name)
    assert seen(name, "text", "meta", "num_samples", "channels") == {"a": ["said", meta, 1600, 2]}


def test_another_key_column_is_metadata():
    write_files("c", {"music.wav": audio(), "metadata.csv": "file_name,key\nmusic.wav,c"})
    assert seen("c", "meta") == {"music": [{"key": "c"}]}


def test_plain_files_keep_their_splits(segments):
    run("unpack", segments, "-o", "one")
    assert sorted(seen("one", "split", "text").values()) == sorted(
        seen(segments, "split", "text").values()
    )
    source = listed({"key": "dev/a", "split": "dev"}, {"key": "b"})
    assert "splits" not in run("unpack", source, "-o", "two").stderr


def test_ctc_trees_keep_text(segments):
    run("unpack", segments, "-o", "out", "--layout", "ctc")
    names = ("text", "split", "num_frames")
    assert seen("out", *names) == seen(segments, *names)
    write_files("out", {"labels/train/character/train-a.npy": npy(np.array([0, 99]))})
    assert "train-a" in run("manifest", "out", status=1).stderr


@pytest.mark.parametrize(
    ("format", "name"), [("csv", "m.csv"), ("parquet", "m.parquet"), ("lhotse", "m.jsonl")]
)
def test_manifests_keep_segments_splits_and_metadata(segments, format, name):
    if format == "parquet":
        pytest.importorskip("pyarrow")
    run(
        "manifest",
        segments,
        "--format",
        format,
        "-o",
        name,
        *["--all-splits"] * (format == "lhotse"),
    )
    assert seen(name) == seen(segments)
    assert [s.read() for s in shardtool.open(name)] == [s.read() for s in shardtool.open(segments)]


def test_of_the_tables_only_parquet_reaches_into_shards(packed):
    pytest.importorskip("pyarrow")
    for name in ("m.parquet", "m.csv"):
        run("manifest", packed, "-o", name)
    assert seen("m.parquet") == seen(packed)
    assert "--format jsonl" in run("manifest", "m.csv", status=1).stderr


def test_guards_against_formulas_can_be_undone():
    chance = random.Random(0)
    for _ in range(5000):
        text = "".join(chance.choices("'\" =-;\t\r\na", k=chance.randrange(7)))
        assert unguarded(guarded(text)) == text


def test_nothing_in_a_kaldi_folder_is_called_ignored(segments):
    run("manifest", segments, "--format", "kaldi", "-o", "data", "--all-splits")
    run("frames", "data", "-o", "data/utt2num_frames")
    assert run("manifest", "data").stderr == ""
    assert seen("data", "text", "num_samples") == seen(segments, "text", "num_samples")
