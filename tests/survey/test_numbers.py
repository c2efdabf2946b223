import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import to_builtins
from rich.cells import cell_len

from shardtool.survey import stats as module
from shardtool.survey.numbers import NumberColumns
from shardtool.survey.report import report
from shardtool.survey.stats import stats
from tests.helpers import audio, run, write_files
from tests.survey.test_report import FLAGS, MARKUP, embedded
from tests.survey.test_stats import as_json, assert_spread


def with_columns(**columns):
    files, sound = {}, audio()
    for n, values in enumerate(zip(*columns.values(), strict=True)):
        meta = json.dumps(dict(zip(columns, values, strict=True)))
        files |= {f"u{n:02}.wav": sound, f"u{n:02}.json": meta}
    return write_files("in", files)


def test_a_spread_and_its_extremes(monkeypatch):
    monkeypatch.setattr(module, "_ROWS_AT_ONCE", 7)
    values = np.random.default_rng(0).normal(-23, 4, 40).tolist()
    found = as_json(with_columns(loudness=[*values, None]))["numbers"]["loudness"]
    assert_spread(found, values)
    ranked = [{"key": f"u{n:02}", "value": values[n]} for n in np.argsort(values)]
    assert (found["lowest"], found["highest"]) == (ranked[:5], ranked[::-1][:5])


@given(st.lists(st.floats(-9e14, 9e14) | st.floats(-1e-4, 1e-4) | st.integers(-9, 9), min_size=1))
def test_any_numbers_equal_numpy(values):
    columns = NumberColumns()
    columns.add(["key"] * len(values), [{"x": value} for value in values])
    found = columns.result({"x": len(values)})["x"]
    assert found.histogram.counts == np.histogram(values, found.histogram.edges)[0].tolist()
    assert sum(found.histogram.counts) == len(values)
    assert len(found.histogram.counts) <= 18


def test_numbers_that_a_table_gave_as_text():
    table = "file_name,mos,speaker\na.wav,3.5,19\nb.wav,-1e1,26\nc.wav,n/a,27\nd.wav,,32\n"
    files = {f"{key}.wav": audio() for key in "abcd"} | {"metadata.csv": table}
    ((name, found),) = stats(write_files("in", files)).numbers.items()
    assert name == "mos"
    assert_spread(to_builtins(found), [3.5, -10])


def test_what_is_no_quantity():
    ids = ["speaker", "client_id", "chapterID", "original_speaker", "label", "row index"]
    quantities = ["speaker_age", "num_speakers", "centroid", "年龄"]
    source = with_columns(
        **{name: [1, 2, 3] for name in ids + quantities},
        padded=["099", "100", "101"],
        joined=["19_198", "19_199", "19_200"],
        flag=[True, False, True],
        mixed=["7", "seven", "8 or so"],
        huge=[10**18, "1e999", "-inf"],
        nested=[[1], {"a": 1}, [2]],
    )
    assert list(stats(source).numbers) == quantities


@pytest.mark.parametrize("width", [36, 80, 160])
def test_the_terminal_view(width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    hostile = {"\x1b[2J" + "名" * 99: [1e14, 0, -1e14]}
    source = with_columns(loudness=[-31, -20, -23.5], dc=[-2.2e-5, 0, 1.1e-5], **hostile)
    shown = run("stats", source).stdout
    assert max(map(cell_len, shown.splitlines())) <= width
    assert "\x1b" not in shown
    assert "-31 to -30" in shown and "-0.000025 to -0.000020" in shown
    assert ["-31", "u00"] in [line.split()[-2:] for line in shown.splitlines()]


def test_only_so_many_are_shown():
    source = with_columns(fixed=[1, 1], **{f"x{n}": [0, 1] for n in range(30)})
    shown = run("stats", source).stdout
    assert "--json has 7 more" in shown and "x23" in shown and "x24" not in shown
    numbers = embedded(report(source).html, "summary")["statistics"]["numbers"]
    assert (numbers["count"], len(numbers["some"])) == (31, 24)


def test_the_plot():
    pytest.importorskip("matplotlib")
    run("stats", with_columns(**{"$\\snr$": [-3, 20, 41]}), "--plot", "stats.svg")
    assert "$\\snr$" in Path("stats.svg").read_text()


def test_the_report_holds_the_extremes_but_not_the_usual():
    source = with_columns(snr=[20, 3, 25, 40, 22], clipped=[0, 0.1, 0, 0, 0])
    samples = embedded(report(source, samples=0).html)
    reasons = {sample["key"]: sample["reasons"] for sample in samples}
    assert reasons == {"u01": ["lowest snr", "highest clipped"], "u03": ["highest snr"]}


def test_the_extremes_play_in_a_browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not on PATH")
    source = with_columns(**{MARKUP: [-0.000012, 2, 30]})
    write_files(source, {"u02.wav": audio(48000)})
    run("report", source, "-o", "report.html")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        page.goto(Path("report.html").resolve().as_uri())
        assert page.text_content("#numbers h3 bdi") == MARKUP
        ends = page.locator("#numbers .extreme")
        assert ends.all_text_contents() == ["lowestu00-0.000012", "highestu0230"]
        ends.last.locator(".play").click()
        page.wait_for_selector(".extreme.playing")
        page.wait_for_function("() => document.querySelector('audio').currentTime > 0")
        assert page.locator("audio").evaluate("a => a.duration") == pytest.approx(3, abs=0.15)
        assert page.text_content("tr.current .key bdi") == "u02"
        assert page.evaluate("window.ran") is None
