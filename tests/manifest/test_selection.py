"""Held-out data stays held out: splits, lists of keys and conditions mean what they say."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import shardtool
from tests.helpers import audio, clips, members, rows, run, tar, write_files


def keys(*arguments, **options):
    return [row["key"] for row in rows(*arguments, **options)]


def splits(*arguments):
    return {row["key"].rpartition("/")[2][0]: row.get("split") for row in rows(*arguments)}


@pytest.fixture
def corpus():
    write_files("corpus/train", clips(2, prefix="a"))
    write_files("corpus/test-clean", clips(2, prefix="b"))
    return "corpus"


def test_sources_given_together_keep_the_splits_that_their_names_tell(corpus):
    for split, letter in (("train", "a"), ("test-clean", "b")):
        Path(f"{split}.tsv").write_text(f"path\ttext\ncorpus/{split}/{letter}000.wav\thello\n")
        Path(f"{split}-000.tar").write_bytes(tar(clips(2, prefix=letter)))
        run("pack", f"corpus/{split}", "-o", f"sets/{split}")
    for sources in (
        ["corpus/train", "corpus/test-clean/"],
        ["corpus/*"],
        ["corpus/*/*.wav"],
        ["train.tsv", "test-clean.tsv"],
        ["train-000.tar", "test-clean-000.tar"],
        ["sets/train", "sets/test-clean"],
        ["sets"],
    ):
        assert splits(*sources) == {"a": "train", "b": "test-clean"}, sources
    run("pack", "corpus/train", "corpus/test-clean")
    assert set(members("shards/train-000000.tar")) == set(clips(2, prefix="a"))
    assert splits("corpus/train") == {"a": None}


@pytest.mark.parametrize("command", ["cmvn", "pack -o -", "manifest --format wenet"])
def test_one_result_is_not_made_of_several_splits_unless_asked(corpus, command):
    write_files("corpus/dev", clips(1))
    said = run(*command.split(), corpus, status=2).stderr
    assert "dev, test-clean, train" in said and "split=train" in said and "--all-splits" in said
    one = run(*command.split(), corpus, "--where", "split=train").stdout_bytes
    named = run(*command.split(), corpus, "--where", "split=train,dev,test-clean").stdout_bytes
    assert one != named == run(*command.split(), corpus, "--all-splits").stdout_bytes


@pytest.mark.parametrize(
    "condition", ["split!=test", "split=trian", "split=train,dev", "split!~TEST"]
)
@pytest.mark.parametrize("limit", [0, 1])
def test_a_split_that_does_not_exist_is_an_error(corpus, condition, limit):
    run("pack", corpus)
    for source in (corpus, "shards"):
        result = run("manifest", source, "--where", condition, "--limit", limit, status=2)
        assert "the splits are test-clean, train" in result.stderr
        assert result.stdout.startswith('{"SHARDTOOL_FAILED":')
    piped = run("manifest", corpus).stdout
    run("pack", "-", "-o", "new", "--where", condition, "--limit", limit, stdin=piped, status=2)
    assert not Path("new/.shardtool/set.json").exists()


def test_a_limit_does_not_hide_what_later_samples_have(corpus):
    Path("corpus/train/a001.json").write_text('{"snr": 3}')
    Path("not").write_text("train/a001")
    piped = run("manifest", corpus).stdout
    for more in (["--where", "split!=train"], ["--where", "snr!=3"], ["--exclude", "not"]):
        assert keys("-", *more, "--limit", 1, stdin=piped) == ["test-clean/b000"]
    Path("texts").write_text("typo hello")
    assert "typo" in run("pack", corpus, "--texts", "texts", "--limit", 1, status=2).stderr


def test_lists_match_keys_as_people_write_them():
    accented = unicodedata.normalize("NFD", "é")
    write_files("in", {f"{name}.wav": audio() for name in ("utt01", "a.1", "b", "c", accented)})
    Path("list").write_text("\ufeffutt01.wav\r\na.1\n\ufeffb\né\nnobody\n")
    result = run("manifest", "in", "--exclude", "list", "--format", "keys", "-q")
    assert result.stdout == "c\n" and "1 key to exclude not found: nobody" in result.stderr
    assert keys("in", "--keys", "list") == ["a_1", "b", accented, "utt01"]


def test_a_list_that_matches_nothing_is_an_error():
    write_files(".", {"in/a.wav": audio(), "list": "elsewhere/a\n", "empty": ""})
    assert "elsewhere/a" in run("pack", "in", "--exclude", "list", status=2).stderr
    assert "elsewhere/a" in run("manifest", "in", "--keys", "list", status=1).stderr
    assert keys("in", "--exclude", "empty") == ["a"]


def test_a_bad_sample_can_be_excluded():
    write_files("in", {"metadata.csv": "file_name,text\na.wav,x\ngone.wav,y\n", "a.wav": audio()})
    assert [sample.key for sample in shardtool.open("in", exclude=["gone.wav"])] == ["a"]


def test_keys_may_be_an_array():
    write_files("in", clips(3))
    found = shardtool.open("in", keys=np.array(["u000", "u002"]), exclude=np.array(["u002"]))
    assert [sample.key for sample in found] == ["u000"]


def with_meta(*metas):
    files = {f"{n}.json": meta for n, meta in enumerate(metas)}
    return write_files("in", files | {f"{n}.wav": audio(seed=n) for n in range(len(metas))})


def test_spaces_and_spellings_make_no_second_speaker():
    names = [f"{name}{end}" for name in "abcdefgh" for end in ("", " ", "\u00a0")]
    with_meta(*(json.dumps({"speaker": name}) for name in names))
    run("pack", "in", "--split", "train=1,test=1", "--split-by", "speaker")
    assert len({(row["meta"]["speaker"].strip(), row["split"]) for row in rows("shards")}) == 8
    write_files("other", {"x.wav": audio(), "x.json": '{"speaker": " a"}'})
    assert (
        len(
            run(
                "leaks", "in", "other", "--by", "speaker", "--format", "keys", status=1
            ).stdout.split()
        )
        == 3
    )
    assert len(keys("in", "--where", "speaker=a")) == 3


def test_a_value_that_is_no_number_is_not_compared_as_one():
    with_meta('{"snr": "12,5"}', '{"snr": "12.5"}', '{"snr": ""}')
    assert "'12,5'" in run("manifest", "in", "--where", "snr>10", status=1).stderr
    assert keys("in", "--where", "snr>10", "--skip-bad") == ["1"]


def test_false_does_not_become_a_string():
    with_meta('{"flag": false}', '{"flag": "maybe"}')
    assert "several types" in run("pack", "in", "-q").stderr
    assert json.loads(members("shards")["0.json"]) == {"flag": False}


@pytest.mark.parametrize("source", ["in", "table.jsonl"])
def test_nan_and_infinity_are_told_of_and_keep_their_order(source):
    values = "NaN", "Infinity", "-Infinity", "20.0"
    with_meta(*(f'{{"snr": {value}}}' for value in values))
    lines = (f'{{"key": "{n}", "wav": "in/{n}.wav", "snr": {v}}}\n' for n, v in enumerate(values))
    Path("table.jsonl").write_text("".join(lines))
    for command in ("manifest", "pack"):
        assert "3 samples had NaN or infinity" in run(command, source, "-q").stderr
    assert keys("shards", "--where", "snr>10") == keys(source, "--where", "snr>10") == ["1", "3"]
    assert members("shards")["0.json"] == b'{"snr":null}'


def test_a_regular_expression_that_overflows_is_a_wrong_call(corpus):
    assert "regular" in run("manifest", corpus, "--where", "text~a{99999999999}", status=2).stderr
