"""Rows of our own, after other programs have changed them or their files."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

import shardtool
from shardtool.sets import shard
from tests.helpers import audio, clips, members, npy, rows, run, tar, write_files


def lines(edited):
    return "".join(json.dumps(row) + "\n" for row in edited)


def wav(samples):
    buffer = io.BytesIO()
    soundfile.write(buffer, np.asarray(samples, np.int16), 16000, format="WAV")
    return buffer.getvalue()


def test_a_key_that_is_added_to_a_row_is_metadata():
    write_files("in", clips(3) | {"u001.json": '{"speaker": "a", "cer": 9}'})
    edited = [row | {"cer": n / 10} for n, row in enumerate(rows("in"))]
    del edited[1]["meta"]
    run("pack", "-", "--where", "cer<0.2", stdin=lines(edited))
    stored = {name: json.loads(data) for name, data in members("shards").items() if "json" in name}
    assert stored == {
        "u000.json": {"cer": 0, "speaker": None},
        "u001.json": {"speaker": "a", "cer": 0.1},
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (audio(9000), audio(8000)),
        (audio(9000), audio(9000, seed=1)),
        (wav([5] * 4000 + [9] + [5] * 9000), wav([5] * 4000 + [7] + [5] * 9000)),
        (audio(9000, format="FLAC"), audio(9000, format="FLAC", seed=1)),
    ],
    ids=["shorter", "same size", "one sample", "flac"],
)
def test_a_loose_file_that_is_replaced_is_an_error(old, new):
    path = Path("in/a.flac" if old.startswith(b"fLaC") else "in/a.wav")
    write_files(".", {path: old, "in/a.txt": "the old text"})
    run("manifest", "in", "-o", "rows.jsonl")
    times = path.stat()
    path.write_bytes(new)
    os.utime(path, ns=(0, times.st_mtime_ns + (old[:4096] == new[:4096])))
    for command in ("pack", "manifest", "verify"):
        assert "replaced or changed" in run(command, "rows.jsonl", status=1).stderr
    path.write_bytes(old)
    os.utime(path, ns=(0, times.st_mtime_ns))
    run("pack", "rows.jsonl")
    assert members("shards")[path.name] == old


def test_a_row_can_be_pointed_at_another_file():
    write_files(".", {"noisy/a.wav": audio(), "clean/a.wav": audio(900, seed=1)})
    run("pack", "-", stdin=run("manifest", "noisy").stdout.replace("/noisy/", "/clean/"))
    assert members("shards") == {"a.wav": audio(900, seed=1)}


def test_a_span_is_refused_beside_features_of_the_whole(pairs):
    row = rows(pairs, "--limit", 1)[0]
    row["fields"]["wav"]["span"] = [0, 8000]
    assert "npy is of the whole" in run("pack", "-", stdin=lines([row]), status=1).stderr
    del row["fields"]["npy"]
    run("pack", "-", "--fbank", stdin=lines([row]))
    assert rows("shards")[0]["fields"]["npy"]["shape"] == [48, 80]


def test_a_span_may_stand_beside_an_embedding_but_not_beside_uncut_audio():
    files = {"a.wav": audio(), "a.npy": npy(np.ones(4, "f"))}
    row = rows(write_files("in", files))[0]
    row["fields"]["clean.wav"] = dict(row["fields"]["wav"])
    row["fields"]["wav"]["span"] = [0, 800]
    assert "clean.wav is of the whole" in run("pack", "-", stdin=lines([row]), status=1).stderr
    row["fields"]["clean.wav"]["span"] = [0, 800]
    run("pack", "-", stdin=lines([row]))
    assert members("shards")["a.npy"] == files["a.npy"]


@pytest.mark.parametrize("command", ["pack -o new", "verify", "unpack -o new"])
def test_the_recording_of_a_span_is_checked_against_its_hash(command):
    run("pack", write_files("in", {"a.wav": audio(16000)}))
    row = rows("shards")[0]
    row["fields"]["wav"]["span"] = [8000, 12000]
    with open("shards/shard-000000.tar", "r+b") as file:
        file.seek(20000)
        file.write(b"damage")
    assert "their hash" in run(*command.split(), "-", stdin=lines([row]), status=1).stderr


def test_a_recording_is_hashed_once_for_all_its_spans(monkeypatch):
    run("pack", write_files("in", {"a.wav": audio(16000)}))
    row, hashed, chunks = rows("shards")[0], [], shardtool.Field.pieces
    spans = [
        {"key": f"k{n}", "fields": {"wav": row["fields"]["wav"] | {"span": [n, 99]}}}
        for n in range(9)
    ]
    monkeypatch.setattr(shardtool.Field, "pieces", lambda f: hashed.append(f.path) or chunks(f))
    run("pack", "-", "-o", "new", "-j1", stdin=lines(spans))
    assert len(hashed) == 1


@pytest.mark.parametrize("packed_first", [False, True])
def test_any_source_gives_one_channel(packed_first):
    stereo = soundfile.read(io.BytesIO(audio(channels=2)), dtype="int16")[0]
    source = write_files("in", {"a.wav": audio(channels=2)})
    if packed_first:
        run("pack", source, "-o", source := "set")
    run("pack", source, "--channel", 1)
    run("unpack", source, "--channel", 1, "-o", "loose")
    run("pack", "-", "-o", "piped", stdin=run("manifest", source, "--channel", 1).stdout)
    for data in (
        members("shards")["a.wav"],
        members("piped")["a.wav"],
        Path("loose/a.wav").read_bytes(),
        run("cat", source, "a", "--channel", 1).stdout_bytes,
    ):
        assert np.array_equal(soundfile.read(io.BytesIO(data), dtype="int16")[0], stereo[:, 1])
    batch = next(iter(shardtool.Loader(source, batch_size=1, channel=1)))
    assert np.array_equal(batch.inputs[0] * 32768, stereo[:, 1])
    assert "no channel 2" in run("verify", source, "--channel", 2, status=1).stderr
    run("pack", "shards", "--channel", 0, "-o", "again")
    assert members("again") == members("shards")


def test_no_word_in_the_data_decides_how_it_is_read(monkeypatch):
    write_files(".", {"a.wav": audio()})
    Path("nemo.json").write_text('{"audio_filepath": "a.wav", "duration": 0.1, "text": "fields"}\n')
    assert rows("nemo.json")[0]["text"] == "fields"
    run("pack", write_files("in", {"a.wav": audio(), "a.json": '{"compression": "none"}'}))
    monkeypatch.delattr(shard, "scan_file")  # An index that is true spares the scan.
    assert [sample.read() for sample in shardtool.open("shards")] == [audio()]


def test_an_error_quotes_only_the_ends_of_a_large_value():
    row = {"key": "k" * 400_000, "fields": {"wav": {"path": "QUJD" * 100_000}}}
    assert len(run("pack", "-", stdin=lines([row]), status=1).stderr) < 4000


def test_a_cut_wav_is_taken_only_when_asked():
    whole = audio(4000)
    write_files("in", {"a.wav": whole[:5045], "b.wav": whole})
    assert "--allow-cut-wav" in run("pack", "in", status=1).stderr
    assert "1 cut-off WAV" in run("pack", "in", "--allow-cut-wav", "-q").stderr
    piped = run("manifest", "in", "--allow-cut-wav").stdout
    run("pack", "-", "-o", "piped", "--allow-cut-wav", stdin=piped)
    stored = members("shards")
    assert stored == members("piped") and stored["b.wav"] == whole
    samples = soundfile.read(io.BytesIO(stored["a.wav"]))[0]
    assert np.array_equal(samples, soundfile.read(io.BytesIO(whole))[0][:2500])


def test_one_channel_of_lossy_audio_is_named_for_what_it_reads_as():
    write_files("in", {"a.mp3": audio(8000, channels=2, format="MP3")})
    assert shardtool.open("in", channel=1)["a"].read("flac").startswith(b"fLaC")


@pytest.mark.parametrize("name", ["a.lab", "a.txt"])
def test_timed_labels_in_a_shard_are_not_taken_for_its_text(name):
    Path("a.tar").write_bytes(tar({name: b"0 2000000 sil\n2000000 3000000 a", "a.wav": audio()}))
    assert "timed labels" in run("pack", "a.tar", status=1).stderr
    run("pack", "a.tar", "--fields", "wav")
