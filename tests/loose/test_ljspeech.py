import csv
import json
from pathlib import Path

import numpy as np
import soundfile

import shardtool
from tests.helpers import audio, rows, run, write_files


def corpus(texts, speakers, folders):
    files = {}
    for n, (text, speaker, folder) in enumerate(zip(texts, speakers, folders, strict=True)):
        files[f"{folder}/u{n}.flac"] = audio(format="FLAC", seed=n)
        files[f"{folder}/u{n}.txt"] = text
        files[f"{folder}/u{n}.json"] = json.dumps({"speaker": speaker})
    return write_files("in", files)


def test_one_speaker_reads_back_as_ljspeech():
    source = corpus(['"So," she said.', "Two\nlines."], "aa", "xx")
    run("unpack", source, "-o", "lj", "--layout", "ljspeech")
    assert [(row["key"], row["text"]) for row in rows("lj")] == [
        ("x_u0", '"So," she said.'),
        ("x_u1", "Two lines."),
    ]
    assert np.array_equal(soundfile.read("lj/wavs/x_u1.wav")[0], soundfile.read("in/x/u1.flac")[0])
    with open("lj/piper.csv") as file:
        assert next(csv.reader(file, delimiter="|")) == ["x_u0.wav", '"So," she said.']
    assert Path("lj/all_list.txt").read_text().splitlines()[1] == "wavs/x_u1.wav|Two lines.|0"


def test_splits_and_speakers():
    source = corpus(["One here.", "Two here.", "Three here."], "bab", ["train", "train", "dev"])
    assert shardtool.unpack(source, "lj", layout="ljspeech") == 3
    assert [row["split"] for row in rows("lj")] == ["dev", "train", "train"]
    assert Path("lj/dev_list.txt").read_text() == "dev/wavs/dev_u2.wav|Three here.|1\n"
    assert Path("lj/dev/piper.csv").read_text() == "dev_u2.wav|b|Three here.\n"
    assert Path("lj/speakers.txt").read_text() == "0|a\n1|b\n"
    assert [row["meta"]["speaker"] for row in rows("lj/train_list.txt")] == ["1", "0"]


def test_what_the_layout_cannot_hold_is_refused():
    source = corpus(["a|b"], "a", "x")
    assert "holds a |" in run("unpack", source, "-o", "lj", "--layout", "ljspeech", status=1).stderr
    assert not Path("lj").exists()
