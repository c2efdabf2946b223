"""Settings, signals and oracles that the STFT tests share."""

from dataclasses import asdict

import numpy as np
import pytest

from shardtool.dsp.settings import WINDOWS, StftSettings
from shardtool.dsp.transform import bases

SPEECH = "corpora/mfa-sidecar/61-70968-0000.flac"

SHORT_HOPS = [StftSettings(window=name) for name in WINDOWS] + [
    StftSettings(n_fft=2048, hop=300, win_length=1200),
    StftSettings(n_fft=400, hop=100, window="blackmanharris", normalized=True),
    StftSettings(n_fft=255, hop=37, win_length=200, window="bartlett"),
    StftSettings(n_fft=512, hop=64, win_length=399, window="blackman"),
    StftSettings(n_fft=16, hop=4),
    StftSettings(n_fft=15, hop=1, normalized=True),
    StftSettings(pad="same"),
    StftSettings(n_fft=400, hop=75, window="sqrt-hann", pad="same"),
]
LONG_HOPS = [
    StftSettings(hop=512),
    StftSettings(hop=512, window="blackmanharris"),
    StftSettings(n_fft=512, hop=450),
    StftSettings(n_fft=401, hop=160, window="hamming", pad="none"),
    StftSettings(n_fft=256, hop=64, pad="none"),
    StftSettings(n_fft=64, hop=64, window="rectangular"),
    StftSettings(n_fft=64, hop=64, window="rectangular", pad="same"),
    StftSettings(n_fft=512, hop=256, window="sqrt-hann", pad="same"),
]


def label(settings):
    return "-".join(map(str, asdict(settings).values()))


def reference_window(settings):
    signal = pytest.importorskip("scipy.signal")
    if settings.window == "sqrt-hann":
        return np.sqrt(signal.get_window("hann", settings.win_length))
    name = {"rectangular": "boxcar"}.get(settings.window, settings.window)
    return signal.get_window(name, settings.win_length)


def reference_envelope(settings, length):
    """Frame by frame, from scipy's window."""
    total = np.zeros(length + 2 * settings.padding)
    squares = reference_window(settings) ** 2
    for start in range(0, len(total) - settings.n_fft + 1, settings.hop):
        first = start + (settings.n_fft - settings.win_length) // 2
        total[first : first + len(squares)] += squares
    return total[settings.padding :][:length]


def well_conditioned(settings, length):
    envelope = reference_envelope(settings, length)
    return envelope > 0.01 * envelope.max()


def _torch(function, array, settings, **options):
    torch = pytest.importorskip("torch")
    return getattr(torch, function)(
        torch.from_numpy(array),
        settings.n_fft,
        settings.hop,
        settings.win_length,
        torch.from_numpy(reference_window(settings)).float(),
        center=settings.pad == "center",
        normalized=settings.normalized,
        **options,
    ).numpy()


def _own_padding(settings):
    """What vocoders add and trim themselves, around torch's uncentred transform."""
    return (settings.n_fft - settings.hop) // 2 if settings.pad == "same" else 0


def torch_stft(wave, settings):
    ends = [(0, 0)] * (wave.ndim - 1) + [(_own_padding(settings),) * 2]
    return _torch("stft", np.pad(wave, ends, "reflect"), settings, return_complex=True)


def torch_istft(spectra, settings, length):
    if settings.pad != "same":
        return _torch("istft", spectra, settings, length=length)
    # Torch refuses an envelope that starts at 0, so the frames are added up here.
    torch = pytest.importorskip("torch")
    window = reference_window(settings).astype(np.float32)
    pieces = torch.fft.irfft(torch.from_numpy(spectra), settings.n_fft, dim=-2).numpy()
    sums = np.zeros((*spectra.shape[:-2], length + 2 * settings.n_fft), np.float32)
    for frame in range(spectra.shape[-1]):
        sums[..., frame * settings.hop :][..., : settings.n_fft] += pieces[..., frame] * window
    kept = sums[..., _own_padding(settings) :][..., :length]
    return kept / reference_envelope(settings, length).astype(np.float32)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert actual.dtype == expected.dtype
    assert np.abs(actual - expected).max() <= 1e-5 * np.abs(expected).max()


def sliced_envelope_inverse(settings, gain=1.0, max_frames=300, batch="B"):
    """An `istft.onnx` whose envelope is a prefix of one for `max_frames`."""
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        istft (float[{batch}, F, T] real, float[B, F, T] imag, int64 length) => (float[B, L] wave)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] start = {{{settings.padding}}}> {{
            parts = Concat<axis = 1>(real, imag)
            channel = ConvTranspose<strides = [{settings.hop}]>(parts, kernels)
            sums = Squeeze(channel, one)
            stop = Add(start, length)
            kept = Slice(sums, start, stop, one)
            divisor = Slice(envelope, start, stop, zero)
            wave = Div(kept, divisor)
        }}""")
    envelope = np.zeros(settings.n_fft + max_frames * settings.hop, np.float32)
    squares = reference_window(settings) ** 2
    for start in range(0, max_frames * settings.hop, settings.hop):
        envelope[start : start + settings.n_fft] += squares
    for name, value in {"kernels": bases(settings).inverse * gain, "envelope": envelope}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model.SerializeToString()
