"""Rows that mean a part of their recording: a span of time, or one channel."""

import shutil

import numpy as np
import pytest

from tests.helpers import audio, members, run, write_files
from tests.sources.corpora import WAV, jsonl, pcm, read, refusal, texts, told

LONG = audio(48000)
STEREO = audio(16000, channels=2)
LEFT, RIGHT = np.transpose(pcm(STEREO)).tolist()
SPANS = {"r-8000-16000": pcm(LONG)[8000:16000], "r-16000-40000": pcm(LONG)[16000:40000]}


def timed(names, *rows, name="t.csv", wav=LONG):
    lines = [f"file_name;text;{names}", *(f"r.wav;said;{row}" for row in rows)]
    write_files("c", {"r.wav": wav, name: "\n".join(lines)})


def heard(source="c", **options):
    return {key: pcm(sample.read()) for key, sample in read(source, **options).items()}


@pytest.mark.parametrize(
    ("names", "one", "two"),
    [
        ("start;end", "0.5;1", "1;2.5"),
        ("Start Time;Stop Time", "0,5;1", "1;2,5"),
        ("begin_time;end_time", "00:00:00.500;00:00:01", "0:01;0:02.5"),
        ("onset;offset", "0.5;1", "1;2.5"),
        ("offset;duration", "0.5;0.5", "1;1.5"),
        ("start;dur", "0.5;0.5", "1;1.5"),
        ("start;finish", "0.5;1", "1;2.5"),
        ("start_ms;end_ms", "500;1000", "1000;2500"),
        ("start (samples);end (samples)", "8000;16000", "16000;40000"),
    ],
)
@pytest.mark.parametrize("name", ["t.csv", "metadata.csv"])
def test_times_select_a_span(names, one, two, name):
    timed(names, one, two, name=name)
    run("pack", "c", "-o", "out")
    stored = members("out")
    assert {name[:-4]: pcm(stored[name]) for name in stored if name.endswith(".wav")} == SPANS


@pytest.mark.parametrize(
    ("unit", "rows"),
    [("ms", ("500;1000", "1000;2500")), ("samples", ("8000;16000", "16000;40000"))],
)
def test_times_in_another_unit_are_asked_about(unit, rows):
    timed("start;end", *rows)
    assert "--times" in refusal(skip_bad=True)
    assert heard(times=unit) == SPANS


@pytest.mark.parametrize(
    "names",
    [
        *("start_offset;end_offset", "tmin;tmax", "from;to", "beg;end", "st;et"),
        *("speech_start;speech_end", "start_frame;end_frame"),
    ],
)
def test_times_under_other_names_are_asked_about(names):
    timed(names, "0.5;1", "1;2.5")
    assert "--times" in refusal(skip_bad=True)
    assert heard(times="seconds") == SPANS
    timed(names, "61.5;64.5")
    assert heard() == {"r": pcm(LONG)}


@pytest.mark.parametrize("names", ["start;until", "since;end"])
def test_one_edge_makes_no_segment(names):
    timed(names, "0.5;1")
    assert "--times" in refusal() and "name them start and end" in refusal(times="seconds")
    assert heard(times="metadata") == {"r": pcm(LONG)}


def test_one_file_with_several_texts_needs_times():
    write_files("c", {"r.wav": LONG, "t.csv": "key,path,text,t0,t1\na,r.wav,x,0,1\nb,r.wav,y,1,2"})
    assert "different texts" in refusal(skip_bad=True)
    assert texts(times="metadata") == {"a": "x", "b": "y"}


def test_titles_above_a_list_may_name_times():
    write_files("c", {"r.wav": LONG, "metadata.csv": "id|start|end|text\nr|0.5|1|x\nr|1|2.5|y"})
    assert heard() == heard(times="seconds") == SPANS


@pytest.mark.parametrize("step", [1, -1])
def test_a_segment_that_spans_its_file_is_stored_like_the_others(step):
    lines = ["a.mp3,0,3", "b.mp3,0.5,1.5"][::step]
    files = dict.fromkeys(["a.mp3", "b.mp3"], audio(48000, format="MP3"))
    write_files("c", files | {"metadata.csv": "\n".join(["file_name,start,end", *lines])})
    run("pack", "c", "-o", "out")
    stored = members("out")
    assert sorted(len(pcm(stored[name])) for name in stored if "flac" in name) == [16000, 48000]


@pytest.mark.parametrize(
    ("row", "key"),
    [
        ({"audio_filepath": "r.wav", "start": 0.25, "end": 0.5}, "r-ch0-4000-8000"),
        ({"audio_filepath": "r.wav", "start_time": 0.25, "end_time": 0.5}, "r-ch0-4000-8000"),
        (
            {"audio_filepath": "r.wav", "offset": 0.25, "duration": 0.25, "start": 9},
            "r-ch0-4000-8000",
        ),
        ({"key": "k", "wav": "r.wav", "start_time": 0.25, "end_time": 0.5}, "k"),
        ({"key": "k", "wav": "r.wav", "start": 0.25, "end": 0.5}, "k"),
    ],
)
def test_the_rows_of_toolkits_name_parts_as_tables_do(row, key):
    write_files("c", {"r.wav": STEREO, "m.json": jsonl(row | {"channel": 0})})
    assert heard("c/m.json") == heard("c/m.json", times="seconds") == {key: LEFT[4000:8000]}


def test_a_short_duration_without_an_offset_is_asked_about():
    write_files("c", {"r.wav": LONG, "m.json": jsonl({"audio_filepath": "r.wav", "duration": 1})})
    assert '"offset": 0' in refusal(skip_bad=True)
    assert heard(times="metadata") == {"r": pcm(LONG)}


@pytest.mark.parametrize(
    "meta", [{"start": 0.25, "end": 0.5, "channel": 0}, {"from": 1, "to": 2, "channel_id": 0}]
)
def test_our_own_exports_are_not_cut_again_by_their_metadata(meta):
    write_files("c", {"r.wav": STEREO, "r.txt": "said", "r.json": jsonl(meta)})
    run("pack", "c", "-o", "tarred", "--layout", "nemo")
    shutil.rmtree("tarred/.shardtool")
    run("unpack", "c", "-o", "folder", "--layout", "audiofolder")
    for name in ("nemo", "wenet", "csv"):
        run("manifest", "c", "--format", name, "-o", f"m.{name}")
    for source in ("tarred", "folder", "m.nemo", "m.wenet", "m.csv"):
        assert list(heard(source).values()) == [pcm(STEREO)]
    assert read("folder")["r"].meta == meta


def test_whole_numbers_are_seconds_only_where_nothing_else_is_plausible():
    timed("start;end", "1;2")
    assert heard() == {"r-16000-32000": pcm(LONG)[16000:32000]}
    timed("start;end", "10;150", wav=audio(200_000, rate=1000))
    assert "--times" in refusal()


def test_a_duration_in_seconds_is_not_taken_for_samples():
    timed("start;duration", "8000;2")
    assert "duration" in refusal(times="samples")


@pytest.mark.parametrize("row", ["0;3", "61.5;64.5", "61500;64500", "0;48000", ";"])
def test_files_that_are_cut_already_stay_whole(row):
    timed("start;end", row)
    assert heard() == {"r": pcm(LONG)} and read()["r"].meta["end"] == row.partition(";")[2]


def test_times_that_fit_no_reading_can_be_called_metadata():
    timed("start;end", "61.5;64")
    assert "--times metadata" in refusal()
    assert heard(times="metadata") == {"r": pcm(LONG)}
    timed("start;end", "61.5;64.5", "0.5;1")
    assert "--times" in refusal()


def test_dates_are_no_times_and_the_option_needs_some():
    timed("start;stop", "2024-01-02 10:00;Main Street")
    assert heard() == {"r": pcm(LONG)}
    assert "--times applies to no column" in refusal(times="seconds")


def test_a_span_beyond_its_recording_is_one_bad_row():
    timed("start;end", "0.5;1", "7;8", "1;2.5")
    keys, [problem], _ = told()
    assert (keys, problem.line) == (list(SPANS), 3)


def test_times_count_wherever_json_rows_first_have_them():
    rows = [{"path": "r.wav", "key": f"k{n}"} for n in range(300)]
    rows.append({"path": "r.wav", "key": "late", "start": 0.5, "end": 1})
    write_files("c", {"r.wav": LONG, "t.jsonl": jsonl(*rows)})
    assert read("c/t.jsonl")["late"].num_samples == 8000


def test_a_span_cuts_each_file_of_its_row_and_takes_no_transcript_of_the_whole():
    table = "file_name,noisy_file_name,start,end\nr.wav,n.wav,0.5,1"
    write_files("c", {"r.wav": LONG, "r.txt": "all of it", "n.wav": WAV, "metadata.csv": table})
    assert texts() == {"r-8000-16000": None}
    assert pcm(read()["r-8000-16000"].read("noisy.wav")) == pcm(WAV)[8000:]


@pytest.mark.parametrize("cells", [("0", "1"), ("0.0", "1.0"), ("A", "B"), ("left", "Right")])
@pytest.mark.parametrize("name", ["channel", "channel_id"])
def test_a_column_selects_a_channel(cells, name):
    timed(name, *cells, wav=STEREO)
    assert heard() == {"r-ch0": LEFT, "r-ch1": RIGHT}


def test_other_channel_columns():
    timed("channel", "1", "2", wav=STEREO)
    assert "from 0 or from 1" in refusal(skip_bad=True)
    timed("channel", "BBC", wav=STEREO)
    assert heard() == {"r": pcm(STEREO)}
    timed("channel", "1")
    assert heard() == {"r": pcm(LONG)}


def test_nemo_selects_a_channel():
    selectors = [0, [1], "average", 2, [1, 0]]
    rows = [{"audio_filepath": "r.wav", "channel_selector": each} for each in selectors]
    write_files("c", {"r.wav": STEREO, "m.json": jsonl(*rows)})
    assert heard(skip_bad=True) == {"r-ch0": LEFT, "r-ch1": RIGHT, "r": pcm(STEREO)}
    assert [problem.line for problem in told()[1]] == [4, 5]


def test_kaldi_segments_select_a_channel():
    segments = "a r 0.25 0.5 1\nb r 0 -1 0\nc r 0 1 2\nd r 0 1 A"
    write_files("c", {"r.wav": STEREO, "wav.scp": "r r.wav", "segments": segments})
    assert heard(skip_bad=True) == {"a": RIGHT[4000:8000], "b": LEFT}
    assert [problem.line for problem in told()[1]] == [3, 4]


def test_a_lhotse_cut_of_one_channel():
    lhotse = pytest.importorskip("lhotse")
    write_files("c", {"r.wav": STEREO})
    left, right = lhotse.Recording.from_file("c/r.wav").to_cut().to_mono()
    other = left.with_id("other")
    other.supervisions = [lhotse.SupervisionSegment("s", "r", 0, 1, channel=1, text="unheard")]
    cuts = [left.with_id("left"), right.truncate(offset=0.5).with_id("right"), other]
    lhotse.CutSet.from_cuts(cuts).to_file("cuts.jsonl")
    assert heard("cuts.jsonl", skip_bad=True) == {"left": LEFT, "right": RIGHT[8000:]}
