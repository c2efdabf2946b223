import csv
import io
import shutil
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import run, write_files
from tests.sources.corpora import WAV, jsonl, read, refusal, texts, told

AUDIO = dict.fromkeys(["a.wav", "b.wav", "c.wav"], WAV)
CLEAN = "file_name,text,speaker\na.wav,café,007\nb.wav,null,NA\n"


def table(content, name="metadata.csv"):
    return write_files("c", AUDIO | {name: content})


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("file_name,text,speaker", '"File Name","TEXT","Speaker"'),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Audio,,\nExported today, by hand\n\n" + CLEAN,
        CLEAN + CLEAN.partition("\n")[0],
    ],
)
@pytest.mark.parametrize("name", ["metadata.csv", "other.csv"])
def test_a_table_as_people_save_it(saved, name):
    table(saved, name)
    found = {key: (sample.text, sample.meta) for key, sample in read().items()}
    assert found == {"a": ("café", {"speaker": "007"}), "b": ("null", {"speaker": "NA"})}


@pytest.mark.parametrize("encoding", ["latin1", "utf-16le"])
@pytest.mark.parametrize("name", ["metadata.csv", "other.csv"])
def test_another_encoding_is_asked_for(encoding, name):
    table(CLEAN.encode(encoding), name)
    assert "--encoding" in refusal() and "--encoding" in refusal(f"c/{name}")
    assert texts(encoding=encoding)["a"] == "café"


@pytest.mark.parametrize("separator", "\t|")
def test_a_lone_quote_is_text_where_tables_often_have_no_quoting(separator):
    table('file_name,text\na.wav,"Stop\nb.wav,"now" please\nc.wav,6"\n'.replace(",", separator))
    assert texts() == {"a": '"Stop', "b": '"now" please', "c": '6"'}
    table('file_name,text\na,"Stop\nb,6"\nc,"c"\n'.replace(",", separator))
    assert texts() == {"a": '"Stop', "b": '6"', "c": "c"}


@pytest.mark.parametrize("last", ['6"', "6"])
@pytest.mark.parametrize("ending", ["", ".wav"])
def test_a_lone_quote_in_csv_is_a_bad_row_and_swallows_no_other(ending, last):
    table(f'file_name,text\na{ending},"Stop\nb{ending},now\nc{ending},{last}\n')
    assert [problem.line for problem in told()[1]] == [2] and "quoted cell" in refusal()
    assert texts(skip_bad=True) == {"b": "now", "c": last}


def test_text_after_a_closing_quote_is_named_as_the_fault():
    table('file_name,text\na.wav,"Hello" he said\nb.wav,x\n')
    assert "text after its closing quote" in refusal()


@pytest.mark.parametrize(
    "cell", ["t\nyes, t", "one\n  \n\ntwo", "see\nb.wav", "line\n" * 2000 + "end"], ids=len
)
def test_a_quoted_cell_keeps_its_lines(cell):
    table(f'path,text\nb,"{cell}"\nc,last\n', "t.csv")
    assert texts() == texts("c/t.csv") == {"b": cell, "c": "last"}


@given(
    cells=st.lists(st.text('a ,;|\t"\né', max_size=8), min_size=3, max_size=3),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    step=st.sampled_from([1, -1]),
)
def test_whatever_the_csv_module_writes_comes_back(
    tmp_path_factory, cells, separator, quoting, step
):
    buffer = io.StringIO()
    rows = [("file_name", "note"), *zip(AUDIO, cells, strict=True)]
    csv.writer(buffer, delimiter=separator, quoting=quoting).writerows(row[::step] for row in rows)
    folder = write_files(tmp_path_factory.mktemp("c"), AUDIO | {"metadata.csv": buffer.getvalue()})
    assert [sample.meta["note"] for sample in read(folder).values()] == cells


def test_every_row_and_file_is_accounted_for():
    table("file_name,text,duration\na.wav,x,9\ngone.wav,y,1\nb.wav,one,two,3\n,z,1\n")
    keys, problems, notes = told()
    assert (keys, [problem.line for problem in problems]) == (["a"], [3, 4, 5])
    assert "gone.wav" in str(problems[0]) and "4 cells" in str(problems[1])
    assert "2 audio files without a row: b.wav, c.wav" in notes and "declared as 9" in notes
    assert "without a row: b.wav, c.wav" in told("c/metadata.csv")[2]


def test_columns_by_name_and_paths_from_a_root():
    write_files(".", {"t.tsv": "Clip\twords\tclient_id\na\thi\tp\n", "far/a.wav": WAV})
    assert "--audio-column" in refusal("t.tsv") and "clip, words" in refusal("t.tsv")
    assert "--root" in refusal("t.tsv", audio_column="clip")
    assert "--text-column" in refusal("t.tsv", audio_column="clip", text_column="nothing")
    sample = read("t.tsv", audio_column="clip", text_column="Words", root="far")["a"]
    assert (sample.text, sample.meta) == ("hi", {"speaker": "p"})


def test_tables_in_one_folder_are_its_splits_or_ambiguous():
    table("path,text\na.wav,x\n", "my_train.csv")
    table("path,text\nb.wav,y\n", "my_dev.csv")
    assert {key: sample.split for key, sample in read().items()} == {"a": "train", "b": "dev"}
    assert read("c/my_train.csv")["a"].split is None
    shutil.copy("c/my_dev.csv", "c/all.csv")
    assert "several tables" in refusal()


def test_a_json_array_is_refused_by_name():
    table('[\n {\n  "audio_filepath": "a.wav"\n }\n]', "m.json")
    assert "one object" in refusal()


def test_a_table_is_found_among_many_other_files():
    table(CLEAN)
    write_files("c", {f"{number}.json": "{}" for number in range(100)})
    assert texts() == {"a": "café", "b": "null"}


def test_json_lines_keep_their_types():
    table(jsonl({"Path": "a.wav", "Text": 7, "n": [1.5]}, [1]), "t.jsonl")
    keys, [problem], _ = told()
    assert (keys, problem.line) == (["a"], 2)
    sample = read(skip_bad=True)["a"]
    assert (sample.text, sample.meta) == ("7", {"n": [1.5]})


@pytest.mark.parametrize(("stored", "listed"), [("NFD", "NFC"), ("NFC", "NFD")])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,text\nzoë/café.wav,x"),
        ("metadata.csv", "zoë/café|x"),
        ("m.json", '{"audio_filepath": "zoë/café.wav", "text": "x"}'),
    ],
)
def test_accents_match_whether_composed_or_not(name, content, stored, listed):
    spelt = unicodedata.normalize
    write_files("c", {spelt(stored, "zoë/café.wav"): WAV, name: spelt(listed, content)})
    assert told() == ([spelt(listed, "zoë/café")], [], "")
    assert [sample.read() for sample in read().values()] == [WAV]


@pytest.mark.parametrize(
    "row",
    [
        {"audio_filepath": "a.wav", "text": "x", "source": {"fields": 3}},
        {"path": "a.wav", "text": "x", "fields": "law"},
        {"path": "a.wav", "text": "x", "source": {"audio_filepath": "y"}},
        {"path": "a.wav", "text": "x", "source": {"key": 1, "wav": 2, "id": 3, "supervisions": 4}},
    ],
)
def test_only_the_keys_of_a_row_tell_its_layout(row):
    table(jsonl(row), "t.jsonl")
    assert texts() == {"a": "x"}


def test_a_column_may_be_named_fields():
    table('"path","text","fields"\na.wav,x,law\n', "t.csv")
    assert texts() == {"a": "x"}


@pytest.mark.parametrize("cell", [{"bytes": "QUJD" * 99999}, "QUJD" * 99999, "\0" * 9999], ids=len)
def test_an_error_quotes_little_of_a_large_cell(cell):
    table(jsonl({"audio": cell, "text": "x"}, {"audio": "a.wav", "text": "x"}), "t.jsonl")
    [problem] = told()[1]
    assert len(problem.cause) + len(problem.key or "") < 200


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "path,text,speaker,who\na.wav,x,1,anna"),
        (
            "metadata.jsonl",
            jsonl({"file_name": "a.wav", "text": "x", "speaker": "1", "Who": "anna"}),
        ),
        ("m.json", jsonl({"audio_filepath": "a.wav", "text": "x", "speaker": "1", "Who": "anna"})),
        ("d.list", jsonl({"key": "a", "wav": "a.wav", "txt": "x", "speaker": "1", "who": "anna"})),
    ],
)
def test_a_named_column_is_taken_or_is_an_error(name, content):
    table(content, name)
    assert "no column is named words" in refusal(text_column="words")
    assert texts(text_column="WHO") == {"a": "anna"}
    assert "no column is named name" in refusal(speaker_column="name")
    assert read(speaker_column="who")["a"].meta == {"speaker": "anna", "original_speaker": "1"}


def test_usual_columns_of_text_that_differ_need_a_choice():
    table("file_name,text,transcription\na.wav,Hello!,hello\n")
    assert texts() == {"a": "hello"}
    table("file_name,text,transcription\na.wav,Hello!,h @ l oU\n")
    assert "--text-column" in refusal() and "h @ l oU" in refusal()
    assert texts(text_column="text") == {"a": "Hello!"}


def test_what_a_table_leaves_out_is_told_even_when_quiet():
    table("file_name,words\na.wav,good morning\n")
    said = run("manifest", "c", "-q", "--text-column", "words").stderr
    assert "2 audio files without a row" in said
