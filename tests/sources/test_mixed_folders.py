"""Folders that hold more than one thing, and options that choose among them."""

import numpy as np
import pytest

import shardtool
from tests.helpers import clips, npy, rows, run, tar, write_files
from tests.sources.corpora import WAV, read, refusal, told, zipped


def packed_into(folder, count, prefix):
    shardtool.pack(write_files(prefix, clips(count, prefix=prefix)), folder, jobs=1)


def test_a_set_below_a_set_is_named():
    packed_into("top/s", 5, "a")
    packed_into("top/s/more", 4, "b")
    for source in ("top/s", "top"):
        assert "s/more" in run("manifest", source, "--skip-bad", status=1).stderr
    assert len(read("top/s", kind="shards")) == len(read("top/s/*.tar")) == 5
    assert len(read(["top/s", "top/s/more"], kind="shards")) == 9


@pytest.mark.parametrize(
    "name", ["x.wav", "more/deep/x.wav", "more/shard-0.tar", "extra.tar", "x.zip", "f/x.npy"]
)
def test_other_samples_in_a_set_are_named(name):
    packed_into("s", 2, "a")
    write_files("s", {"units.txt": "a 0", "cmvn.npy": npy(np.zeros((2, 80))), "f/x.txt": "x"})
    write_files("s", {"model.zip": zipped({"weights": b"1"})})
    assert len(read("s")) == 2
    content = {"tar": tar(clips(1)), "zip": zipped(clips(1))}.get(name[-3:], WAV)
    write_files("s", {name: content})
    assert name[:-4] in refusal("s") and "--from shards" in refusal("s")
    keys, problems, notes = told("s", kind="shards")
    assert (len(keys), problems) == (2, []) and name[:-4] in notes


def test_a_set_around_its_corpus_can_be_appended_to_and_indexed():
    write_files("s", {"a/a.wav": WAV, "b/b.wav": WAV})
    run("pack", "s/a", "-o", "s")
    run("pack", "s/b", "-o", "s", "--append")
    run("index", "s")
    assert list(read("s", kind="shards")) == ["a", "b"]


CORPORA = {
    "pairs": {"a.wav": WAV, "a.txt": "one"},
    "kaldi": {"r.wav": WAV, "wav.scp": "a r.wav", "text": "a one"},
}


@pytest.mark.parametrize("kind", CORPORA)
@pytest.mark.parametrize("is_indexed", [True, False])
def test_shards_of_other_samples_below_a_corpus_are_named(kind, is_indexed):
    write_files("c", CORPORA[kind])
    if is_indexed:
        packed_into("c/more", 1, "b")
    else:
        write_files("c", {"more/shard-0.tar": tar(clips(1, prefix="b"))})
    assert "c/more" in refusal() and f"--from {kind} or --from shards" in refusal()
    assert (list(read(kind=kind)), list(read(kind="shards"))) == (["a"], ["b000"])


@pytest.mark.parametrize("kind", CORPORA)
def test_a_corpus_is_read_beside_the_sets_that_were_packed_from_it(kind):
    write_files("c/train", CORPORA[kind])
    run("pack", "c", "-o", "c/shards")
    run("pack", "c/train", "-o", "c/again", "--audio", "flac")
    run("pack", "c", "-o", "c/third")
    assert len(rows("c")) == len(rows("c/third")) == 1


def test_archives_beside_shards_are_ambiguous():
    packed_into("c/s", 1, "a")
    write_files("c", {"test.zip": zipped(clips(1))})
    assert "test.zip" in refusal() and "--from archive" in refusal()
    assert (list(read(kind="archive")), list(read(kind="shards"))) == (["u000"], ["a000"])


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        *((source, "audiofolder") for source in ("set", "tars", "arrays")),
        *((source, "archive") for source in ("set", "pairs")),
        *((source, "table") for source in ("set", "pairs", "tars/shard-0.tar")),
        ("set", "pairs"),
        ("pairs", "shards"),
    ],
)
def test_a_kind_that_the_source_is_not_is_refused(source, kind):
    shardtool.pack(write_files("pairs", clips(1)), "set", jobs=1)
    write_files(".", {"tars/shard-0.tar": tar(clips(1)), "arrays/a.npy": npy(np.zeros(3))})
    assert refusal(source, kind=kind)


@pytest.mark.parametrize("option", ["drop_labels", "drop_metadata", "root"])
@pytest.mark.parametrize("source", ["c", "c.zip", "s"])
def test_options_with_nothing_to_act_on_are_refused(source, option):
    shardtool.pack(write_files("c", clips(1)), "s", jobs=1)
    write_files(".", {"c.zip": zipped(clips(1))})
    said = refusal(source, **{option: "c" if option == "root" else True})
    assert f"--{option.replace('_', '-')} does not apply" in said
