import gzip
import os
import subprocess
import sys
import unicodedata

import numpy as np
import pytest

import shardtool
from tests.helpers import audio, clips, members, npy, run, tar, write_files
from tests.sources.corpora import WAV, jsonl, read, refusal, texts, told

FEATURES = npy(np.zeros((7, 3), np.float32))


def fields(**options):
    return {key: sorted(sample.fields) for key, sample in read(**options).items()}


def test_the_longest_stem_collects_its_side_files():
    files = {"a.WAV": WAV, "a.txt": "one", "a.npy.gz": gzip.compress(FEATURES), "a.norm.txt": "1"}
    write_files("c", files | {"a.b.wav": WAV, "a.b.lab": "two", "notes.txt": ""})
    assert fields() == {"a": ["norm.txt", "npy.gz", "txt", "wav"], "a_b": ["lab", "wav"]}
    assert "notes.txt" in told()[2]


def test_order_is_bytewise_and_hidden_files_are_passed_over():
    names = ["B.wav", "a-1.wav", "a.wav", "a/x.wav", "a0.wav", "é.wav"]
    write_files("c", dict.fromkeys([*names, "._a.wav", "__MACOSX/a.wav", ".git/a.wav"], WAV))
    keys, problems, notes = told()
    assert (keys, problems) == ([name[:-4] for name in names], [])
    assert "3 hidden" in notes


def test_features_anchor_samples_where_there_is_no_audio():
    write_files("c", {"f/a.npy": FEATURES, "w/b.wav": WAV, "w/cmvn.npy": FEATURES})
    assert fields(drop_labels=True) == {"f/a": ["npy"], "w/b": ["wav"]}


def test_two_files_with_one_key_are_both_named():
    write_files("c", {"a.b.wav": WAV, "a_b.wav": WAV})
    assert all(name in refusal() for name in ("a.b.wav", "a_b.wav"))


def test_links_are_followed_without_looping():
    write_files(".", {"c/d/a.wav": WAV, "c/d/a.txt": "in", "far/b.wav": WAV, "far/b.txt": "out"})
    for target, link in [("../far", "c/link"), ("..", "c/d/up"), ("d", "c/alias")]:
        os.symlink(target, link)
    assert texts() == {"d/a": "in", "link/b": "out"}


@pytest.mark.parametrize(
    ("folder", "split"),
    [
        ("train/s1", "train"),
        ("TEST", "test"),
        ("dev-clean", "dev-clean"),
        ("test_data/train", "train"),
        ("train/test_tones", "train"),
        ("my test (2)", "my_test_2"),
        ("contest/devices", None),
        ("wav/speaker/Ab_val-3xYz", None),
        ("wav/id10001/ab-dev_7xyz", None),
        ("vox1_dev_wav/wav/id10001/Ab_val-3xYz", "vox1_dev_wav"),
        ("LibriTTS/train-clean-100/19/198", "train-clean-100"),
        ("TIMIT/TRAIN/DR1/FCJF0", "train"),
        ("data/train_960", "train_960"),
        ("a/b/Test_Set_01", "test_set_01"),
        ("a/b/train_16kHz", "train_16khz"),
    ],
)
def test_splits_come_from_folders(folder, split):
    write_files("c", {f"{folder}/my_val_1.wav": WAV, f"{folder}/my_val_1.txt": "x"})
    assert [sample.split for sample in read().values()] == [split]


def test_loose_files_beside_shards_are_ambiguous():
    write_files("c", clips(1) | {"shard-000.tar": tar(clips(1, prefix="s"))})
    assert "--from pairs or --from shards" in refusal()
    assert (list(read(kind="pairs")), list(read(kind="shards"))) == (["u000"], ["s000"])


@pytest.mark.parametrize("folder", ["", "a/", "z/"])
def test_transcripts_beside_another_layout_are_ambiguous(folder):
    manifest = jsonl({"audio_filepath": "m/a.wav", "text": "listed"})
    write_files("c", {"m/a.wav": WAV, "m/a.txt": "beside", f"{folder}m.json": manifest})
    assert "--from nemo or --from pairs" in refusal()
    assert texts(kind="nemo") == {"m/a": "listed"}
    assert texts(kind="pairs") == {"m/a": "beside"}


def test_a_stray_table_gives_way_to_transcripts_unless_asked_for():
    write_files("c", {"a.wav": WAV, "a.txt": "beside", "out.csv": "path,text\na.wav,guess\n"})
    assert texts() == {"a": "beside"}
    assert texts(text_column="text") == texts(kind="table") == {"a": "guess"}


def test_a_json_side_file_is_no_manifest():
    write_files("c", {"a.wav": WAV, "a.json": jsonl({"audio_filepath": "elsewhere.wav"})})
    assert fields() == {"a": ["json", "wav"]}


def test_shards_by_pattern_list_and_folder():
    shards = {f"{name}-0.tar": tar(clips(1, prefix=name)) for name in ("dev", "train")}
    write_files("c", shards | {"data.list": "\ufeffdev-0.tar\r\n\r\ntrain-0.tar"})
    for source in ("c", "c/*.tar", "c/{dev,train}-0.tar", "c/data.list"):
        assert {k: s.split for k, s in read(source).items()} == {
            "dev000": "dev",
            "train000": "train",
        }


@pytest.mark.parametrize(
    "splits",
    [
        {"device-0": None, "valley-0": None},
        {"train-0": "train", "shard-0": None},
        {"train": "train", "test": "test"},
        {"lj_train_0": "train", "lj_test_0": "test"},
        {"lj-trainset-0": "trainset", "lj-holdout-0": "holdout"},
        {"train-0-of-2": "train", "train-1-of-2": "train", "dev-0-of-1": "dev"},
    ],
)
def test_splits_come_from_the_names_of_shards(splits):
    write_files("c", {f"{name}.tar": tar({f"{name}.wav": WAV}) for name in splits})
    assert {key: sample.split for key, sample in read().items()} == splits


@pytest.mark.parametrize("forms", [("NFD", "NFC"), ("NFC", "NFD")])
@pytest.mark.parametrize("source", ["c", "c/*.wav"])
def test_names_match_however_their_accents_are_composed(forms, source):
    one, other = (unicodedata.normalize(form, "é.à") for form in forms)
    files = {f"{one}.wav": WAV, f"{other}.txt": "oui", f"{other}.npy": FEATURES, "f/x.md": ""}
    write_files("c", files | {"g.wav": WAV, "g.txt": "non"})
    found = read(source, time_axis=0)
    assert {key: (s.text, len(s.fields)) for key, s in found.items()} == {
        one.replace(".", "_"): ("oui", 3),
        "g": ("non", 2),
    }
    assert ".txt" not in told(source, time_axis=0)[2]


@pytest.mark.parametrize(
    "labels",
    [
        "0 2000000 sil\n2000000 3100000 a\n",
        "0 2000000 sil",
        "\ufeff0.000000\t0.250000\thello there\r\n\\\t10.0\t99.0\r\n",
        "0 3050 h#\n3050 4559 sh\n",
        "separator ;\nnfields 1\n#\n    0.13000 125 pau\n",
        "sil 0.0 0.5\na 0.5 1.0\n",
        "0 2000000 sil\n2000000 3000000 a\n.\n",
        "0.100 125 pau\n0.200 125 a\n",
        "0 16000 She had your dark suit.\n",
        "x^x-sil+hh=ax@x_x/A:0_0_0\n",
        "".join(f"{n}00000 {n + 1}00000 a\n" for n in range(1, 900)),
    ],
    ids=[
        "htk",
        "one line",
        "audacity",
        "timit",
        "festival",
        "label first",
        "closing dot",
        "bare festival",
        "timit sentence",
        "hts",
        "long",
    ],
)
def test_timed_labels_are_no_transcript_even_after_packing_and_unpacking(labels):
    write_files("c", {"a.wav": WAV, "a.lab": "said", "b.wav": WAV, "b.lab": labels})
    run("pack", "c", "-o", "s")
    run("unpack", "s", "-o", "out")
    for source in ("c", "c/*.wav", "s", "out"):
        assert texts(source) == {"a": "said", "b": None}
    assert members("s")["b.timed.lab"] == labels.encode()


def test_a_folder_of_audacity_labels_has_no_transcripts_but_those_of_its_table():
    write_files("c", {"a.wav": WAV, "a.txt": "0.000000\t0.250000\tbark\n"})
    assert texts() == {"a": None}
    write_files("c", {"list.csv": "path,text\na.wav,said\n"})
    assert texts() == {"a": "said"}


@pytest.mark.parametrize(
    "text",
    [
        *("1 2 3", "1990 2000 were good years", "0 1 2\n3 4 5", "#1 hit", "2 3,50 euro bitte"),
        *("10.30 11.45 are the times", "10001 10002 are zip codes", "0 90210 is the code"),
    ],
)
@pytest.mark.parametrize("name", ["a.lab", "a.txt"])
def test_spoken_numbers_are_a_transcript(text, name):
    files = {"a.wav": WAV, name: text}
    write_files(".", {"a.tar": tar({"a.wav": WAV, name: text.encode()})})
    assert texts(write_files("c", files)) == texts("a.tar") == {"a": text}


def test_one_line_of_txt_in_a_shard_is_always_a_transcript():
    write_files(".", {"a.tar": tar({"a.wav": WAV, "a.txt": b"10.30\t11.45\tlunch\n"})})
    assert texts("a.tar")["a"].split() == ["10.30", "11.45", "lunch"]


def test_a_video_beside_audio_is_a_side_file():
    write_files("c", {"a.wav": WAV, "a.mp4": b"no sound", "a.face.mp4": b"none either"})
    assert fields() == {"a": ["face.mp4", "mp4", "wav"]}


def calls_to_read(source):
    count = 0

    def counter(frame, event, argument):
        nonlocal count
        count += 1

    sys.setprofile(counter)
    try:
        assert list(shardtool.open(source, jobs=1))
    finally:
        sys.setprofile(None)
    return count


def test_a_glob_of_dotted_names_takes_linear_work():
    for count in (100, 400):
        write_files(str(count), {f"2024.01.{n:05}.wav": audio(9) for n in range(count)})
    calls_to_read("100/*.wav")
    assert calls_to_read("400/*.wav") < 5 * calls_to_read("100/*.wav")


def test_dotted_names_of_arrays_take_linear_work(monkeypatch):
    gathered = []

    def counting_set(items=()):
        gathered.append(len(made := set(items)))
        return made

    monkeypatch.setattr("shardtool.sources.pairs.set", counting_set, raising=False)
    write_files("c", {f"feat.{n:05}.npy": FEATURES for n in range(200)})
    assert len(read(time_axis=0)) == 200
    assert sum(gathered) < 10 * 200


def test_plain_folders_and_shards_import_no_layout(pairs):
    write_files("c", {"shard-0.tar": tar(clips(2))})
    script = "import shardtool, sys; list(shardtool.open(*sys.argv[1:])); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, "c", pairs], text=True)
    assert "sources.folder" in modules
    assert "sources.layouts." not in modules and "sources.corpus" not in modules
