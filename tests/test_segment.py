"""Finding clips, on real sentences with known gaps."""

import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import shardtool
from shardtool.dsp.pauses import Lengths, clips
from tests.conftest import ROOT
from tests.helpers import audio, json_lines, members, rows, run, write_files

RATE = 16000


def talk(seconds, under=None, seed=0):
    """A recording, and which of its samples are speech: within 30 dB of a sentence's loudest."""
    random, parts, marks = np.random.default_rng(seed), [], []
    paths = sorted((ROOT / "sample_data/pairs").glob("*.wav"))
    sentences = [soundfile.read(path, dtype="float32")[0] for path in paths]
    while sum(map(len, parts)) < seconds * RATE:
        wave = sentences[random.integers(len(sentences))] * random.uniform(0.4, 1)
        wave, gap = wave[: len(wave) // 160 * 160], round(random.uniform(0.3, 3) * RATE)
        power = np.square(wave).reshape(-1, 160).mean(axis=1)
        parts += np.zeros(gap), wave
        marks += np.zeros(gap, bool), np.repeat(power > power.max() / 1000, 160)
    wave = np.concatenate(parts)
    time = np.arange(len(wave)) / RATE
    if under == "noise":
        wave += random.normal(0, 0.01, len(wave))
    if under == "tones":
        notes = 220 * 2 ** (random.integers(0, 24, int(time[-1] * 2) + 1) / 12)
        pitch = notes[(time * 2).astype(int)]
        wave += sum(0.01 * np.sin(2 * np.pi * pitch * ratio * time) for ratio in (1, 1.5, 2))
    return wave.astype("f"), np.concatenate(marks)


def spans(found, name="wav"):
    return [tuple(row["fields"][name]["span"]) for row in found]


def segmented(*arguments, **options):
    return json_lines(run("segment", *arguments, **options).stdout)


@pytest.fixture
def model():
    pytest.importorskip("onnxruntime")
    if subprocess.run([sys.executable, "-c", FIND], capture_output=True).returncode:
        pytest.skip("silero-vad is not installed")
    Path("in").mkdir()


FIND = "import importlib.metadata as m; m.distribution('silero-vad')"


@pytest.mark.parametrize(("under", "rate"), [(None, 16000), ("noise", 44100), ("tones", 8000)])
def test_speech_is_kept_and_gaps_are_not(model, under, rate):
    wave, is_speech = talk(280, under)
    soundfile.write("in/talk.wav", soxr.resample(wave, RATE, rate), rate)
    found = segmented("in", "-j1", "--max-seconds", 8)
    assert found == segmented("in", "-j2", "--max-seconds", 8)
    kept = np.zeros(len(wave), bool)
    for start, stop in spans(found):
        assert rate <= stop - start <= 8 * rate
        kept[start * RATE // rate : stop * RATE // rate] = True
    assert kept[is_speech].mean() > 0.99 and kept.mean() < 0.85


def test_probabilities_are_those_of_the_makers_code(model):
    from silero_vad.sequence_vad import SileroVADSequence

    from shardtool.dsp.vad import model_path, speech_in

    wave = talk(20)[0]
    expected = SileroVADSequence(model_path()).audio_forward(wave)
    np.testing.assert_allclose(speech_in(wave), expected, atol=1e-4)


def test_clips_pack_as_their_spans_and_need_no_torch(model):
    soundfile.write("in/talk.wav", talk(20)[0], RATE)
    write_files("in", {"talk.json": '{"speaker": "s", "peak": 1}', "quiet.wav": audio(40000)})
    code = "import sys, shardtool; list(shardtool.segment('in', jobs=1)); print(*sys.modules)"
    assert b"torch" not in subprocess.check_output([sys.executable, "-c", code]).split()
    result = run("segment", "in")
    assert "gave no clip" in result.stderr and "without speech" in result.stderr
    run("pack", "-", "-o", "clips", stdin=result.stdout)
    whole = soundfile.read("in/talk.wav", dtype="float32")[0]
    for clip, (start, stop) in zip(
        shardtool.open("clips"), spans(json_lines(result.stdout)), strict=True
    ):
        assert clip.key == f"talk-{start}-{stop}"
        times = {"start": pytest.approx(start / RATE, abs=1e-6), "end": pytest.approx(stop / RATE)}
        assert clip.meta == {"recording": "talk", "speaker": "s"} | times
        np.testing.assert_array_equal(clip.waveform(), whole[start:stop])
    assert "without speech" in run("segment", "in", "--layer", "layer").stderr
    run("pack", "layer", "-o", "flat")
    assert not members("layer") and members("flat") == members("clips")


def test_a_damaged_recording_is_one_bad_sample(model):
    soundfile.write("in/good.flac", talk(5)[0], RATE)
    soundfile.write("in/bad.wav", np.r_[talk(140)[0], np.nan], RATE, subtype="FLOAT")
    assert "key bad" in run("segment", "in", status=1).stderr
    assert {row["meta"]["recording"] for row in segmented("in", "--skip-bad")} == {"good"}


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    runs=st.lists(st.tuples(st.sampled_from([0, 0.3, 0.7, 1]), st.integers(1, 200)), min_size=1),
    least=st.integers(1, 40000),
    more=st.integers(0, 80000),
    rate=st.sampled_from([8000, 22050]),
)
def test_lengths_hold_and_sure_speech_is_kept_or_counted(runs, least, more, rate):
    speech = np.repeat(*zip(*runs, strict=True)).astype("f")
    length, most = int(len(speech) * 0.032 * rate), 2 * least + more + 100
    found, lost = clips(speech, length, rate, Lengths(least, most))
    assert all(least <= stop - start <= most for start, stop in found)
    assert all(a <= b for a, b in pairwise([0, *np.ravel(found), length]))
    sure = sum(count for value, count in runs if value > 0.5 and count > 3) * 0.032 * rate
    assert sum(stop - start for start, stop in found) + lost >= sure - 1


def test_long_speech_is_cut_in_its_best_pause():
    speech = np.ones(1250, "f")
    speech[300:305], speech[700:705] = 0.6, 0.3
    found, _ = clips(speech, 40 * RATE, RATE, Lengths(RATE, 30 * RATE))
    assert found == [(0, 702 * 512 + 256), (702 * 512 + 256, 40 * RATE)]


def test_windows_are_even_and_a_short_rest_is_counted():
    write_files("in", {"a.wav": audio(72000), "b.wav": audio(50000)})
    result = run("segment", "in", "--window", 2)
    expected = [(0, 32000), (32000, 64000), (0, 32000), (32000, 50000)]
    assert spans(json_lines(result.stdout)) == expected
    assert "0.5 s (6.6%) too short" in result.stderr
    again = segmented("-", "--window", 1, "--limit", 2, stdin=result.stdout)
    assert [row["key"] for row in again][2:] == ["a-32000-48000", "a-48000-64000"]
    assert {row["meta"]["recording"] for row in again} == {"a"}


def test_cues_are_joined_with_every_word(public):
    Path("in").mkdir()
    for name in ("sample.wav", "sample.stm"):
        shutil.copy(public / "timed/pyannote" / name, "in")
    cues, joined = rows("in"), segmented("in", "--cues", "--max-seconds", 10)
    assert 1 < len(joined) < len(cues) / 2 and all(row["duration"] <= 10 for row in joined)
    assert " ".join(row["text"] for row in joined) == " ".join(row["text"] for row in cues)


def test_cues_across_a_long_gap_stay_apart_and_share_only_what_agrees():
    lines = "a 1 x 0 1 one\na 1 y 1.5 2 two\na 1 y 4 4.5 three\n"
    joined = segmented(write_files("in", {"a.wav": audio(80000), "a.stm": lines}), "--cues")
    assert [(row["key"], row["text"], row["meta"].get("speaker")) for row in joined] == [
        ("a-0-32000", "one two", None),
        ("a-64000-72000", "three", "y"),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--window", 1], "would lose its transcript"),
        (["--cues"], "this is a whole one"),
        (["--window", 1, "--max-seconds", 3], "excludes"),
        (["--min-seconds", 20], "at most half"),
        (["--max-seconds", "nan"], "must be from"),
    ],
)
def test_what_cannot_be_done_is_refused(options, cause):
    write_files("in", {"a.wav": audio(40000), "a.txt": "words"})
    assert cause in run("segment", "in", *options, status=2).stderr
    assert len(segmented("in", "--window", 1, "--no-text")) == 3


def test_paired_audio_of_other_rates_is_not_cut():
    write_files("in", {"a.clean.wav": audio(16000, 8000), "a.noisy.wav": audio(32000)})
    assert "no cut fits both" in run("segment", "in", "--window", 1, status=1).stderr


def test_clips_of_clips_name_the_recording_and_their_times_in_it():
    lists = {"wav.scp": "rec rec.wav\n", "segments": "u1 rec 1 3\nu2 rec 3 5\n"}
    write_files("in", lists | {"rec.wav": audio(80000)})
    run("pack", "-", "-o", "clips", stdin=run("segment", "in", "--window", 2).stdout)
    found = [row["meta"] for row in segmented("clips", "--window", 1)]
    assert [(m["recording"], m["start"]) for m in found] == [("rec", n) for n in (1, 2, 3, 4)]
