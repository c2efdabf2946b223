"""Text, metadata and paired audio that lie elsewhere than beside the audio, for any source."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import shardtool
from shardtool.sources.matching import match
from tests.helpers import audio, members, rows, run, tar, write_files

AUDIO = {
    "wav/ann/a1.wav": audio(seed=1),
    "wav/ann/a2.wav": audio(),
    "wav/bob/b1.wav": audio(seed=2),
}
TEXTS = {"wav/ann/a1": "one", "wav/ann/a2": "two words", "wav/bob/b1": "three"}
LIST = "a1 one\na2 two words\nb1 three\n"


def texts(*arguments):
    found = rows(*arguments)
    assert not any("cls" in row["fields"] for row in found)
    return {row["key"]: row.get("text") for row in found}


def named_after(pattern):
    return {pattern.format(*key.split("/")[1:]): text for key, text in TEXTS.items()}


@pytest.mark.parametrize(
    "apart",
    [
        named_after("txt/{}/{}.txt"),
        named_after("labels/{1}.lab"),
        {name: json.dumps({"text": text}) for name, text in named_after("meta/{1}.json").items()},
        {"transcripts.txt": LIST},
        {"etc/text": LIST.replace(" one", ".wav\tone")},
        {"wav/ann/trans.txt": LIST[:-9], "wav/bob/trans.txt": LIST[-9:]},
    ],
)
def test_transcripts_in_a_sibling_folder_or_a_list_are_joined(apart):
    assert texts(write_files("in", AUDIO | apart)) == TEXTS
    assert "ignored" not in run("pack", "in").stderr
    assert texts("in", "--no-text") == dict.fromkeys(TEXTS)


def test_stems_that_repeat_are_told_apart_by_their_folders():
    files = {f"wav/{s}/1.wav": audio() for s in "ab"} | {f"txt/{s}/1.txt": s for s in "ab"}
    assert texts(write_files("in", files)) == {"wav/a/1": "a", "wav/b/1": "b"}
    write_files(".", {"list": "1 which\n", "deeper": "old/b/1.wav new\n"})
    for limit in ([], ["--limit", 1]):
        assert "is unclear" in run("manifest", "in", "--texts", "list", *limit, status=1).stderr
    assert texts("in", "--texts", "deeper") == {"wav/a/1": "a", "wav/b/1": "new"}


@pytest.mark.parametrize(
    ("apart", "option", "remedy"),
    [
        ({"notes.txt": LIST}, "--texts", "in/notes.txt"),
        (named_after("f0/{1}.txt"), "--texts", "in/f0"),
        (named_after("wav/{}/{}.wav.trn"), "--text-column", "wav.trn"),
        (named_after("en/{1}.txt") | named_after("de/{1}.txt"), "--texts", "in/en"),
        (
            {"words.csv": "clip;text\n" + LIST.replace(" ", ";").replace("o;w", "o w")},
            "--join",
            "in/words.csv",
        ),
        (named_after("wav/{}/{}.normalized.txt"), "--text-column", "normalized.txt"),
        (
            {n: json.dumps({"asr_text": t}) for n, t in named_after("wav/{}/{}.json").items()},
            "--text-column",
            "asr_text",
        ),
    ],
)
def test_what_may_be_transcripts_stops_the_command_and_the_remedies_work(apart, option, remedy):
    said = run("pack", write_files("in", AUDIO | apart), "--skip-bad", status=1).stderr
    assert option in said and "--no-text" in said
    assert texts("in", option, remedy) == TEXTS
    assert texts("in", "--no-text") == dict.fromkeys(TEXTS)
    run("verify", "in")


def test_a_table_s_unread_column_stops_the_command():
    table = "file_name,said,room\nwav/ann/a1.wav,one and the other,hall\n"
    write_files("in", AUDIO | {"metadata.csv": table})
    assert "--text-column said" in run("manifest", "in", status=1).stderr
    assert rows("in", "--text-column", 2)[0]["text"] == "one and the other"
    assert rows("in", "--no-text")[0]["meta"]["said"] == "one and the other"


def test_files_that_name_no_sample_leave_the_classes():
    files = AUDIO | {"notes.txt": "Recorded in 2020.", "md5sums.txt": "00ff wav/ann/a1.wav\n"}
    assert [row["meta"]["label"] for row in rows(write_files("in", files))] == ["ann", "ann", "bob"]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"feats.1.ark": "x", "feats.scp": "a feats.1.ark:2"}, "Kaldi's ark"),
        ({"wav.scp": "a data/wav.ark:17"}, "Kaldi's ark"),
        ({"train.tfrecord-00000-of-00002": "x"}, "TFRecord"),
        ({"a.wav": audio(), "a.eaf": "<x/>"}, "ELAN"),
        ({"wav/a.wav": audio(), "transcripts.xlsx": "x"}, "a spreadsheet"),
    ],
)
def test_formats_that_are_not_read_are_named(files, said):
    assert said in run("pack", write_files("in", files), status=1).stderr


@pytest.mark.parametrize("kind", ["folder", "tar", "indexed", "pipe"])
def test_the_text_and_speaker_inside_a_sample_s_json(kind):
    meta = {"Transcription": "usual", "other": {"words": "named"}, "who": "ann", "speaker": "x"}
    files = {"a.json": json.dumps(meta).encode(), "a.raw.txt": b"a field", "a.wav": audio()}
    write_files("in", files if kind == "folder" else {"s-000.tar": tar(files)})
    if kind == "indexed":
        run("index", "in")
        run("verify", "in")

    def read(*options):
        return (
            rows("-", *options, stdin=tar(files))[0] if kind == "pipe" else rows("in", *options)[0]
        )

    assert read()["text"] == "usual"
    assert read("--text-column", "other.words")["text"] == "named"
    assert read("--text-column", "raw.txt")["text"] == "a field"
    assert (
        read("--speaker-column", "who")["meta"].items()
        >= {"speaker": "ann", "original_speaker": "x"}.items()
    )
    assert "text" not in read("--no-text")
    assert (
        "there are: json, raw.txt"
        in run("manifest", "in", "--text-column", "typo", status=1).stderr
    )
    run("pack", "in")
    assert members("shards") == files | {"a.txt": b"usual"}
    assert next(iter(shardtool.Loader("in", max_seconds=9, epochs=1))).texts == ["usual"]


def test_a_transcript_that_gives_way_is_kept():
    write_files("in", {"a.wav": audio(), "a.txt": "Dr. No", "a.normalized.txt": "doctor no"})
    (row,) = rows("in", "--text-column", "normalized.txt")
    assert (row["text"], row["meta"]) == ("doctor no", {"original_text": "Dr. No"})


@pytest.mark.parametrize(
    ("name", "table"),
    [
        (
            "t.csv",
            "Scores\n\nMOS,File Name,Speaker ID,split\n4,a1.wav,s,dev\n3,b1.wav,t,\n2,c.wav,u,\n",
        ),
        ("t.tsv", "utterance\tmos\tspeaker\tsplit\nann/a1\t4\ts\tdev\nb1\t3\tt\t\nc\t2\tu\t\n"),
        (
            "t.jsonl",
            '{"id":"a1","mos":"4","spk":"s","split":"dev"}\n{"id":"b1","mos":"3","spk":"t"}\n{"id":"c"}',
        ),
    ],
)
def test_join_adds_the_columns_of_any_table(name, table):
    write_files("in", AUDIO | {"transcripts.txt": LIST, "wav/ann/a1.json": '{"room": 1}'})
    write_files(".", {name: table})
    run("pack", "in", "-o", "set")
    for source in ("in", "set"):
        found = rows(source, "--join", name, "--where", "mos>1")
        assert [(r["text"], r.get("split"), r["meta"]) for r in found] == [
            ("one", "dev", {"room": 1, "mos": "4", "speaker": "s"}),
            ("three", None, {"mos": "3", "speaker": "t"}),
        ]
    said = run("manifest", "in", "--join", name, "--where", "split=dev", "-q").stderr
    assert "1 row of --join that name no sample: c" in said
    assert "1 sample without a row in --join: wav/ann/a2" in said


@pytest.mark.parametrize(
    ("table", "status", "said"),
    [
        ("key,mos\nx,1\n", 2, "no row names a sample"),
        ("key,mos\na1,1\na1,2\n", 1, "two rows that differ"),
        ("key,mos\na1,1\na1.wav,2\n", 1, "by a1 or a1.wav is unclear"),
        ("key,mos\nwav/ann/a1.flac,1\nwav/ann/a1.wav,2\n", 1, "name the same sample"),
        ("key\na1\n", 1, "needs a header"),
        ("", 1, "it is empty"),
    ],
)
def test_a_join_that_cannot_be_right_is_refused(table, status, said):
    write_files(".", {"t.csv": table})
    assert said in run("pack", write_files("in", AUDIO), "--join", "t.csv", status=status).stderr
    assert not Path("shards/.shardtool/set.json").exists()


paths = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map("/".join)


@given(st.sets(paths, max_size=6), st.sets(paths, max_size=6))
def test_matching_is_one_to_one_and_keeps_whole_keys(names, keys):
    found = match(sorted(names), sorted(keys)).keys
    assert found == match(sorted(names, reverse=True), sorted(keys, reverse=True)).keys
    assert len(set(found.values())) == len(found)
    assert all(found[name] == name for name in names & keys)
    assert all(name[-1] == key[-1] for name, key in found.items())


def test_path_patterns():
    files = {"TRAIN/dog/x_1.wav": audio(), "TRAIN/cat/y_2.wav": audio(), "dev/dog/z_3.wav": audio()}
    run("pack", write_files("in", files), "--drop-labels", "-o", "set")
    for source in ("in", "set"):
        samples = shardtool.open(source, path_pattern="{split}/{label}/{speaker}_*.wav")
        assert sorted(
            (s.meta["speaker"], s.split, s.meta["label"], s.read("cls")) for s in samples
        ) == [
            ("x", "train", "dog", b"1"),
            ("y", "train", "cat", b"0"),
            ("z", "dev", "dog", b"1"),
        ]
    assert rows("in", "--path-pattern", "{kind}/*")[0]["meta"] == {"kind": "cat"}
    assert "does not end like" in run("manifest", "in", "--path-pattern", "{a}-*", status=1).stderr
    assert "cannot understand" in run("manifest", "in", "--path-pattern", "{a", status=2).stderr


def test_sources_whose_keys_collide_get_a_prefix_each():
    write_files("en", {"a.wav": audio(), "a.txt": "yes"})
    run("pack", write_files("loose", {"a.wav": audio(seed=1), "a.txt": "ja"}), "-o", "de")
    assert "--prefix" in run("pack", "en", "de", status=1).stderr
    for number, prefix in enumerate((["en,de"], ["en", "--prefix", "de"], ["{name}"])):
        run("pack", "en", "de", "-o", f"both{number}", "--prefix", *prefix)
        assert texts(f"both{number}") == {"en/a": "yes", "de/a": "ja"}
    assert run("cat", "de", "x/a", "--prefix", "x").stdout_bytes == audio(seed=1)
    loader = shardtool.Loader(["en", "de"], prefix="{name}", max_seconds=9, epochs=1)
    assert sorted(key for batch in loader for key in batch.keys) == ["de/a", "en/a"]
    assert "3 prefixes for 2" in run("pack", "en", "de", "--prefix", "a,b,c", status=2).stderr


CLEAN, NOISY = audio(seed=1), audio(seed=2)


@pytest.mark.parametrize(
    ("names", "options", "key"),
    [
        (("a.clean.wav", "a.noisy.wav", "a.txt"), [], "a"),
        (("clean/x/a.wav", "noisy/x/a.wav", "clean/x/a.txt"), [], "x/a"),
        (
            ("clean_trainset_wav/a.wav", "noisy_trainset_wav/a.wav", "trainset_txt/a.txt"),
            [],
            "trainset_wav/a",
        ),
        (("Real/a.wav", "Synth/a.wav", "Real/a.txt"), ["--pair", "real,synth"], "a"),
    ],
)
def test_paired_audio_is_one_sample(names, options, key):
    write_files("in", dict(zip(names, (CLEAN, NOISY, "said"), strict=True)))
    run("pack", "in", *options)
    first, second = ("real", "synth") if options else ("clean", "noisy")
    wanted = {f"{key}.{first}.wav": CLEAN, f"{key}.{second}.wav": NOISY, f"{key}.txt": b"said"}
    assert members("shards") == wanted
    run("verify", "shards", "--strict")
    run("unpack", "shards", "-o", "loose")
    run("pack", "loose", "-o", "again", *options)
    assert members("again") == wanted
    for other in (audio(1601), audio(rate=8000)):
        write_files("in", {names[1]: other})
        assert (
            "its audio files differ" in run("verify", "in", *options, "--strict", status=1).output
        )


def test_files_that_are_only_alike_stay_apart():
    files = {
        "ann.hello.wav": CLEAN,
        "ann.bye.wav": NOISY,
        "clean/a.wav": CLEAN,
        "noisy/b.wav": NOISY,
    }
    assert len(rows(write_files("in", files))) == 4
    assert "--pair finds no" in run("manifest", "in", "--pair", "x,y", status=2).stderr
    write_files("twins", {"clean/a.wav": CLEAN, "noisy/a.wav": NOISY, "clean/b.wav": CLEAN})
    assert "it has no noisy audio" in run("manifest", "twins", status=1).stderr


@pytest.mark.parametrize(("bits", "format"), [(16, "flac"), (24, "flac"), (16, "wav"), (24, "wav")])
def test_bits(bits, format):
    wave = np.random.default_rng(0).uniform(-0.9, 0.9, 800).astype("float32")
    wave[0] = 1.5
    soundfile.write(write_files("in", {"a.txt": "a"}) / "a.wav", wave, 16000, "FLOAT")
    assert "--bits" in run("pack", "in", "--audio", "flac", "-o", "no", status=1).stderr
    assert "clipped" in run("pack", "in", "--audio", format, "--bits", bits).stderr
    stored = members("shards")[f"a.{format}"]
    assert soundfile.info(io.BytesIO(stored)).subtype == f"PCM_{bits}"
    assert np.abs(soundfile.read(io.BytesIO(stored))[0] - wave)[1:].max() <= 2.0**-bits
    run("pack", "shards", "--bits", bits, "-o", "again")
    assert members("again") == members("shards")
    run("pack", "in", "--audio", "opus", "--bits", bits, "-o", "no", status=2)


def test_a_stem_does_not_win_over_folders_that_contradict_it():
    files = {f"wav/{name}.wav": audio() for name in ("p1/1", "p1/2", "p2/3")}
    files |= {f"txt/{name}.txt": name for name in ("p2/1", "p1/2", "p2/3")}
    assert texts(write_files("in", files)) == {
        "wav/p1/1": None,
        "wav/p1/2": "p1/2",
        "wav/p2/3": "p2/3",
    }
    write_files(".", {"list": "p2/1 misplaced\n"})
    assert "no sample has that key" in run("manifest", "in", "--texts", "list", status=2).stderr


def test_a_folder_and_a_list_are_rivals_but_timed_labels_are_none():
    write_files(
        "in",
        AUDIO | named_after("txt/{1}.txt") | {"transcripts.txt": LIST.upper().replace("A1", "a1")},
    )
    assert "choose with --texts" in run("manifest", "in", status=1).stderr
    assert texts("in", "--texts", "in/txt") == TEXTS
    labels = dict.fromkeys(named_after("lab/{1}.lab"), "0.0 0.05 sil\n0.05 0.1 a\n")
    assert texts(write_files("labs", AUDIO | labels | {"transcripts.txt": LIST})) == TEXTS
    assert "timed labels" in run("manifest", "labs", "--texts", "labs/lab", status=1).stderr


def test_several_lists_of_texts():
    write_files(".", {"one": LIST[:-9], "two": LIST[-9:], "wide": "a1\tann\tone\n"})
    assert texts(write_files("in", AUDIO), "--texts", "one", "--texts", "two") == TEXTS
    assert "more than two cells" in run("manifest", "in", "--texts", "wide", status=1).stderr


def test_a_join_s_empty_cells_change_nothing_and_it_needs_a_header():
    write_files("in", {"a.wav": audio(), "a.txt": "old", "a.json": '{"speaker": "ann"}'})
    write_files(".", {"t.csv": "key,text,speaker,mos\na,,,4\n", "bare.tsv": "b1\tone\na\ttwo\n"})
    (row,) = rows("in", "--join", "t.csv")
    assert (row["text"], row["meta"]) == ("old", {"speaker": "ann", "mos": "4"})
    assert "needs a header" in run("manifest", "in", "--join", "bare.tsv", status=1).stderr


def test_a_list_of_names_alone_leaves_the_classes():
    files = AUDIO | {"train_list.txt": "wav/ann/a1.wav\nwav/bob/b1.wav\n"}
    assert rows(write_files("in", files))[0]["meta"] == {"label": "ann"}


def test_twins_with_names_of_several_words_and_twins_that_are_classes():
    write_files("in", {f"{name}/a.wav": CLEAN for name in ("all-of_it", "part")})
    (row,) = rows("in", "--pair", "all-of_it,part")
    assert list(row["fields"]) == ["all_of_it.wav", "part.wav"]
    write_files("kinds", {"clean/1.wav": CLEAN, "noisy/1.wav": NOISY})
    found = rows("kinds", "--path-pattern", "{label}/*")
    assert [row["meta"]["label"] for row in found] == ["clean", "noisy"]


def test_key_column():
    write_files("in", AUDIO | {"t.csv": "path,text,name\nwav/ann/a1.wav,one,first\n"})
    assert texts("in/t.csv", "--key-column", "name") == {"first": "one"}
    assert (
        "no column is named x" in run("manifest", "in/t.csv", "--key-column", "x", status=1).stderr
    )
