import io
import json
import tracemalloc
from itertools import repeat

import av
import numpy as np
import pytest
import soundfile
import soxr
from pytest import approx

from shardtool.base.errors import DataError
from shardtool.dsp.measures import DIGITS, loudness, measures, silence

RATE = 16000
CODINGS = {"flac": ("FLAC", None), "mp3": ("MP3", None), "opus": ("OGG", "OPUS")}
RECORDINGS = {
    "aishell": "wenet-kaldi/test/resources/dataset/aishell-BAC009S0724W0121.wav",
    "librispeech": "wenet-kaldi/test/resources/dataset/librispeech-1995-1837-0001.wav",
    "ljspeech": "ljspeech/wavs/LJ001-0004.wav",
}
each_coding = pytest.mark.parametrize("coding", CODINGS)


def read(path):
    wave, rate = soundfile.read(path, dtype="float32")
    return soxr.resample(wave * (0.5 / np.abs(wave).max()), rate, RATE)


@pytest.fixture(scope="module")
def spoken(pairs):
    return np.concatenate([read(pairs / f"utt0{n}.wav") for n in (1, 3)])


@pytest.fixture(scope="module", params=["synthetic", *RECORDINGS])
def speech(request, spoken):
    if request.param not in RECORDINGS:
        return spoken
    return read(request.getfixturevalue("public") / "corpora" / RECORDINGS[request.param])


def measured(wave, rate=RATE, coding=None):
    if coding:
        file, (format, subtype) = io.BytesIO(), CODINGS[coding]
        soundfile.write(file, wave, rate, subtype, format=format)
        wave, _ = soundfile.read(io.BytesIO(file.getvalue()))
    return measures([wave.astype(np.float32)], rate)


def tone(hertz, seconds=2.0, rate=RATE):
    return np.sin(2 * np.pi * hertz / rate * np.arange(int(seconds * rate))).astype(np.float32)


def noisy(wave, snr):
    return wave + np.random.default_rng(0).normal(0, wave.std() / 10 ** (snr / 20), wave.shape)


def clipped(wave, share):
    ceiling = np.quantile(np.abs(wave), 1 - share)
    return wave.clip(-ceiling, ceiling) * (0.3 / ceiling)


def by_ffmpeg(wave, rate, layout):
    graph = av.filter.Graph()
    source = graph.add_abuffer(format="flt", sample_rate=rate, layout=layout)
    graph.link_nodes(source, graph.add("ebur128", "metadata=1"), graph.add("abuffersink"))
    graph.configure()
    frame = av.AudioFrame.from_ndarray(wave.reshape(1, -1), "flt", layout)
    frame.sample_rate, frame.pts = rate, 0
    graph.push(frame)
    last = [graph.pull() for _ in range(len(wave) // (rate // 10))][-1]
    if not hasattr(last, "metadata"):
        pytest.skip("this PyAV hides what filters measure")
    return float(last.metadata["lavfi.r128.I"])


@pytest.mark.parametrize("layout", ["mono", "stereo", "quad", "5.1", "7.1"])
@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 24000, 44100, 48000])
def test_loudness_equals_ffmpeg(spoken, rate, layout):
    wave = soxr.resample(np.concatenate([spoken, spoken / 8, spoken * 0, spoken]), RATE, rate)
    channels = range(len(av.AudioLayout(layout).channels))
    wave = np.stack([np.roll(wave, 999 * n) / (1 + n % 3) for n in channels], axis=1)
    assert measured(wave, rate)["loudness"] == approx(by_ffmpeg(wave, rate, layout), abs=0.05)


@pytest.mark.parametrize("rate", [8000, 48000, 192000])
@pytest.mark.parametrize("hertz", [15, 60, 3500])
def test_loudness_equals_ffmpeg_at_the_ends_of_the_band(rate, hertz):
    wave = tone(hertz, 17, rate) / 4 + 0.5
    assert loudness([wave], rate) == approx(by_ffmpeg(wave, rate, "mono"), abs=0.03)


def test_blocks_at_the_gate_fall_as_in_ffmpeg():
    for gain in np.linspace(0.2, 0.205, 40).tolist():
        wave = np.append(tone(1000, 1), tone(1000, 1.5) * gain)
        assert loudness([wave], RATE) == approx(by_ffmpeg(wave, RATE, "mono"), abs=0.03)


def test_the_standards_own_tone():
    assert measured(tone(997, rate=48000), 48000)["loudness"] == -3.01


@each_coding
def test_clean_speech_is_spared(speech, coding):
    found = measured(speech, coding=coding)
    assert found["clipped"] == 0
    assert abs(found["dc_offset"]) < 0.002
    assert found["bandwidth"] > 7000
    assert found["snr"] > 25


@pytest.mark.parametrize("share", [0.001, 0.01, 0.2])
def test_clipping_after_the_level_was_lowered(speech, share):
    assert measured(clipped(speech, share), coding="flac")["clipped"] == approx(share, rel=0.25)


@pytest.mark.parametrize("coding", ["mp3", "opus"])
def test_clipping_after_lossy_coding(speech, coding):
    assert measured(clipped(speech, 0.05), coding=coding)["clipped"] == approx(0.05, rel=0.25)


def test_clipping_on_one_side_of_one_channel_under_a_click(spoken):
    wave = np.stack([spoken, spoken.clip(np.quantile(spoken, 0.02), None)], axis=1)
    wave[99, 1] = 2 * wave[:, 1].min()
    assert measured(wave)["clipped"] == approx(0.01, rel=0.02)


def test_what_only_looks_like_clipping(spoken):
    waves = [
        *(tone(hertz) for hertz in (50, 220, 440, 1000, 4000)),
        *(np.append(spoken, tone(hertz)) for hertz in (317, 997)),
        noisy(tone(1000), 30),
        np.round(spoken * 30) / 128,
        spoken / 10 + 0.1,
        spoken / np.abs(spoken).max(),
    ]
    assert [measured(wave)["clipped"] for wave in waves] == [0] * len(waves)
    assert measured(tone(317).clip(-0.5, 0.5))["clipped"] == approx(2 / 3, abs=0.005)


def test_peak_and_offset_are_of_the_worst_channel(spoken):
    wave = np.stack([spoken + 0.01, spoken - 0.7], axis=1)
    found, plain = measured(wave), measured(spoken)
    assert found["peak"] == approx(np.abs(wave).max(), abs=1e-6)
    assert found["dc_offset"] == approx(spoken.mean() - 0.7, abs=2e-6)
    for name in ("bandwidth", "snr", "leading_silence", "trailing_silence"):
        assert found[name] == approx(plain[name], rel=0.01)


@each_coding
@pytest.mark.parametrize(("own", "stored"), [(8000, 16000), (16000, 48000)])
def test_upsampling(speech, own, stored, coding):
    wave = soxr.resample(soxr.resample(speech[: 3 * RATE], RATE, own), own, stored)
    assert measured(wave, stored, coding)["bandwidth"] == approx(own / 2, rel=0.07)


def test_noise_fills_the_band():
    assert measured(noisy(tone(440), 0), 48000)["bandwidth"] == 24000


@each_coding
@pytest.mark.parametrize("snr", [5, 20])
def test_noise(speech, snr, coding):
    tolerance = 1.5 if coding == "flac" else 3.5  # Codecs drop some of the noise.
    assert measured(noisy(speech, snr), coding=coding)["snr"] == approx(snr, abs=tolerance)


def test_padding_does_not_hide_noise(speech):
    assert measured(np.pad(noisy(speech, 10), RATE))["snr"] == approx(10, abs=1.5)


@each_coding
@pytest.mark.parametrize("snr", [200, 30])
def test_silence(speech, snr, coding):
    own, wave = measured(speech), noisy(np.pad(speech, (RATE // 2, 2 * RATE)), snr)
    found = measured(wave, coding=coding)
    assert found["leading_silence"] == approx(own["leading_silence"] + 0.5, abs=0.1)
    assert found["trailing_silence"] == approx(own["trailing_silence"] + 2, abs=0.1)


@pytest.mark.parametrize("rate", [16000, 22050])
def test_silence_across_parts_and_past_a_click(rate):
    wave = np.pad(tone(440, 1, rate), (33 * rate, 17 * rate + 7))
    wave[rate : rate + 20] = 1
    assert silence([wave], rate) == approx((33, 17), abs=0.011)
    assert silence([tone(440, 16.005, rate)], rate) == (0, 0)


def test_what_has_no_value_is_none(spoken):
    def missing(wave, rate=RATE):
        found = measured(wave, rate)
        assert {type(value) for value in found.values()} <= {float, type(None)}
        json.dumps(found, allow_nan=False)
        return {name for name, value in found.items() if value is None}

    assert measures([], RATE) == measured(np.zeros((0, 2))) == dict.fromkeys(DIGITS)
    assert missing(np.zeros(RATE)) == {"loudness", "bandwidth", "snr"}
    assert silence([np.zeros(RATE, np.float32)], RATE) == (1, 1)
    assert missing(np.full(RATE, 0.3)) == {"bandwidth", "snr"}
    assert missing(spoken[:6399]) == {"loudness", "snr"}
    assert missing(spoken[:6400]) == missing(spoken * 2**31) == set()
    assert missing(spoken[:1]) == DIGITS.keys() - {"peak", "clipped", "dc_offset"}
    assert missing(spoken / 1000) == missing(spoken, 2000) == {"loudness"}
    assert missing(tone(440)) == missing(noisy(tone(440), -40)) == {"snr"}
    assert "loudness" in missing(spoken[:999], 1)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
@pytest.mark.parametrize("function", [measures, loudness, silence])
def test_values_that_are_no_audio(function, value):
    wave = np.zeros((RATE, 2), np.float32)
    wave[-1, 1] = value
    with pytest.raises(DataError, match="NaN"):
        function([wave], RATE)


@pytest.mark.parametrize("channels", [1, 2])
def test_the_cuts_make_no_difference(spoken, channels):
    wave = np.concatenate([clipped(spoken, 0.02) * gain for gain in (0.1, 1, 0.5, 1.2, 1, 0, 1)])
    wave = wave.astype(np.float32) if channels == 1 else np.float32([wave, wave[::-1]]).T
    whole = measures([wave], RATE)
    assert whole["clipped"] > 0
    for cuts in ([0, 1, 1, 16 * RATE], range(0, len(wave), 997)):
        assert measures(np.split(wave, cuts), RATE) == whole
    assert round(loudness([wave], RATE), 2) == whole["loudness"]


def test_memory_does_not_grow(spoken):
    def most(count):
        tracemalloc.start()
        try:
            assert measures(repeat(spoken, count), RATE)["snr"] > 25
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert most(300) < most(20) + 500_000
