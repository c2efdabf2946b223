import gzip
import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import shardtool
from shardtool.core import field
from shardtool.engine import workers
from tests.helpers import audio, clips, members, npy, rows, run, snapshot, spawn, tar, write_files


def stored(folder):
    """The files of a folder as pack stores them."""
    return {n: d.strip() if n.endswith(".txt") else d for n, d in snapshot(folder).items()}


def test_the_main_job_through_real_pipes(pairs):
    spawn("pack", pairs, "-o", "shards")
    assert b"The kettle" in spawn("inspect", "shards/shard-000000.tar").stdout
    shortest = spawn("manifest", "shards", "--sort").stdout.splitlines(keepends=True)[:3]
    spawn("pack", "-", "-o", "shortest", "--gzip", stdin=b"".join(shortest))
    spawn("frames", "shards", "-o", "frame_num.pickle")
    expected = sorted(pairs.glob("*.wav"), key=lambda path: soundfile.info(path).frames)[:3]
    found = members("shortest")
    assert [found[name] for name in found if "wav" in name] == [p.read_bytes() for p in expected]


@pytest.mark.parametrize("options", [[], ["--gzip"]])
def test_peers_read_real_speech_back(public, options):
    webdataset = pytest.importorskip("webdataset")
    corpus = public / "corpora" / "mfa-sidecar"
    summary = run("pack", corpus, "-o", "set", "--max-count", 3, *options).stderr
    assert "mixed audio formats" in summary
    sounds = {name: data for name, data in snapshot(corpus).items() if not name.endswith(".lab")}
    shards = sorted(map(str, Path("set").glob("*.tar*")))
    samples = list(webdataset.WebDataset(shards, shardshuffle=False))
    found = {f"{s['__key__']}.{name}": s[name] for s in samples for name in s if name[0] != "_"}
    assert len(samples) == 7 and sounds.items() < found.items()
    Path("loose").mkdir()
    for shard in shards:
        assert not subprocess.run(["tar", "-xf", shard, "-C", "loose"], capture_output=True).stderr
    assert snapshot("loose") == found
    if not options:
        wids = pytest.importorskip("wids")
        listed = wids.ShardListDataset(
            str(Path("set/.shardtool/set.json").resolve()), transformations=[], localname=str
        )
        samples = [listed[place] for place in range(len(listed))]
        assert {s["__key__"] + n: s[n].read() for s in samples for n in s if n[0] == "."} == found


@settings(max_examples=8)
@given(st.lists(st.integers(1, 200_000), min_size=2, max_size=9), st.integers(1, 5), st.booleans())
def test_the_same_bytes_for_any_number_of_jobs(tmp_path_factory, lengths, max_count, compress):
    folder = tmp_path_factory.mktemp("jobs")
    files = {f"{n}.wav": audio(length, seed=n) for n, length in enumerate(lengths)}
    write_files(folder / "in", files)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workers, "POOL_SECONDS", 0)
        for jobs in (1, 2):
            shardtool.pack(
                folder / "in", folder / f"{jobs}", max_count=max_count, gzip=compress, jobs=jobs
            )
    assert snapshot(folder / "1") == snapshot(folder / "2")
    assert members(folder / "2") == files


def test_workers_need_no_fork(pairs, packed, monkeypatch):
    monkeypatch.setattr(workers, "POOL_SECONDS", 0)
    monkeypatch.setattr("shardtool.engine.process.FORKS", False)
    shardtool.pack(pairs, "set", max_count=5, jobs=2)
    assert snapshot("set") == snapshot(packed)
    assert shardtool.Verification("set", jobs=2).ok


def test_any_metadata_reaches_a_worker(monkeypatch):
    monkeypatch.setattr(workers, "POOL_SECONDS", 0)
    write_files("in", clips(2) | {f"u00{n}.json": json.dumps({"id": 10**30 + n}) for n in range(2)})
    shardtool.pack("in", "set", max_count=1, jobs=2)
    assert [row["meta"]["id"] for row in rows("set")] == [10**30, 10**30 + 1]


def test_every_route_gives_the_same_shards(pairs, packed):
    expected = {path.name: path.read_bytes() for path in packed.glob("*.tar")}
    assert members(packed) == stored(pairs)
    stream = run("pack", pairs, "-o", "-", "--gzip").stdout_bytes
    Path("foreign.tgz").write_bytes(tar(members(packed), "w:gz"))
    routes = [
        (packed, None),
        ("foreign.tgz", None),
        ("-", stream),
        *(("-", run("manifest", source).stdout) for source in (pairs, packed, "foreign.tgz")),
    ]
    for number, (source, stdin) in enumerate(routes):
        run("pack", source, "-o", number, "--max-count", 5, stdin=stdin)
        assert {
            path.name: path.read_bytes() for path in Path(f"{number}").glob("*.tar")
        } == expected


@pytest.mark.parametrize("options", [[], ["--gzip-fields", "npy,txt"], ["--audio", "flac"]])
def test_max_size_is_never_passed_and_shards_are_full(pairs, options):
    run("pack", pairs, "-o", "set", "--max-size", "400kB", *options)
    sizes = [path.stat().st_size for path in sorted(Path("set").glob("*.tar"))]
    assert max(sizes) <= 400_000 and len(rows("set")) == 12
    run("pack", "set", "-o", "singles", "--max-count", 1)
    alone = {row["key"]: Path(row["fields"][min(row["fields"])]["path"]) for row in rows("singles")}
    for number, size in enumerate(sizes[:-1]):
        following = rows(f"set/shard-{number + 1:06d}.tar")[0]["key"]
        assert size + alone[following].stat().st_size - 1024 > 400_000


def test_a_given_limit_replaces_the_default_of_a_thousand():
    clip = audio(10)
    write_files("in", {f"{number}.wav": clip for number in range(1001)})
    assert len(shardtool.pack("in", "default").shards) == 2
    assert shardtool.pack("in", "sized", max_size="1GiB", name="all").shards == [
        "sized/all-000000.tar"
    ]
    assert "larger than --max-size" in run("pack", "in", "--limit", 2, "--max-size", 100).stderr


def test_gzip_fields_survive_resharding(pairs):
    run("pack", pairs, "-o", "set", "--gzip-fields", "npy,TXT")
    found = members("set")
    assert {
        n.removesuffix(".gz"): gzip.decompress(d) if ".gz" in n else d for n, d in found.items()
    } == stored(pairs)
    assert [row["num_frames"] for row in rows("set")] == [row["num_frames"] for row in rows(pairs)]
    run("pack", "-", "-o", "again", stdin=run("manifest", "set").stdout)
    assert members("again") == found


def test_transcripts_are_stored_clean():
    text = " héllo\r\nworld \r\n"
    saved = {"a.txt": text.encode("utf-8-sig"), "b.lab": text.encode("utf-16")}
    saved |= {"c.TXT.gz": gzip.compress(text.encode())}
    write_files("in", saved | {f"{key}.wav": audio() for key in "abc"})
    run("pack", "in")
    texts = {name: data for name, data in members("shards").items() if "wav" not in name}
    assert texts == {f"{key}.txt": "héllo\nworld".encode() for key in "abc"}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("b.wav", b"not audio at all", "audio"),
        ("b.wav", audio()[:-100], "cut off"),
        ("b.flac", audio(20000, format="FLAC")[:-100], "cut off"),
        ("b.txt", "é".encode("latin1"), "--encoding"),
        ("b.npy", npy(np.ones((9, 9)))[:-8], "short"),
        ("b.json", b"{", "invalid JSON"),
        ("b.json", b"[" * 200 + b"]" * 200, "nested deeper"),
        ("b.npy.gz", b"\x1f\x8b junk", "gzip"),
    ],
)
def test_a_bad_file_stops_the_run_or_is_listed(name, content, cause):
    write_files("in", {"a.wav": audio(), "b.wav": audio(), "c.wav": audio(), name: content})
    message = run("pack", "in", status=1).stderr
    assert f"in/{name}" in message and cause in message
    assert not Path("shards").exists()
    assert cause in run("pack", "in", "--skip-bad", "--max-count", 2).stderr
    assert list(members("shards/shard-000000.tar")) == ["a.wav"]
    reject = json.loads(Path("shards/.shardtool/rejected.jsonl").read_text())
    assert reject["key"] == "b" and cause in f"{reject['cause']} {reject.get('remedy')}"


def test_require_and_the_account_of_files():
    write_files(
        "in", clips(2) | {"mute.wav": audio(), "README.md": "hi", f"{'n' * 101}.wav": audio()}
    )
    summary = run("pack", "in").stderr
    assert "4 samples" in summary and "2 samples without a transcript" in summary
    assert "README.md" in summary and "over 100 bytes" in summary
    assert "txt is missing" in run("pack", "in", "-o", "x", "--require", "txt", status=1).stderr
    assert shardtool.pack("in", "x", require="txt", skip_bad=True).samples == 2
    assert (
        "no samples"
        in run("pack", "in", "-o", "y", "--require", "npy", "--skip-bad", status=1).stderr
    )


def test_rows_correct_a_set():
    write_files("in", clips(4) | {f"u00{n}.json": '{"speaker": "x"}' for n in range(4)})
    run("pack", "in", "-o", "set")
    edited = rows("set")
    edited[0] |= {"key": "new.name", "text": " changed\r\n", "duration": 99}
    edited[1] |= {"text": None, "meta": None}
    del edited[2]["text"], edited[2]["meta"]
    edited[3] |= {"meta": {"speaker": "y"}, "split": "dev"}
    run("pack", "-", "-o", "fixed", stdin="\n".join(map(json.dumps, edited)))
    fixed = {row["key"]: row for row in rows("fixed")}
    assert fixed["new_name"]["duration"] == 0.05
    found = members("fixed")
    assert found["new_name.txt"] == b"changed" and found["u002.txt"] == b"clip number 2"
    assert "u001.txt" not in found and "u001.json" not in found
    assert json.loads(members("fixed/dev-000000.tar")["u003.json"]) == {"speaker": "y"}


@pytest.mark.parametrize("key", ["../up", "a/../../up", "", "a/", "__meta__/a", "line\nbreak"])
def test_keys_that_readers_would_lose_are_refused(packed, key):
    row = json.dumps(rows(packed)[0] | {"key": key})
    assert "the key" in run("pack", "-", stdin=row, status=1).stderr


def test_one_key_from_two_inputs_names_both():
    write_files(".", {"x/a.wav": audio(), "y/a.flac": audio(format="FLAC")})
    message = run("pack", "x", "y", status=1).stderr
    assert "x/a.wav" in message and "y/a.flac" in message


def test_rows_of_a_piped_tar_cannot_be_packed():
    listed = run("manifest", "-", stdin=tar(clips(2))).stdout
    assert "piped tar" in run("pack", "-", stdin=listed, status=1).stderr


def test_a_pipe_can_be_reordered():
    files = clips(9, samples=12_000)
    run("pack", "-", "--descending", stdin=tar(files, "w:gz"))
    lengths = [row["num_samples"] for row in rows("shards")]
    assert lengths == sorted(lengths, reverse=True) and members("shards") == files


def test_metadata_gets_the_same_keys_and_types():
    given = [{"n": 1, "id": 7}, {"n": 1.5, "id": "p7", "late": [1, 2.5]}]
    write_files("in", clips(2) | {f"u00{n}.json": json.dumps(meta) for n, meta in enumerate(given)})
    run("pack", "in")
    found = members("shards")
    assert found["u000.json"] == b'{"n":1.0,"id":"7","late":null}'
    assert found["u001.json"] == b'{"n":1.5,"id":"p7","late":[1.0,2.5]}'


def test_the_metadata_of_foreign_shards_becomes_even_utf8():
    files = clips(2, samples=9000) | {
        "u000.json": b'{"a": 1}',
        "u001.json": b'{"a": 1.5, "b": "\xe9"}',
    }
    write_files(
        ".", {"a.tar": tar(sorted(files.items())), "a.tgz": tar(sorted(files.items()), "w:gz")}
    )
    run("pack", "a.tar", "--encoding", "latin1")
    assert members("shards")["u000.json"] == b'{"a":1.0,"b":null}'
    assert "one schema" in run("pack", "a.tgz", "-o", "streamed", "--encoding", "latin1").stderr
    assert json.loads(members("streamed")["u001.json"].decode())["b"] == "é"


def test_metadata_that_fits_stays_as_it_is_unless_readers_would_choke():
    saved = {"u000.json": b'{ "a": 1 }\n', "u001.json": '{"a": 2}'.encode("utf-16")}
    run("pack", write_files("in", clips(2) | saved))
    assert [members("shards")[name] for name in saved] == [saved["u000.json"], b'{"a":2}']


@pytest.mark.parametrize("options", [[], ["--gzip"]])
def test_large_members_are_streamed(monkeypatch, options):
    monkeypatch.setattr(field, "LARGE_BYTES", 5000)
    files = clips(3, samples=700_000)
    run("pack", write_files("in", files), "-o", "set", *options)
    run("pack", "set", "-o", "again", *options)
    assert (
        members("again") == files and run("cat", "again", "u001").stdout_bytes == files["u001.wav"]
    )
    run("verify", "again", "--strict")


def test_conversion_and_filter_banks():
    write_files("in", {"a.wav": audio(44100, 44100, channels=2), "b.flac": audio(format="FLAC")})
    run("pack", "in", "--rate", 16000, "--mono", "--audio", "flac", "--fbank")
    found = members("shards")
    assert found["b.flac"] == Path("in/b.flac").read_bytes()
    wave, rate = soundfile.read(io.BytesIO(found["a.flac"]), dtype="float32")
    assert (wave.shape, rate) == ((16000,), 16000)
    np.testing.assert_allclose(
        np.load(io.BytesIO(found["a.npy"])), shardtool.fbank(wave, rate), atol=1e-4
    )
    assert [row["num_frames"] for row in rows("shards")] == [98, 8]


def test_fields_keeps_only_some(pairs):
    run("pack", pairs, "--fields", "npy,txt")
    assert {name.partition(".")[2] for name in members("shards")} == {"npy", "txt"}
    assert "duration" not in rows("shards")[0]
    assert "text" in run("pack", pairs, "-o", "x", "--fields", "audio,text", status=2).stderr


@pytest.mark.parametrize(
    "options",
    [
        ["--max-size", "big"],
        ["--max-count", 0],
        ["--name", "../x"],
        ["--append", "--overwrite"],
        ["--shards", 2, "--max-count", 2],
        ["--split", "train"],
        ["--sort", "--shuffle"],
        ["-o", "-", "--max-count", 2],
        ["--layout", "nemo", "--gzip"],
        ["--encoding", "klingon"],
    ],
)
def test_wrong_calls_write_nothing(pairs, tmp_path, options):
    run("pack", pairs, *options, status=2)
    assert not list(tmp_path.iterdir())
