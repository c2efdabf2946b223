import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from shardtool.base.errors import DataError, UsageError
from shardtool.base.frames import Framing
from shardtool.dsp.fbank import fbank, fbank_blocks
from shardtool.dsp.signals import noise

KALDI = Framing()


def kaldi_fbank(wave, rate, bins=80, framing=KALDI):
    kaldi = pytest.importorskip("kaldi_native_fbank")
    options = kaldi.FbankOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither = rate, 0
    options.frame_opts.frame_length_ms = framing.length_ms
    options.frame_opts.frame_shift_ms = framing.shift_ms
    options.mel_opts.num_bins = bins
    online = kaldi.OnlineFbank(options)
    online.accept_waveform(rate, (wave * 32768).tolist())
    online.input_finished()
    return np.array([online.get_frame(at) for at in range(online.num_frames_ready)])


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100])
@pytest.mark.parametrize("name", ["mfa-sidecar/61-70968-0000.flac", "ljspeech/wavs/LJ001-0002.wav"])
def test_real_speech_matches_kaldi(public, name, rate):
    wave, recorded = soundfile.read(public / "corpora" / name)
    wave = np.round(soxr.resample(wave, recorded, rate) * 32768) / 32768
    features, expected = fbank(wave, rate), kaldi_fbank(wave, rate)
    assert features.dtype == np.float32
    assert features.shape == expected.shape == (KALDI.count(len(wave), rate), 80)
    assert np.abs(features - expected).mean() < 1e-4


@pytest.mark.parametrize(
    ("bins", "framing"), [(23, KALDI), (96, KALDI), (40, Framing(32, 8)), (5, Framing(10, 70))]
)
def test_options_match_kaldi_despite_an_offset(bins, framing):
    wave = noise(170_000) / 8 + 0.25
    features = fbank(wave, 16000, bins=bins, framing=framing)
    assert np.abs(features - kaldi_fbank(wave, 16000, bins, framing)).mean() < 1e-4


@pytest.mark.parametrize("level", [0.0, -1 / 32768, 0.3125])
def test_a_constant_sits_on_kaldis_floor(level):
    wave = np.full(1000, level)
    np.testing.assert_allclose(fbank(wave, 16000), kaldi_fbank(wave, 16000), rtol=1e-6)


@pytest.mark.parametrize("length", [0, 399, 400, 559, 560, 164079, 164080, 164239, 164240, 164241])
def test_frame_count(length):
    assert fbank(noise(length), 16000).shape == (KALDI.count(length, 16000), 80)


@pytest.fixture(scope="module")
def two_segments():
    wave = noise(200_000)
    return wave, fbank(wave, 16000)


@given(cuts=st.lists(st.integers(0, 200_000), max_size=6))
def test_where_blocks_are_cut_makes_no_difference(two_segments, cuts):
    wave, whole = two_segments
    parts = list(fbank_blocks(np.split(wave, sorted(cuts)), 16000))
    np.testing.assert_array_equal(np.concatenate(parts), whole)


def test_no_other_threads_are_set_to_work():
    code = """if True:
        import time, numpy, shardtool
        wave = numpy.zeros(800_000, numpy.float32)
        def others():
            return time.process_time() - time.thread_time()
        before = -1
        while others() - before > 1e-3:  # OpenBLAS's threads spin for a while as they start.
            before = others()
            time.sleep(0.05)
        own = time.thread_time()
        for rate, bins in (8000, 40), (16000, 80), (48000, 23), (16000, 1):
            shardtool.Cmvn.of([shardtool.fbank(wave, rate, bins=bins)])
        print((others() - before) / (time.thread_time() - own))
    """
    threaded = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    assert float(subprocess.check_output([sys.executable, "-c", code], env=threaded)) < 0.05


@pytest.mark.parametrize(
    ("wave", "rate", "bins", "error", "message"),
    [
        (np.zeros(500, np.int16), 16000, 80, UsageError, "32768"),
        (np.zeros((500, 2)), 16000, 80, UsageError, "one channel"),
        (np.zeros(500), 16000, 0, UsageError, "mel bins"),
        (np.zeros(500), 16, 80, DataError, "too low"),
        (np.full(500, np.nan), 16000, 80, DataError, "NaN"),
        (np.full(500, np.inf), 16000, 80, DataError, "NaN"),
    ],
)
def test_bad_input_is_explained(wave, rate, bins, error, message):
    with pytest.raises(error, match=message):
        fbank(wave, rate, bins=bins)
