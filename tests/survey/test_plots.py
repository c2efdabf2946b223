import io
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from shardtool.core.field import Field
from shardtool.survey import plots
from shardtool.survey.sketch import png, sketch
from tests.helpers import audio, clips, npy, run, tar, write_files


@pytest.fixture
def drawn(monkeypatch):
    """The figures that get saved."""
    figure = pytest.importorskip("matplotlib.figure").Figure
    figures, save = [], figure.savefig
    monkeypatch.setattr(figure, "savefig", lambda f, *a, **k: figures.append(f) or save(f, *a, **k))
    return figures


def field_of(values, **more):
    soundfile.write(buffer := io.BytesIO(), values, 16000, format="WAV", subtype="FLOAT")
    return Field(data=buffer.getvalue(), **more)


def test_the_envelope_equals_numpy_across_blocks():
    values = np.random.default_rng(0).uniform(-1, 1, (310_000, 2)).astype(np.float32)
    found = sketch("wav", field_of(values, span=(10_000, 310_000)), 300_000, 100, spectrum=False)
    assert np.array_equal(found.high, values[10_000:].reshape(100, -1).max(axis=1))
    assert np.array_equal(found.low, values[10_000:].reshape(100, -1).min(axis=1))


def test_a_tone_shows_at_its_time_and_pitch():
    image = pytest.importorskip("PIL.Image")
    hertz = np.repeat([1000, 6000], 200_000)
    tones = np.sin(2 * np.pi * hertz * np.arange(400_000) / 16000)
    decibels = sketch("wav", field_of(tones), 400_000, 100).decibels
    peaks = decibels.argmax(axis=0) * 8000 / (len(decibels) - 1)
    assert peaks[[2, 48, 52, 97]].tolist() == [1000, 1000, 6000, 6000]
    brightness = np.asarray(image.open(io.BytesIO(png(decibels, 16))).convert("L"))
    assert brightness.shape == (16, 100)
    assert (brightness[13, 20], brightness[3, 80]) == (brightness.max(),) * 2
    assert (brightness[3, 20], brightness[13, 80]) == (brightness.min(),) * 2


def test_statistics_are_plotted(packed, drawn):
    assert "12 samples" in run("stats", packed, "--plot", "s.png", "--by", "shard").stdout
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    charts = {axes.get_title("left"): axes for axes in drawn[0].axes}
    assert sum(bar.get_height() for bar in charts["Duration, seconds"].patches) == 12
    assert [bar.get_width() for bar in charts["By shard"].patches] == [5, 5, 2]


def test_samples_are_plotted_with_time_running_right(drawn):
    files = {}
    for n in (1, 2):
        files[f"u{n}.wav"] = audio(1600 * n)
        files[f"u{n}.npy"] = npy(np.ones((80, 10 * n), np.float32))
        files[f"u{n}.txt"] = "你好 $\\frac{ $ \x1b".encode()
    assert not run("inspect", "-", "--plot", "i.svg", stdin=tar(files)).stderr
    images = [image for axes in drawn[0].axes for image in axes.images]
    assert [image.get_extent() for image in images] == [
        *([0, 0.1, 0, 8], [0, 10, 0, 80]),
        *([0, 0.2, 0, 8], [0, 20, 0, 80]),
    ]
    assert b"<svg" in Path("i.svg").read_bytes()


def test_a_plot_holds_only_so_many_samples(drawn, monkeypatch):
    monkeypatch.setattr(plots, "MOST_SAMPLES", 1)
    result = run("inspect", write_files("in", clips(3)), "--plot", "i.png")
    assert "the plot holds the first 1" in result.stderr
    assert len(drawn[0].axes) == 2


def test_what_cannot_be_plotted(packed, drawn, monkeypatch):
    assert "end it in .png" in run("stats", packed, "--plot", "s.gif", status=2).stderr
    text = tar({"a.txt": b"words"})
    assert "nothing to plot" in run("inspect", "-", "--plot", "i.png", stdin=text, status=1).stderr
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert '".[plot]"' in run("stats", packed, "--plot", "s.png", status=1).stderr
    assert not list(Path().iterdir())
