"""Timed transcripts give a sample for each cue."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import shardtool
from tests.helpers import audio, members, rows, run, write_files

RECORDING = audio(4 * 8000, rate=8000)
SRT = "1\n00:00:00,500 --> 00:00:01,500\n<i>Good</i>\nmorning.\n"
SRT += "\n2\n00:00:02,000 --> 00:00:03,000\n42\n"


def textgrid(**tiers):
    lines = [
        'File type = "ooTextFile"',
        'Object class = "TextGrid"',
        "",
        0,
        4,
        "<exists>",
        len(tiers),
    ]
    for name, intervals in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 4, len(intervals)]
        lines += [cell for start, end, text in intervals for cell in (start, end, f'"{text}"')]
    return "\n".join(map(str, lines))


FORMATS = {
    "srt": SRT,
    "vtt": "WEBVTT\n\nNOTE no speech\n\nfirst\n00:00.500 --> 00:01.500\nGood <b>morning</b>.\n\n"
    "00:02.000 --> 00:03.000 align:start\n42\n",
    "TextGrid": textgrid(text=[(0, 0.5, ""), (0.5, 1.5, "Good morning."), (2, 3, "42")]),
    "stm": ";; a comment\ntalk 1 ann 0.5 1.5 <o,f0,female> Good morning.\ntalk 1 bob 2 3 42\n"
    "talk 1 gap 3 4 <o,,unknown> IGNORE_TIME_SEGMENT_IN_SCORING\n",
}
CUES = [("Good morning.", [4000, 12000]), ("42", [16000, 24000])]


def cues(*arguments):
    return [(row.get("text"), row["fields"]["wav"].get("span")) for row in rows(*arguments)]


@pytest.mark.parametrize("folder", ["audio", "captions"])
@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("format", FORMATS)
def test_beside_the_recording_or_in_a_sibling_folder(format, saved, folder):
    text = FORMATS[format] if saved == "utf-8" else FORMATS[format].replace("\n", "\r\n")
    write_files("in", {"audio/talk.wav": RECORDING, f"{folder}/talk.{format}": text.encode(saved)})
    assert cues("in") == CUES
    run("pack", "in")
    packed = soundfile.read(io.BytesIO(members("shards")["audio/talk-4000-12000.wav"]))[0]
    assert np.array_equal(packed, soundfile.read(io.BytesIO(RECORDING))[0][4000:12000])


def test_a_recording_given_by_name_keeps_its_metadata_in_each_cue():
    write_files(".", {"talk.wav": RECORDING, "talk.srt": SRT, "talk.json": '{"show": "news"}'})
    meta = {"show": "news", "recording": "talk", "start": 2.0, "end": 3.0}
    assert rows("talk.wav")[1]["meta"] == meta


def test_beside_a_plain_transcript_or_on_request_they_stay_side_fields():
    write_files("in", {"talk.wav": RECORDING, "talk.srt": SRT})
    for option in (["--times", "metadata"], ["--no-text"]):
        assert [list(row["fields"]) for row in rows("in", *option)] == [["srt", "wav"]]
    write_files("in", {"talk.txt": "All of it."})
    assert cues("in") == [("All of it.", None)]
    assert "--times is for" in run("manifest", "in", "--times", "ms", status=2).stderr


def test_rolling_captions_lose_their_repeats_but_not_a_repeated_line():
    shown = [(0, 1, " \nno"), (1, 1.01, "no\n "), (1.01, 2, "no\nno"), (2, 2.01, "no\n ")]
    shown += [(2.01, 3, "no\nnot<00:02.500><c> that</c>"), (3, 3.01, "not that\n ")]
    text = "".join(f"\n00:{a:06.3f} --> 00:{b:06.3f}\n{said}\n" for a, b, said in shown)
    write_files("in", {"talk.wav": RECORDING, "talk.en.vtt": "WEBVTT\n" + text})
    assert cues("in") == [("no", [0, 8080]), ("no", [8080, 16080]), ("not that", [16080, 24080])]
    write_files("in", {"talk.en.vtt": FORMATS["vtt"].replace("Good <b>morning</b>.", "42")})
    assert [text for text, _ in cues("in")] == ["42", "42"]


def test_speakers_and_channels():
    stereo = audio(32000, rate=8000, channels=2)
    files = {"a.stm": "a A ann 0 1 yes\na B bob 0 1 no\n", "b.ctm": "b 1 0 1 yes 0.9\nb 2 1 1 no\n"}
    files["c.rttm"] = "".join(f"SPEAKER c 1 0 1 <NA> <NA> {s} <NA> <NA>\n" for s in ("ann", "bob"))
    files["d.vtt"] = "WEBVTT\n\n00:00.000 --> 00:01.000\n<v Ann>yes &amp; no\n"
    write_files("in", files | {f"{name}.wav": stereo for name in "abcd"})
    assert [
        (r["key"], r.get("text"), r["meta"].get("speaker"), r["channels"]) for r in rows("in")
    ] == [
        ("a-ch0-0-8000", "yes", "ann", 1),
        ("a-ch1-0-8000", "no", "bob", 1),
        ("b-ch0-0-8000", "yes", None, 1),
        ("b-ch1-8000-16000", "no", None, 1),
        ("c-0-8000", None, "ann", 2),
        ("c-0-8000-2", None, "bob", 2),
        ("d-0-8000", "yes & no", "Ann", 2),
    ]


def test_one_list_for_many_recordings():
    listed = "a 1 ann 0 1 one\nb 1 bob 1 2 two\na 1 ann 2 3 three\n"
    write_files("in", {"x/a.wav": RECORDING, "y/b.wav": RECORDING, "all.stm": listed})
    assert [text for text, _ in cues("in")] == ["one", "three", "two"]


def test_rival_transcripts_must_be_chosen_among():
    write_files("in", {"a.wav": RECORDING, "a.en.srt": SRT, "a.de.srt": SRT.replace("42", "zwei")})
    assert "de.srt or en.srt" in run("manifest", "in", status=1).stderr
    assert cues("in", "--text-column", "de.srt")[1][0] == "zwei"
    tiers = textgrid(spoken=[(0, 1, "ja")], gloss=[(0, 1, "yes")], phones=[(0, 1, "j")])
    write_files("grid", {"a.wav": RECORDING, "a.TextGrid": tiers})
    assert "which of the tiers" in run("manifest", "grid", status=1).stderr
    assert cues("grid", "--text-column", "gloss") == [("yes", [0, 8000])]


@pytest.mark.parametrize(
    ("name", "text", "said", "left"),
    [
        ("srt", SRT.replace("00:00:02,000", "00:00:0x,000"), "line 6", 1),
        ("srt", SRT.replace("00:00:02,000 --> 00:00:03", "00:00:05,000 --> 00:00:06"), "within", 1),
        ("srt", "Good morning.", "it is not SRT", 0),
        ("stm", "talk 1 ann 0 1 yes\ntalk 1 ann soon 2 no\n", "line 2", 1),
        ("stm", "x 1 ann 0 1 yes\ny 1 ann 1 2 no\n", "no cue for this recording", 0),
        ("TextGrid", FORMATS["TextGrid"][:-9], "cut off", 0),
        ("TextGrid", "", "no TextGrid", 0),
    ],
)
def test_what_cannot_be_read_is_a_bad_sample(name, text, said, left):
    write_files("in", {"talk.wav": RECORDING, f"talk.{name}": text, "z.wav": RECORDING})
    assert said in run("manifest", "in", status=1).stderr
    assert len(rows("in", "--skip-bad")) == left + 1


def test_a_subtitle_may_linger_past_the_end():
    write_files("in", {"a.wav": RECORDING, "a.srt": SRT.replace("00:00:03", "00:00:09")})
    assert cues("in")[1] == ("42", [16000, 32000])


REAL = {
    "subtitles/captions_with_bom.vtt": (4, "Caption text #1", None),
    "subtitles/comments.vtt": (3, "- Ta en kopp varmt te. - Det är inte varmt.", None),
    "subtitles/cue_tags.vtt": (3, "When the moon hits your eye", None),
    "subtitles/metadata_headers.vtt": (2, "Caption text #1", None),
    "subtitles/sample.srt": (5, "Caption text #1", None),
    "subtitles/sample.vtt": (16, "Caption text #1", None),
    "subtitles/styles.vtt": (1, "- Hello world.", None),
    "subtitles/using_identifiers.vtt": (6, "Caption text #1", None),
    "subtitles/youtube_dl.vtt": (3, "yeah", None),
    "lhotse/supervision.ctm": (5, "transcript", None),
    "lhotse/supervision_with_scores.ctm": (5, "transcript", None),
    "pyannote/sample.rttm": (10, None, "speaker90"),
    "pyannote/sample.stm": (13, "Hello?", "Diane"),
    "textgrid/61-70968-0000.TextGrid": (1, "HE BEGAN A", "61"),
    "textgrid/acoustic_corpus.TextGrid": (None, "this", None),
    "textgrid/mfa_michael.TextGrid": (3, "montreal", None),
    "textgrid/michaelandsickmichael.TextGrid": (7, "this is the acoustic", "michael"),
    "textgrid/michaelandsickmichael_short_tg.TextGrid": (7, "this is the acoustic", "michael"),
    "textgrid/multilingual_ipa.TextGrid": (1, "i can't think", "speaker_one"),
    "textgrid/short_segments.TextGrid": (3, "blah", "talker"),
    "textgrid/vietnamese.TextGrid": (1, "ở địa bàn", "talker"),
}


def test_every_real_file_is_listed(public):
    names = {str(path.relative_to(public / "timed")) for path in (public / "timed").glob("*/*")}
    assert {name for name in names if not name.endswith((".wav", ".flac", ".gz"))} == set(REAL)


@pytest.mark.parametrize("name", REAL)
def test_real_files(public, name):
    path, (count, text, speaker) = public / "timed" / name, REAL[name]
    recordings = [
        other for other in path.parent.glob(f"{path.stem}.*") if other.suffix in ".wav.flac"
    ]
    write_files("in", {} if recordings else {f"{path.stem}.wav": audio(306 * 1000, rate=1000)})
    Path("in").mkdir(exist_ok=True)
    for each in (path, *recordings):
        shutil.copy(each, "in")
    samples = list(shardtool.open("in"))
    assert len(samples) == (count or len(samples))
    assert samples[0].text.startswith(text) if text else samples[0].text is None
    assert samples[0].meta.get("speaker") == speaker
    assert not any("<" in (sample.text or "") for sample in samples)
    run("verify", "in", "--quick")


def test_cues_go_to_the_recording_that_they_name():
    listed = "a/rec 1 ann 0 1 one\nb/rec 1 bob 1 2 two\n"
    write_files("in", {"a/rec.wav": RECORDING, "b/rec.wav": RECORDING, "all.stm": listed})
    assert [(row["key"], row["text"]) for row in rows("in")] == [
        ("a/rec-0-8000", "one"),
        ("b/rec-8000-16000", "two"),
    ]
    write_files("mixed", {"a.wav": RECORDING, "b.wav": RECORDING, "a.stm": "b 1 bob 0 1 of b\n"})
    assert "no cue for this recording" in run("manifest", "mixed", status=1).stderr


def test_whisper_s_output_folder():
    whole = '{"text": "All of it.", "language": "en", "segments": [{"text": "All"}]}'
    write_files("in", {"a.wav": RECORDING, "a.srt": SRT, "a.json": whole})
    assert rows("in")[0]["meta"] == {"language": "en", "recording": "a", "start": 0.5, "end": 1.5}
    write_files("in", {"a.txt": "All of it."})
    assert cues("in", "--text-column", "srt") == CUES
    run("pack", "in")
    assert "holds times" in run("manifest", "shards", "--text-column", "srt", status=1).stderr


def test_turns_without_text_give_way_to_a_transcript():
    turns = {"a.wav": RECORDING, "a.rttm": "SPEAKER a 1 0 1 <NA> <NA> ann <NA> <NA>\n"}
    assert cues(write_files("one", turns | {"transcripts.txt": "a said\n"})) == [("said", None)]
    assert cues(write_files("two", turns | {"a.json": '{"text": "said"}'})) == [("said", None)]


def test_a_table_of_recordings_joins_their_cues():
    write_files(
        ".", {"in/talk.wav": RECORDING, "in/talk.srt": SRT, "t.csv": "video,spk\ntalk,bob\n"}
    )
    assert [row["meta"]["speaker"] for row in rows("in", "--join", "t.csv")] == ["bob", "bob"]


def test_a_recording_without_the_chosen_subtitles_is_a_bad_sample():
    write_files("in", {"a.wav": RECORDING, "a.en.srt": SRT, "b.wav": RECORDING, "b.de.srt": SRT})
    assert cues("in", "--text-column", "en.srt", "--skip-bad") == CUES
