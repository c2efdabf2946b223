import json
import os
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import shardtool
from shardtool.survey import stats as module
from shardtool.survey.spread import PERCENTILES, spread_of
from shardtool.survey.stats import stats
from tests.helpers import audio, clips, npy, rows, run, spawn, tar, write_files


def as_json(*arguments, **options):
    return json.loads(run("stats", *arguments, "--json", **options).stdout)


def counts(shares):
    return {share["value"]: share["samples"] for share in shares}


def assert_spread(found, values):
    assert found["count"] == len(values)
    expected = [np.mean(values), np.min(values), np.max(values)]
    assert [found["mean"], found["min"], found["max"]] == pytest.approx(expected)
    assert list(found["percentiles"].values()) == pytest.approx(np.percentile(values, PERCENTILES))
    histogram = found["histogram"]
    assert histogram["counts"] == np.histogram(values, histogram["edges"])[0].tolist()
    assert sum(histogram["counts"]) == len(values)


def spoken(texts):
    """Files for one-second clips with these transcripts."""
    sound = audio(8000, 8000)
    return {f"{key}.txt": text for key, text in texts.items()} | {f"{k}.wav": sound for k in texts}


@pytest.fixture
def varied():
    random, files = np.random.default_rng(5), {}
    for n in range(90):
        format, rate = ("FLAC" if n % 4 == 0 else "WAV"), (8000, 16000, 22050)[n % 3]
        length = int(random.integers(500, 9000))
        files[f"u{n:02d}.{format.lower()}"] = audio(length, rate, 1 + (n % 5 == 0), format, n)
        if n % 7:
            files[f"u{n:02d}.txt"] = "".join(random.choice(list("abcdé"), random.integers(1, 30)))
        if n % 6:
            files[f"u{n:02d}.json"] = json.dumps({"speaker": f"说话人{n % 4}", "label": n % 2})
    return write_files("varied", files)


@pytest.mark.parametrize("form", ["loose", "indexed", "piped", "on cores"])
def test_statistics_equal_numpy(varied, form, monkeypatch):
    monkeypatch.setattr(module, "_ROWS_AT_ONCE", 16)
    if form == "on cores":
        monkeypatch.setattr(shardtool.engine.workers, "POOL_SECONDS", 0)
    if form == "piped":
        found = as_json("-", stdin=tar({p.name: p.read_bytes() for p in sorted(varied.iterdir())}))
    elif form == "loose":
        found = as_json(varied)
    else:
        shardtool.pack(varied, "set", max_count=25)
        found = as_json("set", "-j", 2)
        assert [shard["samples"] for shard in found["shards"]] == [25, 25, 25, 15]
        sizes = [path.stat().st_size for path in sorted(Path("set").glob("*.tar"))]
        assert [shard["bytes"] for shard in found["shards"]] == sizes

    sounds = sorted(path for path in varied.iterdir() if path.suffix in (".wav", ".flac"))
    infos = {path.stem: soundfile.info(path) for path in sounds}
    seconds = {key: info.frames / info.samplerate for key, info in infos.items()}
    texts = {path.stem: path.read_text() for path in varied.glob("*.txt")}
    metas = {path.stem: json.loads(path.read_text()) for path in varied.glob("*.json")}
    assert found["samples"] == 90
    assert found["hours"] == pytest.approx(np.sum(list(seconds.values())) / 3600)
    if form in ("loose", "piped"):
        assert found["bytes"] == sum(path.stat().st_size for path in varied.iterdir())
    assert_spread(found["duration"], list(seconds.values()))
    assert_spread(found["text"]["length"], list(map(len, texts.values())))
    paces = [len(text) / seconds[key] for key, text in texts.items()]
    assert_spread(found["text"]["characters_per_second"], paces)
    assert found["text"]["characters"] == Counter("".join(texts.values()))
    by_length = sorted(seconds, key=seconds.get)
    assert [clip["key"] for clip in found["shortest"]] == by_length[:5]
    assert [clip["key"] for clip in found["longest"]] == by_length[:-6:-1]
    assert counts(found["sample_rates"]) == {8000: 30, 16000: 30, 22050: 30}
    assert counts(found["channels"]) == {1: 72, 2: 18}
    assert counts(found["codecs"]) == {"wav/pcm_16": 67, "flac/pcm_16": 23}
    assert counts(found["fields"]).items() >= {"wav": 67, "flac": 23, "txt": 77}.items()
    assert counts(found["labels"]) == {"1": 45, "0": 30, None: 15}
    assert len(found["speakers"]) == 5
    for share in found["speakers"]:
        own = [s for k, s in seconds.items() if metas.get(k, {}).get("speaker") == share["value"]]
        assert (share["samples"], share["hours"]) == (len(own), pytest.approx(sum(own) / 3600))


@given(
    st.lists(st.integers(1, 10**9).map(lambda n: n / 16000), min_size=1)
    | st.lists(st.integers(1, 40).map(lambda n: n / 20), min_size=1)
    | st.lists(st.integers(0, 10**6), min_size=1)
)
def test_any_spread_equals_numpy(values):
    import msgspec

    found = spread_of(values, whole=isinstance(values[0], int))
    assert_spread(msgspec.to_builtins(found), values)
    assert len(found.histogram.counts) <= 17


def test_one_long_recording_does_not_flatten_the_histogram():
    counts = spread_of([*np.linspace(1, 8, 500), 7200.0]).histogram.counts
    assert max(counts) < 100
    assert counts[-1] == 1


def test_no_audio_is_read_with_an_index():
    shardtool.pack(write_files("in", clips(9)), "set")
    before, shard = as_json("set"), Path("set/shard-000000.tar")
    status = shard.stat()
    shard.write_bytes(bytes(status.st_size))
    os.utime(shard, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert as_json("set") == before


def test_it_starts_without_heavy_imports(packed):
    result = spawn("stats", packed, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert b"12 samples" in result.stdout
    assert not {b"numpy", b"rich", b"soundfile"} & set(result.stderr.split())


def test_outliers_are_judged_within_their_script(monkeypatch):
    monkeypatch.setattr(module, "_ROWS_AT_ONCE", 50)
    texts = {f"en{n}": "a" * (12 + n % 5) for n in range(200)}
    texts |= {f"zh{n}": "好" * (3 + n % 2) for n in range(12)}
    texts |= {"en-long": "a" * 90, "en-short": "aa", "zh-long": "好" * 14, "empty": ""}
    text = stats(write_files("in", spoken(texts))).text
    assert [outlier.key for outlier in text.outliers] == ["en-short", "en-long", "zh-long"]
    assert (text.outlier_count, text.empty, text.empty_keys) == (3, 1, ["empty"])


def test_outliers_are_counted_beyond_the_examples():
    texts = {f"u{n}": "a" * (100 + n if n < 30 else 14) for n in range(200)}
    text = stats(write_files("in", spoken(texts))).text
    assert text.outlier_count == 30
    assert [outlier.key for outlier in text.outliers] == [f"u{n}" for n in range(29, 9, -1)]


def test_rare_characters_name_a_sample(monkeypatch):
    monkeypatch.setattr(module, "_ROWS_AT_ONCE", 4)
    texts = {f"u{n:02d}": "the usual" for n in range(20)}
    texts |= {"u09": "the usual #", "u13": "the usu\ufffd\ufffd", "u17": "thé usual z"}
    rare = stats(write_files("in", spoken(texts))).text.rare_characters
    expected = [("\ufffd", 2, "u13"), ("#", 1, "u09"), ("é", 1, "u17")]
    assert [(found.character, found.count, found.key) for found in rare] == expected


def test_by_column():
    files = clips(3, prefix="a/") | clips(2, prefix="b/")
    files |= {"a/000.json": '{"who": {"age": 30}}', "b/000.json": '{"who": {"age": [1]}}'}
    by = as_json(write_files("in", files), "--by", "folder", "--by", "who.age")["by"]
    assert counts(by["folder"]) == {"a": 3, "b": 2}
    assert counts(by["who.age"]) == {"30": 1, "[1]": 1, None: 3}
    assert "By folder" in run("stats", "in", "--by", "folder").stdout
    assert "use one of who, key" in run("stats", "in", "--by", "whom", status=2).stderr


def test_features_without_audio():
    files = {f"u{n}.npy": npy(np.zeros((10 * n, 4), np.float32)) for n in (1, 2, 6)}
    found = as_json(write_files("in", files))
    assert (found["samples"], found["hours"], found["duration"]) == (3, 0, None)
    assert_spread(found["frames"], [10, 20, 60])
    assert "Frames" in run("stats", "in").stdout


def test_segments_count_their_recording_once():
    (row,) = rows(write_files("in", {"long.wav": audio(16000)}))
    field = {"path": row["fields"]["wav"]["path"]}
    lines = [{"key": f"s{n}", "fields": {"wav": field | {"span": [n, 4000 + n]}}} for n in range(3)]
    found = as_json("-", stdin="\n".join(map(json.dumps, lines)))
    assert (found["hours"] * 3600, found["bytes"]) == (pytest.approx(0.75), 32044)


def test_an_empty_selection(packed):
    assert as_json(packed, "--where", "duration>99")["samples"] == 0
    assert run("stats", packed, "--where", "duration>99").stdout == "0 samples, 0 B\n"


@pytest.mark.parametrize("width", [40, 80, 120, 160])
def test_the_terminal_view_fits_and_is_harmless(varied, width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    name = "很长的名字" * 12
    meta = json.dumps({"speaker": f"{name}\x1b[2J"})
    write_files(varied, spoken({name: "\x1b[31m" + "ab好" * 999}) | {f"{name}.json": meta})
    shown = run("stats", varied, "--by", "speaker").stdout
    assert max(map(cell_len, shown.splitlines())) == width
    assert "\x1b" not in shown
    assert "U+001B" in shown
    assert "说话人1" in shown


def test_a_terminal_without_unicode(varied):
    shown = spawn("stats", varied, env={**os.environ, "PYTHONIOENCODING": "ascii"}).stdout
    assert shown.isascii()
    assert b"####" in shown


def test_an_empty_cell_is_not_coverage():
    metas = [{"age": "", "accent": "", "votes": 0}, {"age": "20", "accent": "", "votes": 0}]
    files = {f"u{n}.json": json.dumps(meta) for n, meta in enumerate(metas)}
    found = stats(write_files("in", files | {"u0.wav": audio(), "u1.wav": audio()}))
    assert {share.value: share.samples for share in found.metadata} == {"votes": 2, "age": 1}


def test_a_zip_is_no_shard():
    with zipfile.ZipFile("corpus.zip", "w") as archive:
        for name, data in clips(3).items():
            archive.writestr(name, data)
    found = stats("corpus.zip", by="shard")
    assert (found.samples, found.shards, found.by) == (3, [], {"shard": []})
    assert found.bytes == sum(map(len, clips(3).values()))


def test_the_screen_shows_nothing_twice_and_no_audio_where_there_is_none():
    features = {"a.npy": npy(np.zeros((5, 3), np.float32))}
    write_files("set", {"train-000000.tar": tar(features), "dev-000000.tar": tar(features)})
    shown = run("stats", "--time-axis", 0, "set", "--by", "split").stdout
    assert "By split" in shown and "Splits" not in shown
    assert "Shard balance" in shown and "0.0 s" not in shown
