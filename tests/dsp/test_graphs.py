import os
from dataclasses import asdict

import numpy as np
import pytest
import soundfile

from shardtool.base.errors import DataError, ShardtoolError, UsageError
from shardtool.dsp.diagnose import diagnose, find_cap
from shardtool.dsp.export import build_graphs, self_test
from shardtool.dsp.graphs import Graphs
from shardtool.dsp.roundtrip import round_trip
from shardtool.dsp.settings import PADS, StftSettings
from shardtool.dsp.signals import noise, signal, sweep
from shardtool.dsp.stft import stft
from tests.dsp import cases

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Here it loads before `Graphs` can say so.
onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

DEFAULT = StftSettings()

# Each is marked as supported in docs/operators.md of onnx-tensorrt, for TensorRT 10.0.
TENSORRT = {
    *("Add", "Concat", "Conv", "ConvTranspose", "Div", "Expand", "Gather", "Greater", "Identity"),
    *("Max", "Min", "Mod", "Pad", "Shape", "Slice", "Split", "Squeeze", "Sub", "Unsqueeze"),
    "Where",
}


def ours(settings):
    return Graphs(*build_graphs(settings).values(), settings)


def with_sliced_envelope(settings, gain=1.0):
    inverse = cases.sliced_envelope_inverse(settings, gain)
    return Graphs(build_graphs(settings)["stft.onnx"], inverse, settings)


@pytest.mark.parametrize("settings", cases.SHORT_HOPS + cases.LONG_HOPS, ids=cases.label)
def test_graphs_match_torch_at_varying_shapes(settings):
    graphs = ours(settings)
    for batch, length in [(1, settings.n_fft + 1), (3, settings.longest(40))]:
        waves = np.stack([noise(length), sweep(length), -noise(length, 1)])[:batch]
        spectra, expected = graphs.stft(waves), cases.torch_stft(waves, settings)
        cases.assert_close(spectra, expected)
        good = cases.well_conditioned(settings, length)
        for source in (spectra, expected):
            assert np.abs(graphs.istft(source, length) - waves)[:, good].max() <= 1e-5
    assert len(self_test(graphs)) == 4
    assert diagnose(graphs) == []


def test_no_clip_is_too_short_or_too_long():
    settings = StftSettings(n_fft=32)
    graphs = ours(settings)
    for length in (1, 2, 3, 15, 16, 17, 400_001):
        cases.assert_close(graphs.forward(noise(length)), stft(noise(length), **asdict(settings)))
        assert round_trip([noise(length)], settings, graphs).ok()


def test_real_speech_through_files_with_weights_beside_them(public, tmp_path):
    for name, data in build_graphs(DEFAULT).items():
        model = onnx.load_from_string(data)
        onnx.save(model, tmp_path / name, save_as_external_data=True, location=f"{name}.data")
    graphs = Graphs(tmp_path / "stft.onnx", tmp_path / "istft.onnx", DEFAULT)
    assert round_trip(soundfile.blocks(public / cases.SPEECH, 9999), DEFAULT, graphs).ok()


@pytest.mark.parametrize("settings", cases.SHORT_HOPS + cases.LONG_HOPS, ids=cases.label)
def test_a_lone_inverse_without_a_length_returns_the_shortest_clip(settings):
    graphs = Graphs(None, build_graphs(settings, takes_length=False)["istft.onnx"], settings)
    wave, kept = noise(settings.longest(40)), settings.shortest(40)
    back = graphs.inverse(cases.torch_stft(wave, settings), len(wave))
    assert np.abs(back - wave[:kept])[cases.well_conditioned(settings, kept)].max() <= 1e-5
    assert len(self_test(graphs)) == 4
    assert diagnose(graphs) == []


@pytest.mark.parametrize("pad", PADS)
def test_each_returned_sample_of_a_long_clip_is_measured_once(pad, monkeypatch):
    monkeypatch.setattr("shardtool.dsp.roundtrip._SEGMENT_SAMPLES", 1 << 10)
    settings = StftSettings(n_fft=33, hop=6, window="hamming", pad=pad)
    graphs = Graphs(*build_graphs(settings, takes_length=False).values(), settings)
    trip = round_trip(np.array_split(noise(settings.longest(900)), 7), settings, graphs)
    assert trip.ok() and trip.num_samples == settings.shortest(900)


@pytest.mark.parametrize("takes_length", [True, False])
@pytest.mark.parametrize("pad", PADS)
def test_only_tensorrt_operators_are_used(pad, takes_length):
    for data in build_graphs(StftSettings(n_fft=32, pad=pad), takes_length).values():
        onnx.checker.check_model(data, full_check=True)
        assert {node.op_type for node in onnx.load_from_string(data).graph.node} <= TENSORRT


@pytest.mark.parametrize(("hop", "last_gain"), [(256, 0.835), (128, 0.669)])
def test_a_sliced_envelope_is_reported_in_the_tail(hop, last_gain):
    settings = StftSettings(hop=hop)
    graphs = with_sliced_envelope(settings)
    result = round_trip([np.ones(50 * hop)], settings, graphs)
    assert max(result.head, result.interior) <= 1e-5
    assert result.tail == pytest.approx(1 - last_gain, abs=1e-3)
    assert not result.ok()
    (fault,) = diagnose(graphs)
    assert fault.kind == "tail attenuation"
    assert fault.samples == pytest.approx(511, abs=25)  # The very foot of a window is too faint.
    with pytest.raises(ShardtoolError, match="graphs are off"):
        self_test(graphs)


@pytest.mark.parametrize(("n_fft", "batch", "cap"), [(1024, "B", 20_000), (16, "1", 300)])
def test_a_cap_on_frames_is_found_without_a_long_clip(n_fft, batch, cap):
    settings = StftSettings(n_fft=n_fft)
    inverse = cases.sliced_envelope_inverse(settings, max_frames=cap, batch=batch)
    taken, fault = find_cap(Graphs(build_graphs(settings)["stft.onnx"], inverse, settings))
    assert fault.kind == "frame cap"
    assert cap / 1.1 <= taken <= cap + settings.overlap


def test_a_constant_gain_is_named_beside_the_tail():
    gain, tail = diagnose(with_sliced_envelope(DEFAULT, gain=4.0))
    assert (gain.kind, tail.kind) == ("constant gain", "tail attenuation")
    assert gain.gain == pytest.approx(4)


def test_mismatched_pairs_are_named():
    plain = build_graphs(DEFAULT)
    scaled, hamming = (
        build_graphs(StftSettings(**o)) for o in [{"normalized": True}, {"window": "hamming"}]
    )

    def kinds(forward, inverse):
        graphs = Graphs(forward["stft.onnx"], inverse["istft.onnx"], DEFAULT)
        assert not round_trip([signal("noise", DEFAULT)], DEFAULT, graphs).ok()
        return [fault.kind for fault in diagnose(graphs)]

    assert kinds(plain, scaled) == ["constant gain"]
    assert kinds(scaled, scaled) == ["forward mismatch"]
    assert "unexplained" in kinds(plain, hamming)


@pytest.mark.parametrize("gain", [np.nan, 0.0])
def test_an_inverse_that_returns_nothing_useful_fails(gain):
    graphs = with_sliced_envelope(DEFAULT, gain=gain)
    assert not round_trip([noise(5000)], DEFAULT, graphs).ok()
    assert [fault.kind for fault in diagnose(graphs)] == ["unexplained"]


def test_wrong_graphs_are_explained_and_nothing_is_printed(tmp_path, capfd):
    forward, inverse = build_graphs(DEFAULT).values()
    for models, settings, message in [
        ((b"not a graph", inverse), DEFAULT, "cannot load stft.onnx"),
        ((forward, b""), DEFAULT, "cannot load istft.onnx"),
        ((tmp_path / "absent.onnx", inverse), DEFAULT, "absent.onnx"),
        ((inverse, forward), DEFAULT, "stft.onnx takes real.*must take float32 wave"),
        ((forward, inverse), StftSettings(hop=128), "made with"),
    ]:
        with pytest.raises(UsageError, match=message):
            Graphs(*models, settings)
    with pytest.raises(DataError, match=r"istft\.onnx fails on an input of \[1, 513, 391\]"):
        round_trip([noise(100_000)], DEFAULT, with_sliced_envelope(DEFAULT))
    with pytest.raises(UsageError, match="NOLA"):
        build_graphs(StftSettings(hop=1024))
    assert capfd.readouterr() == ("", "")
