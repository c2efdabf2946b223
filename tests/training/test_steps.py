import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from shardtool import Cmvn, DataError, Loader, Sample, UsageError
from shardtool.training.example import Example
from shardtool.training.steps import (
    Fbank,
    Keep,
    Normalize,
    Resample,
    SpecAugment,
    Splice,
    Stack,
    StoredLabels,
    Tokenize,
    _resize,
)
from tests.helpers import audio, clips, npy, write_files

RATES = st.sampled_from([8000, 11025, 16000, 22050, 32000, 44100, 48000])


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def stepped(step, inputs, rate=None, seed=0):
    """The step's output, which must have the shape that it outlined."""
    example = Example(Sample(key="a", fields={}), inputs, rate, None, seed=seed)
    planned = step.outline(example.outline())
    assert step(example).outline() == planned
    assert example.inputs.dtype == np.float32
    return example.inputs


def everything(source, steps, **options):
    (batch,) = Loader(source, steps, batch_size=99, order="name", **options)
    return batch


@given(st.integers(1, 3000), RATES, RATES)
def test_resampling_has_the_planned_length(length, rate, target):
    ours, theirs = stepped(Resample(target), noise(length), rate), noise(length)
    theirs = theirs if rate == target else soxr.resample(theirs, rate, target)
    assert abs(len(ours) - length * target / rate) <= 0.5
    assert np.array_equal(ours[: len(theirs)], theirs[: len(ours)])


@given(st.integers(1, 20), st.integers(1, 5), st.integers(1, 5))
def test_stacking_joins_whole_frames_and_zeros_past_the_end(length, size, skip):
    frames = noise(length, 2).tolist()
    padded = frames + [[0, 0]] * size
    rows = [np.ravel(padded[start : start + size]) for start in range(0, length, skip)]
    assert np.array_equal(stepped(Stack(size, skip), noise(length, 2)), rows)


def test_splicing_is_centred_and_repeats_the_ends():
    frames = np.float32([[1, 10], [2, 20], [3, 30]])
    spliced = [[1, 10, 1, 10, 2, 20], [1, 10, 2, 20, 3, 30], [2, 20, 3, 30, 3, 30]]
    assert stepped(Splice(3), frames).tolist() == spliced
    assert np.array_equal(stepped(Splice(1), frames), frames)
    with pytest.raises(UsageError, match="odd"):
        Splice(4)


def test_filter_banks_are_those_that_kaldi_stored(pairs):
    computed, stored = everything(pairs, [Fbank(40)]), everything(pairs, [], inputs="features")
    assert np.array_equal(computed.input_lengths, stored.input_lengths)
    assert np.allclose(computed.inputs, stored.inputs, atol=5e-3)


def test_normalizing_leaves_the_padding_zero(pairs):
    Path("cmvn.json").write_text(Cmvn.of(map(np.load, pairs.glob("*.npy"))).to_json())
    batch = everything(pairs, [Normalize("cmvn.json")], inputs="features")
    real = np.arange(batch.inputs.shape[1]) < batch.input_lengths[:, None]
    assert not batch.inputs[~real].any()
    assert np.allclose(batch.inputs[real].mean(axis=0), 0, atol=1e-3)
    assert np.allclose(batch.inputs[real].std(axis=0), 1, atol=1e-3)
    with pytest.raises(UsageError, match="80 bins and the statistics 40"):
        everything(pairs, [Fbank(), Normalize("cmvn.json")])


def test_stretching_is_pillows_bicubic_away_from_the_ends():
    image = pytest.importorskip("PIL.Image")
    theirs = image.fromarray(noise(40, 6)).resize((6, 45), image.Resampling.BICUBIC)
    assert np.allclose(_resize(noise(40, 6), 45)[2:-2], np.array(theirs)[2:-2], atol=1e-5)


def test_warping_moves_time_by_at_most_its_limit():
    ramp = np.arange(60, dtype=np.float32)[:, None]
    step = SpecAugment(frequency_masks=0, time_masks=0)
    moves = [abs(stepped(step, ramp, seed=seed) - ramp).max() for seed in range(40)]
    assert 3 < max(moves) < 5.5


@given(st.integers(1, 90), st.integers(1, 50), st.integers(0, 99))
def test_masks_are_bands_of_the_mean_on_features_of_any_size(length, width, seed):
    before = noise(length, width)
    after = stepped(SpecAugment(warp=0, frequency_masks=1, time_masks=1), before, seed=seed)
    assert np.array_equal(before, noise(length, width))
    masked = after != before
    rows, columns = masked.all(axis=1), masked.all(axis=0)
    assert np.array_equal(masked, rows[:, None] | columns)
    assert (after[masked] == before.mean()).all()
    assert rows.sum() < min(40, length)
    assert columns.sum() < min(30, width)
    assert np.isfinite(stepped(SpecAugment(), before, seed=seed)).all()


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ({}, "abc"),
        ({"min_frames": 10}, "bc"),
        ({"max_frames": 10}, "ab"),
        ({"min_tokens": 1}, "ab"),
        ({"max_tokens": 2}, "bc"),
        ({"min_ratio": 0.2, "max_ratio": 1}, "b"),
        ({"test": lambda outline: outline.sample.key != "b"}, "ac"),
    ],
)
def test_keeping_counts_frames_where_it_stands(limits, kept):
    for key, frames, text in ("a", 10, "abcdefg"), ("b", 20, "ab"), ("c", 40, ""):
        write_files("in", {f"{key}.wav": audio(240 + 160 * frames), f"{key}.txt": text})
    steps = [Tokenize(str.encode), Fbank(), Stack(2), Keep(**limits)]
    assert everything("in", steps, max_dropped=1).keys == list(kept)


@pytest.mark.parametrize(
    "steps", [[Keep(max_tokens=9)], [SpecAugment()], [Stack(2)], [Fbank(), Resample()]]
)
def test_steps_in_a_wrong_order_are_refused_when_planning(pairs, steps):
    with pytest.raises(UsageError):
        Loader(pairs, steps, batch_size=1)


def test_stored_labels_are_integers_or_a_string():
    files = clips(2)
    for number, (ids, phones) in enumerate([([3, 0, 7], "sh iy"), ([5], "iy")]):
        files[f"u00{number}.ids.npy"] = npy(np.array(ids))
        files[f"u00{number}.phones.npy"] = npy(np.array(phones))
        files[f"u00{number}.json"] = json.dumps({"tokens": ids, "odd": [0.5], "minus": [-1]})
    write_files("in", files)
    for name in "ids.npy", "tokens":
        assert everything("in", [StoredLabels(name)]).labels.tolist() == [[3, 0, 7], [5, -1, -1]]
    batch = everything("in", [StoredLabels("phones.npy")])
    assert (batch.texts, batch.labels) == (["sh iy", "iy"], None)
    batch = everything("in", [StoredLabels("phones.npy"), Tokenize({"iy": 1, "sh": 2})])
    assert batch.labels.tolist() == [[2, 1], [1, -1]]
    for name in "odd", "minus", "absent":
        with pytest.raises(DataError, match=f"key u000.*{name}"):
            everything("in", [StoredLabels(name)])


def test_real_recordings_of_any_format_load(public):
    for number, path in enumerate(sorted((public / "audio").rglob("*"))):
        if path.suffix in (".flac", ".mp3", ".opus") and path.stat().st_size < 200_000:
            write_files("in", {f"{number}-{path.suffix[1:]}{path.suffix}": path.read_bytes()})
    loader = Loader("in", [Resample()], max_seconds=30, skip_bad=True)
    assert loader.num_samples > 2
    for batch in loader:
        for key, length in zip(batch.keys, batch.input_lengths, strict=True):
            if key.endswith("flac"):
                assert abs(length - soundfile.info(f"in/{key}.flac").duration * 16000) <= 0.5
