"""Cutting at sentences, with a stand-in whose words have known times."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.asr.standin import RATE, Levels, record, speak
from tests.helpers import json_lines, run

FIRST, THIRD = "It was a dark night.", "Mr. Hyde ran off!"
SAID = ["it was a dark night", "who goes there asked he", "mister hyde ran off"]


@pytest.fixture(autouse=True)
def _standin(monkeypatch):
    monkeypatch.setattr("shardtool.asr.align._model", lambda name: Levels())


def aligned(said, text, *options, pause=1.0):
    parts = [part for sentence in said for part in (pause, f"{sentence} ")]
    record("book", speak(*parts, pause), text)
    result = run("segment", ".", "--align", "-j1", *options)
    return json_lines(result.stdout), result.stderr


def texts(found):
    return [row["text"] for row in found]


def test_sentences_keep_their_writing_and_are_cut_in_the_pauses():
    written = ["It was a\r\ndark night.", "Who goes there, asked he?", THIRD] * 5  # Several pieces.
    found, _ = aligned(SAID * 5, " ".join(written))
    assert texts(found) == [" ".join(each.split()) for each in written]
    start = 0
    for row, said in zip(found, SAID * 5, strict=True):
        start, end = start + 1, start + 1 + len(said) / 10
        assert start - 0.3 < row["meta"]["start"] < start and end < row["meta"]["end"] < end + 0.3
        assert (row["meta"]["score"] == 1) == ("mister" not in said)
        start = end + 0.1


def test_a_preamble_a_skipped_paragraph_and_digits_spoil_only_their_own():
    said = ["it is a public recording", SAID[0], "that happened in nineteen eighty four", SAID[2]]
    text = f"{FIRST}\n\nNobody reads these words. Nor those.\n\nThat happened in 1984. {THIRD}"
    found, told = aligned(said, text)
    assert texts(found) == [FIRST, "That happened in 1984.", THIRD]
    assert [round(row["duration"] - 0.4, 1) for row in found] == [len(s) / 10 for s in said[1:]]
    assert found[0]["meta"]["score"] == 1 and found[1]["meta"]["score"] < 0.6
    assert "2 sentences left out as not heard" in told


def test_a_wrong_sentence_scores_last_and_spares_its_neighbours():
    found, _ = aligned([SAID[0], SAID[1], SAID[0]], f"{FIRST} Quite other matter. {FIRST}")
    first, wrong, last = (row["meta"]["score"] for row in found)
    assert (first, last) == (1, 1) and wrong < 0.4


def test_a_long_sentence_is_cut_at_a_comma_and_a_short_one_is_joined():
    said = ["oh", "one two three four five six seven eight nine"]
    found, _ = aligned(
        said, "Oh! One two three four, five six seven eight nine.", "--max-seconds", 4, pause=0.2
    )
    assert texts(found) == ["Oh! One two three four,", "five six seven eight nine."]
    assert all(RATE <= row["num_samples"] <= 4 * RATE for row in found)


def test_a_recording_with_no_text_is_a_bad_sample():
    record("book", speak("words"))
    assert "no transcript to align" in run("segment", ".", "--align", status=1).stderr


WORDS = ["a", "the", "night", "garden", "42", "你", "好"]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    written=st.lists(st.sampled_from([*WORDS, "end.", "—", "so-so,", "好。"]), min_size=1),
    said=st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from([0.1, 0.9]))),
)
def test_no_word_is_lost_or_doubled_and_no_clips_overlap(written, said):
    from shardtool.asr.alignment import Alignment, Heard

    heard, time = [], 0
    for word, pause in said:
        heard.append(Heard(word, time + pause, time := time + pause + 0.3))
    clips = list(Alignment(" ".join(written), heard, time + 0.1).clips(1, 3))
    assert " ".join(clip.text for clip in clips) == " ".join(written) or set(written) == {"—"}
    times = [time for clip in clips if clip.end for time in (clip.start, clip.end)]
    assert all(a <= b for a, b in pairwise([0, *times, time + 0.1]))


@pytest.mark.parametrize(
    "written",
    [
        ["It was a dark night.", "\u2014 Who goes there, asked he?"],
        ["It was a dark night.", "\u00ab Who goes there, asked he? \u00bb"],
        ["It was a p.m. night.", "Who goes there, asked he?"],
    ],
)
def test_what_opens_a_sentence_goes_with_it_and_an_abbreviation_ends_none(written):
    assert texts(aligned(SAID[:2], " ".join(written))[0]) == written


def test_a_short_sentence_far_from_the_next_takes_in_silence():
    found, _ = aligned(["yes", SAID[0]], f"Yes. {FIRST}", "--max-seconds", 5, pause=6)
    assert texts(found) == ["Yes.", FIRST] and round(found[0]["duration"], 2) == 1


def test_a_sign_that_is_read_out_keeps_its_audio():
    [row], _ = aligned(["about fifty per cent were there"], "About fifty % were there.")
    assert row["duration"] > 3 and row["meta"]["score"] < 0.9


def test_a_text_with_no_words_is_told_of():
    found, told = aligned(SAID[:1], "* * *")
    assert not found and "gave no clip: book" in told
