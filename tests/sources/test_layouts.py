import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import shardtool
from shardtool.sets import index
from shardtool.sets.shard import Shard
from shardtool.sources import detect
from shardtool.sources.settings import Settings
from tests.helpers import audio, members, npy, rows, run, tar, write_files
from tests.sources.corpora import WAV, jsonl, pcm, read, refusal, texts, told

FLAC = audio(16000, format="FLAC", seed=1)


@pytest.mark.parametrize(
    ("name", "count", "key", "words"),
    [
        ("assembled-commonvoice", 4, "clips/common_voice_en_22058266", "Fire fox"),
        ("assembled-librispeech", 2, "2412-153948-0000", "IF THE READER WILL EXCUSE ME"),
        ("ljspeech", 8, "LJ001-0007", '"forty-two line Bible" of about fourteen fifty-five'),
        ("ljspeech-coqui-mp3", 8, "wavs/LJ001-0007", 'Bible" of about fourteen fifty-five'),
        ("mfa-sidecar", 7, "13697_11991_000000", "la substitución de una cuñada"),
        ("nemo-an4", 40, "tests/data/asr/train/an4/wav/an46-mmap-b", "stop"),
        ("wenet-kaldi", 2, "test/resources/dataset/aishell-BAC009S0724W0121", "广州市房地产"),
    ],
)
def test_real_corpora_pack_with_their_text_and_lengths(public, name, count, key, words):
    corpora = public / "corpora"
    with open(corpora / "expected.tsv") as file:
        expected = [
            r for r in csv.DictReader(file, delimiter="\t") if r["path"].startswith(name + "/")
        ]
    shardtool.pack(corpora / name, "out", jobs=1)
    packed = read("out")
    assert len(packed) == count and words in packed[key].text
    assert all(sample.text for sample in packed.values())
    lengths = {(corpora / row["path"]).read_bytes(): int(row["frames"]) for row in expected}
    assert {sample.read(): sample.num_samples for sample in packed.values()} == lengths


def test_real_tables_by_name_and_without_their_audio(public):
    corpora = public / "corpora"
    wenet = corpora / "wenet-kaldi"
    assert texts(wenet / "test/resources/dataset/data.list", root=wenet) == texts(wenet, root=wenet)
    assert len(read(corpora / "ljspeech-coqui-mp3/metadata_mp3.csv")) == 8
    assert "clips/common_voice_en_20005954.mp3" in refusal(corpora / "commonvoice-tsv-no-audio")
    assert "--allow-commands" in refusal(corpora / "kaldi-mini-librispeech-no-audio")
    shar = read(public / "tar/lhotse-shar")
    assert [sample.num_frames for sample in shar.values()] == [985, 2238]


def test_common_voice_means_its_splits_else_validated():
    def listing(**sentences):
        lines = (f"p\t{name}.wav\t{text}\n" for name, text in sentences.items())
        return "client_id\tpath\tsentence\n" + "".join(lines)

    files = {f"clips/{name}.wav": WAV for name in "abc"} | {"other.tsv": listing(c="no")}
    write_files("c/cv/en", files | {"validated.tsv": listing(a='"A', b='"B ""b"""')})
    assert list(texts().values()) == ['"A', '"B ""b"""']
    write_files("c/cv/en", {"train.tsv": listing(a="A"), "dev.tsv": listing(b="B")})
    found = [(sample.split, sample.text, sample.meta) for sample in read().values()]
    assert found == [("dev", "B", {"speaker": "p"}), ("train", "A", {"speaker": "p"})]


@pytest.mark.parametrize("title", ["", "My corpus\n", "id|text|normalized\n", "My corpus||\n||\n"])
def test_ljspeech(title):
    listing = title + 'a|"1|"one\r\nb|two, then|\r\nc|three\r\n'
    write_files("c/LJ", {f"wavs/{n}.wav": WAV for n in "abc"} | {"metadata.csv": listing})
    assert texts() == {"a": '"one', "b": "two, then", "c": "three"}


@pytest.mark.parametrize("separator", "|;,\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_ljspeech_saved_by_a_spreadsheet(separator, quoting):
    write_files("c", {"wavs/a.wav": WAV, "wavs/b.wav": WAV})
    with open("c/metadata.csv", "w", newline="") as file:
        listed = [("gone", "0", "zero"), ("a", "1, 2", "one, two"), ("b", '"3";', '"three";')]
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(listed)
    assert texts(skip_bad=True) == {"a": "one, two", "b": '"three";'}
    assert [problem.line for problem in told()[1]] == [1]


def listing(content, name="metadata.csv"):
    write_files("c", {f"wavs/{n}.wav": WAV for n in "ab"} | {name: content})


def said(source="c", **options):
    return [(sample.text, sample.meta) for sample in read(source, **options).values()]


@pytest.mark.parametrize(
    ("form", "speaker", "more"),
    [
        ("{id}.wav|{text}|0", "0", {}),
        ("{id}|12|{text}", "12", {}),
        ("{id}|19-198|{text}", "19-198", {}),
        ("{id}|{text}|10.0", "10", {}),
        ("{id}|anna|{text}", "anna", {}),
        ("{id}|{text}|p225", "p225", {}),
        ("{id}|anna|{text}|1.5|", "anna", {"column_4": "1.5"}),
        ("{id}\tanna\t{text}", "anna", {}),
    ],
)
@pytest.mark.parametrize(
    "words", [("Good morning.", "Call 911, Anna."), ("你好", "再见"), ("1 2 3", "4 5")]
)
def test_a_list_with_speakers(form, speaker, more, words):
    listing("\n".join(form.format(id=id, text=text) for id, text in zip("ab", words, strict=True)))
    assert said() == [(text, {"speaker": speaker} | more) for text in words]


@pytest.mark.parametrize(
    "row",
    [
        "你好|ni3 hao3",
        "Hello there.|h@loU DEr",
        "buenos días|bwenos dias",
        "7|anna",
        "anna|EN|Hello there.|h e l o|0",
    ],
)
def test_a_list_with_two_readings_shows_its_columns(row):
    listing(f"a|{row}\nb|{row}\n")
    cells = row.split("|")
    assert f"2: {cells[0]!r}, 3: {cells[1]!r}" in refusal() and "--text-column" in refusal()
    assert set(texts(text_column="2").values()) == {cells[0]}
    text, meta = said(text_column="3", speaker_column="2")[0]
    assert (text, meta["speaker"]) == (cells[1], cells[0])


@pytest.mark.parametrize(
    "cells",
    [
        ("张三|1234", "张三|5678", "李四|9012"),
        ("yes|anna smith", "yes|bob miller", "no|anna smith"),
        ("yes|Anna Maria Smith", "yes|Bob J. Miller", "no|Carl Lee"),
        ("Good morning.|en", "Guten Tag.|de", "Hi there|en"),
        ("Good morning.|happy", "Hi there|happy", "Yes it is|sad"),
    ],
)
def test_a_speaker_is_not_guessed(cells):
    write_files("c", {"wavs/c.wav": WAV})
    listing("\n".join(f"{id}|{row}" for id, row in zip("abc", cells, strict=True)))
    assert "--text-column" in refusal()
    text, other = cells[0].split("|")
    assert said(text_column="2")[0] == (text, {"column_3": other})


def test_numbers_written_out_in_a_script_without_spaces():
    listing("a|他有3个苹果。|他有三个苹果。\nb|今天是5月1日。|今天是五月一日。")
    assert texts() == {"a": "他有三个苹果。", "b": "今天是五月一日。"}


def test_the_columns_of_ljspeech_can_be_chosen():
    listing("a|Dr. No paid $2.|Doctor No paid two dollars.\n")
    assert said() == [("Doctor No paid two dollars.", {"raw_text": "Dr. No paid $2."})]
    assert texts(text_column="2") == {"a": "Dr. No paid $2."}
    for wrong in ("1", "4", "words"):
        assert "3: 'Doctor No" in refusal(text_column=wrong)


def test_titles_above_a_list_name_its_columns():
    listing("id|text|mood\na|Yes.|calm\nb|No.|calm\n")
    assert said() == [("Yes.", {"mood": "calm"}), ("No.", {"mood": "calm"})]
    assert said(speaker_column="mood")[0] == ("Yes.", {"speaker": "calm"})


def test_a_stray_bar_or_a_usual_word_in_a_list_misleads_nothing():
    listing("a|Copy the audio, file, and text\nb|this|or that\nb|no\n")
    assert texts(skip_bad=True) == {"a": "Copy the audio, file, and text", "b": "no"}


def test_a_list_that_is_named_may_lie_apart_from_its_audio():
    listing(
        f"c/wavs/a.wav|Hi there.|0\n{Path('c/wavs/b.wav').resolve()}|Bye.|1", "l/train_list.txt"
    )
    assert said("c/l/train_list.txt") == [
        ("Hi there.", {"speaker": "0"}),
        ("Bye.", {"speaker": "1"}),
    ]


def test_librispeech():
    files = {"8-9-0.flac": FLAC, "8-9-1.flac": FLAC, "8-9.trans.txt": "8-9-0 A B\n8-9-2 C\n"}
    write_files("c/LibriSpeech/dev-other/8/9", files)
    _, [problem], notes = told()
    assert (problem.line, problem.key) == (2, "8-9-2") and "8-9-1.flac" in notes
    sample = read(skip_bad=True)["8-9-0"]
    assert (sample.text, sample.split, sample.meta["speaker"]) == ("A B", "dev-other", "8")


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_timit(case):
    sphere = audio(format="NIST")
    parts = {"wav": sphere, "txt": "0 1600 She had.\n", "phn": "0 9 h#\n", "wrd": "9 99 she\n"}
    for folder in ("train/dr1/fcjf0", "test/dr2/mabw0"):
        write_files("c", {case(f"{folder}/sa1.{ending}"): data for ending, data in parts.items()})
    assert texts() == {case("mabw0_sa1"): "She had.", case("fcjf0_sa1"): "She had."}
    sample = read()[case("fcjf0_sa1")]
    assert (sample.split, sample.meta["speaker"]) == ("train", case("fcjf0"))
    assert (sample.read(), sample.read("phn"), sample.num_samples) == (sphere, b"0 9 h#\n", 1600)


def test_ctc_trees():
    labels = npy(np.arange(3))
    for split, frames in (("train", 5), ("dev", 8)):
        files = {f"inputs/{split}/u{frames}.npy": npy(np.zeros((frames, 3), np.float32))}
        write_files("c", files | {f"labels/{split}/phone61/u{frames}.npy": labels})
    found = {k: (s.split, s.num_frames, s.read("phone61.npy")) for k, s in read().items()}
    assert found == {"u5": ("train", 5, labels), "u8": ("dev", 8, labels)}


def test_kaldi_folders_are_splits_and_segments_are_slices():
    train = {
        "wav.scp": "r1 audio/r 1.flac\n",
        "segments": "u.1 r1 0.25 0.5\nu2 r1 0.5 -1\nu3 r1 0 1.2\n",
        "text": "u.1 one  two\nu2\n",
        "utt2spk": "u.1 s\nu2 s\nu3 s\n",
        "spk2gender": "s f\n",
    }
    for folder in ("train", "train/split2/1"):
        write_files(f"c/data/{folder}", train)
    write_files(
        "c", {"audio/r 1.flac": FLAC, "audio/d.wav": WAV, "data/dev/wav.scp": "d audio/d.wav"}
    )
    assert texts() == {"d": None, "u_1": "one  two", "u2": "", "u3": None}
    assert "clipped: u3" in told()[2]
    run("pack", "-", "-o", "out", stdin=run("manifest", "c").stdout)
    stored = members("out/train-000000.tar")
    assert (pcm(stored["u_1.flac"]), pcm(stored["u2.flac"])) == (
        pcm(FLAC)[4000:8000],
        pcm(FLAC)[8000:],
    )
    assert stored["u3.flac"] == FLAC
    assert json.loads(stored["u2.json"]) == {"speaker": "s", "gender": "f"}
    assert members("out/dev-000000.tar") == {"d.wav": WAV}


def test_bad_kaldi_lines_are_named():
    lines = ["ok r 0 .5", "a r 0 9", "b r .5 .4", "c x 0 1", "d r 0 nan", "e r 0", "ok r 0 1"]
    files = {"wav.scp": "r r.wav", "segments": "\n".join(lines), "text": "z lost", "r.wav": WAV}
    keys, problems, _ = told(write_files("c", files))
    assert keys == ["ok"]
    places = sorted((Path(problem.path).name, problem.line) for problem in problems)
    assert places == [*(("segments", line) for line in range(2, 8)), ("text", 1)]


@pytest.mark.parametrize("segments", [{}, {"segments": "a r 0 .5\nb r .5 1\n"}])
def test_commands_run_only_when_allowed(segments):
    write_files("c", {"wav.scp": "r echo >> ran; cat c/r.wav |\n", "r.wav": WAV} | segments)
    assert "--allow-commands" in refusal() and not Path("ran").exists()
    manifest = run("manifest", "c", "--allow-commands").stdout
    assert Path("ran").read_text() == "\n"
    assert "--allow-commands" in run("pack", "-", "-o", "no", stdin=manifest, status=1).stderr
    assert Path("ran").read_text() == "\n"
    run("pack", "-", "-o", "out", "--allow-commands", stdin=manifest)
    assert [value for data in members("out").values() for value in pcm(data)] == pcm(WAV)


def test_a_command_in_an_index_never_runs():
    shardtool.pack(write_files("c", {"a.wav": WAV}), "out")
    listing = index.load("out")
    row = shardtool.Sample(key="a", fields={"wav": shardtool.Field(command="touch ran")})
    entry = listing.shardlist[0]
    listing.shardlist[0], data = index.describe(entry.name, entry.filesize, [row])
    Path(index.rows_path("out", entry.name)).write_bytes(data)
    index.save(listing, "out")
    assert "shard-000000.tar" in refusal("out") and not Path("ran").exists()


def test_a_failing_command_is_a_bad_sample():
    write_files("c", {"wav.scp": "r echo why >&2; exit 3 |"})
    assert "status 3: why" in refusal(allow_commands=True)


def test_nemo_and_wenet_rows():
    nemo = jsonl(
        {"audio_filepath": "a.wav", "duration": 0.5, "offset": 0.25, "text": "part", "lang": "en"},
        {"audio_filepath": "a.wav", "duration": 3, "text_filepath": "words"},
        {"audio_filepath": "b.flac", "duration": 1, "offset": 0, "normalized_text": "all"},
    )
    wenet = jsonl({"key": "k", "wav": "a.wav", "txt": "part", "start": 0.25, "end": 0.75})
    write_files(
        "c", {"a.wav": WAV, "b.flac": FLAC, "words": "file\n", "m.json": nemo, "data.list": wenet}
    )
    assert "--from wenet or --from nemo" in refusal()
    assert texts("c/m.json") == {"a-4000-12000": "part", "a": "file", "b": "all"}
    assert "declared as 3" in told(kind="nemo")[2]
    assert pcm(read("c/m.json")["a-4000-12000"].read()) == pcm(WAV)[4000:12000]
    assert pcm(read(kind="wenet")["k"].read()) == pcm(WAV)[4000:12000]
    assert [row["num_samples"] for row in rows("-", "--root", "c", stdin=wenet)] == [8000]


def test_nemo_tarred_sets():
    listed = [
        {"audio_filepath": "_d_a.wav", "offset": 0, "duration": 0.5, "text": "a", "shard_id": 0},
        {"audio_filepath": "_d_a-sub1.wav", "offset": 0.5, "duration": 0.5, "shard_id": 0},
        {"audio_filepath": "_d_b.flac", "duration": 1, "text": "b", "shard_id": 1},
    ]
    files = {
        "audio_0.tar": tar({"_d_a.wav": WAV}),
        "audio_1.tar": tar({"_d_b.flac": FLAC}),
        "tarred_audio_manifest.json": jsonl(*listed),
        "sharded_manifests/manifest_0.json": jsonl(*listed[:2]),
        "sharded_manifests/manifest_1.json": jsonl(listed[2]),
    }
    write_files("c", files)
    for source in (
        "c",
        "c/tarred_audio_manifest.json",
        "c/sharded_manifests/*",
        "c/sharded_manifests",
    ):
        assert told(source)[:2] == (["_d_a-0-8000", "_d_a-sub1-8000-16000", "_d_b"], [])
    assert pcm(read()["_d_a-sub1-8000-16000"].read()) == pcm(WAV)[8000:]
    plain = detect.read(["c"], None, Settings(use_index=False), False)
    assert sum(isinstance(item, Shard) for item in plain) == 2
    Path("c/audio_1.tar").unlink()
    assert "audio_1.tar: the shard is missing" in refusal()


def test_nemo_segments_of_one_recording_in_several_tars():
    listed = [
        {"audio_filepath": name, "offset": n / 4, "duration": 0.25, "shard_id": n // 2}
        for n, name in enumerate(["a.wav", "a-sub1.wav"] * 2)
    ]
    files = dict.fromkeys(["audio_0.tar", "audio_1.tar"], tar({"a.wav": WAV}))
    run("pack", write_files("c", files | {"tarred_audio_manifest.json": jsonl(*listed)}), "-o", "o")
    heard = [pcm(data) for name, data in members("o").items() if name.endswith(".wav")]
    assert heard == [pcm(WAV)[start : start + 4000] for start in range(0, 16000, 4000)]


def test_rows_that_nemo_skips_are_left_out_and_counted():
    marks = dict(zip("abcdefg", [0, False, "", None, 1, "low rate", "0"], strict=True))
    listed = ({"audio_filepath": f"{n}.wav", "text": n, "_skipme": marks[n]} for n in marks)
    write_files("c", {f"{n}.wav": WAV for n in "abcdef"} | {"m.json": jsonl(*listed)})
    notes = run("pack", "c", "-o", "out", "--layout", "nemo").stderr
    assert "3 rows left out" in notes and "without a row" not in notes
    assert sorted(read("out")) == list("abcd")
    assert "_skipme" not in Path("out/tarred_audio_manifest.json").read_text()


@pytest.mark.parametrize("shar", [False, True])
def test_a_supervision_that_sticks_out_of_its_cut_is_a_bad_sample(shar):
    lhotse = pytest.importorskip("lhotse")
    write_files("c", {"r.flac": FLAC})
    whole = lhotse.Recording.from_file("c/r.flac").to_cut()
    whole.supervisions = [lhotse.SupervisionSegment("s", "r", 0.4, 0.4, text="a whole sentence")]
    windows = {"early": (0, 0.5), "late": (0.6, 0.4), "all": (0.3, 0.5)}
    cuts = lhotse.CutSet.from_cuts(
        whole.truncate(offset=start, duration=length).with_id(key)
        for key, (start, length) in windows.items()
    )
    Path("s").mkdir()
    cuts.to_shar("s", fields={"recording": "flac"}) if shar else cuts.to_file("s/cuts.jsonl")
    keys, problems, _ = told("s", **({} if shar else {"root": "."}))
    assert (keys, [problem.key for problem in problems]) == (["all"], ["early", "late"])
    assert "trim_to_supervisions" in str(problems[0])


def test_cuts_and_shar_as_lhotse_writes_them():
    lhotse = pytest.importorskip("lhotse")
    write_files("c", {"r.flac": FLAC})
    whole = lhotse.Recording.from_file("c/r.flac").to_cut().with_id("whole.1")
    part = whole.truncate(offset=0.25, duration=0.5).with_id("part")
    part.supervisions = [lhotse.SupervisionSegment("s", "r", 0, 0.5, text="hi", speaker="p")]
    cuts = lhotse.CutSet.from_cuts([whole, part])
    cuts.to_file("c/cuts_train.jsonl.gz")
    Path("shar").mkdir()
    cuts.to_shar("shar", fields={"recording": "flac"}, shard_size=1)
    for source in ("c", "shar"):
        found = read(source)
        assert (found["part"].text, found["part"].meta) == ("hi", {"speaker": "p"})
        for sample, cut in zip(found.values(), cuts, strict=True):
            assert pcm(sample.read()) == (cut.load_audio()[0] * 32768).tolist()
    others = [whole.perturb_speed(1.1), whole.pad(2), whole]
    lhotse.CutSet.from_cuts(others).to_file("others.jsonl")
    assert [problem.line for problem in told("others.jsonl")[1]] == [1, 2]
    Path("shar/recording.000001.tar").unlink()
    assert "recording.000001.tar" in refusal("shar")


def test_a_layout_that_is_not_there():
    assert "wav.scp" in refusal(write_files("c", {"a.wav": WAV}), kind="kaldi")


@pytest.mark.parametrize("layout", ["wenet", "nemo", "shar"])
def test_our_own_layouts_read_back_without_their_index(layout, pairs):
    source = pairs.parent / "audiofolder"
    run("pack", source, "-o", "out", "--layout", layout, "--max-count", 3)

    def contents(source):
        return sorted((s.text, s.split, pcm(s.read())) for s in read(source).values())

    keys = sorted(read("out"))
    for folder in list(Path("out").rglob(".shardtool")):
        shutil.rmtree(folder)
    assert contents("out") == contents(source)
    assert sorted(read("out")) == keys
