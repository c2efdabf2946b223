import random
import shutil
from pathlib import Path

import pytest

import shardtool
from shardtool.shards import lookup
from tests.helpers import audio, run, tar

TABLE = Path("set/.shardtool/keys.bin")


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
        assert lookup.pages_with(str(made), [sample.key]) is not None
        assert shardtool.open(made).find(sample.key) == sample
    with pytest.raises(KeyError):
        dataset.find("c")


def test_a_damaged_table_only_costs_time(made):
    shutil.copytree(made, "set")
    sound, chance = TABLE.read_bytes(), random.Random(0)
    for size in (0, 100, 6400, 6500, len(sound)):
        for data in (sound[:size], sound[:size] + chance.randbytes(len(sound) - size)):
            TABLE.write_bytes(data)
            lookup._search.cache_clear()
            assert run("cat", "set", 'b/é"77.txt').stdout == 'b/é"77'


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
