import csv
import gzip
import io
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import shardtool
from shardtool.sinks.manifests.utterance import seconds
from tests.helpers import audio, json_lines, rows, run, spawn, write_files

RATE = 22050
# Each of these edges comes out a sample short if samples / rate is multiplied back and truncated.
EDGES = [n for n in range(1000, 30000) if int(n / RATE * RATE) != n]
SPANS = {"s1": (EDGES[0], EDGES[200]), "s2": (0, EDGES[50]), "s3": (EDGES[300], 30000)}


def manifest(*entries):
    """Our rows for (key, file, extras) entries."""
    lines = []
    for key, path, extras in entries:
        field = {"path": str(Path(path).resolve()), "span": extras.pop("span", None)}
        field["channel"] = extras.pop("channel", None)
        lines.append(json.dumps({"key": key, "fields": {Path(path).suffix[1:]: field}, **extras}))
    Path("rows.jsonl").write_text("\n".join(lines))
    return "rows.jsonl"


@pytest.fixture
def mixed():
    """Segments of two recordings with one name, and a whole file; and the samples of each key."""
    names = ("a/rec.wav", "b/rec.wav", "whole.wav")
    write_files(".", {name: audio(30000, RATE, seed=seed) for seed, name in enumerate(names)})
    files = {"s1": names[0], "s2": names[0], "s3": names[1], "rec": names[2]}
    extras = {key: {"span": SPANS.get(key), "text": f"said {key}"} for key in files}
    source = manifest(*((key, path, extras[key]) for key, path in files.items()))
    waves = {key: soundfile.read(path, dtype="float32")[0] for key, path in files.items()}
    return source, {key: wave[slice(*SPANS.get(key, [None]))] for key, wave in waves.items()}


def listed(source, format, *more):
    return run("manifest", source, "--format", format, *more).stdout


def kaldi(folder):
    tables = {}
    for path in Path(folder).iterdir():
        lines = path.read_bytes().splitlines()
        assert lines == sorted(lines)
        tables[path.name] = dict(line.decode().partition(" ")[::2] for line in lines)
    speakers = list(tables["utt2spk"].values())
    assert speakers == sorted(speakers)
    spoken = [(key, who) for who, keys in tables["spk2utt"].items() for key in keys.split()]
    assert spoken == list(tables["utt2spk"].items())
    return tables


@given(st.integers(0, 2**36), st.sampled_from([8000, 11025, 16000, 22050, 44100, 48000]))
def test_times_survive_truncating_and_rounding(samples, rate):
    time = json.loads(json.dumps(seconds(samples, rate)))
    assert int(time * rate) == round(time * rate) == samples


def test_nemo_and_wenet_segments_are_exact_for_readers_that_truncate(mixed):
    source, waves = mixed
    nemo, wenet = (json_lines(listed(source, format)) for format in ("nemo", "wenet"))
    for (key, wave), one, other in zip(waves.items(), nemo, wenet, strict=True):
        start, count = int(one.get("offset", 0) * RATE), int(one["duration"] * RATE)
        assert np.array_equal(soundfile.read(one["audio_filepath"], count, start)[0], wave)
        edges = [int(other[edge] * RATE) for edge in ("start", "end") if edge in other] or [None]
        assert np.array_equal(soundfile.read(other["wav"])[0][slice(*edges)], wave)
        assert (one["text"], other["txt"], other["key"]) == (f"said {key}", f"said {key}", key)


def test_lhotse_reads_every_cut(mixed):
    lhotse = pytest.importorskip("lhotse")
    source, waves = mixed
    listed(source, "lhotse", "-o", "cuts.jsonl.gz")
    cuts = lhotse.load_manifest("cuts.jsonl.gz")
    lhotse.validate(cuts, read_data=True)
    assert [cut.id for cut in cuts] == list(waves)
    assert len({cut.recording.id for cut in cuts}) == 3
    for cut in cuts:
        assert np.array_equal(cut.load_audio()[0], waves[cut.id])
        assert (cut.supervisions[0].text, cut.recording.num_samples) == (f"said {cut.id}", 30000)


def test_lhotse_gets_channels_and_metadata():
    lhotse = pytest.importorskip("lhotse")
    write_files(".", {"a.flac": audio(channels=2, format="FLAC")})
    meta = {"speaker": 7, "language": "cy", "mood": "calm"}
    listed(manifest(("a", "a.flac", {"meta": meta, "split": "dev"})), "lhotse", "-o", "c.jsonl")
    (cut,) = lhotse.load_manifest("c.jsonl")
    (said,) = cut.supervisions
    assert cut.load_audio().shape == (2, 1600)
    assert (said.speaker, said.language, said.mood, said.split) == ("7", "cy", "calm", "dev")


def test_lhotse_imports_kaldi_segments(mixed):
    lhotse = pytest.importorskip("lhotse")
    source, waves = mixed
    listed(source, "kaldi", "-o", "data")
    assert len(kaldi("data")["wav.scp"]) == 3
    recordings, supervisions, _ = lhotse.load_kaldi_data_dir("data", RATE)
    assert {said.id for said in supervisions} == set(waves)
    for said in supervisions:
        heard = recordings[said.recording_id].load_audio(offset=said.start, duration=said.duration)
        assert np.array_equal(heard[0], waves[said.id])
        assert said.text == f"said {said.id}"


@pytest.mark.parametrize("texts", [("one", "two\nlines"), ("one", ""), (None, None)])
def test_lhotse_imports_whole_kaldi_files_whatever_their_text(texts):
    lhotse = pytest.importorskip("lhotse")
    write_files(".", {"a b.wav": audio(1601), "c.wav": audio(1234)})
    source = manifest(("a b", "a b.wav", {"text": texts[0]}), ("c", "c.wav", {"text": texts[1]}))
    listed(source, "kaldi", "-o", "data")
    assert ("segments" in kaldi("data")) == (any(texts) and not all(texts))
    recordings, supervisions, _ = lhotse.load_kaldi_data_dir("data", 16000)
    assert {one.id: one.load_audio().size for one in recordings} == {"a_b": 1601, "c": 1234}
    assert [said.text or "" for said in supervisions] == [
        (text or "").replace("\n", " ") for text in texts
    ]


@pytest.mark.parametrize(
    ("speakers", "ids"),
    [
        (("al", "bo", "bo"), ["x", "y", "z"]),
        (("bo", "al", "bo"), ["al-y", "bo-x", "bo-z"]),
        (("a", "a-b", "a"), ["a!x", "a!z", "a-b!y"]),
    ],
)
def test_kaldi_ids_get_a_speaker_only_where_the_order_needs_it(speakers, ids):
    write_files(".", {"a.wav": audio()})
    pairs = zip("xyz", speakers, strict=True)
    source = manifest(*((key, "a.wav", {"meta": {"speaker": who}}) for key, who in pairs))
    listed(source, "kaldi", "-o", "data")
    tables = kaldi("data")
    assert list(tables["utt2spk"]) == list(tables["wav.scp"]) == ids


def test_kaldi_refuses_what_it_would_misread(pairs):
    write_files(".", {"a.wav": audio(), "a.wav |": audio(), "old/segments": "x"})

    def refusal(source, *more, status=1):
        return run("manifest", source, "--format", "kaldi", *more, status=status).stderr

    assert "name it with -o" in refusal(pairs, status=2)
    assert "new or empty" in refusal(pairs, "-o", "old", status=2)
    assert "this id" in refusal(manifest(("a", "a.wav", {}), ("a", "a.wav", {})), "-o", "data")
    row = {"key": "a", "fields": {"wav": {"path": "a.wav |"}}}
    Path("rows.jsonl").write_text(json.dumps(row))
    assert "not take this path for a file" in refusal("rows.jsonl", "-o", "data")
    assert not Path("data").exists()


@pytest.mark.parametrize("format", ["nemo", "wenet", "lhotse", "kaldi"])
def test_formats_of_loose_files_refuse_shards(packed, format):
    result = run("manifest", packed, "--format", format, "-o", "out", "--skip-bad", status=1)
    assert "needs loose audio files" in result.stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "kind",
    [
        {"format": "NIST"},
        {"subtype": "FLOAT"},
        {"subtype": "PCM_24"},
        {"format": "MP3"},
        {"channels": 2},
    ],
    ids=str,
)
def test_kaldi_refuses_audio_that_its_programs_cannot_read(kind):
    write_files("c", {"a.wav": audio(**kind)})
    refusal = run("manifest", "c", "--format", "kaldi", "-o", "data", status=1).stderr
    assert ("--channel" if "channels" in kind else "16-bit WAV") in refusal
    assert not Path("data").exists()


def test_kaldi_gets_flac_through_the_command_of_its_recipes():
    flac = write_files("c", {"it's a.flac": audio(format="FLAC")}).resolve() / "it's a.flac"
    listed("c", "kaldi", "-o", "data")
    [entry] = kaldi("data")["wav.scp"].values()
    assert shlex.split(entry) == ["flac", "-c", "-d", "-s", str(flac), "|"]
    assert [sample.read() for sample in shardtool.open("data")] == [flac.read_bytes()]


@pytest.mark.parametrize("format", ["nemo", "wenet", "kaldi"])
def test_a_missing_transcript_is_not_written_as_silence(format):
    write_files("c", {"a.wav": audio(), "b.wav": audio(), "c.wav": audio()})
    listed("c", format, "-o", "untranscribed")
    assert len(list(shardtool.open("untranscribed"))) == 3
    write_files("c", {"b.txt": "said"})
    assert "no transcript" in run("manifest", "c", "--format", format, "-o", "no", status=1).stderr
    listed("c", format, "-o", "some", "--skip-bad")
    assert [sample.text for sample in shardtool.open("some")] == ["said"]


def test_nemo_and_lhotse_get_the_language_by_either_name():
    write_files(".", {"a.wav": audio()})
    source = manifest(*((name, "a.wav", {"meta": {name: "cy"}}) for name in ("lang", "language")))
    assert [row["lang"] for row in json_lines(listed(source, "nemo"))] == ["cy", "cy"]
    cuts = json_lines(listed(source, "lhotse"))
    assert [cut["supervisions"][0].get("language") for cut in cuts] == ["cy", "cy"]


@pytest.fixture
def sides():
    """The right channel of a file, and a segment of its left; and the samples of each."""
    write_files(".", {"a.wav": audio(channels=2)})
    wave = soundfile.read("a.wav", dtype="float32")[0]
    parts = {"left": {"channel": 0, "span": (400, 800)}, "right": {"channel": 1}}
    source = manifest(*((key, "a.wav", part) for key, part in parts.items()))
    return source, {"left": wave[400:800, 0].tolist(), "right": wave[:, 1].tolist()}


@pytest.mark.parametrize("format", ["lhotse", "kaldi", "csv", "parquet"])
def test_a_channel_is_written_and_reads_back(sides, format):
    if format == "parquet":
        pytest.importorskip("pyarrow")
    source, waves = sides
    listed(source, format, "-o", f"m.{format}")
    samples = shardtool.open(f"m.{format}")
    assert {s.key: soundfile.read(io.BytesIO(s.read()))[0].tolist() for s in samples} == waves


def test_lhotse_reads_one_channel(sides):
    lhotse = pytest.importorskip("lhotse")
    listed(sides[0], "lhotse", "-o", "cuts.jsonl")
    cuts = lhotse.load_manifest("cuts.jsonl")
    lhotse.validate(cuts, read_data=True)
    assert {cut.id: cut.load_audio().ravel().tolist() for cut in cuts} == sides[1]


@pytest.mark.parametrize("format", ["nemo", "wenet"])
def test_formats_without_channels_refuse_one(sides, format):
    assert "one channel" in run("manifest", sides[0], "--format", format, status=1).stderr


def test_keys_select_the_same_samples_again(packed):
    run("manifest", packed, "--sort", "--limit", 4, "-o", "some.keys")
    shortest = [row["key"] for row in rows(packed, "--sort", "--limit", 4)]
    assert Path("some.keys").read_text().split() == shortest
    assert {row["key"] for row in rows(packed, "--keys", "some.keys")} == set(shortest)


def test_tables_hold_what_the_rows_do(packed, monkeypatch):
    parquet = pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr("shardtool.sinks.manifests.tables._GROUP_ROWS", 5)
    for name in ("m.PARQUET", "m.csv.gz"):
        run("manifest", packed, "--descending", "-o", name)
    with gzip.open("m.csv.gz", "rt", newline="") as file:
        tables = parquet.read_table("m.PARQUET").to_pylist(), list(csv.DictReader(file))
    for row, typed, written in zip(rows(packed, "--descending"), *tables, strict=True):
        assert json.loads(typed["fields"]) == row.pop("fields")
        assert {name: typed[name] for name in row} == row
        assert {name: written[name] for name in row} == {n: str(v) for n, v in row.items()}
        assert (typed["path"], written["path"]) == (None, "")
    piped = spawn("manifest", packed, "--format", "parquet").stdout
    assert parquet.read_table(io.BytesIO(piped)).num_rows == 12


def test_tables_hold_segments(mixed):
    table = {row["key"]: row for row in csv.DictReader(io.StringIO(listed(mixed[0], "csv")))}
    for key, span in SPANS.items():
        assert tuple(int(float(table[key][edge]) * RATE) for edge in ("start", "end")) == span
        assert (table[key]["path"], Path(table[key]["recording"]).name) == ("", "rec.wav")
    assert (table["rec"]["start"], table["rec"]["path"]) == ("", str(Path("whole.wav").resolve()))


def test_late_and_uneven_metadata_loses_nothing():
    parquet = pytest.importorskip("pyarrow.parquet")
    write_files(".", {"a.wav": audio()})
    metas = [{"n": 1, "any": 1, "big": 2**70}, {"n": 1.5, "any": "007", "late": ["x"]}, None]
    source = manifest(*((f"k{n}", "a.wav", {"meta": meta}) for n, meta in enumerate(metas)))
    assert "mixed types written as text: any" in run("manifest", source, "-o", "m.parquet").stderr
    table = parquet.read_table("m.parquet").to_pydict()
    assert {name: cells for name, cells in table.items() if name.startswith("meta")} == {
        "meta.n": [1.0, 1.5, None],
        "meta.any": ["1", "007", None],
        "meta.big": [str(2**70), None, None],
        "meta.late": [None, '["x"]', None],
    }


def test_metadata_with_ever_new_keys_is_one_column():
    write_files(".", {"a.wav": audio()})
    source = manifest(*((f"k{n}", "a.wav", {"meta": {f"m{n}": n}}) for n in range(300)))
    table = list(csv.DictReader(io.StringIO(listed(source, "csv"))))
    assert [json.loads(row["meta.json"]) for row in table] == [{f"m{n}": n} for n in range(300)]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_acts_as_a_formula(delimiter):
    write_files(".", {"a.wav": audio()})
    texts = ["=1+1", "+1", "-x", "@SUM(A1)", "\t=1", " =1", "a;=1", 'a;"=1', "a\n=1", "a\r=1"]
    entries = ((f"={n}", "a.wav", {"meta": {"=name": text}}) for n, text in enumerate(texts))
    run("manifest", manifest(*entries), "-o", "m.csv")
    with open("m.csv", newline="") as file:
        cells = [cell.lstrip() for row in csv.reader(file, delimiter=delimiter) for cell in row]
    assert len(cells) > len(texts)
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


def test_ordinary_cells_stay_as_they_are():
    write_files(".", {"a.wav": audio()})
    text = 'a - b, "c"\nd; é = 1'
    source = manifest(("a", "a.wav", {"text": text, "meta": {"gain": -3}}))
    (row,) = csv.DictReader(io.StringIO(listed(source, "csv")))
    assert (row["text"], row["meta.gain"]) == (text, "-3")


@pytest.mark.parametrize(
    ("format", "out"),
    [
        ("jsonl", "m.jsonl.gz"),
        ("nemo", "m.json"),
        ("wenet", "data.list"),
        ("lhotse", "cuts.jsonl.gz"),
        ("kaldi", "data"),
    ],
)
def test_what_is_written_reads_back(mixed, format, out):
    source, waves = mixed
    listed(source, format, "-o", out)
    heard = {s.text: soundfile.read(io.BytesIO(s.read()))[0] for s in shardtool.open(out)}
    assert len(heard) == len(waves)
    assert all(np.array_equal(heard[f"said {key}"], wave) for key, wave in waves.items())


@pytest.mark.parametrize("name", ["speaker", "speaker_id", "client_id", "speaker_name"])
def test_every_format_has_the_speaker_that_the_statistics_count(name):
    write_files(".", {"a.wav": audio()})
    source = manifest(*((key, "a.wav", {"meta": {name: 19}}) for key in ("19-a", "19-b")))
    assert json.loads(run("stats", source, "--json").stdout)["speakers"][0]["value"] == "19"
    run("manifest", source, "--format", "kaldi", "-o", "data")
    assert Path("data/spk2utt").read_text() == "19 19-a 19-b\n"
    assert json_lines(listed(source, "nemo"))[0]["speaker"] == 19
    assert json_lines(listed(source, "lhotse"))[0]["supervisions"][0]["speaker"] == "19"


@pytest.mark.parametrize(
    "command", ["vocab", "cmvn", "batches --batch-size 2", "manifest --format nemo"]
)
def test_several_splits_are_taken_as_one_only_when_asked(command):
    write_files(".", {"a.wav": audio()})
    source = manifest(*((s, "a.wav", {"split": s, "text": "a"}) for s in ("train", "test")))
    assert "several splits" in run(*command.split(), source, status=2).stderr
    run(*command.split(), source, "--where", "split=train")
    run(*command.split(), source, "--all-splits")


def test_frames_of_no_sample_are_not_written():
    write_files("in", {"a.wav": b"RIFFxx"})
    assert "no samples are left" in run("frames", "in", "--skip-bad", status=1).stderr
    assert not Path("frame_num.pickle").exists()
