"""Each job of docs/recipes.md, run as it is printed and checked with other libraries."""

import io
import json
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import shardtool
from shardtool.folding import fold
from tests.helpers import audio, members, run, snapshot, tar, write_files
from tests.manual import command_lines, fenced, page, shell

RECIPES = page("recipes").split("\n## ")[1:]


def recipe(title):
    [found] = [text for text in RECIPES if text.startswith(title)]
    return found


def follow(title, status=0):
    [line] = command_lines(recipe(title))
    return shell(line, status)


def decoded(data, dtype="float32"):
    return soundfile.read(io.BytesIO(data), dtype=dtype)


def keys(*shards):
    return list(dict.fromkeys(name.split(".")[0] for name in members(*shards)))


def split(folder, name):
    return keys(*sorted(Path(folder).glob(f"{name}-*.tar")))


def ljspeech(folder, chapter, count):
    """Gives each key's audio and normalised text."""
    clips = {
        f"LJ{chapter:03d}-{n:04d}": (audio(900 + 7 * n, 22050, seed=n), f'"Page" {chapter}, {n}.')
        for n in range(count)
    }
    table = "".join(f"{key}|raw|{text}\n" for key, (_, text) in clips.items())
    write_files(folder, {f"wavs/{key}.wav": wav for key, (wav, _) in clips.items()})
    write_files(folder, {"metadata.csv": table})
    return clips


def speech(seconds=lambda number: 0.1 + number / 100, count=24, rate=8000):
    """The files of three speakers who take turns."""
    files = {}
    for number in range(count):
        key = f"spk{number % 3}/utt{number // 3}"
        files[f"{key}.json"] = f'{{"speaker":"{key[:4]}"}}'.encode()
        files[f"{key}.txt"] = f"sentence {number}".encode()
        files[f"{key}.wav"] = audio(round(seconds(number) * rate), rate, seed=number)
    return files


def pack_shards(files):
    run("pack", write_files("loose", files), "-o", "shards", "--max-count", 10)
    return files


def assert_converted(clips, stored):
    for key, (wav, text) in clips.items():
        wave, rate = decoded(stored[f"{key}.flac"])
        assert rate == 16000 and stored[f"{key}.flac"].startswith(b"fLaC")
        np.testing.assert_allclose(wave, soxr.resample(*decoded(wav), 16000), atol=1e-4)
        assert stored[f"{key}.txt"].decode() == text


def test_every_recipe_is_tested_here():
    source = Path(__file__).read_text()
    titles = set(re.findall(r'(?:follow|recipe)\("([^"]+)"', source))
    assert {recipe(title) for title in titles} == set(RECIPES)


def test_ljspeech():
    clips = ljspeech("LJSpeech-1.1", 1, 200)
    follow("LJSpeech")
    train, dev = split("lj", "train"), split("lj", "dev")
    assert sorted(train + dev) == list(clips) and 1 <= len(dev) <= 10 and train != sorted(train)
    assert_converted(clips, members("lj"))


def test_kaldi_segments():
    recordings = {f"rec{n}": audio(48000, format="FLAC", seed=n) for n in range(2)}
    segments = {
        "ann-1": ("rec0", 0, 1.25),
        "ann-2": ("rec1", 0.5, 0.75),
        "bob-1": ("rec0", 1.5, 3),
    }
    write_files("audio", {f"{name}.flac": data for name, data in recordings.items()})
    tables = {
        "wav.scp": [f"{name} audio/{name}.flac" for name in recordings],
        "segments": [f"{key} {name} {start} {end}" for key, (name, start, end) in segments.items()],
        "text": [f"{key} words of {key}" for key in segments],
        "utt2spk": [f"{key} {key[:3]}" for key in segments],
    }
    write_files("data/train", {name: "\n".join(lines) + "\n" for name, lines in tables.items()})
    follow("A Kaldi folder")
    stored = members("shards")
    assert keys("shards") == list(segments)
    for key, (name, start, end) in segments.items():
        expected = decoded(recordings[name])[0][round(start * 16000) : round(end * 16000)]
        np.testing.assert_array_equal(decoded(stored[f"{key}.flac"])[0], expected)
        assert stored[f"{key}.txt"] == f"words of {key}".encode()
        assert json.loads(stored[f"{key}.json"]) == {"speaker": key[:3]}


def test_statistics_of_foreign_shards():
    files = list(speech(lambda number: 0.2 + number % 3 * 0.3).items())
    parts = {f"part-{n:03d}.tar": tar(files[n * 24 : n * 24 + 24]) for n in range(3)}
    write_files("downloaded", parts)
    seconds = Counter()
    for name, data in files[2::3]:
        seconds[name[:4]] += soundfile.info(io.BytesIO(data)).duration
    shown = follow("Statistics").stdout
    assert re.match(rf"24 samples, {seconds.total():.1f} s, .* 3 shards", shown)
    for speaker, total in seconds.items():
        assert re.search(rf"{speaker} .* 8 +{total:.1f} s", shown)
    assert snapshot("downloaded") == parts


def test_listening():
    files = pack_shards(speech())
    follow("Listening")
    assert Path("played").read_bytes() == files["spk1/utt7.wav"]


def test_four_balanced_shards():
    lengths = [*np.random.default_rng(0).uniform(1, 10, 78), 8, 8.001]
    files = pack_shards(speech(lengths.__getitem__, count=80, rate=1000))
    follow("Dropping long clips")

    def durations(found):
        wavs = {name: data for name, data in found.items() if name.endswith(".wav")}
        return {name: soundfile.info(io.BytesIO(data)).duration for name, data in wavs.items()}

    shards = [durations(members(path)) for path in Path("short").glob("*.tar")]
    expected = [name for name, seconds in durations(files).items() if seconds <= 8]
    assert len(shards) == 4 and sorted(n for shard in shards for n in shard) == sorted(expected)
    totals = [sum(shard.values()) for shard in shards]
    assert np.ptp([len(shard) for shard in shards]) <= 1 and max(totals) < 1.02 * min(totals)
    assert members("short").items() <= files.items()


def test_correcting_transcripts():
    files = pack_shards(speech())
    [fixes] = fenced(recipe("Correcting"), "text")
    write_files(".", {"fixes.txt": fixes})
    follow("Correcting")
    lines = (line.split(" ", 1) for line in fixes.splitlines())
    corrected = {f"{key}.txt": text.encode() for key, text in lines}
    assert len(corrected) == 3 and members("fixed") == files | corrected
    assert members("shards") == files


def test_appending():
    old, new = ljspeech("LJSpeech-1.1", 1, 20), ljspeech("more", 2, 20)
    follow("LJSpeech")
    before = {path: path.read_bytes() for path in Path("lj").glob("*.tar")}
    follow("Appending")
    assert all(path.read_bytes() == data for path, data in before.items())
    assert sorted(split("lj", "train") + split("lj", "dev")) == [*old, *new]
    assert_converted(old | new, members("lj"))
    assert "already used" in follow("Appending", status=1).stderr


def test_leaks():
    def clip(key, seed, text, speaker):
        meta = json.dumps({"speaker": speaker})
        return {f"{key}.wav": audio(seed=seed), f"{key}.txt": text, f"{key}.json": meta}

    pack_shards(
        clip("train/heard", 0, "one", "a")
        | clip("test/heard_again", 0, "two", "b")
        | clip("train/read", 1, "Good morning!", "c")
        | clip("test/read_again", 2, "good morning", "d")
        | clip("train/spoke", 3, "three", "e")
        | clip("test/spoke_again", 4, "four", "e")
        | clip("train/harmless", 5, "five", "f")
        | clip("train/harmless_again", 5, "five", "f")
    )
    groups = follow("Checking for leaks", status=1).stdout.strip().split("\n\n")
    found = {group.split(":")[0]: set(re.findall(r"\w+/\w+", group)) for group in groups}
    assert len(groups) == 3 and found == {
        kind: {f"train/{name}", f"test/{name}_again"}
        for kind, name in (("audio", "heard"), ("text", "read"), ("speaker", "spoke"))
    }


def test_features_and_cmvn():
    kaldi = pytest.importorskip("kaldi_native_fbank")
    write_files("corpus/train", speech(count=6, rate=22050))
    write_files("corpus/dev", speech(lambda number: 0.3, count=2, rate=22050))
    follow("Features and CMVN")
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    stored, features = members("feats"), {}
    for key in keys("feats"):
        wave, rate = decoded(stored[f"{key}.wav"], "int16")
        theirs = kaldi.OnlineFbank(options)
        theirs.accept_waveform(rate, wave.tolist())
        expected = [theirs.get_frame(n) for n in range(theirs.num_frames_ready)]
        features[key] = np.load(io.BytesIO(stored[f"{key}.npy"]))
        np.testing.assert_allclose(features[key], expected, atol=1e-2)
    train = np.concatenate([features[key] for key in split("feats", "train")], dtype=float)
    sums = json.loads(Path("cmvn.json").read_text())
    assert len(features) == 8 and len(split("feats", "train")) == 6
    assert sums["frame_num"] == len(train)
    np.testing.assert_allclose(sums["mean_stat"], train.sum(0))
    np.testing.assert_allclose(sums["var_stat"], (train**2).sum(0))


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_training_resumes():
    torch = pytest.importorskip("torch")
    write_files("loose/train", speech(lambda number: 30 + number, count=12, rate=1000))
    write_files("loose/dev", speech(count=1, rate=1000) | {"spk0/utt0.txt": "held out"})
    run("pack", "loose", "-o", "lj")
    stored = members("lj")
    waves = {stored[f"{k}.txt"].decode(): decoded(stored[f"{k}.wav"])[0] for k in keys("lj")}
    [code] = fenced(recipe("Feeding"))

    def session(state=None, steps=None):
        """The texts of each batch that was trained on, and the state to go on from."""
        seen = []

        def train(inputs, lengths, texts):
            if len(seen) == steps:
                raise InterruptedError
            assert isinstance(inputs, torch.Tensor) and inputs.numel() <= 200 * 1000
            for row, length, text in zip(inputs, lengths, texts, strict=True):
                np.testing.assert_array_equal(row[:length], waves[text])
            seen.append(texts)

        names = {"shardtool": shardtool, "torch": torch, "train": train, "state": state}
        with suppress(InterruptedError):
            exec(code, names)
        return seen, json.loads(json.dumps(names["state"]))

    whole, _ = session()
    begun, state = session(steps=4)
    assert len(begun) == 4 < len(whole) and begun + session(state)[0] == whole
    texts = [text for batch in whole for text in batch]
    epochs = [sorted(texts[start : start + 12]) for start in range(0, len(texts), 12)]
    assert epochs == [sorted(waves.keys() - {"held out"})] * 3


def chapter(pairs, folder, count):
    """Gives the sentences, which are a second apart."""
    paths = sorted(pairs.glob("*.wav"))[:count]
    waves = [np.r_[np.zeros(16000), soundfile.read(path)[0]] for path in paths]
    Path(folder).mkdir()
    soundfile.write(f"{folder}/01.flac", np.concatenate(waves), 16000)
    return [path.with_suffix(".txt").read_text().strip().capitalize() + "." for path in paths]


def test_podcasts(pairs):
    for module in ("transformers", "silero_vad", "pyloudnorm"):
        meter = pytest.importorskip(module)
    said = chapter(pairs, "podcasts", 2)
    [line] = command_lines(recipe("Podcasts"))
    shell(line.replace("whisper-small", "whisper-tiny"), 0)
    clips = list(shardtool.open("clips"))
    assert [fold(clip.text).split()[0] for clip in clips] == [fold(s).split()[0] for s in said]
    for clip in clips:
        assert meter.Meter(16000).integrated_loudness(clip.waveform()) == pytest.approx(
            -23, abs=0.3
        )


def test_an_audiobook(pairs):
    pytest.importorskip("transformers")
    said = chapter(pairs, "book", 3)
    Path("book/01.txt").write_text(f"{said[0]} Nothing like it was ever spoken here. {said[2]}")
    follow("An audiobook")
    assert [clip.text for clip in shardtool.open("sentences")] == said[::2]


def test_subtitles():
    cues = "1\n00:00:00,500 --> 00:00:01,000\nOne,\n\n2\n00:00:01,200 --> 00:00:02,000\ntwo.\n"
    write_files("talks", {"a.wav": audio(24000, 8000, 2), "a.srt": cues})
    follow("Subtitles")
    stored = members("joined")
    assert stored["a-4000-16000.txt"] == b"One, two."
    assert decoded(stored["a-4000-16000.wav"])[0].shape == (24000,)
