"""What rows say, which are chosen, and in what order."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import soundfile

from shardtool.core import rows as store
from tests.helpers import audio, clips, npy, rows, run, tar, write_files


def keys(*arguments, **options):
    return [row["key"] for row in rows(*arguments, **options)]


def test_a_row_has_exact_lengths_and_locators(pairs, packed):
    for row in rows(packed):
        wav, info = row["fields"]["wav"], soundfile.info(pairs / f"{row['key']}.wav")
        assert (row["num_samples"], row["sample_rate"], row["channels"]) == (info.frames, 16000, 1)
        assert row["duration"] == info.duration and "split" not in row and "meta" not in row
        assert row["num_frames"] == len(np.load(pairs / f"{row['key']}.npy"))
        stored = Path(wav["path"]).read_bytes()[wav["offset"] :][: wav["size"]]
        assert stored == (pairs / wav["member"]).read_bytes()


@pytest.mark.parametrize(
    ("samples", "rate", "options", "frames"),
    [
        (399, 16000, [], 0),
        (400, 16000, [], 1),
        (104864, 16000, [], 653),
        (22050, 22050, [], 98),
        (16000, 16000, ["--frame-length", 50, "--frame-shift", 12.5], 77),
    ],
)
def test_frames_of_audio_are_kaldis(samples, rate, options, frames):
    run("pack", write_files("in", {"a.wav": audio(samples, rate)}))
    for source in ("in", "shards"):
        run("frames", source, *options)
        assert pickle.loads(Path("frame_num.pickle").read_bytes()) == {"a": frames}
    assert (
        run("frames", "shards", "-o", "-", "--format", "kaldi", *options).stdout == f"a {frames}\n"
    )


@pytest.mark.parametrize(
    ("shape", "options", "frames"),
    [
        (lambda n: (10 + n, 80), [], [10, 11, 12]),
        (lambda n: (80, 10 + n), [], [10, 11, 12]),
        (lambda n: (80, 10 + n), ["--time-axis", 0], [80, 80, 80]),
        (lambda n: (1, 192), [], [8, 18, 28]),
        (lambda n: (10 + n,), [], [8, 18, 28]),
    ],
)
def test_frames_of_features_follow_the_axis_that_varies(shape, options, frames):
    files = {}
    for n in range(3):
        files |= {f"{n}.npy": npy(np.zeros(shape(n), "f4")), f"{n}.wav": audio(1600 * (n + 1))}
    write_files("in", files)
    write_files(".", {"a.tar": tar(files)})
    run("pack", "in", *options)
    for source in ("in", "a.tar"):
        assert [row["num_frames"] for row in rows(source, *options)] == frames
    assert [row["num_frames"] for row in rows("shards")] == frames
    run("pack", "-", "-o", "one", stdin=json.dumps(rows("shards")[0]))
    assert rows("one")[0]["num_frames"] == frames[0]


def test_the_time_axis_is_found_however_the_samples_arrive():
    def sample(n):
        return {f"m{n}.npy": npy(np.zeros((80, 10 + n), "f4")), f"m{n}.wav": audio(1600 * (n + 1))}

    def frames(*arguments):
        return [row["num_frames"] for row in rows(*arguments) if row["key"][0] == "m"]

    write_files(".", {f"{n}.tar": tar(sample(n)) for n in range(2)})
    assert frames("0.tar", "1.tar") == [10, 11]
    write_files(
        "late", clips(20, prefix="a") | {"A.WAV": b"", "A.wav": b""} | sample(0) | sample(1)
    )
    assert frames("late", "--skip-bad") == [10, 11]
    run("pack", "0.tar", "1.tar")
    run("pack", write_files("one", sample(2)), "--append")
    assert frames("shards") == [10, 11, 12]


def test_sorting_is_by_duration_then_key_or_else_by_frames(monkeypatch):
    monkeypatch.setattr(store.RowFile, "memory_bytes", 500)
    lengths = {
        "c": (800, 8000),
        "b": (1600, 16000),
        "a b": (1600, 16000),
        "a": (1600, 16000),
        "d": (900, 16000),
    }
    write_files("in", {f"{key}.wav": audio(*length) for key, length in lengths.items()})
    assert keys("in", "--sort") == ["d", "a", "a b", "b", "c"]
    assert keys("in", "--descending") == ["a", "a b", "b", "c", "d"]
    assert keys("in", "--sort", "--limit", 2) == ["d", "a"]
    write_files(
        "mels",
        {f"{key}.npy": npy(np.zeros((n, 4))) for key, n in zip("abc", (9, 3, 5), strict=True)},
    )
    assert keys("mels", "--sort") == ["b", "c", "a"]


def test_audio_files_by_name_bring_their_side_files(pairs):
    assert rows(pairs / "utt02.wav", pairs / "utt1*.wav") == [
        rows(pairs)[n] for n in (1, 9, 10, 11)
    ]


def test_a_shuffle_depends_on_the_seed_alone(pairs, packed):
    assert (
        keys(pairs, "--shuffle")
        == keys(packed, "--shuffle")
        != keys(packed, "--shuffle", "--seed", 1)
    )
    assert sorted(keys(packed, "--shuffle")) == keys(packed)


@pytest.fixture
def corpus():
    metas = [
        {"speaker": "007", "age": 30, "tags": ["a"]},
        {"speaker": "b", "age": 4.5, "room": {"big": True}},
    ]
    files = clips(3) | {f"u00{n}.json": json.dumps(meta) for n, meta in enumerate(metas)}
    return write_files("in", files)


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (["duration<=0.05"], [0]),
        (["num_samples > 800", "num_samples<1000"], [2]),
        (["speaker=007,b"], [0, 1]),
        (["speaker=7"], []),
        (["meta.speaker!=b"], [0, 2]),
        (["age=30.0"], [0]),
        (["age<10"], [1]),
        (["tags=a"], [0]),
        (["room.big=true"], [1]),
        (["text~[12]$"], [1, 2]),
        (["text!~1", "key!=u000"], [2]),
    ],
)
def test_where(corpus, conditions, expected):
    options = [part for condition in conditions for part in ("--where", condition)]
    assert keys(corpus, *options) == [f"u00{n}" for n in expected]
    assert keys(corpus, *options, "--limit", 9) == [f"u00{n}" for n in expected]


@pytest.mark.parametrize("condition", ["spekaer=a", "durtion!=1", "duration<x", "text~(", "exit()"])
def test_a_condition_that_cannot_be_meant_is_a_wrong_call(corpus, condition):
    run("manifest", corpus, "--where", condition, status=2)
    run("pack", corpus, "--where", condition, status=2)
    assert not Path("shards").exists()


def test_lists_of_keys(corpus):
    write_files(
        ".", {"keys": "u002\r\n\r\nu000 \r\nghost\r\n".encode("utf-8-sig"), "in/bad.wav": b"?"}
    )
    result = run("manifest", corpus, "--keys", "keys")
    assert result.stdout.count("\n") == 2 and "ghost" in result.stderr
    run("pack", write_files("many", clips(15)))
    assert keys("shards", "--keys", "-", stdin="\n".join(keys("many")[::-1])) == keys("many")
    assert keys(corpus, "--exclude", "-", stdin="bad\nu001") == ["u000", "u002"]
