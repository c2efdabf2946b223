"""Whisper's smallest model on real speech, and the options of a model in process."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

pytest.importorskip("rapidfuzz")

from shardtool.asr import pretrained
from shardtool.asr.score import score
from shardtool.asr.whisper import Whisper, has_loop, windows
from tests.asr.standin import RATE, Levels, record, speak
from tests.conftest import ROOT
from tests.helpers import json_lines, run

TINY = "openai/whisper-tiny"
PAIRS = ROOT / "sample_data/pairs"
KETTLE = "The kettle began to sing just as the rain stopped."


@pytest.fixture
def _torch():
    pytest.importorskip("transformers")
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


needs_torch = pytest.mark.usefixtures("_torch")


def whisper(*arguments, status=0):
    return run("transcribe", *arguments, "--model", TINY, status=status)


def label(key, **meta):
    shutil.copy(PAIRS / "utt01.wav", f"{key}.wav")
    Path(f"{key}.json").write_text(json.dumps(meta))


@pytest.mark.parametrize("seconds", [0, 1, 30, 30.01, 34, 60, 200])
def test_windows_hold_all_the_audio_and_no_scrap(seconds):
    waveform = np.random.default_rng(0).normal(size=round(seconds * 100))
    cut = list(windows(waveform, 3000, 100))
    assert np.array_equal(np.concatenate([[], *cut]), waveform)
    assert all(min(500, len(waveform)) <= len(window) <= 3000 for window in cut)


def test_a_window_ends_in_a_pause():
    waveform = np.ones(5000)
    waveform[2400:2420] = 0
    assert [len(window) for window in windows(waveform, 3000, 100)] == [2410, 2590]


def test_loops():
    assert has_loop("and then " + " ".join(["thank you"] * 4))
    assert has_loop("ha" * 20)
    assert not has_loop("no no no no no i said thank you thank you")


def test_what_does_not_apply_is_an_error(monkeypatch):
    monkeypatch.setattr(pretrained, "Pretrained", lambda name: Levels())
    record("a", speak("a"))
    assert "only to Whisper" in run("transcribe", ".", "--language", "en", status=2).stderr
    for option in ["--language", "en"], ["--device", "cpu"], ["--batch-size", 2]:
        result = run("transcribe", ".", "--server", "ws://127.0.0.1:1", *option, status=2)
        assert f"{option[0]} does not apply" in result.stderr


def test_numerals_are_no_misfit(monkeypatch):
    model = Levels()
    model.pieces = ["", " ", *"1234567890" * 3]
    monkeypatch.setattr(pretrained, "Pretrained", lambda name: model)
    for key in "abc":
        record(key, speak("db"), "forty two")
    assert [row["hypothesis"] for row in json_lines(run("transcribe", ".").stdout)] == ["42"] * 3


@needs_torch
def test_rows_are_the_same_for_any_jobs_and_in_batches():
    label("detected")
    label("labelled", locale="en-GB")
    record("silent", np.zeros(RATE, np.int16))
    result = whisper(".", "--fill", "-j", 1)
    detected, labelled, silent = json_lines(result.stdout)
    assert (detected["text"], detected["detected_language"]) == (KETTLE, "en")
    assert (labelled["text"], "detected_language" in labelled) == (KETTLE, False)
    assert [row["suspect"] for row in (detected, labelled, silent)] == [False, False, True]
    assert "3 filled; 1 suspect" in result.stderr
    kept = run("manifest", "-", "--where", "suspect=false", stdin=result.stdout)
    assert len(json_lines(kept.stdout)) == 2
    for options in ["-j", 2], ["--device", "cpu", "--batch-size", 3]:
        assert whisper(".", "--fill", *options).stdout == result.stdout


@needs_torch
def test_an_unknown_language_fails_its_sample_alone_unless_one_is_given():
    label("a", language="Klingon")
    label("b", language="English")
    whisper(".", "--batch-size", 2, "-o", "heard.jsonl", status=1)
    a, b = json_lines(Path("heard.jsonl").read_text())
    assert ("Klingon" in a["error"], b["hypothesis"]) == (True, KETTLE)
    (a,) = json_lines(whisper(".", "--no-text", "--limit", 1, "--language", "en").stdout)
    assert a["hypothesis"] == KETTLE


@needs_torch
def test_another_language_is_detected_and_stored_in_a_layer(public):
    Path("said").mkdir()
    shutil.copy(public / "corpora/mfa-sidecar/common_voice_ja_24511055.mp3", "said")
    run("pack", "said", "-o", "shards")
    whisper("shards", "--fill", "--layer", "heard")
    assert json_lines(run("manifest", "heard", "--where", "detected_language=ja").stdout)


@needs_torch
def test_a_long_clip_loses_no_sentence():
    paths = sorted(PAIRS.glob("*.wav"))
    clips = [soundfile.read(path) for path in paths]
    soundfile.write("long.wav", np.concatenate([clip for clip, _ in clips]), clips[0][1])
    assert soundfile.info("long.wav").duration > 30
    (row,) = json_lines(whisper(".").stdout)
    text = " ".join(path.with_suffix(".txt").read_text() for path in paths)
    assert score(text, row["hypothesis"]).characters.rate < 0.05


@needs_torch
def test_refusals():
    label("a")
    for option, cause in {
        ("--nbest", 2): "--nbest does not apply",
        ("--language", "xx"): "does not know the language 'xx'",
        ("--device", "cuda:99"): "cannot use --device cuda:99",
    }.items():
        assert cause in whisper(".", *option, status=2).stderr
    assert "needs a CTC model" in run("serve", "--model", TINY, "--port", 0, status=1).stderr


@needs_torch
def test_a_worker_gets_the_same_settings():
    copy = pickle.loads(pickle.dumps(Whisper(TINY, "German", batch_size=2)))
    assert (copy.described, copy.batch_size) == ({"model": TINY, "language": "de"}, 2)
