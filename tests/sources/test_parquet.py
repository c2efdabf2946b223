"""Parquet and Arrow with the audio inside, in and out."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import shardtool
from shardtool.storage import columnar
from tests.helpers import audio, members, npy, rows, run, snapshot, write_files

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

CLIPS = [audio(800 + n, format="FLAC", seed=n) for n in range(12)]


def write(path, table, group=5, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table | columns), path, row_group_size=group)
    return path


def usual(numbers=range(12), name="c{}.flac"):
    cells = [{"bytes": CLIPS[n], "path": name and name.format(n)} for n in numbers]
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    return {"audio": pa.array(cells, kind), "sentence": [f"clip {n}" for n in numbers]}


def card(**configurations):
    lines = ["---", "configs:"]
    for name, splits in configurations.items():
        lines += [f"- config_name: {name}", "  data_files:"]
        lines += [f"  - split: {split}\n    path: {path}" for split, path in splits.items()]
    return "\n".join([*lines, "---", "# About"])


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    library = pytest.importorskip("datasets")
    monkeypatch.setattr(library.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(library.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return library


def test_every_command_reads_it():
    write("repo/data/train-00000-of-00001.parquet", usual(), speaker_id=list(range(12)))
    run("pack", "repo", "-o", "direct")
    stored = members("direct")
    assert [stored[f"c{n}.flac"] for n in range(12)] == CLIPS
    assert (stored["c3.txt"], json.loads(stored["c3.json"])) == (b"clip 3", {"speaker": 3})
    run("pack", "-", "-o", "piped", stdin=run("manifest", "repo").stdout)
    assert members("piped") == stored
    run("pack", "repo", "-o", "shuffled", "--shuffle", "--max-size", "20kB")
    assert members("shuffled") == stored
    assert run("cat", "repo", "c7").stdout_bytes == CLIPS[7]
    for command in ("verify", "stats", "inspect", "frames", "cmvn", "vocab", "leaks"):
        run(command, "repo", *["-o", "frames.pickle"] * (command == "frames"))
    run("report", "repo", "-o", "report.html")
    run("unpack", "repo", "-o", "loose")
    assert Path("loose/train/c7.flac").read_bytes() == CLIPS[7]
    assert (
        "in no loose file"
        in run(
            "pack", "-", stdin=run("manifest", "repo", "--format", "csv").stdout, status=1
        ).stderr
    )
    batches = list(shardtool.Loader("repo", max_seconds=0.2, epochs=1))
    assert sorted(text for batch in batches for text in batch.texts) == sorted(usual()["sentence"])


def test_old_rows_do_not_read_a_new_file():
    path = write("a.parquet", usual())
    listed = run("manifest", path).stdout
    write(path, usual(range(11, -1, -1)))
    assert "replaced or changed" in run("pack", "-", stdin=listed, status=1).stderr


def test_listing_reads_no_audio_and_no_order_reads_a_row_group_often(monkeypatch):
    path, read, column = write("a.parquet", usual(), group=4), [], columnar.ParquetFile.column

    def counted(file, group, name, part=None):
        read.extend([group] * ((name, part) == ("audio", None)))
        return column(file, group, name, part)

    monkeypatch.setattr(columnar.ParquetFile, "column", counted)
    samples = list(shardtool.open(path).run(probed=False))
    assert not read
    shardtool.pack(path, "in-order", jobs=1)
    assert read == [0, 1, 2]
    for _ in range(3):
        for n in (0, 4, 8, 1, 5, 9):
            assert samples[n].read() == CLIPS[n]
    assert len(read) <= 3 + 2 * 3


@pytest.mark.parametrize(
    ("more", "name", "keys"),
    [
        ({"id": ["x.1", "y"]}, "c{}.flac", ["x_1", "y"]),
        ({"id": [7, 7]}, "/home/someone/c{}.flac", ["c0", "c1"]),
        ({}, "same.flac", ["a-000000", "a-000001"]),
        ({}, None, ["a-000000", "a-000001"]),
    ],
)
def test_keys_are_ids_or_else_names_or_else_places(more, name, keys):
    found = rows(write("a.parquet", usual(range(2), name) | more))
    assert [(row["key"], row["fields"]["flac"]["codec"]) for row in found] == [
        (key, "flac/pcm_16") for key in keys
    ]


def test_ids_that_begin_again_in_each_split_are_no_keys():
    for split in ("train", "test"):
        write(f"repo/{split}/0000.parquet", usual(range(2), None), id=[0, 1])
    wanted = [(f"{s}/0000-00000{n}", s, n) for s in ("test", "train") for n in range(2)]
    assert [(r["key"], r["split"], r["meta"]["id"]) for r in rows("repo")] == wanted
    named = rows("repo/test/0000.parquet", "repo/train/0000.parquet")
    assert [(r["key"], r["split"], r["meta"]["id"]) for r in named] == wanted


def test_configurations_and_splits():
    write("repo/en/a.parquet", usual([0]))
    write("repo/en/b-1.parquet", usual([1]))
    write("repo/de/a.parquet", usual([2]))
    english = {"train.clean": "en/a*", "other": "en/b-[0-9].parquet"}
    write_files("repo", {"README.md": card(en=english, de={"test": "de/*"}, fr={"test": "fr/*"})})
    assert "en, de; choose with --config" in run("manifest", "repo", status=1).stderr
    found = rows("repo", "--config", "en")
    assert [(row["key"], row["split"]) for row in found] == [("c0", "train_clean"), ("c1", "other")]
    assert (
        "no configuration is named fr" in run("manifest", "repo", "--config", "fr", status=2).stderr
    )
    shutil.rmtree("repo/en")
    assert rows("repo")[0]["split"] == "test"


def test_without_a_card_the_names_tell():
    for place, split in enumerate(("train", "validation", "invalidated")):
        write(f"repo/en/{split}-00000-of-00001-1f2e3d.parquet", usual([place]))
    assert [row["split"] for row in rows("repo")] == ["invalidated", "train", "validation"]
    write("repo/all/train-00000-of-00001.parquet", usual([0]))
    assert "all, en" in run("manifest", "repo", status=1).stderr
    assert len(rows("repo", "--config", "all")) == 1


def test_other_forms_of_audio():
    wave = (np.arange(800, dtype="float32") - 400) / 512
    write_files(".", {"outside.wav": audio()})
    cells = [{"bytes": None, "path": "outside.wav"}, {"bytes": CLIPS[1], "path": None}, None]
    write("mixed.parquet", {"audio": cells, "id": ["a", "b", "c"]})
    assert [s.read() for s in shardtool.open("mixed.parquet", skip_bad=True)] == [audio(), CLIPS[1]]
    assert "key c: the row has no audio" in run("manifest", "mixed.parquet", status=1).stderr
    write("decoded.parquet", {"audio": [{"array": wave, "sampling_rate": 8000, "path": "w.mp3"}]})
    heard, rate = soundfile.read(io.BytesIO(shardtool.open("decoded.parquet")["w"].read()))
    assert (heard.tolist(), rate) == (wave.tolist(), 8000)
    turns = [[{"who": "ann", "sound": CLIPS[0]}, {"who": "bob", "sound": CLIPS[1]}]]
    (sample,) = shardtool.open(write("nested.parquet", {"turns": turns}))
    assert sample.read("turns.1.sound.flac") == CLIPS[1]
    assert [turn["who"] for turn in sample.meta["turns"]] == ["ann", "bob"]
    converted = {"__key__": ["k"], "flac": CLIPS[:1], "json": [{"text": "hi", "mos": 3.5}]}
    (row,) = rows(write("converted.parquet", converted))
    assert (row["key"], row["text"], row["meta"]) == ("k", "hi", {"mos": 3.5})


def test_times_of_clips_that_are_cut_already_and_of_whole_recordings():
    clips = [audio(1600, seed=n) for n in range(30)]
    starts = [10.0 + n for n in range(30)]
    write(
        "cut.parquet", {"audio": clips, "begin_time": starts, "end_time": [s + 0.1 for s in starts]}
    )
    assert [sample.read() for sample in shardtool.open("cut.parquet")] == clips
    write(
        "whole.parquet",
        {"audio": [audio(16000), audio(16000, seed=1)], "start": [0.25, 0.5], "end": [0.5, 0.75]},
    )
    heard = [sample.decode()["wav"][0] for sample in shardtool.open("whole.parquet")]
    assert np.array_equal(heard[1], soundfile.read(io.BytesIO(audio(16000, seed=1)))[0][8000:12000])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda data: data[:-100], "cannot read it as Parquet"),
        (lambda data: data[:4] + bytes(200) + data[204:], "cannot read it as Parquet"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_damaged_file_is_named_and_the_others_are_read(change, said):
    write("repo/train-00000-of-00002.parquet", usual(range(3)))
    path = Path(write("repo/train-00001-of-00002.parquet", usual(range(3, 6))))
    path.write_bytes(change(path.read_bytes()))
    result = run("pack", "repo", status=1).stderr
    assert said in result and path.name in result
    assert len(rows("repo", "--skip-bad")) == 3


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_what_datasets_writes(datasets, form):
    features = datasets.Features(
        audio=datasets.Audio(decode=False),
        noisy=datasets.Audio(decode=False),
        text=datasets.Value("string"),
        label=datasets.ClassLabel(names=["no", "yes"]),
        mel=datasets.Array2D((None, 8), "float32"),
        tokens=datasets.List(datasets.Value("int32")),
        edges=datasets.List(datasets.Value("float64")),
    )
    mels = [np.full((5 + n, 8), n, "float32") for n in range(4)]

    def split(numbers):
        columns = {
            "audio": pa.array([{"bytes": CLIPS[n], "path": f"c{n}.flac"} for n in numbers]),
            "noisy": pa.array([{"bytes": audio(seed=n), "path": f"n{n}.wav"} for n in numbers]),
            "text": [f"clip {n}" for n in numbers],
            "label": [n % 2 for n in numbers],
            "mel": [mels[n].tolist() for n in numbers],
            "tokens": [list(range(4 + n)) for n in numbers],
            "edges": [[0.5, 1.5]] * len(numbers),
        }
        return datasets.Dataset(pa.table(columns)).cast(features)

    splits = datasets.DatasetDict(train=split([0, 1, 2]), other=split([3]))
    if form == "arrow":
        splits.save_to_disk("repo")
        datasets.load_from_disk("repo")["train"].filter(lambda n: n, input_columns="label")
        assert list(Path("repo/train").glob("cache-*.arrow"))
    for name in splits if form == "parquet" else ():
        splits[name].to_parquet(f"repo/data/{name}-00000-of-00001.parquet", batch_size=2)
    run("pack", "repo")
    for n, sample in enumerate(sorted(shardtool.open("shards"), key=lambda sample: sample.key)):
        assert (sample.key, sample.split) == (f"c{n}", "train" if n < 3 else "other")
        assert (sample.read(), sample.read("noisy.wav")) == (CLIPS[n], audio(seed=n))
        assert sample.meta == {"label": ["no", "yes"][n % 2], "edges": [0.5, 1.5]}
        assert (sample.text, sample.num_frames, sample.decode()["cls"]) == (
            f"clip {n}",
            5 + n,
            n % 2,
        )
        assert sample.read("mel.npy") == npy(mels[n])
        assert sample.read("tokens.npy") == npy(np.arange(4 + n, dtype="int32"))


def varied():
    files = {}
    for n in range(250):
        key = f"{'dev-clean' if n < 20 else 'train'}/u{n:03d}"
        meta = {
            "speaker": f"s{n % 3}",
            "start": n,
            "key": "C",
            "words": [{"at": n / 2}],
            "gap": n % 2 or None,
        }
        files |= {
            f"{key}.flac": CLIPS[n % 12],
            f"{key}.txt": f"é {n}",
            f"{key}.json": json.dumps(meta),
        }
        files |= (
            {f"{key}.noisy.wav": audio(80), f"{key}.codes.npy": npy(np.arange(n))} if n % 2 else {}
        )
    return write_files("in", files)


def contents(source):
    def fields(sample):
        return {name: sample.read(name) for name in sample.fields if name != "json"}

    return {s.key: (s.split, s.meta, fields(s)) for s in shardtool.open(source)}


@pytest.mark.parametrize("options", [[], ["--max-size", "200kB"], ["--shards", 3, "--shuffle"]])
def test_ours_reads_back_whole(options):
    run("pack", varied(), "-o", "out", "--layout", "parquet", *options)
    assert contents("out") == contents("in")
    sizes = [
        size
        for path in Path("out").glob("data/*")
        for size in columnar.open_columnar(str(path)).sizes
    ]
    assert max(sizes) <= 100 and sum(sizes) == 250
    run("pack", "in", "-o", "again", "--layout", "parquet", "-j1", *options)
    assert snapshot("again") == snapshot("out")
    assert (
        "new or empty folder"
        in run("pack", "in", "-o", "out", "--layout", "parquet", status=2).stderr
    )


def test_ours_converts_skips_and_resumes():
    write_files("in", {"a.wav": audio(), "a.txt": "a", "b.wav": b"bad", "c.wav": audio(seed=1)})
    command = "pack", "in", "-o", "out", "--layout", "parquet", "--audio", "flac", "--max-count", 1
    run(*command, status=1)
    assert "unfinished" in run("manifest", "out", status=1).stderr
    assert "b.wav" in run(*command, "--skip-bad").stderr
    assert [
        (r["key"], r.get("split"), r.get("text"), "flac" in r["fields"]) for r in rows("out")
    ] == [
        ("a", None, "a", True),
        ("c", None, None, True),
    ]


def test_datasets_opens_ours(datasets):
    run("pack", varied(), "-o", "out", "--layout", "parquet", "--max-count", 120)
    opened = datasets.load_dataset("out")
    assert opened.num_rows == {"dev_clean": 20, "train": 230}
    assert isinstance(opened["train"].features["audio"], datasets.Audio)
    found = [row for split in sorted(opened) for row in opened[split].data.to_pylist()]
    assert [(row["audio"]["bytes"], row["text"], row["speaker"]) for row in found] == [
        (CLIPS[n % 12], f"é {n}", f"s{n % 3}") for n in range(250)
    ]


def test_in_a_bucket(bucket):
    run("pack", varied(), "-o", f"{bucket.url}/out", "--layout", "parquet")
    assert contents(f"{bucket.url}/out") == contents("in")


def test_files_that_the_card_lacks_or_that_are_absent_are_named():
    write("repo/data/train-00000-of-00003.parquet", usual([0]))
    write("repo/data/test-00000-of-00001.parquet", usual([1]))
    write_files("repo", {"README.md": card(default={"train": "data/train-*"})})
    said = run("manifest", "repo", "-q").stderr
    assert "the card does not list them: data/test-00000" in said
    assert "only 1 of the 3 files data/train-* are there" in said


def test_a_split_column_counts_only_where_the_files_are_of_one_split():
    write("repo/train-00000-of-00001.parquet", usual([0, 1]), split=["train", "dev"])
    assert [row["split"] for row in rows("repo")] == ["train", "dev"]
    write("repo/test-00000-of-00001.parquet", usual([2]), split=["train"])
    first = rows("repo")[0]
    assert (first["split"], first["meta"]) == ("test", {"original_split": "train"})


def test_edits_to_ours_count():
    write_files("in", {"test/a.wav": audio(), "test/a.txt": "said"})
    run("pack", "in", "-o", "out", "--layout", "parquet")
    write_files("out", {"README.md": card(default={"validation": "data/*"})})
    table = pq.read_table(path := "out/data/test-00000.parquet")
    renamed = table.rename_columns(["key", "audio", "sentence"])
    pq.write_table(renamed.replace_schema_metadata(table.schema.metadata), path)
    assert [(row["split"], row["text"]) for row in rows("out")] == [("validation", "said")]


def test_a_cell_s_own_path_and_other_keys():
    path = write("a.parquet", usual(range(2), "speaker{}/001.flac"), id=["x", "y"], n=[5, 6])
    found = rows(path, "--path-pattern", "{speaker}/*")
    assert [(row["key"], row["meta"]["speaker"]) for row in found] == [
        ("x", "speaker0"),
        ("y", "speaker1"),
    ]
    assert rows(path, "--key-column", "audio")[0]["key"] == "speaker0/001"
    assert rows(path, "--key-column", "n")[0]["key"] == "5"


def test_unusual_types():
    times = {
        "at": pa.array([1_500_000_001], pa.timestamp("ns", "UTC")),
        "lag": pa.array([10**9], "duration[ns]"),
    }
    (row,) = rows(write("a.parquet", {"audio": CLIPS[:1], "text": ["é".encode()]} | times))
    assert (row["text"], row["meta"]) == ("é", {"at": "1970-01-01T00:00:01.500000Z", "lag": "PT1S"})
    write_files("repo", {"a.wav": audio()})
    write("repo/b.parquet", {"audio": [{"bytes": None, "path": "a.wav"}], "text": ["said"]})
    assert [(s.read(), s.text) for s in shardtool.open("repo")] == [(audio(), "said")]
    write("c.parquet", {"audio": CLIPS[:1], "noisy": CLIPS[1:2], "Noisy": CLIPS[2:3]})
    assert (
        "two columns would be the field noisy.flac" in run("manifest", "c.parquet", status=1).stderr
    )
