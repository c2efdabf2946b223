import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import soundfile

import shardtool
from shardtool.analysis.stft import Checker
from shardtool.dsp.settings import StftSettings
from tests.dsp.cases import sliced_envelope_inverse
from tests.helpers import audio, clips, json_lines, run, unread, write_files


def check(*arguments, status=0):
    return run("stft", "check", *arguments, status=status)


@pytest.fixture
def runtime(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    pytest.importorskip("onnx")
    return pytest.importorskip("onnxruntime")


def test_the_report_names_regions_and_the_worst_samples(packed):
    lines = json_lines(check(packed, "--json").stdout)
    assert [line["key"] for line in lines] == [f"utt{n:02d}" for n in range(1, 13)]
    assert all(line["ok"] and 0 < line["max_error"] < 1e-6 for line in lines)
    report = check(packed).stdout
    worst = max(lines, key=lambda line: line["max_error"])
    assert f"worst samples\n  {worst['max_error']:.1e}  {worst['key']}\n" in report
    for region in ("head", "interior", "tail"):
        assert f"{region:16}{max(line[region] for line in lines):.1e}" in report
    assert "gain 1.000000" in report
    assert check(packed, "-q").output == ""
    assert "12 of 12 samples beyond 1e-12" in check(packed, "--tolerance", 1e-12, status=1).stdout


@pytest.mark.parametrize("method", ["fft", "conv", "onnx"])
def test_awkward_clips_pass_on_every_core(method, runtime, monkeypatch):
    monkeypatch.setattr("shardtool.engine.workers.POOL_SECONDS", 0)
    monkeypatch.setattr("shardtool.engine.run._SHORT_TASK", 0)
    write_files(
        "in", {"a.wav": audio(1), "b.wav": audio(2, channels=6), "c.wav": audio(5001, channels=2)}
    )
    soundfile.write("in/d.flac", np.zeros(700), 8000)
    result = check("in", "--json", "--method", method, "--n-fft", 255, "--hop", 37, "-j", 2)
    lines = json_lines(result.stdout)
    assert [line["num_samples"] for line in lines] == [1, 2, 5001, 700]
    assert (lines[-1]["gain"], lines[-1]["snr_db"], lines[-1]["ok"]) == (None, None, True)
    assert ("forward_gap" in lines[0]) == (method != "fft")


def test_a_checker_with_graphs_can_go_to_a_spawned_worker(runtime):
    checker = Checker(StftSettings(n_fft=32), "onnx")
    assert checker.signal("noise") == pickle.loads(pickle.dumps(checker)).signal("noise")


def test_settings_are_judged():
    assert "ill-conditioned: up to 103" in check("--signal", "sweep", "--hop", 512).stdout
    assert "cannot be recovered" in check("--signal", "noise", "--no-center", status=1).stdout
    soundfile.write("silence.wav", np.zeros(4000), 8000)  # Which any settings give back.
    for method in ("fft", "onnx"):
        report = check(".", "--hop", 1024, "--method", method, status=1).stdout
        assert "fails NOLA" in report
        assert "use a hop of at most" in report


def test_wrong_calls_and_bad_samples(packed):
    for wrong in (
        [packed, "--signal", "noise"],
        [packed, "--tolerance", "nan"],
        [packed, "--win-length", 2000],
        [packed, "--graphs", ".", "--method", "fft"],
        [packed, "--plot", "a.txt"],
    ):
        assert check(*wrong, status=2).stdout == ""
    assert "no sample was checked" in check(packed, "--where", "duration>99", status=1).stderr
    write_files("in", clips(1))
    soundfile.write("in/bad.wav", np.full(99, np.nan), 8000, "FLOAT")
    assert "key bad: NaN" in check("in", status=1).stderr
    assert "1 sample within" in check("in", "--skip-bad").stdout


def test_exported_graphs_run_and_pass(runtime, packed):
    options = "--n-fft", 64, "--window", "hamming", "--normalized"
    run("stft", "export", "-o", "graphs", *options)
    waves = np.random.default_rng(0).uniform(-1, 1, (3, 999)).astype(np.float32)
    real, imag = runtime.InferenceSession("graphs/stft.onnx").run(None, {"wave": waves})
    feed = {"real": real, "imag": imag, "length": np.array(999)}
    (back,) = runtime.InferenceSession("graphs/istft.onnx").run(None, feed)
    assert np.abs(back - waves).max() < 1e-5
    assert "no cap on frames up to" in check(packed, "--graphs", "graphs", *options).stdout
    assert "made with" in check(packed, "--graphs", "graphs", status=2).stderr
    assert "NOLA" in run("stft", "export", "-o", "none", "--hop", 1024, status=2).stderr
    assert not Path("none").exists()


def test_a_vocoders_pair_needs_its_padding(runtime, packed):
    options = "--n-fft", 64, "--window", "sqrt-hann"
    run("stft", "export", "-o", "graphs", *options, "--pad", "same")
    assert (
        "12 samples within" in check(packed, "--graphs", "graphs", *options, "--pad", "same").stdout
    )
    assert "padding that" in check(packed, "--graphs", "graphs", *options, status=2).stderr
    assert "twice" in check(packed, "--pad", "same", "--no-center", status=2).stderr


@pytest.mark.parametrize(("length", "checked"), [([], [1, 1000]), (["--no-length"], [0, 992])])
def test_a_lone_inverse_is_exported_and_checked(runtime, length, checked):
    run("stft", "export", "-o", "graphs", "--n-fft", 64, "--inverse-only", *length)
    assert [path.name for path in Path("graphs").iterdir()] == ["istft.onnx"]
    inputs = [port.name for port in runtime.InferenceSession("graphs/istft.onnx").get_inputs()]
    assert inputs == ["real", "imag", "length"][: 3 - len(length)]
    write_files("in", {"a.wav": audio(1), "b.wav": audio(1000)})
    for path in ("graphs", "graphs/istft.onnx"):
        result = check("in", "--graphs", path, "--n-fft", 64, "--json")
        assert "alone" in result.stderr and ("no length" in result.stderr) == bool(length)
        lines = json_lines(result.stdout)
        assert [line["num_samples"] for line in lines] == checked
        assert "forward_gap" not in lines[1] and 0 < lines[1]["inverse_gap"] < 1e-5
    check("in", "--graphs", "graphs", "--n-fft", 64, "--pad", "same", status=1 + len(length))
    other = check("in", "--graphs", "graphs", "--n-fft", 64, "--window", "sqrt-hann", status=1)
    assert "unexplained" in other.stdout


def test_the_faults_of_a_lone_inverse_are_named(runtime):
    Path("head.onnx").write_bytes(sliced_envelope_inverse(StftSettings(pad="same")))
    report = check("--signal", "noise", "--graphs", "head.onnx", "--pad", "same", status=1).stdout
    assert "tail attenuation: " in report and "frame cap: " in report


@pytest.mark.parametrize("option", ["--inverse-only", "--no-length"])
def test_options_for_graphs_are_refused_for_bases(option):
    assert option in run("stft", "export", "-o", "bases.npz", option, status=2).stderr


def test_exported_bases_are_the_transform():
    run("stft", "export", "-o", "bases.npz", "--n-fft", 16)
    stored, wave = np.load("bases.npz"), np.linspace(-1, 1, 16, dtype=np.float32)
    real, imag = (stored["forward"][:, 0] @ wave).reshape(2, 9)
    expected = shardtool.stft(wave, n_fft=16, center=False)[:, 0]
    assert real + 1j * imag == pytest.approx(expected, abs=1e-5)
    assert (stored["hop"], stored["padding"]) == (4, 8)


@pytest.mark.parametrize(
    ("gain", "fault"), [(1, "tail attenuation"), (2, "constant gain"), (np.nan, "unexplained")]
)
def test_faulty_graphs_are_named(runtime, gain, fault):
    run("stft", "export", "-o", "graphs")
    Path("graphs/istft.onnx").write_bytes(sliced_envelope_inverse(StftSettings(), gain))
    write_files("in", {"a.wav": audio(5120)})
    result = check("in", "--method", "onnx", "--graphs", "graphs", "--json", status=1)
    assert f"{fault}: " in result.stderr
    assert "frame cap: " in result.stderr
    line = json.loads(result.stdout, parse_constant=pytest.fail)
    assert not line["ok"]
    if gain == 1:
        assert max(line["head"], line["interior"]) < 1e-5 < 0.01 < line["tail"]
        soundfile.write("in/a.wav", np.zeros(5120), 8000)  # Silence hides it, but not from us.
        assert fault in check("in", "--graphs", "graphs", status=1).stdout


def test_the_plot_is_drawn_for_any_key_even_on_failure():
    image = pytest.importorskip("matplotlib.image")
    write_files("in", {"$\\oops$ 语.wav": audio(9000), "b.wav": audio(1)})
    check("in", "--no-center", "--plot", "errors.png", status=1)
    assert image.imread("errors.png")[..., :3].std() > 0.05


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_closed_pipe_does_not_change_the_verdict(form):
    assert unread("stft", "check", "--signal", "noise", "--tolerance", "0", *form)[0] == 1
    assert unread("stft", "check", "--signal", "noise", *form)[0] == 0


def test_the_plots_scale_is_legible():
    pytest.importorskip("matplotlib")
    check("--signal", "noise", "--plot", "errors.svg")
    drawn = Path("errors.svg").read_text()
    assert "1e\N{MINUS SIGN}07" in drawn and "mathdefault" not in drawn


@pytest.mark.parametrize("option", [["--where", "duration<1"], ["--limit", 1], ["--jobs", 2]])
def test_options_for_data_are_refused_with_a_signal(option):
    refusal = run("stft", "check", "--signal", "noise", *option, status=2).stderr
    assert f"{option[0]} is for reading data" in refusal
