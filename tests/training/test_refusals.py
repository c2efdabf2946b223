"""What would ruin a training run is refused before it starts."""

import string

import pytest

import shardtool
from shardtool import Loader, UsageError
from shardtool.training import stream
from shardtool.training.steps import Keep, Tokenize
from shardtool.training.vocab import Vocabulary
from tests.helpers import audio, clips, json_lines, run, write_files

LOWER = ["<blank>", "<unk>", "<space>", *string.ascii_lowercase]
UPPER = ["<blank>", "<unk>", "<space>", *string.ascii_uppercase]


def table(symbols):
    return {symbol: number for number, symbol in enumerate(symbols)}


def corpus(*texts):
    files = {f"u{number:03d}.txt": text for number, text in enumerate(texts)}
    return write_files("in", files | {name[:-3] + "wav": audio() for name in files})


def planned(source, steps=(), **options):
    return [key for batch in Loader(source, steps, batch_size=9, **options) for key in batch.keys]


def streamed(source, steps=(), **options):
    return [example.key for example in stream.examples(source, steps, **options)]


either = pytest.mark.parametrize("keys", [planned, streamed])


@pytest.fixture
def splits():
    files = clips(2, prefix="train/a") | clips(1, prefix="test/b")
    run("pack", write_files("in", files), "-o", "set")
    return "set"


@either
def test_splits_are_merged_only_on_request(keys, splits):
    with pytest.raises(UsageError, match=r"test, train.*all_splits"):
        keys(splits)
    assert len(keys(splits, where="split=train")) == 2
    assert len(keys(splits, where="split=train,test")) == len(keys(splits, all_splits=True)) == 3


@either
def test_a_limit_does_not_hide_the_other_splits(keys, splits):
    with pytest.raises(UsageError, match="several splits"):
        keys(splits, limit=1)
    assert keys(splits, limit=1, where="split=train") == ["train/a000"]
    assert not run("pack", splits, "--limit", 1, "-o", "-", status=2).stdout


def test_plans_and_tables_merge_splits_only_on_request(splits):
    for command in ["vocab"], ["batches", "--batch-size", 9]:
        refusal = run(*command, splits, status=2)
        assert "test, train" in refusal.stderr and not refusal.stdout
    with pytest.raises(UsageError, match="several splits"):
        Vocabulary.of(shardtool.open(splits))
    assert "\n1 " in run("vocab", splits, "--all-splits").stdout
    assert (
        json_lines(run("batches", splits, "--batch-size", 9, "--all-splits").stdout)[0]["size"] == 3
    )


@either
def test_a_table_in_the_other_case_is_refused(keys):
    source = corpus("aaa bb", "aac ab")
    with pytest.raises(UsageError, match=r"lacks 83\.3% .* 'a', 'b', 'c'"):
        keys(source, [Tokenize(table(UPPER))])
    assert len(keys(source, [Tokenize(table(UPPER), max_unknown=0.84)])) == 2


def test_the_refusal_comes_before_training_however_the_work_is_shared():
    source = corpus(*["some words here " * 5] * 40)
    with pytest.raises(UsageError, match="lacks"):
        Loader(source, [Tokenize(table(UPPER))], batch_size=1, jobs=2, skip_bad=True)
    given = []
    with pytest.raises(UsageError, match="lacks"):
        given.extend(stream.examples(source, [Tokenize(table(UPPER))], skip_bad=True))
    assert len(given) < 10


@either
def test_the_share_is_of_all_the_text_and_a_written_unk_is_known(keys):
    source = corpus("É?", "<unk> <unk>", *["a" * 100] * 2)
    assert len(keys(source, [Tokenize(table(LOWER))])) == 4
    with pytest.raises(UsageError, match=r"lacks 1\.0%"):
        keys(source, [Tokenize(table(LOWER), max_unknown=0.009)])


def test_a_table_of_words_may_lack_more():
    words = Tokenize(table(["<unk>", "yes", "no"]))
    assert planned(corpus("yes no " * 5 + "maybe"), [words])
    with pytest.raises(UsageError, match="'maybe'"):
        planned(corpus("yes no maybe"), [words])


@either
def test_a_table_without_a_space_may_not_join_words(keys):
    with pytest.raises(UsageError, match="most often ' '"):
        keys(corpus("good morning"), [Tokenize(table(["<unk>", "_", *string.ascii_lowercase]))])


@pytest.mark.parametrize("text", ["你好 你好 ab 好", "a b a", "ab [noise] a"])
def test_spaces_that_part_no_words_need_no_symbol(text):
    assert planned(corpus(text), [Tokenize(table(["<unk>", "[noise]", *"ab你好"]))])


@pytest.mark.parametrize(("given", "share"), [(str.encode, 0.5), (table(LOWER), 5)])
def test_a_share_that_cannot_apply_is_refused(given, share):
    with pytest.raises(UsageError, match="max_unknown"):
        Tokenize(given, max_unknown=share)


@either
def test_steps_may_not_drop_most_of_the_data_unless_told(keys):
    source, steps = corpus("a", "aa", "aaa", "aaaa"), [Tokenize(str.encode)]
    assert len(keys(source, [*steps, Keep(max_tokens=2)])) == 2
    with pytest.raises(UsageError, match=r"only 1 of 4 .*max_dropped"):
        keys(source, [*steps, Keep(max_tokens=1)])
    assert keys(source, [*steps, Keep(max_tokens=1)], max_dropped=0.75) == ["u000"]


@either
def test_skipping_bad_samples_does_not_hide_a_table_that_fits_few(keys):
    with pytest.raises(UsageError, match=r"only 1 of 3 .*neither 'B'"):
        keys(corpus("a", "B", "C"), [Tokenize({"a": 0})], skip_bad=True)


@either
def test_framing_belongs_to_the_filter_banks(keys):
    with pytest.raises(UsageError, match="frame_shift has no effect"):
        keys(corpus("a"), frame_shift=20)


def test_a_streams_seed_is_that_of_its_shuffle():
    source = corpus(*"abcdefgh")
    expected = [sample.key for sample in shardtool.open(source, shuffle=True, seed=5)]
    assert streamed(source, shuffle=True, seed=5) == expected != streamed(source, shuffle=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--order", "name", "--seed", 0], "--seed has no effect"),
        (["--frame-shift", 20], "--frame-shift has no effect"),
    ],
)
def test_options_that_would_not_change_the_plan_are_refused(pairs, options, message):
    assert message in run("batches", pairs, "--batch-size", 2, *options, status=2).stderr
