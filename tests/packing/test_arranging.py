"""Splits, shuffles and even shards."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shardtool
from shardtool.sinks.tars.balance import distribute
from tests.helpers import clips, rows, run, write_files


def splits_of(folder):
    return {row["key"]: row["split"] for row in rows(folder)}


@given(st.integers(2, 40), st.integers(0, 39), st.integers(0, 99), st.sampled_from([0.1, 0.6, 1.0]))
def test_hands_are_even_in_count_and_duration_but_not_sorted(count, extra, seed, spread):
    lengths = np.random.default_rng(seed).lognormal(1.5, spread, 100 * count + extra).tolist()
    groups = distribute(list(range(len(lengths))), lengths, count)
    assert sorted(place for group in groups for place in group) == list(range(len(lengths)))
    assert max(map(len, groups)) - min(map(len, groups)) <= 1
    totals = [sum(lengths[place] for place in group) for group in groups]
    assert max(totals) <= 1.01 * min(totals)


def test_exactly_so_many_shards(pairs):
    assert len(shardtool.pack(pairs, "set", shards=5).shards) == 5
    assert sorted(len(rows(path)) for path in Path("set").glob("*.tar")) == [2, 2, 2, 3, 3]
    assert len(shardtool.pack(pairs, "split", shards=5, split="a=1,b=1").shards) == 5
    assert "12 samples" in run("pack", pairs, "--shards", 13, status=1).stderr


def test_a_sample_keeps_its_split_when_the_corpus_grows():
    files = clips(300, samples=10)
    write_files("small", dict(list(files.items())[:200]))
    write_files("large", files)
    run("pack", "small", "-o", "a", "--split", "train=80,dev=20")
    run("pack", "large", "-o", "b", "--split", "dev=1,train=4", "--shuffle", "--max-count", 50)
    assert splits_of("a").items() < splits_of("b").items()
    assert 40 < Counter(splits_of("b").values())["dev"] < 80
    for path in Path("b").glob("*.tar"):
        assert set(splits_of(path).values()) == {path.name.partition("-")[0]}
    run("pack", "small", "-o", "c", "--split", "train=80,dev=20", "--split-seed", 1)
    assert splits_of("c") != splits_of("a")


def test_groups_stay_together_and_splits_are_not_made_twice():
    speakers = {f"u{n:03d}.json": json.dumps({"speaker": f"s{n % 10}"}) for n in range(60)}
    write_files("in", clips(60, samples=10) | speakers)
    summary = run(
        "pack", "in", "--split", "train=1,test=1,dev=1e-9", "--split-by", "speaker"
    ).stderr
    assert "dev came out empty" in summary
    assert len({(row["meta"]["speaker"], row["split"]) for row in rows("shards")}) == 10
    assert "--resplit" in run("pack", "shards", "-o", "x", "--split", "a=1", status=2).stderr
    run("pack", "shards", "-o", "x", "--split", "a=1", "--resplit")
    assert set(splits_of("x").values()) == {"a"}
    options = "--split", "a=1", "--split-by", "accent"
    assert "no accent" in run("pack", "in", "-o", "y", *options, status=1).stderr


def test_a_row_keeps_its_stored_split_unless_it_says_null(pairs):
    run("pack", pairs, "--split", "train=1,dev=1")
    bare = [{"key": row["key"], "fields": row["fields"]} for row in rows("shards")]
    bare[0]["split"] = None
    found = {
        row["key"]: row.get("split") for row in rows("-", stdin="\n".join(map(json.dumps, bare)))
    }
    assert found == splits_of("shards") | {bare[0]["key"]: None}


@pytest.mark.parametrize("order", ["--sort", "--shuffle"])
def test_packing_follows_the_order_of_the_manifest(pairs, order):
    run("pack", pairs, order, "--max-count", 5)
    keys = [row["key"] for row in rows("shards")]
    assert keys == [row["key"] for row in rows(pairs, order)] != sorted(keys)
