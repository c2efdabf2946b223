import gzip
import io
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.shell_completion import ShellComplete
from rich.cells import cell_len

from shardtool.survey import inspection
from shardtool_cli.main import shardtool as shardtool_command
from tests.helpers import audio, json_lines, npy, run, spawn, tar, unread, write_files


def inspected(*arguments, **options):
    return json_lines(run("inspect", *arguments, "--json", **options).stdout)


def test_each_field_is_summarised(packed, pairs):
    (sample,) = inspected(packed, "--key", "utt12")
    values, rate = soundfile.read(pairs / "utt12.wav")
    assert sample["key"] == "utt12"
    assert sample["fields"]["wav"] == {
        "type": "audio",
        "sample_rate": rate,
        "channels": 1,
        "num_samples": len(values),
        "duration": len(values) / rate,
        "peak": np.abs(values).max(),
        "size": (pairs / "utt12.wav").stat().st_size,
    }
    assert sample["fields"]["txt"]["text"] == (pairs / "utt12.txt").read_text().strip()
    assert sample["fields"]["npy"]["shape"] == list(np.load(pairs / "utt12.npy").shape)
    assert sample["fields"]["npy"]["dtype"] == "float32"


def test_long_audio_gets_the_same_summary(packed, monkeypatch):
    expected = inspected(packed)
    monkeypatch.setattr(inspection, "LARGE_BYTES", 10)
    assert inspected(packed) == expected


def test_limit_and_keys(packed):
    assert [len(inspected(packed, *more)) for more in ([], ["--limit", 3], ["--limit", 0])] == [
        10,
        3,
        12,
    ]
    assert "key nobody: no such key" in run("inspect", packed, "--key", "nobody", status=1).stderr


def test_a_field_that_fails_says_why_and_the_rest_show():
    files = {"a.wav": audio()[:100], "a.txt": b"fine", "b.json": b"{", "b.wav": audio()}
    first, second = inspected("-", stdin=tar(files), status=1)
    assert "cut off" in first["fields"]["wav"]["error"]
    assert first["fields"]["txt"]["text"] == "fine"
    assert "JSON" in second["fields"]["json"]["error"]
    assert "error: the WAV is cut off" in run("inspect", "-", stdin=tar(files), status=1).stdout


def test_a_pickle_runs_no_code_unless_trusted():
    shard = tar({"a.pkl": pickle.dumps(os.getcwd)})
    assert "--trust-pickles" in inspected("-", stdin=shard, status=1)[0]["fields"]["pkl"]["error"]
    assert "error" not in inspected("-", "--trust-pickles", stdin=shard)[0]["fields"]["pkl"]


def test_markup_and_escapes_print_as_text():
    files = {
        "[red]k.wav": audio(),
        "[red]k.txt": b"[bold]a[/] \x1b[2J :smile:",
        "[red]k.json": json.dumps({"x": "[/]"}).encode(),
        "[red]k.npy.gz": gzip.compress(npy(np.zeros((3, 2), np.int16))),
    }
    shown = run("inspect", "-", stdin=tar(files)).stdout
    for text in ("[red]k", "[bold]a[/] \\u001b[2J :smile:", '{"x": "[/]"}', "(3, 2) int16"):
        assert text in shown


@pytest.mark.parametrize("width", [40, 80, 160])
def test_the_waveform_shows_where_the_sound_is(width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    soundfile.write(buffer := io.BytesIO(), np.repeat([0, -0.5], 150_000), 16000, format="WAV")
    write_files("in", {"a.wav": buffer.getvalue(), "a.txt": "今天天气很好" * 30})
    lines = run("inspect", "in").stdout.splitlines()
    (drawn,) = [line.strip() for line in lines if "█" in line]
    assert drawn == "▁" * (len(drawn) // 2) + "█" * (len(drawn) // 2)
    assert max(map(cell_len, lines)) <= width


def test_a_waveform_of_odd_audio():
    values = np.array([np.nan, np.inf, 0.5])
    soundfile.write(buffer := io.BytesIO(), values, 16000, format="WAV", subtype="FLOAT")
    write_files("in", {"nan.wav": buffer.getvalue(), "one.wav": audio(1, channels=6)})
    assert run("inspect", "in").stdout.count("█") == 2
    plain = spawn("inspect", "in", env={**os.environ, "PYTHONIOENCODING": "ascii"}).stdout
    assert plain.count(b"#") == 2


def test_the_plot_is_whole_when_the_text_has_no_reader():
    pytest.importorskip("matplotlib")
    wordy = json.dumps({f"name{n}": n for n in range(2000)})  # More than a buffer holds.
    write_files("in", {"a.wav": audio(), "a.json": wordy, "b.wav": audio(seed=1)})
    assert unread("inspect", "in", "--json", "--plot", "cut.png") == (0, b"")
    run("inspect", "in", "--plot", "whole.png")
    assert Path("cut.png").read_bytes() == Path("whole.png").read_bytes()


@pytest.mark.parametrize("words", ["inspect --plot", "frames -o", "unpack -o", "stft export -o"])
def test_the_shell_completes_file_names_for_outputs(words):
    completion = ShellComplete(shardtool_command, {}, "shardtool", "")
    assert [item.type for item in completion.get_completions(words.split(), "a")] == ["file"]
