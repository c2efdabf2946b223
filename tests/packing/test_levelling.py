"""`--loudness` and `--trim`, judged by FFmpeg's meter on what soundfile decodes."""

import io
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from pytest import approx

import shardtool
from shardtool.dsp.mel import mel
from tests.dsp.test_measures import by_ffmpeg
from tests.helpers import members, npy, rows, run, snapshot, tar, write_files

RATE = 16000
BOTH = "--trim", "--loudness", -23
CEILING = 10 ** (-1 / 20)


def sound(seconds=1.0, level=0.02, before=0.5, after=0.7, rate=RATE):
    """Two tones that swell, between stretches of faint noise."""
    time = np.arange(int(seconds * rate)) / rate
    tones = np.sin(2 * np.pi * 300 * time) + np.sin(2 * np.pi * 0.4 * rate * time) / 2
    wave = np.pad(tones * (1 + np.sin(9 * time) / 2), (int(before * rate), int(after * rate)))
    return level * (wave + np.random.default_rng(0).normal(0, 1e-3, len(wave)))


def encoded(wave, rate=RATE, format="WAV", subtype=None):
    soundfile.write(file := io.BytesIO(), wave, rate, format=format, subtype=subtype)
    return file.getvalue()


def decoded(data):
    return soundfile.read(io.BytesIO(data), dtype="float32")


def lufs(data):
    wave, rate = decoded(data)
    return by_ffmpeg(wave, rate, "mono" if wave.ndim == 1 else "stereo")


def pack(files, *options):
    """The members, and what was said."""
    said = run("pack", write_files("in", files), *options).stderr
    return members("shards"), said


@pytest.mark.parametrize(
    "more",
    ["", "--trim", "--mono", "--rate 8000", "--channel 1", "--trim --mono --rate 16000 --bits 24"],
)
def test_the_loudness_is_that_of_the_stored_audio(more):
    wave = sound(rate=48000)
    files = {"a.wav": encoded(np.c_[wave, wave / 3], 48000)}
    found, said = pack(files, "--loudness", -20, *more.split())
    assert lufs(found["a.wav"]) == approx(-20, abs=0.1)
    assert "--loudness" not in said


@pytest.mark.parametrize("format", ["flac", "mp3", "opus"])
def test_other_formats(format):
    found, _ = pack({"a.mp3": encoded(sound(), format="MP3")}, *BOTH, "--audio", format)
    assert lufs(found[f"a.{format}"]) == approx(-23, abs=0.1 if format == "flac" else 0.5)


def test_what_the_gain_lifts_over_the_gate_counts():
    wave = np.r_[sound(1, 1e-3, 0, 0), sound(4, 1.2e-4, 0, 0)]
    found, _ = pack({"a.wav": encoded(wave, subtype="FLOAT")}, "--loudness", -23)
    assert lufs(found["a.wav"]) == approx(-23, abs=0.1)


def test_clips_that_cannot_reach_it_are_counted_and_never_clip():
    spiked = sound()
    spiked[12000] = 0.5
    waves = {"spiked": spiked, "short": sound(0.2, 0.1, 0, 0), "silent": np.zeros(RATE)}
    files = {f"{key}.wav": encoded(wave) for key, wave in waves.items()}
    found, said = pack(files, *BOTH, "-q")
    assert np.abs(decoded(found["spiked.wav"])[0]).max() == approx(CEILING, abs=1e-4)
    assert (
        "1 sample left under" in said and f"spiked ({lufs(found['spiked.wav']):.1f} LUFS)" in said
    )
    assert "2 samples too short or too quiet" in said and "no sound was found in them: sil" in said
    assert (found["short.wav"], found["silent.wav"]) == (files["short.wav"], files["silent.wav"])


def test_trimming_leaves_a_margin_and_changes_no_sample():
    data = encoded(np.r_[sound(), sound()])
    found, _ = pack({"a.wav": data}, "--trim")
    wave, whole = decoded(found["a.wav"])[0], decoded(data)[0]
    assert any(np.array_equal(wave, whole[start : start + len(wave)]) for start in (6080, 6400))
    assert 3.4 <= len(wave) / RATE <= 3.45
    assert rows("shards")[0]["num_samples"] == len(wave)


def test_doing_it_again_changes_nothing():
    found, _ = pack({"a.wav": encoded(sound())}, *BOTH)
    run("pack", "shards", *BOTH, "-o", "again")
    assert members("again") == found


def test_each_segment_is_treated_by_itself():
    files = {"r.wav": encoded(np.r_[sound(), sound(2, 0.2)]), "wav.scp": "r r.wav\n"}
    files |= {"segments": "a r 0 2.2\nb r 2.2 5.4\n", "text": "a one\nb two\n"}
    found, _ = pack(files, *BOTH)
    assert [lufs(found["a.wav"]), lufs(found["b.wav"])] == approx([-23, -23], abs=0.1)
    assert [row["duration"] for row in rows("shards")] == approx([1.22, 2.22], abs=0.03)


def test_a_pair_gets_one_gain_and_one_cut():
    clean, other = sound(), sound(1.3, 0.01, 0.5, 0.4)
    files = {"a.clean.wav": encoded(clean), "a.other.wav": encoded(other)}
    files |= {"b.clean.wav": encoded(clean), "b.other.wav": encoded(sound(3, 0.3))}
    found, said = pack({"pairs.tar": tar(files)}, *BOTH)
    first, second = (decoded(found[f"a.{name}.wav"])[0] for name in ("clean", "other"))
    assert len(first) == len(second) == approx(1.52 * RATE, abs=400)
    np.testing.assert_allclose(first[:RATE], 2 * second[:RATE], atol=1e-3)
    assert lufs(found["a.clean.wav"]) == approx(-23, abs=0.1)
    assert np.abs(decoded(found["b.other.wav"])[0]).max() == approx(CEILING, abs=1e-4)
    assert "differ in length: b" in said


def test_timed_labels_are_warned_of():
    meta = json.dumps({"alignment": {"word": [["a", 0.5, 1.0]]}})
    assert "timed labels" in pack({"a.wav": encoded(sound()), "a.json": meta}, "--trim")[1]


@pytest.mark.parametrize("option", [["--trim"], ["--loudness", -23]])
def test_stored_features_are_refused_and_new_ones_fit(option):
    write_files("in", {"a.wav": encoded(sound()), "a.npy": npy(np.ones((220, 80), "f"))})
    assert "no longer fit" in run("pack", "in", *option, "--skip-bad", status=1).stderr
    run("pack", "in", *option, "--mel", "whisper", "-o", "out")
    found = members("out")
    expected = mel(*decoded(found["a.wav"]), "whisper")
    np.testing.assert_allclose(np.load(io.BytesIO(found["a.npy"])), expected, atol=1e-4)


@pytest.mark.parametrize(
    "to", ["-o out", "--layer out", *(f"-o out --layout {n}" for n in ("parquet", "nemo", "shar"))]
)
def test_every_output_has_the_new_audio_and_its_measures(to):
    if "parquet" in to:
        pytest.importorskip("pyarrow")
    write_files("in", {"a.wav": encoded(sound() + 0.01), "a.txt": "one"})
    run("measure", "in", "--layer", "measured")
    run("pack", "measured", *BOTH, *to.split())
    (sample,) = shardtool.open("out")
    wave, meta = decoded(sample.read())[0], sample.meta
    assert [lufs(sample.read()), meta["loudness"]] == approx([-23, -23], abs=0.1)
    assert [meta["peak"], meta["dc_offset"]] == approx([np.abs(wave).max(), wave.mean()], abs=1e-5)
    assert [meta["leading_silence"], meta["trailing_silence"]] == approx([0.11, 0.11], abs=0.015)
    assert sample.duration == len(wave) / RATE


@pytest.mark.parametrize("option", ["--mono", "--channel=1"])
def test_measures_follow_other_conversions_too(option):
    write_files("in", {"a.wav": encoded(np.c_[sound(), sound() / 2])})
    run("measure", "in", "--layer", "measured")
    assert "taken again" in run("pack", "measured", option).stderr
    stored = lufs(members("shards")["a.wav"])
    assert rows("shards")[0]["meta"]["loudness"] == approx(stored, abs=0.03)


def test_other_metadata_stays_but_for_a_duration():
    meta = {"duration": 2.2, "peak": "K2", "snr": 5.0}
    found, _ = pack({"a.wav": encoded(sound()), "a.json": json.dumps(meta)}, *BOTH)
    assert json.loads(found["a.json"]) == meta | {"duration": rows("shards")[0]["duration"]}


def test_the_same_bytes_for_any_jobs_and_in_a_stream():
    files = {f"{n}.wav": encoded(sound(0.5 + n / 9, 0.01 * (n + 1))) for n in range(12)}
    found, _ = pack(files, *BOTH, "-j1")
    run("pack", "in", *BOTH, "-j3", "-o", "three")
    assert snapshot("three") == snapshot("shards")
    Path("one.tar").write_bytes(run("pack", "in", *BOTH, "-o", "-").stdout_bytes)
    assert members("one.tar") == found


def test_an_append_follows_the_set():
    found, _ = pack({"a.wav": encoded(sound())}, *BOTH)
    write_files("more", {"b.wav": encoded(sound())})
    said = run("pack", "more", "--append", "--loudness", -16, status=2).stderr
    assert "with --loudness -23" in said
    run("pack", "more", "--append")
    assert members("shards")["b.wav"] == found["a.wav"]
    run("pack", "in", "-o", "plain")
    said = run("pack", "more", "--append", "--trim", "-o", "plain", status=2).stderr
    assert "without --trim" in said


@pytest.mark.parametrize("value", [0, 23, -70, "nan"])
def test_an_impossible_loudness_is_a_wrong_call(value):
    run("pack", write_files("in", {"a.wav": encoded(sound())}), "--loudness", value, status=2)


@pytest.mark.parametrize("option", [["--trim"], ["--loudness", -23]])
def test_they_need_audio_that_is_sound(option):
    write_files("in", {"a.wav": encoded(np.full(RATE, np.nan), subtype="FLOAT"), "a.txt": "one"})
    assert "NaN" in run("pack", "in", *option, status=1).stderr
    said = run("pack", "in", *option, "--fields", "txt", "-o", "out", status=2).stderr
    assert "need audio" in said


def test_a_long_recording_is_not_held_in_memory():
    Path("in").mkdir()
    with soundfile.SoundFile("in/a.wav", "w", RATE, 1) as file:
        for _ in range(40):
            file.write(sound(58.8))
    tracemalloc.start()
    try:
        shardtool.pack("in", "shards", loudness=-23, trim=True, jobs=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 60e6  # Its floats take 150 MB.
    assert rows("shards")[0]["duration"] == approx(2399, abs=0.05)
