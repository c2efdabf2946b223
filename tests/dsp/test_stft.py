import pickle
from dataclasses import asdict

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from shardtool.base.errors import UsageError
from shardtool.dsp.settings import WINDOWS, StftSettings
from shardtool.dsp.signals import noise, sweep
from shardtool.dsp.stft import istft, stft
from tests.dsp import cases

methods = pytest.mark.parametrize("method", ["fft", "conv"])


@methods
@pytest.mark.parametrize("settings", cases.SHORT_HOPS + cases.LONG_HOPS, ids=cases.label)
def test_matches_torch_and_comes_back(settings, method):
    options = {**asdict(settings), "method": method}
    length = settings.longest(150)
    wave = np.stack([noise(length), sweep(length)])
    spectra = stft(wave, **options)
    cases.assert_close(spectra, cases.torch_stft(wave, settings))
    good = cases.well_conditioned(settings, length)
    assert good.all() or settings in cases.LONG_HOPS
    assert np.abs(istft(spectra, length=length, **options) - wave)[:, good].max() <= 1e-5

    if cases.reference_envelope(settings, length).min() > 1e-11:  # Else torch refuses.
        # Spectra of no real signal, as a vocoder makes them.
        edited = spectra * noise(spectra.size).reshape(spectra.shape) * np.complex64(1 + 1j)
        expected = cases.torch_istft(edited, settings, length)
        cases.assert_close(istft(edited, length=length, **options)[:, good], expected[:, good])


@methods
def test_real_speech_matches_torch(public, method):
    wave, _ = soundfile.read(public / cases.SPEECH, dtype="float32")
    expected = cases.torch_stft(wave, StftSettings())
    cases.assert_close(stft(wave, method=method), expected)
    back = cases.torch_istft(expected, StftSettings(), None)
    cases.assert_close(istft(expected, method=method), back)


@methods
@given(data=st.data(), window=st.sampled_from(WINDOWS), length=st.integers(0, 300))
def test_any_size_comes_back_from_first_sample_to_last(method, data, window, length):
    n_fft = data.draw(st.integers(4, 100))
    win_length = data.draw(st.integers(4, n_fft))
    hop = data.draw(st.integers(1, win_length // 4))
    options = {
        "n_fft": n_fft,
        "hop": hop,
        "win_length": win_length,
        "window": window,
        "method": method,
    }
    wave = noise(length)
    back = istft(stft(wave, **options), length=length, **options)
    np.testing.assert_allclose(back, wave, atol=1e-5, rtol=0)


@methods
def test_many_blocks_match_torch(method):
    settings, wave = StftSettings(), noise(300_001)
    expected = cases.torch_stft(wave, settings)
    cases.assert_close(stft(wave, method=method), expected)
    cases.assert_close(istft(expected, length=len(wave), method=method), wave)
    assert np.getbufsize() > 256  # The caller's numpy is left as it was.


def test_leading_axes_and_memory_order_make_no_difference():
    wave = noise(6 * 3000).reshape(3000, 3, 2).T.astype(np.float64)
    spectra = stft(wave)
    assert spectra.shape == (2, 3, 513, 12)
    np.testing.assert_array_equal(spectra[1, 2], stft(wave[1, 2].copy()))
    np.testing.assert_allclose(istft(spectra.copy("C"), length=3000), wave, atol=1e-5)


def test_uncovered_samples_come_back_as_zeros():
    spectra = stft(noise(100), center=False)
    assert spectra.shape == (513, 0)
    assert istft(spectra, length=100, center=False).tolist() == [0] * 100
    assert not istft(stft(noise(1024)), length=9000)[1536:].any()


def test_settings_have_torchs_defaults_and_pickle():
    settings = pickle.loads(pickle.dumps(StftSettings(n_fft=np.int64(400))))
    assert settings == StftSettings(n_fft=400, hop=100, win_length=400)
    with pytest.raises(AttributeError):
        settings.hop = 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: StftSettings(n_fft=1), "n_fft cannot be 1"),
        (lambda: StftSettings(n_fft=10**9), "2 to 65536"),
        (lambda: StftSettings(hop=0), "hop cannot be 0"),
        (lambda: StftSettings(hop=2.5), "hop cannot be 2.5"),
        (lambda: StftSettings(n_fft=8192, hop=1), "at least 4"),
        (lambda: StftSettings(win_length=1025), "2 to 1024"),
        (lambda: StftSettings(window="kaiser"), "use hann"),
        (lambda: StftSettings(pad="valid"), "use center, same, none"),
        (lambda: StftSettings(hop=1025, pad="same"), "at most 1024"),
        (lambda: stft(noise(9), center=False, pad="same"), "given twice"),
        (lambda: stft(noise(9), method="dct"), "fft or conv"),
        (lambda: stft(noise(9), n_fft=16384, method="conv"), "limit of 8192"),
        (lambda: stft(np.zeros(9, np.int16)), "dividing 16-bit"),
        (lambda: istft(stft(noise(9)), n_fft=512), "257"),
        (lambda: istft(abs(stft(noise(9)))), "complex"),
        (lambda: istft(stft(noise(9)), length=-1), "length cannot"),
        (lambda: istft(stft(noise(9)), hop=1024), "NOLA.*hop of at most"),
    ],
)
def test_wrong_calls_are_explained(call, message):
    with pytest.raises(UsageError, match=message):
        call()
