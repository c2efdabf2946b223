"""Mels in a set, and in the loader's batches."""

import io
import pickle

import numpy as np
import pytest
import soundfile

import shardtool
from shardtool import DataError, Loader, UsageError
from shardtool.dsp.mel import mel
from shardtool.dsp.presets import PRESETS
from shardtool.training import stream
from shardtool.training.steps import Fbank, Mel, Resample
from tests.helpers import audio, clips, json_lines, members, npy, rows, run, snapshot, write_files

HIFIGAN = "--mel", "hifigan", "--rate", 22050


def stored(source):
    return {sample.key: sample.decode()["npy"] for sample in shardtool.open(source)}


@pytest.mark.parametrize("preset", PRESETS)
def test_mels_are_of_the_stored_audio_and_rows_count_them(preset):
    write_files("in", {"a.wav": audio(30_000, 44100, channels=2), "b.wav": audio(9), **clips(2)})
    run("pack", "in", "--mel", preset, "--rate", PRESETS[preset].mel_rate, "--mono")
    found, frames = members("shards"), []
    for row in rows("shards"):
        wave, rate = soundfile.read(io.BytesIO(found[f"{row['key']}.wav"]))
        array = np.load(io.BytesIO(found[f"{row['key']}.npy"]))
        np.testing.assert_allclose(array, mel(wave, rate, preset), atol=1e-4)
        assert row["num_frames"] == len(array)
        frames.append(len(array))
    (batch,) = json_lines(run("batches", "shards", "--batch-size", 9).stdout)
    assert batch["frames"] == sum(frames) > 0
    run("verify", "shards")


def test_the_rate_is_never_mismatched():
    write_files("in", clips(2))
    for more in [], ["--rate", 16000], ["--skip-bad"]:
        said = run("pack", "in", "--mel", "hifigan", *more, status=2).stderr
        assert "--rate 22050" in said and "--mel-rate 16000" in said
    run("pack", "in", "--mel", "hifigan", "--mel-rate", 16000)
    assert [row["num_frames"] for row in rows("shards")] == [800 // 256, 1059 // 256]
    write_files("in", {"z.wav": audio(rate=8000)})
    assert "not at 8000" in run("pack", "in", "--mel", "whisper", "-o", "b", status=2).stderr


@pytest.mark.parametrize("more", [["--fbank"], ["--layout", "nemo"], ["--fmax", 9000]])
def test_what_does_not_go_with_mels_is_refused(more):
    run("pack", write_files("in", clips(1)), "--mel", "whisper", *more, status=2)


def test_padding_gives_one_length_and_never_cuts():
    write_files("in", clips(2) | {"long.wav": audio(16001)})
    options = "--mel", "whisper", "--pad-to", 1
    assert "long" in run("pack", "in", *options, "-o", "none", status=1).stderr
    run("pack", "in", *options, "--skip-bad")
    assert [row["num_frames"] for row in rows("shards")] == [100, 100]
    with pytest.raises(DataError, match="duration<=1"):
        Loader("in", [Mel("whisper", pad_to=1)], max_frames=100)
    loader = Loader("in", [Mel("whisper", pad_to=1)], max_frames=100, where="duration<=1")
    batches = {batch.keys[0]: batch.inputs[0] for batch in loader}
    np.testing.assert_equal(batches, stored("shards"))


def test_stored_arrays_are_replaced_only_by_their_like():
    write_files("in", {"a.wav": audio(16000), "a.npy": npy(np.ones((98, 40), "f"))})
    assert "--stored-npy" in run("pack", "in", *HIFIGAN, status=2).stderr
    run("pack", "in", *HIFIGAN, "--stored-npy", "drop")
    said = run("pack", "shards", *HIFIGAN, "--mel-bins", 20, "-o", "again").stderr
    assert "replaced" in said and stored("again")["a"].shape == (86, 20)
    run("pack", "in", "--mel", "whisper", "--stored-npy", "old.npy", "-o", "both")
    assert {"a.npy", "a.old.npy"} < members("both").keys()
    assert rows("both")[0]["num_frames"] == 100


@pytest.mark.parametrize("layout", ["webdataset", "parquet"])
def test_mels_can_be_stored_without_their_audio(layout):
    if layout == "parquet":
        pytest.importorskip("pyarrow")
    run("pack", write_files("in", clips(3)), *HIFIGAN)
    run("pack", "in", *HIFIGAN, "--fields", "npy,txt", "--layout", layout, "-o", "bare")
    np.testing.assert_equal(stored("bare"), stored("shards"))
    for bare, full in zip(rows("bare"), rows("shards"), strict=True):
        assert bare["num_frames"] == full["num_frames"] and not bare.get("sample_rate")


def test_an_append_makes_the_same_mels_or_none():
    options = "--mel", "hifigan", "--mel-rate", 16000, "--hop", 200, "--fields", "npy,txt"
    run("pack", write_files("old", clips(2)), *options)
    write_files("new", {"n.wav": audio(4000, 8000), "n.txt": "new"})
    before = snapshot("shards")
    for other in (
        ["--mel", "vocos"],
        ["--fbank"],
        ["--hop", 256],
        ["--fmax", 7000],
        ["--pad-to", 9],
    ):
        assert "the set was made" in run("pack", "new", "--append", *other, status=2).stderr
    assert snapshot("shards") == before
    run("pack", "new", "--append", "--fmin", 0, "--n-fft", 1024)
    run("pack", "new", *options, "--rate", 16000, "-o", "alone")
    np.testing.assert_equal(stored("shards")["n"], stored("alone")["n"])

    run("pack", "old", "--fbank", "-o", "banks")  # They have as many bins as Whisper's.
    said = run("pack", "new", "--append", "--mel", "whisper", "-o", "banks", status=2).stderr
    assert "without --mel" in said


def test_a_set_is_the_same_only_with_the_same_settings():
    run("pack", write_files("in", clips(2)), *HIFIGAN)
    assert "there already" in run("pack", "in", *HIFIGAN).stderr
    assert "--overwrite" in run("pack", "in", *HIFIGAN, "--fmax", 7000, status=1).stderr


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("kind", ["pairs", "packed"])
def test_the_loader_plans_by_the_frames_that_mels_have(request, kind, preset):
    steps = pickle.loads(pickle.dumps([Resample(PRESETS[preset].mel_rate), Mel(preset, hop=128)]))
    source = request.getfixturevalue(kind)
    (whole,) = Loader(source, steps, batch_size=12)
    budget = 12 * int(whole.input_lengths.max())
    assert whole.inputs.shape == (12, budget // 12, PRESETS[preset].bins)
    assert [len(Loader(source, steps, max_frames=n)) for n in (budget, budget - 1)] == [1, 2]


def test_the_step_needs_a_waveform_at_its_rate(pairs):
    with pytest.raises(UsageError, match=r"Resample\(24000\)"):
        Loader(pairs, [Mel("vocos")], batch_size=1, skip_bad=True)
    with pytest.raises(UsageError, match=r"Resample\(24000\)"):
        next(stream.examples(pairs, [Mel("vocos")]))
    with pytest.raises(UsageError, match="needs a waveform"):
        Loader(pairs, [Fbank(), Mel("whisper")], batch_size=1)
