"""One route: what a pass gives does not depend on how it is run."""

import ctypes
import io
import json
import os
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import shardtool
from shardtool.audio.decode import decode
from shardtool.core.keys import KeyPlaces
from shardtool.core.rows import Sorter
from shardtool.engine import run as engine
from shardtool.engine import workers
from shardtool.engine.chunk import CHUNK_BYTES, Needs, Stage, chunked
from tests.helpers import audio, clips, members, rows, run, snapshot, spawn, tar, write_files


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Thirty clips with three bad ones, loose and in foreign shards; and a damaged set."""
    folder = tmp_path_factory.mktemp("route")
    files = clips(30)
    shardtool.pack(write_files(folder / "sound", files), folder / "set", max_count=7)
    with open(folder / "set/shard-000002.tar", "r+b") as shard:
        shard.seek(2000)
        shard.write(b"flip")
    files |= {"u004.wav": b"junk", "u017.wav": files["u017.wav"][:99], "u018.txt": b"\xff\xff\xfe"}
    write_files(folder / "loose", files)
    named = list(files.items())
    shards = {f"s-{n}.tar.gz": tar(named[12 * n : 12 * n + 12], "w:gz") for n in range(5)}
    write_files(folder / "foreign", shards)
    return folder


def read(sample):
    return sample.key, sample.num_samples, sample.text, len(sample.read())


def outcome(source, **options):
    dataset = shardtool.open(source, skip_bad=True, **options)
    results = list(dataset.map(read))
    return results, sorted(map(str, dataset.problems))


def findings(source, **options):
    return sorted(map(str, shardtool.Verification(source, **options)))


@settings(max_examples=25)
@given(
    name=st.sampled_from(["loose", "foreign", "set"]),
    order=st.sampled_from([{}, {"sort": True}, {"descending": True}, {"shuffle": True}]),
    limit=st.integers(1, 35),
    where=st.sampled_from([(), "num_samples>900"]),
    jobs=st.integers(2, 3),
    on_executor=st.booleans(),
)
def test_results_and_findings_depend_on_no_limit_order_jobs_or_executor(
    sources, name, order, limit, where, jobs, on_executor
):
    source = sources / name
    results, problems = outcome(source, where=where, jobs=1)
    found = findings(source, where=where, jobs=1)
    assert problems and found
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(workers, "POOL_SECONDS", 0)
        patch.setattr(engine, "_SHORT_TASK", 1e-4)
        how = {"where": where, "jobs": jobs, "executor": pool if on_executor else None}
        ordered, same_problems = outcome(source, **order, **how)
        assert (sorted(ordered), same_problems) == (results, problems)
        assert ordered == outcome(source, where=where, jobs=1, **order)[0]
        first, some_problems = outcome(source, limit=limit, **order, **how)
        assert first == ordered[: len(first)] and set(some_problems) <= set(problems)
        assert len(first) >= min(limit - (name == "set"), len(ordered))
        assert findings(source, limit=1000, **how) == findings(source, **how) == found
        # An order measures each sample first, which meets a bad one under other words.
        places = {finding.split(": ")[1] for finding in findings(source, **order, **how)}
        assert places == {finding.split(": ")[1] for finding in found}


@pytest.mark.parametrize("limit", [2, 5, 1000])
@pytest.mark.parametrize(("options", "place"), [(["--gzip"], -6), ([], -600)])
def test_a_limit_hides_no_damage_to_the_shards_that_it_reads(limit, options, place):
    run("pack", write_files("in", clips(5)), *options)
    (shard,) = Path("shards").glob("*.tar*")
    times, data = shard.stat(), bytearray(shard.read_bytes())
    data[place] ^= 1
    shard.write_bytes(data)
    os.utime(shard, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "error" in run("verify", "shards", "--limit", limit, status=1).stderr


@pytest.mark.parametrize("options", [{}, {"shards": 1}])
def test_an_index_never_stores_another_framing(pairs, options):
    with pytest.raises(shardtool.UsageError, match="Kaldi's frames"):
        shardtool.pack(pairs, "out", frame_shift=20, **options)


def test_verify_and_report_go_on_past_missing_shards():
    run("pack", write_files("in", clips(9)), "--max-count", 2)
    for number in (1, 3):
        os.remove(f"shards/shard-00000{number}.tar")
    assert "5 samples, 2 errors" in run("verify", "shards", status=1).output
    run("report", "shards", "-o", "page.html")
    assert Path("page.html").exists()


def exhausted(sample):
    return next(iter(())) if sample.key == "u002" else sample.key


def test_a_stop_iteration_in_a_function_drops_no_samples():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(shardtool.open(write_files("in", clips(9))).map(exhausted))


def test_a_pipe_can_be_decoded_after_its_length_is_taken(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(tar(clips(3)))))
    dataset = shardtool.open("-")
    assert len(dataset) == len(list(dataset.decode())) == 3


def test_a_pipe_can_be_made_a_list(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(tar(clips(3)))))
    assert [sample.key for sample in list(shardtool.open("-"))] == ["u000", "u001", "u002"]


@pytest.mark.parametrize("where", [(), "duration>0"])
def test_a_look_up_takes_no_problems_from_a_running_pass(sources, where):
    dataset = shardtool.open(sources / "set", skip_bad=True, where=where)
    for key, *_ in dataset.map(read):
        assert dataset.find(key).key == key
    assert [problem.key for problem in dataset.problems] == ["u014"]


@pytest.mark.parametrize("as_glob", [True, False])
def test_a_set_that_is_replaced_during_a_pass_is_not_mixed_with_the_old(as_glob):
    run("pack", write_files("in", clips(40)), "-o", "s", "--max-count", 10)
    paths = "s/*.tar" if as_glob else sorted(Path("s").glob("*.tar"))
    samples = iter(shardtool.open(paths))
    next(samples)
    run("pack", "in", "-o", "s", "--max-count", 10, "--shuffle", "--overwrite")
    with pytest.raises(shardtool.DataError, match="changed"):
        list(samples)


def test_what_another_thread_prints_from_c_survives_decoding(capfd):
    libc, inside, printed = ctypes.CDLL(None), threading.Event(), threading.Event()

    class Slow(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 20_000:
                inside.set()
                printed.wait(10)
            return super().read(size)

    with ThreadPoolExecutor(1) as pool:
        decoding = pool.submit(decode, Slow(audio(200_000, format="FLAC")), (0, 150_000))
        inside.wait(10)
        libc.puts(b"heard"), libc.perror(b"too"), libc.fflush(None)
        printed.set()
        decoding.result()
    said = capfd.readouterr()
    assert said.out == "heard\n" and said.err.startswith("too")


class Twice(Stage):
    def each(self, sample):
        return [sample, sample] if sample.key != "u001" else []


def test_a_stage_gives_any_number_of_samples():
    samples = shardtool.open(write_files("in", clips(3))).run([Twice()])
    assert [sample.key for sample in samples] == ["u000", "u000", "u002", "u002"]


def test_sorting_on_disk_is_stable(monkeypatch):
    monkeypatch.setattr(Sorter, "memory_bytes", 30_000)
    chance, sorter = random.Random(0), Sorter()
    items = [(chance.choice("aéz\U0001f600") * chance.randrange(9), n) for n in range(3000)]
    for start in range(0, len(items), 70):
        sorter.extend(items[start : start + 70])
    assert list(map(tuple, sorter)) == sorted(items, key=lambda item: item[0])


def test_each_key_is_known_again_with_its_first_place(monkeypatch):
    monkeypatch.setattr("shardtool.core.keys._FIRST_KEYS", 1000)
    keys, first, chance = KeyPlaces(), {}, random.Random(0)
    for number in range(30_000):
        key = f"k{chance.randrange(20_000)}"
        place = f"shard {number // 100}" if number % 3 else f"/in/{key}.wav"
        assert keys.add(key, place) == first.get(key)
        first.setdefault(key, place)


def test_a_generator_of_dicts_is_packed():
    wave = soundfile.read(io.BytesIO(audio()), dtype="float32")[0]
    write_files(".", {"c.flac": audio(format="FLAC")})

    def generate():
        yield {"key": "a.1", "audio": (wave, 16000), "text": "one", "snr": np.float32(1.5)}
        yield {"__key__": "b", "__url__": "x", "wav": audio(), "txt": b"two", "json": {"snr": 2.5}}
        yield {"key": "c", "audio": Path("c.flac"), "snr": 0.0, "codes.npy": np.arange(3)}
        yield {"key": "d", "audio": {"array": wave / 3, "sampling_rate": 8000}, "snr": 1.0}

    assert shardtool.pack(generate(), "set").samples == 4
    stored = members("set")
    assert stored["a_1.wav"] == stored["b.wav"] == audio() and stored["b.txt"] == b"two"
    assert stored["c.flac"] == audio(format="FLAC") and json.loads(stored["a_1.json"]) == {
        "snr": 1.5
    }
    assert np.load(io.BytesIO(stored["c.codes.npy"])).tolist() == [0, 1, 2]
    assert np.array_equal(soundfile.read(io.BytesIO(stored["d.wav"]), dtype="f4")[0], wave / 3)
    assert not list(Path("set/.shardtool").rglob("*.spool"))


def test_samples_rows_and_decoded_samples_pack_as_their_source_does(pairs):
    shardtool.pack(pairs, "set", max_count=5)
    given = list(shardtool.open(pairs))
    for number, source in enumerate([given, rows(pairs), shardtool.open(pairs).decode()]):
        shardtool.pack(source, f"set{number}", max_count=5)
        assert members(f"set{number}") == members("set")
    assert given == list(shardtool.open(pairs))
    given[0].text = "changed"
    shardtool.pack(given, "changed", where="key=utt01")
    assert members("changed")["utt01.txt"] == b"changed"


def test_given_samples_are_measured_again():
    given = list(shardtool.open(write_files("in", clips(2)), frame_shift=20))
    given[0].fields["wav"] = shardtool.Field.inline(audio(16000))
    shardtool.pack({sample.key: sample for sample in given}.values(), "set", sort=True)
    assert [row["num_frames"] for row in rows("set")] == [rows("in")[1]["num_frames"], 98]


def test_raw_json_is_merged_with_other_metadata():
    shardtool.pack({"__key__": 0, "wav": audio(), "json": b'{"speaker":"s"}', "lang": "en"}, "set")
    assert json.loads(members("set")["0.json"]) == {"speaker": "s", "lang": "en"}


def test_a_path_that_is_written_again_is_refused():
    def generate():
        for number in range(3):
            Path("clip.wav").write_bytes(audio(seed=number))
            yield {"key": number, "audio": "clip.wav"}

    with pytest.raises(shardtool.DataError, match="replaced or changed"):
        shardtool.pack(generate(), "set")


def test_dicts_can_be_sent_to_an_executor():
    with ThreadPoolExecutor(1) as pool:
        dataset = shardtool.open([{"key": "a", "wav": audio(900)}], executor=pool)
        assert list(dataset.map(read)) == [("a", 900, None, 1844)]


def test_a_generator_that_fails_leaves_no_finished_set_and_can_go_on():
    def generate(count, fails):
        yield from ({"key": f"k{n}", "wav": audio(seed=n)} for n in range(count))
        if fails:
            raise RuntimeError("the user's own")

    with pytest.raises(RuntimeError, match="user's own"):
        shardtool.pack(generate(200, True), "set", max_count=10, jobs=1)
    assert "unfinished" in run("manifest", "set", status=1).stderr
    assert shardtool.pack(generate(200, False), "set", max_count=10).kept > 0
    shardtool.pack(generate(200, False), "whole", max_count=10)
    assert snapshot("set") == snapshot("whole")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"wav": b""}, "no key"),
        ({"key": "a"}, "no audio"),
        ({"key": "a", "audio": np.zeros(9)}, "waveform and its rate"),
        ({"key": "a", "audio": (np.zeros((2, 900)), 8000)}, "channels last"),
        ({"key": "a", "wav": audio(), "model": object()}, "JSON cannot hold"),
        ({"key": "a", "audio": [0.0] * 9}, "waveform and its rate"),
        ({"key": "a", "audio": (np.zeros(900), float("inf"))}, "with its rate"),
        ({"key": "\udce9", "wav": audio()}, "cannot be stored"),
        ({"key": "a", "wav": audio(), "a\nb": b""}, "cannot name a field"),
        ({"key": "a", "wav": b"junk"}, "^key a, field wav"),
        (shardtool.Sample(key="a", fields={}), "no audio"),
        (shardtool.Sample(key="a", fields={"wav": b""}), "no Field"),
        (7, "neither a Sample nor a dict"),
    ],
)
def test_a_dict_that_is_no_sample_is_a_bad_one(given, said):
    with pytest.raises(shardtool.DataError, match=said):
        shardtool.pack([given], "set")
    assert shardtool.pack([{"key": "b", "wav": audio()}, given], "set", skip_bad=True).samples == 1


def test_a_decoder_prints_nothing_among_the_rows():
    data = bytearray(audio(format="SDS"))
    data[21] ^= 0xFF
    Path("a.tar").write_bytes(tar({"a.sds": bytes(data)}))
    assert all(map(json.loads, spawn("inspect", "a.tar", "--json").stdout.splitlines()))


@pytest.mark.parametrize("odd", ["missing", "pipe", "folder", "large", "empty"])
def test_one_odd_file_among_small_ones_is_read_as_if_alone(odd):
    folder = write_files("in", clips(40))
    listed = [
        {"key": p.stem, "fields": {"wav": {"path": str(p)}}} for p in sorted(folder.glob("*.wav"))
    ]
    (path := folder / "u020.wav").unlink()
    if odd in ("pipe", "folder"):
        (os.mkfifo if odd == "pipe" else os.mkdir)(path)
    elif odd != "missing":
        path.write_bytes(audio(50_000) if odd == "large" else b"")
    descriptors = len(os.listdir("/dev/fd"))
    summary = shardtool.pack(listed, "set", skip_bad=True)
    assert len(os.listdir("/dev/fd")) <= descriptors
    assert [problem.key for problem in summary.rejected] == ["u020"] * (odd != "large")
    sound = [p for p in folder.glob("*.wav") if p != path or odd == "large"]
    assert members("set") == {p.name: p.read_bytes() for p in sound}


@pytest.mark.parametrize("bad", [20, 37, 39])
def test_a_bad_sample_is_told_before_a_later_split(bad):
    files = {f"dev/{n}": c for n, c in clips(40).items()} | {
        f"train/{n}": c for n, c in clips(9).items()
    }
    write_files("in", files | {f"dev/u{bad:03d}.wav": b"junk"})
    assert f"dev/u{bad:03d}" in run("manifest", "in", "--format", "nemo", status=1).stderr


def test_a_bad_sample_is_told_before_a_later_failure_of_the_source():
    def samples():
        yield from ({"__key__": f"k{n}", "wav": b"junk" if n == 95 else audio()} for n in range(99))
        raise shardtool.UsageError("the source broke")

    with pytest.raises(shardtool.DataError, match="k95"):
        list(shardtool.open(samples()).map(read))


def test_a_chunk_holds_few_bytes_when_sizes_jump():
    sizes = 600 * [100] + 100 * [300_000]
    samples = [
        shardtool.Sample(key="k", fields={"wav": shardtool.Field.inline(bytes(n))}) for n in sizes
    ]
    for needs in Needs.ROWS, Needs.HEADERS:
        held = [sum(s.fields["wav"].size for s in chunk.items) for chunk in chunked(samples, needs)]
        assert sum(held) == sum(sizes) and max(held) < CHUNK_BYTES + 300_000


def test_a_gzipped_shard_named_tar_is_read_alike_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr(workers, "POOL_SECONDS", 0)
    monkeypatch.setattr("shardtool.engine.costs.is_worth_sharing", lambda shard, jobs: jobs > 1)
    write_files("set", {f"s-{n}.tar": tar(clips(4, prefix=f"u{n}"), "w:gz") for n in range(5)})
    run("index", "set")
    times, data = (shard := Path("set/s-2.tar")).stat(), bytearray(shard.read_bytes())
    data[-6] ^= 1
    shard.write_bytes(data)
    os.utime(shard, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert outcome("set", jobs=2) == outcome("set", jobs=1)
