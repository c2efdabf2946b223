import copy
import os
import pickle
import random
import shutil
from pathlib import Path

import pytest

import shardtool
from shardtool.sets import catalog, index
from shardtool.training.steps import Fbank, Keep, Resample, Stack
from tests.helpers import audio, run, tar

TABLE = Path("set/.shardtool/catalog.bin")


def files(prefix, count):
    keys = [f'{prefix}/é"{number}' for number in range(count)]
    return {f"{k}.{n}": d for k in keys for n, d in (("txt", k.encode()), ("wav", audio(50)))}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lookup")
    for prefix, options in (("a", {"shuffle": True}), ("b", {"append": True})):
        (folder / f"{prefix}-0.tar").write_bytes(tar(files(prefix, 400)))
        shardtool.pack(folder / f"{prefix}-0.tar", folder / "set", max_count=150, **options)
    return folder / "set"


def test_the_table_finds_every_key_of_an_appended_set(made):
    dataset = shardtool.open(made)
    for sample in list(dataset)[::7]:
        assert catalog.Catalog(str(made), index.load(str(made))).rows_with([sample.key])
        assert shardtool.open(made).find(sample.key) == sample
    with pytest.raises(KeyError):
        dataset.find("c")


def test_a_damaged_table_only_costs_time(made):
    shutil.copytree(made, "set")
    sound, chance = TABLE.read_bytes(), random.Random(0)
    for size in (0, 100, 25_600, 25_700, len(sound)):
        for data in (sound[:size], sound[:size] + chance.randbytes(len(sound) - size)):
            TABLE.write_bytes(data)
            assert run("cat", "set", 'b/é"77.txt').stdout == 'b/é"77'
            assert shardtool.Loader("set", batch_size=9).num_samples == 800


def test_changed_rows_are_not_believed(made):
    shutil.copytree(made, "set")
    rows = Path("set/.shardtool/shard-000003.tar.jsonl")
    rows.write_bytes(rows.read_bytes().replace(b'"num_samples":50', b'"num_samples":51'))
    assert "index is damaged" in run("cat", "set", 'b/é"7', status=1).stderr


def test_a_key_in_two_shards_is_told(made):
    shutil.copytree(made, "set")
    Path("set/shard-000009.tar").write_bytes(tar(files("a", 1)))
    run("index", "set", "--rebuild")
    assert "used twice" in run("cat", "set", 'a/é"0', status=1).stderr
    with pytest.raises(shardtool.DataError, match="used twice"):
        shardtool.Loader("set", batch_size=9)


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("varied") / "set", random.Random(0)
    clips = ({"key": f"k{n}", "wav": audio(chance.randrange(900, 4000))} for n in range(300))
    shardtool.pack(clips, folder, shuffle=True, split="train=9,dev=1", max_count=70)
    return folder


def loaded(source, steps=(), **options):
    loader = shardtool.Loader(source, steps, max_seconds=2, epochs=1, **options)
    return [(batch.keys, batch.inputs.tobytes(), batch.state) for batch in loader]


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([], {"all_splits": True}),
        ([], {"where": ["split=train", "duration<0.2"], "order": "sorted", "ranks": 2, "rank": 1}),
        ([Resample(8000), Keep(min_frames=1), Fbank(8), Stack(2)], {"where": "split!=dev"}),
    ],
)
def test_a_loader_plans_by_the_catalog_as_by_the_rows(varied, monkeypatch, steps, options):
    shutil.copytree(varied, "set")
    with monkeypatch.context() as patch:
        patch.delattr(index, "load_rows")
        by_catalog = loaded("set", steps, **options)
    TABLE.unlink()
    assert by_catalog == loaded("set", steps, **options)
    assert not TABLE.exists()


@pytest.mark.parametrize(
    ("steps", "options"),
    [([Keep(min_frames=9)], {}), ([], {"exclude": ["k1", "k2"]}), ([], {"where": "key~1"})],
)
def test_what_the_catalog_cannot_tell_comes_from_the_rows(varied, steps, options):
    kept = [key for keys, *_ in loaded(varied, steps, all_splits=True, **options) for key in keys]
    samples = shardtool.open(varied, **options)
    assert sorted(kept) == sorted(s.key for s in samples if s.num_frames >= 9 * len(steps))
    assert len(kept) < 300


def test_a_running_loader_is_not_misled_by_an_append(varied):
    shutil.copytree(varied, "set")
    loader = shardtool.Loader("set", batch_size=50, all_splits=True, epochs=1)
    before = [batch.keys for batch in loader]
    shardtool.pack([{"key": "a", "wav": audio()}], "set", append=True)
    assert [batch.keys for batch in loader] == before


def test_a_loader_can_be_copied(varied):
    loader = shardtool.Loader(varied, batch_size=8, epochs=1, all_splits=True)
    for other in (pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader)):
        assert [batch.keys for batch in other] == [batch.keys for batch in loader]


def test_a_loader_passes_over_damaged_rows_on_request(made):
    shutil.copytree(made, "set")
    rows = Path("set/.shardtool/shard-000003.tar.jsonl")
    times = rows.stat()
    rows.write_bytes(rows.read_bytes().replace(b'"num_samples":50', b'"num_samples":51'))
    os.utime(rows, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(shardtool.DataError, match="--rebuild"):
        list(shardtool.Loader("set", batch_size=100, epochs=1))
    batches = shardtool.Loader("set", batch_size=100, epochs=1, skip_bad=True)
    assert sum(len(batch.keys) for batch in batches) == 800


def test_a_look_up_tells_of_a_missing_shard(made):
    shutil.copytree(made, "set")
    Path("set/shard-000000.tar").unlink()
    assert "is missing" in run("cat", "set", 'b/é"7', status=1).stderr
