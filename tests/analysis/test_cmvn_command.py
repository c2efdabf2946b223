import gzip
import io
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from tests.helpers import audio, clips, npy, rows, run, write_files


def cmvn(*arguments):
    return json.loads(run("cmvn", *arguments).stdout)


def assert_sums(found, features, tolerance):
    stacked = np.concatenate(features).astype(np.float64)
    assert list(found) == ["mean_stat", "var_stat", "frame_num"]
    assert found["frame_num"] == len(stacked)
    assert found["mean_stat"] == pytest.approx(stacked.sum(0), rel=tolerance)
    assert found["var_stat"] == pytest.approx((stacked**2).sum(0), rel=tolerance)


def kaldi(wave, rate, bins=80):
    knf = pytest.importorskip("kaldi_native_fbank")
    options = knf.FbankOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, rate
    options.mel_opts.num_bins = bins
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(rate, (wave * 32768).tolist())
    bank.input_finished()
    return np.array([bank.get_frame(n) for n in range(bank.num_frames_ready)])


def test_stored_features_are_summed(pairs, packed):
    run("cmvn", packed, "-o", "cmvn.json")
    features = [np.load(path) for path in pairs.glob("*.npy")]
    assert_sums(json.loads(Path("cmvn.json").read_text()), features, 1e-12)


@pytest.mark.parametrize(("option", "bins"), [(["--from-audio"], 80), (["--bins", 23], 23)])
def test_audio_agrees_with_kaldi(pairs, packed, option, bins):
    features = [kaldi(*soundfile.read(path), bins) for path in pairs.glob("*.wav")]
    assert_sums(cmvn(packed, *option), features, 1e-4)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("time_axis", [0, 1])
@pytest.mark.parametrize(("frames", "dtype"), [(30, ">f8"), (2500, "f2")])
def test_any_way_of_storing_features(order, time_axis, frames, dtype):
    random = np.random.default_rng(0)
    features = [random.uniform(1, 2, (frames + n, 512)).astype(dtype) for n in range(2)]
    a, b = (npy(np.asarray(one.T if time_axis else one, order=order)) for one in features)
    write_files("in", {"a.npy": a, "b.npy": b})
    assert_sums(cmvn("in"), features, 1e-12)


def test_gzipped_fields_are_read():
    features = np.ones((9, 4), "f4")
    write_files(
        "in", {"a.npy.gz": gzip.compress(npy(features)), "a.wav.gz": gzip.compress(audio())}
    )
    assert_sums(cmvn("in"), [features], 0)
    assert cmvn("in", "--from-audio")["frame_num"] == 8


def test_mixed_rates_need_a_rate_and_channels_are_averaged():
    files = {"a.wav": audio(8000), "b.wav": audio(30000, 44100, channels=2)}
    write_files("in", files)
    assert "--rate" in run("cmvn", "in", "-o", "c.json", "--skip-bad", status=1).stderr
    assert not Path("c.json").exists()
    a, b = (soundfile.read(io.BytesIO(data))[0] for data in files.values())
    features = [kaldi(a, 16000), kaldi(soxr.resample(b.mean(1), 44100, 16000), 16000)]
    assert_sums(cmvn("in", "--rate", 16000), features, 1e-4)


def test_stored_and_computed_features_are_never_mixed():
    write_files("in", {"a.wav": audio(), "a.npy": npy(np.ones((8, 80))), "b.wav": audio()})
    assert "--from-audio" in run("cmvn", "in", status=1).stderr
    assert cmvn("in", "--from-audio")["frame_num"] == 16


def test_segments_and_framing_count_as_in_the_manifest():
    write_files(".", {"a.wav": audio(9000)})
    row = {"key": "s", "fields": {"wav": {"path": "a.wav", "span": [1000, 5000]}}}
    Path("m.jsonl").write_text(json.dumps(row))
    assert_sums(cmvn("m.jsonl"), [kaldi(soundfile.read("a.wav")[0][1000:5000], 16000)], 1e-4)
    shift = "--frame-shift", 12.5
    assert cmvn("m.jsonl", *shift)["frame_num"] == rows("m.jsonl", *shift)[0]["num_frames"] == 19


def test_bad_and_empty_input():
    write_files("in", {"a.npy": npy(np.full((5, 4), np.nan)), "b.npy": npy(np.ones((6, 4)))})
    assert "key a, field npy: NaN" in run("cmvn", "in", status=1).stderr
    assert cmvn("in", "--skip-bad")["mean_stat"] == [6] * 4
    assert "no audio" in run("cmvn", "in", "--from-audio", status=1).stderr
    assert "no frames" in run("cmvn", write_files("tiny", {"a.wav": audio(99)}), status=1).stderr


def test_the_sums_do_not_depend_on_the_cores(monkeypatch):
    monkeypatch.setattr("shardtool.engine.workers.POOL_SECONDS", 0)
    monkeypatch.setattr("shardtool.engine.run._SHORT_TASK", 1e-4)
    write_files("in", clips(40))
    assert len({run("cmvn", "in", "-j", jobs).stdout for jobs in (1, 2, 3)}) == 1


@pytest.mark.parametrize("command", [["cmvn", "--rate", 8000], ["stft", "check", "--hop", 512]])
def test_a_long_recording_is_never_whole_in_memory(command):
    size = 20 * 60 * 16000
    soundfile.write("long.wav", np.full(size, 1000, np.int16), 16000)
    tracemalloc.start()
    try:
        run(*command, ".", "-j", 1)
        assert tracemalloc.get_traced_memory()[1] < 4 * size
    finally:
        tracemalloc.stop()
