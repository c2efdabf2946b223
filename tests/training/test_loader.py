import gc
import gzip
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import shardtool
from shardtool import DataError, Loader, UsageError
from shardtool.training import stream
from shardtool.training.steps import Fbank, Keep, Resample, SpecAugment, Stack, Tokenize
from tests.helpers import audio, clips, json_lines, npy, run, tar, write_files
from tests.training.batches import same

AUGMENTING = [Tokenize(str.encode), Fbank(8), SpecAugment(warp=2, frequency_limit=3)]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("small"), clips(14, samples=1300))


@pytest.fixture(params=["loose", "plain", "gzip", "foreign", "foreign gzip"])
def stored(request, small):
    if request.param.startswith("foreign"):
        data = tar(clips(14, samples=1300))
        name = "a.tar.gz" if "gzip" in request.param else "a.tar"
        Path(name).write_bytes(gzip.compress(data) if "gzip" in request.param else data)
        return name
    if request.param == "loose":
        return small
    run("pack", small, "-o", "set", "--max-count", 2, *["--gzip"] * (request.param == "gzip"))
    return "set"


def test_waveforms_are_soundfiles_however_they_are_stored(stored, small):
    opened = len(os.listdir("/dev/fd"))
    keys = []
    for batch in Loader(stored, [Tokenize(str.encode)], batch_size=4):
        assert len(os.listdir("/dev/fd")) <= opened + 1
        assert batch.inputs.shape[1] == batch.input_lengths[0]
        assert (batch.inputs.dtype, batch.labels.dtype) == (np.float32, np.int32)
        for row, key in enumerate(batch.keys):
            wave, length = soundfile.read(small / f"{key}.wav")[0], batch.input_lengths[row]
            assert np.array_equal(batch.inputs[row, :length], wave)
            assert not batch.inputs[row, length:].any()
            text = (small / f"{key}.txt").read_bytes()
            assert (batch.texts[row], batch.label_lengths[row]) == (text.decode(), len(text))
            assert batch.labels[row].tolist() == [
                *text,
                *[-1] * (batch.labels.shape[1] - len(text)),
            ]
        keys += batch.keys
    assert sorted(keys) == [f"u{number:03d}" for number in range(14)]


@pytest.mark.parametrize("order", ["bucketed", "sorted", "shuffled", "name"])
def test_it_follows_the_commands_plan(packed, order):
    options = "--max-frames", 1100, "--ranks", 2, "--epochs", 2, "--order", order
    lines = json_lines(run("batches", packed, *options, *["--seed", 5] * (order != "name")).stdout)
    for rank in range(2):
        loader = Loader(packed, max_frames=1100, rank=rank, ranks=2, epochs=2, seed=5, order=order)
        assert [b.keys for b in loader] == [line["keys"] for line in lines if line["rank"] == rank]


@settings(max_examples=20)
@given(
    order=st.sampled_from(["bucketed", "sorted", "shuffled", "name"]),
    ranks=st.integers(1, 3),
    seed=st.integers(0, 99),
    stop=st.integers(0, 99),
)
def test_resuming_gives_exactly_what_was_to_come(small, order, ranks, seed, stop):
    def loader(rank, **state):
        options = {"max_frames": 25, "order": order, "seed": seed, "epochs": 2, "ranks": ranks}
        return Loader(small, AUGMENTING, rank=rank, **options, **state)

    whole = list(loader(ranks - 1))
    stop %= len(whole)
    resumed = loader(ranks - 1, state=json.loads(json.dumps(loader(0)[stop].state)))
    assert len(resumed) == len(whole) - stop - 1
    assert same(resumed, whole[stop + 1 :])
    assert same((resumed[number] for number in range(len(resumed))), whole[stop + 1 :])


def test_without_epochs_each_loop_is_the_next_epoch(small):
    fixed = Loader(small, AUGMENTING, batch_size=5, epochs=2)
    whole = list(fixed)
    assert same(fixed, whole)
    assert same(pickle.loads(pickle.dumps(fixed)), whole)
    assert [(b.epoch, b.ends_epoch) for b in whole] == [(e, s == 2) for e, s in np.ndindex(2, 3)]
    assert same([fixed[-1]], whole[-1:])
    with pytest.raises(IndexError):
        fixed[6]

    loader = Loader(small, AUGMENTING, batch_size=5)
    assert same([next(iter(loader))], whole[:1])
    assert len(loader) == 2
    assert same(loader, whole[1:3])
    assert same(loader, whole[3:])


def test_augmentation_differs_by_epoch_and_seed(small):
    def first(seed):
        return [b.inputs for b in Loader(small, AUGMENTING, batch_size=99, epochs=2, seed=seed)]

    assert len({inputs.tobytes() for inputs in first(0) + first(1)}) == 4


def test_a_state_of_another_plan_is_refused_within_an_epoch(small):
    within, _, between = (batch.state for batch in Loader(small, batch_size=5))
    for change in {"seed": 1}, {"exclude": ["u003"]}, {"ranks": 2, "rank": 0}:
        with pytest.raises(UsageError, match="other samples"):
            Loader(small, batch_size=5, state=within, **change)
        assert next(iter(Loader(small, batch_size=5, state=between, **change))).epoch == 1
    for state in {"epoch": 0}, within | {"step": 3}, within | {"epoch": -1}:
        with pytest.raises(UsageError, match="state"):
            Loader(small, batch_size=5, state=state)


def test_the_budget_counts_lengths_after_the_steps():
    rates = [8000, 22050, 44100, 48000, 16000]
    write_files("in", {f"u{n}.wav": audio(2001 + 211 * n, rates[n % 5]) for n in range(30)})
    sizes = [b.inputs.size for b in Loader("in", [Resample()], max_seconds=2)]
    assert 24000 < max(sizes) <= 32000
    steps = [Resample(), Fbank(8), Stack(3, 2)]
    shapes = [b.inputs.shape for b in Loader("in", steps, max_frames=60)]
    assert 50 < max(count * frames for count, frames, _ in shapes) <= 60
    assert sum(shape[0] for shape in shapes) == 30
    for steps in [], [Fbank()]:
        with pytest.raises(DataError, match=r"key u1: .*22050 Hz.*8000 Hz.*Resample"):
            Loader("in", steps, batch_size=2)


def test_a_step_that_lengthens_must_say_so(small):
    def double(example):
        example.inputs = np.tile(example.inputs, 2)
        return example

    with pytest.raises(UsageError, match=r"key u\d+: .*longer than planned"):
        list(Loader(small, [double], max_seconds=1))

    def outline(outline):
        outline.length *= 2
        return outline

    double.outline = outline
    assert 8000 < max(b.inputs.size for b in Loader(small, [double], max_seconds=1)) <= 16000


def test_a_step_may_crop_to_less_than_a_frame(small):
    def crop(example):
        example.inputs = example.inputs[:99]
        return example

    (batch,) = Loader(small, [crop, *AUGMENTING, Stack(2)], batch_size=99)
    assert batch.inputs.shape == (14, 0, 16)


def test_a_step_on_the_text_is_its_own_outline(small):
    def rename(example):
        example.text = "a" * int(example.sample.key[1:])
        return example

    rename.outline = rename
    (batch,) = Loader(
        small, [rename, Tokenize({"a": 1}), Keep(max_tokens=2)], batch_size=99, max_dropped=1
    )
    assert sorted(batch.label_lengths) == [0, 1, 2]


def test_a_failing_step_names_the_sample(small):
    with pytest.raises(ZeroDivisionError, match="'u000'"):
        list(Loader(small, [lambda example: 1 / 0], batch_size=1, order="name"))
    with pytest.raises(UsageError, match="did not return"):
        list(Loader(small, [lambda example: None], batch_size=1))
    with pytest.raises(UsageError, match="no step"):
        Loader(small, [Fbank], batch_size=1)
    with pytest.raises(UsageError, match=r"key u\d+: .*integers"):
        list(Loader(small, [Tokenize(str.split)], batch_size=1))


def test_options_that_would_be_ignored_are_refused(small):
    with pytest.raises(UsageError, match="order"):
        Loader(small, batch_size=1, shuffle=False)
    with pytest.raises(UsageError, match="give rank"):
        Loader(small, batch_size=1, ranks=2)


def test_damage_names_the_sample(packed):
    shutil.copytree(packed, "set")
    loader = Loader("set", batch_size=3, skip_bad=True)
    field = shardtool.open("set")["utt07"].fields["wav"]
    with open(field.path, "r+b") as file:
        file.seek(field.offset + 999)
        file.write(b"damage")
    with pytest.raises(DataError, match=r"key utt07.*hash"):
        list(loader)


def test_a_file_that_changed_or_holds_nan_names_the_sample():
    write_files("in", clips(2))
    loader = Loader("in", batch_size=2)
    write_files("in", {"u001.wav": audio(5000)})
    with pytest.raises(DataError, match=r"key u001.*changed"):
        list(loader)
    soundfile.write("in/u001.wav", np.full(800, np.nan), 16000, "FLOAT")
    with pytest.raises(DataError, match=r"key u001.*NaN"):
        list(Loader("in", batch_size=2))


def test_what_planning_can_see_fails_early_or_is_skipped():
    write_files("in", clips(3) | {"mute.wav": audio(), "tiny.wav": audio(99), "tiny.txt": "a"})
    for step, key in (Tokenize(str.encode), "mute"), (Fbank(), "tiny"):
        with pytest.raises(DataError, match=f"key {key}"):
            Loader("in", [step], batch_size=2)
    loader = Loader("in", AUGMENTING, batch_size=2, skip_bad=True)
    assert [problem.key for problem in loader.problems] == ["mute", "tiny"]
    loader = Loader("in", [Fbank(), Keep(min_frames=1)], max_frames=6)
    assert loader.num_samples == 4
    assert [note.split()[-1] for note in loader.notes] == ["tiny", "mute"]


def test_channels_are_averaged_and_segments_cut():
    data = audio(4000, channels=2, format="FLAC")
    write_files("in", {"a.flac": data})
    row = {"key": "a", "fields": {"flac": {"path": "in/a.flac", "span": [100, 900]}}}
    Path("rows.jsonl").write_text(json.dumps(row))
    wave = soundfile.read(io.BytesIO(data))[0].mean(axis=1)
    assert np.array_equal(Loader("in", batch_size=1, epochs=1)[0].inputs[0], wave)
    assert np.array_equal(Loader("rows.jsonl", batch_size=1, epochs=1)[0].inputs[0], wave[100:900])


def test_stored_features_come_with_time_first(pairs):
    (batch,) = Loader(pairs, inputs="features", batch_size=99)
    for key, inputs, length in zip(batch.keys, batch.inputs, batch.input_lengths, strict=True):
        assert np.array_equal(inputs[:length], np.load(pairs / f"{key}.npy"))
    mels = [np.random.default_rng(n).random((6, 10 + n)) for n in range(3)]
    write_files("in", {f"u{n}.npy": npy(mel) for n, mel in enumerate(mels)})
    (batch,) = Loader("in", max_frames=36)
    assert np.array_equal(batch.inputs[0], mels[2].T.astype(np.float32))
    with pytest.raises(DataError, match="no audio"):
        Loader("in", inputs="audio", batch_size=1)


def test_a_batch_splits_across_devices(small):
    batch = next(iter(Loader(small, AUGMENTING, batch_size=5, order="name")))
    parts = batch.split(3)
    assert [part.keys for part in parts] == [["u000", "u001"], ["u002", "u003"], ["u004"]]
    for name in "inputs", "input_lengths", "labels", "label_lengths", "texts":
        assert np.array_equal(
            np.concatenate([getattr(p, name) for p in parts]), getattr(batch, name)
        )
    assert [len(part.inputs) for part in batch.split(7)] == [1] * 5 + [0] * 2


def test_a_pipe_is_planned_or_streamed_and_torch_stays_out():
    code = """if True:
        import sys, shardtool
        from shardtool.training import steps, stream
        batches = eval(sys.argv[1])
        print(sum(int(batch.input_lengths.sum()) for batch in batches), "torch" in sys.modules)
    """
    files = clips(5, samples=9000)
    total = sum(soundfile.info(io.BytesIO(files[name])).frames for name in files if "wav" in name)
    for batches, count in [
        ("shardtool.Loader('-', batch_size=2, epochs=2)", 2 * total),
        ("stream.batches(stream.shuffled(stream.examples('-')), batch_size=2)", total),
    ]:
        output = subprocess.check_output([sys.executable, "-c", code, batches], input=tar(files))
        assert output.decode().split() == [str(count), "False"]


def test_a_stream_gives_the_loaders_examples_within_the_budget(small):
    examples = stream.by_length(stream.shuffled(stream.examples(small, AUGMENTING, epoch=1), 4), 7)
    batches = list(stream.batches(examples, max_frames=25))
    assert all(np.prod(batch.inputs.shape[:2]) <= 25 for batch in batches)
    assert [batch.ends_epoch for batch in batches] == [False] * (len(batches) - 1) + [True]

    def by_key(batches):
        rows = (zip(b.keys, b.inputs, b.input_lengths, strict=True) for b in batches if b.epoch)
        return sorted((key, x[:length].tobytes()) for row in rows for key, x, length in row)

    assert by_key(batches) == by_key(Loader(small, AUGMENTING, batch_size=3, epochs=2))


def test_the_buffers_of_a_stream(small):
    mixed = list(stream.shuffled(range(500), 20, seed=1))
    assert mixed != sorted(mixed) == list(range(500))
    assert all(item < place + 20 for place, item in enumerate(mixed))
    assert mixed == list(stream.shuffled(range(500), 20, seed=1))
    lengths = [len(example.inputs) for example in stream.examples(small)]
    runs = [len(example.inputs) for example in stream.by_length(stream.examples(small), 9)]
    assert runs == sorted(lengths[:9]) + sorted(lengths[9:])
    sizes = [batch.inputs.size for batch in stream.batches(stream.examples(small), max_seconds=0.3)]
    assert 3200 < max(sizes) <= 4800


def test_a_loader_outlives_a_change_of_folder(stored, monkeypatch):
    loader = Loader(os.path.relpath(stored), batch_size=99)
    monkeypatch.chdir("/")
    assert len(next(iter(loader)).keys) == 14


def test_memory_is_a_few_arrays_however_long_the_rows():
    write_files("in", {"a.wav": audio()})
    fields = {"wav": {"path": "in/a.wav"}}
    rows = (
        json.dumps({"key": f"{n:0200}", "text": "x" * 200, "fields": fields}) for n in range(3000)
    )
    Path("rows.jsonl").write_text("\n".join(rows))
    Loader("rows.jsonl", batch_size=50, limit=1)
    tracemalloc.start()
    loader = Loader("rows.jsonl", batch_size=50)
    gc.collect()  # Empties the lists of spare objects.
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 120 * loader.num_samples
