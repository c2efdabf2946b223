from pathlib import Path

import pytest

import shardtool
from shardtool import DataError, UsageError
from shardtool.training.vocab import Vocabulary
from tests.helpers import audio, run, write_files


@pytest.fixture
def corpus():
    texts = {"a.txt": "ba [noise]\nab", "b.txt": "ba\N{NO-BREAK SPACE} 好 <unk>"}
    return write_files("in", texts | {f"{key}.wav": audio() for key in "abc"})


def test_the_table_of_characters(corpus):
    result = run("vocab", corpus)
    symbols = ["<blank>", "<unk>", "<space>", "[noise]", "a", "b", "好", "<sos/eos>"]
    assert result.stdout == "".join(f"{symbol} {n}\n" for n, symbol in enumerate(symbols))
    assert "1 sample without a transcript: c" in result.stderr
    run("vocab", corpus, "-o", "units.txt")
    vocabulary = Vocabulary.read("units.txt")
    assert vocabulary(" a\t[noise]好 [a]<unk>") == [4, 2, 3, 6, 2, 1, 4, 1, 1]
    assert 0 not in vocabulary("<blank>")


def test_the_table_of_words(corpus):
    run("vocab", corpus, "--words", "--min-count", 2, "-o", "words.txt")
    assert Path("words.txt").read_text() == "<blank> 0\n<unk> 1\nba 2\n<sos/eos> 3\n"
    assert Vocabulary.read("words.txt")("ba ab <blank>") == [2, 1, 1]


@pytest.mark.parametrize("words", [False, True])
def test_labels_turn_back_into_the_text(pairs, words):
    vocabulary = Vocabulary.of(shardtool.open(pairs), words=words)
    for sample in shardtool.open(pairs):
        assert vocabulary.text([*vocabulary(sample.text), -1]) == sample.text


@pytest.mark.parametrize(
    "data",
    [
        b"<blank> 0\n<space> 1\n7 2\n",
        b"\xef\xbb\xbf<blank>\t0\r\n\r\n7\t2\r\n<space>\t1",
        "<blank>\n<space>\n7\n".encode("utf-16"),
        "<blank> 0\n\N{LOWER ONE EIGHTH BLOCK} 1\n7 2\n".encode(),
    ],
)
def test_tables_as_people_save_them(data):
    Path("units.txt").write_bytes(data)
    vocabulary = Vocabulary.read("units.txt")
    assert (vocabulary("7 7"), len(vocabulary)) == ([2, 1, 2], 3)
    with pytest.raises(DataError, match="neither 'x' nor <unk>"):
        vocabulary("7x")


@pytest.mark.parametrize(
    "text", ["a 0\nb\n", "a 0\nb x\n", "a 0\na 1\n", "a\nb 1\n", "a 0\nb -1\n"]
)
def test_a_bad_table_names_its_line(text):
    Path("units.txt").write_text(text)
    with pytest.raises(DataError, match=r"units\.txt, line 2"):
        Vocabulary.read("units.txt")


def test_word_pieces_are_not_taken_for_words():
    with pytest.raises(UsageError, match="word pieces"):
        Vocabulary({"<unk>": 0, "\N{LOWER ONE EIGHTH BLOCK}the": 1})


def test_no_transcripts_is_an_error():
    write_files("in", {"a.wav": audio()})
    assert "no sample has a transcript" in run("vocab", "in", status=1).stderr


def test_words_of_one_letter_are_not_parted_by_unknowns():
    write_files("in", {"a.wav": audio(), "a.txt": "你 好"})
    run("vocab", "in", "--words", "-o", "words.txt")
    assert Vocabulary.read("words.txt")("好 你") == [3, 2]


@pytest.mark.parametrize("text", ["_\n \na\n", "_\r\n\r\na", "_\n\N{IDEOGRAPHIC SPACE}\na\n"])
def test_a_blank_line_does_not_shift_the_ids_after_it(text):
    Path("units.txt").write_bytes(text.encode())
    with pytest.raises(DataError, match=r"line 2: .*<space>"):
        Vocabulary.read("units.txt")
    Path("units.txt").write_text("_\na\n\n\n")
    assert Vocabulary.read("units.txt").ids == {"_": 0, "a": 1}


@pytest.mark.parametrize(
    ("symbols", "labels", "back"),
    [
        (["<pad>", "[UNK]", "|", "a", "b"], [3, 4, 2, 1], "ab [UNK]"),
        (["<blank>", "<unk>", "|", "a", "b"], [3, 4, 1], "ab<unk>"),
        (["<eps>", "<UNK>", "<SPACE>", "a", "b", "sil"], [3, 4, 2, 1], "ab <UNK>"),
        (["blank", "<unk>", " ", "a", "b"], [3, 4, 2, 1], "ab <unk>"),
        (["<blk>", "<unk>", "a", "b", "#0", "#1"], [2, 3, 1], "ab<unk>"),
    ],
)
def test_other_toolkits_tables_of_characters(symbols, labels, back):
    vocabulary = Vocabulary({symbol: number for number, symbol in enumerate(symbols)})
    assert vocabulary("ab c") == labels
    assert vocabulary.text(labels) == back


@pytest.mark.parametrize(
    "text",
    [
        "| 94802\nE 51860\nT 38431\n",
        "E 3\nT 2\nA 1\n",
        "E 1\nT 1\nA 1\n",
        "A 310\nE 518\nT 384\n",
        "E 9\nT 7\nmadeupword0000 0\n",
    ],
)
def test_counts_are_never_read_as_ids(text):
    Path("dict.ltr.txt").write_text(text)
    with pytest.raises(DataError, match=r"dict\.ltr\.txt: .*counts"):
        Vocabulary.read("dict.ltr.txt")


@pytest.mark.parametrize("text", ["<unk> 1\na 2\nb 3\n", "b 2\na 1\n_ 0\n", "_ 0\nb 5\na 4\n"])
def test_ids_may_start_late_run_backwards_or_leave_gaps(text):
    Path("units.txt").write_text(text)
    ids = dict(line.split() for line in text.splitlines())
    assert Vocabulary.read("units.txt")("ab") == [int(ids["a"]), int(ids["b"])]


def test_two_symbols_may_not_share_an_id():
    Path("units.txt").write_text("<blank> 0\na 1\nb 2\nc 2\n")
    with pytest.raises(UsageError, match=r"units\.txt: .*'b' and 'c' both have the id 2"):
        Vocabulary.read("units.txt")


@pytest.mark.parametrize(
    ("toolkit", "space", "marks"),
    [
        ("wenet", "\N{LOWER ONE EIGHTH BLOCK}", {0: "<blank>", 1: "<unk>", 2: "<sos/eos>"}),
        ("paddle", "<space>", {0: "<blank>", 1: "<unk>", -1: "<eos>"}),
    ],
)
def test_a_toolkit_finds_every_symbol_in_its_table(toolkit, space, marks):
    """Both look up one character at a time, with their own symbol for a space."""
    text = "a [noise] 好"
    write_files("in", {"a.wav": audio(), "a.txt": text})
    run("vocab", "in", "--for", toolkit, "-o", "units.txt")
    lines = [line.split(" ") for line in Path("units.txt").read_text("utf-8").splitlines()]
    symbols = [symbol for symbol, _ in lines]
    assert [int(number) for _, number in lines] == list(range(len(lines)))
    assert {place: symbols[place] for place in marks} == marks
    tokens = [space if character == " " else character for character in text]
    assert set(symbols) == {*tokens, *marks.values()}
    assert Vocabulary.read("units.txt")(text) == [symbols.index(token) for token in tokens]


def test_white_space_that_a_toolkit_cannot_spell_is_told(corpus):
    assert "2 transcripts with white space" in run("vocab", corpus, "--for", "wenet", "-q").stderr
