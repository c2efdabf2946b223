import pickle
import tracemalloc
from dataclasses import asdict

import numpy as np
import pytest
import soundfile

from shardtool.base.errors import DataError, UsageError
from shardtool.dsp import roundtrip
from shardtool.dsp.roundtrip import POINTS, round_trip
from shardtool.dsp.settings import StftSettings
from shardtool.dsp.signals import noise, signal
from shardtool.dsp.stft import istft, stft
from shardtool.dsp.transform import transform
from tests.dsp import cases

DEFAULT = StftSettings()


class Halving:
    """An inverse that halves what it should return."""

    settings = DEFAULT
    forward = transform(DEFAULT, "fft").forward

    def inverse(self, spectra, length):
        return istft(spectra, length=length) / 2


@pytest.mark.parametrize("method", ["fft", "conv"])
@pytest.mark.parametrize("settings", cases.SHORT_HOPS + cases.LONG_HOPS, ids=cases.label)
def test_weak_samples_are_counted_apart_and_the_rest_come_back(settings, method):
    for name in ("noise", "sweep"):
        wave = signal(name, settings)
        result = round_trip([wave], settings, method)
        lost = np.count_nonzero(cases.reference_envelope(settings, len(wave)) <= 1e-11)
        weak = np.count_nonzero(~cases.well_conditioned(settings, len(wave)))
        assert (result.lost.count, result.ill_conditioned.count) == (lost, weak - lost)
        assert max(result.head, result.interior, result.tail) <= 1e-5
        assert result.ok() == (not lost)
        assert (result.forward_gap is None) == (result.inverse_gap is None) == (method == "fft")


@pytest.mark.parametrize("settings", cases.SHORT_HOPS[-5:] + cases.LONG_HOPS, ids=cases.label)
def test_segments_measure_what_one_piece_would(settings, monkeypatch):
    monkeypatch.setattr(roundtrip, "_SEGMENT_SAMPLES", 1)
    length, edge = settings.longest(40 * settings.overlap), settings.n_fft
    wave = noise(2 * length).reshape(2, length)
    result = round_trip(np.array_split(wave, 7, axis=1), settings, profile=True)
    back = istft(stft(wave, **asdict(settings)), length=length, **asdict(settings))
    errors, good = np.abs(back - wave).max(axis=0), cases.well_conditioned(settings, length)
    assert result.num_samples == length
    assert result.lost.count + result.ill_conditioned.count == np.count_nonzero(~good)
    assert result.interior == pytest.approx((errors * good)[edge:-edge].max(), abs=1e-6)
    assert len(result.profile.head) == len(result.profile.tail) == edge
    peaks = np.maximum.reduceat(errors, np.arange(0, length, result.profile.step))
    assert len(peaks) == len(result.profile.errors) <= POINTS
    assert max(result.profile.errors) == max(result.max_error, result.ill_conditioned.max_error)
    assert pickle.loads(pickle.dumps(result)) == result


def test_figures_of_a_known_fault(monkeypatch):
    monkeypatch.setattr(roundtrip, "_SEGMENT_SAMPLES", 1)
    wave = noise(20_000)
    result = round_trip([wave], DEFAULT, Halving(), profile=True)
    expected = [np.abs(part).max() / 2 for part in np.split(wave, [1024, -1024])]
    assert [result.head, result.interior, result.tail] == pytest.approx(expected, abs=1e-6)
    assert (result.gain, result.snr_db) == pytest.approx((0.5, 6.0206), abs=1e-4)
    assert (result.forward_gap, result.inverse_gap) == pytest.approx((0, 0.5), abs=1e-6)
    peaks = np.maximum.reduceat(np.abs(wave), np.arange(0, 20_000, result.profile.step))
    np.testing.assert_allclose(result.profile.errors, peaks / 2, atol=1e-6)
    assert not result.ok()


def test_real_speech_read_in_blocks_into_one_buffer(public):
    path = public / cases.SPEECH
    result = round_trip(soundfile.blocks(path, out=np.empty(5000, np.float32)), DEFAULT, "conv")
    assert result == round_trip(soundfile.read(path)[0], DEFAULT, "conv")
    assert result.ok()
    assert result.snr_db > 110


@pytest.mark.parametrize("method", ["fft", "conv"])
@pytest.mark.parametrize("length", [0, 1, 2, 511, 513, 1023])
def test_short_clips_come_back_only_when_centred(length, method):
    assert round_trip([noise(length)], DEFAULT, method, profile=True).ok()
    assert round_trip([noise(length)], StftSettings(pad="none"), method).lost.count == length


def test_gaps_between_windows_are_lost():
    settings = StftSettings(n_fft=8, hop=10, window="rectangular", pad="none")
    result = round_trip([np.ones(100)], settings)
    assert (result.lost.count, result.max_error) == (20, 1)


def test_silence_has_no_gain():
    result = round_trip([np.zeros(5000)], DEFAULT)
    assert (result.max_error, result.gain, result.snr_db) == (0, None, None)


def test_memory_does_not_grow_with_length():
    block = noise(100_000)
    tracemalloc.start()
    result = round_trip((block for _ in range(200)), DEFAULT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.num_samples == 20_000_000
    assert peak < 50e6


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_audio_that_is_not_finite_is_refused(value):
    with pytest.raises(DataError, match="NaN"):
        round_trip([noise(3000), np.array([value])], DEFAULT)


def test_time_on_the_wrong_axis_is_refused():
    with pytest.raises(UsageError, match="last axis"):
        round_trip([np.zeros((5000, 2))], DEFAULT)
    with pytest.raises(UsageError, match="same channels"):
        round_trip([np.zeros((2, 9)), np.zeros(9)], DEFAULT)
