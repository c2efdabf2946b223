"""New transcripts, features without audio, and what joins a set."""

import io
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import audio, clips, members, rows, run, write_files


@pytest.mark.parametrize(
    "saved",
    [
        "u001 néw one\nu002 two  words\n".encode(),
        "\ufeffu001\tnéw one\r\n\r\n  u002   two  words ".encode(),
        "u001 néw one\ru002 two  words\ru001 néw one".encode("utf-16"),
    ],
)
def test_new_texts_however_they_were_saved(saved):
    files = clips(3)
    run("pack", write_files("in", files), "-o", "old")
    Path("texts").write_bytes(saved)
    for source in ("in", "old"):
        run("pack", source, "-o", f"{source}-new", "--texts", "texts")
        changes = {"u001.txt": "néw one".encode(), "u002.txt": b"two  words"}
        assert members(f"{source}-new") == files | changes
    assert [row["key"] for row in rows("old", "--texts", "texts", "--where", "text~two")] == [
        "u002"
    ]


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ("u01 typo", 2, "'u01', but no sample has that key"),
        ("u001 a\nu001 b", 1, "line 2: u001 is given two texts"),
        ("\n", 1, "it is empty"),
        ("u001,text", 1, "no text follows a space or tab"),
        ("u001\t", 1, "no text follows a space or tab"),
    ],
)
def test_texts_that_fit_no_sample_are_refused(text, status, said):
    write_files(".", {"texts": text})
    assert (
        said in run("pack", write_files("in", clips(3)), "--texts", "texts", status=status).stderr
    )
    run("manifest", "shards", status=1)


def test_texts_in_an_unknown_encoding():
    write_files(".", {"texts": "u001 new"})
    said = run("pack", ".", "--texts", "texts", "--encoding", "typo", status=2).stderr
    assert "unknown encoding" in said


def test_a_text_for_a_skipped_sample_is_no_stray():
    table = "file_name,text\na.wav,old\ngone.wav,old\n"
    write_files(".", {"a.wav": audio(), "list.csv": table, "texts": "a new\ngone new"})
    assert "gone" in run("pack", "list.csv", "--texts", "texts", "--skip-bad", "-o", "out").stderr
    assert [row["text"] for row in rows("out")] == ["new"]


@pytest.mark.parametrize("fields", ["npy,txt", "txt"])
def test_features_without_their_audio(fields):
    run("pack", write_files("in", clips(3)), "-o", "both", "--fbank")
    run("pack", "both", "-o", "bare", "--fbank", "--fields", fields)
    assert members("bare") == {n: d for n, d in members("both").items() if not n.endswith("wav")}
    first = rows("bare")[0]
    assert first["num_frames"] == len(np.load(io.BytesIO(members("bare")["u000.npy"])))
    assert "duration" not in first
    run("verify", "bare")


def test_the_summary_counts_what_a_condition_left_out():
    said = run("pack", write_files("in", clips(5)), "--where", "text~[01]").stderr
    assert "3 samples left out by --where" in said


def test_a_speaker_goes_by_any_of_its_names():
    write_files("in", clips(2) | {"u000.json": '{"speaker_id": 7}', "u001.json": '{"spk": 8}'})
    assert [row["key"] for row in rows("in", "--where", "speaker=8")] == ["u001"]


@pytest.mark.parametrize(
    "command", [["manifest"], ["manifest", "--limit", 5], ["stats"], ["frames"], ["pack"]]
)
def test_skipping_every_sample_is_no_success(command):
    write_files("in", {"a.wav": b"RIFFxx"})
    assert "a.wav" in run(*command, "in", "--skip-bad", status=1).stderr
