import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from shardtool.audio.convert import FORMATS, Conversion, convert, cut, resample
from shardtool.audio.decode import decode
from shardtool.audio.info import AudioInfo
from shardtool.base.errors import DataError, UsageError
from tests.audio.clips import by_ffmpeg, encoded, patched, probe_bytes, reference, signal


def tone(hertz, rate):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(2 * rate) / rate)


@pytest.mark.parametrize(
    ("source", "format", "subtype"),
    [
        ("WAV PCM_U8", "flac", "PCM_S8"),
        ("WAV PCM_16", "flac", "PCM_16"),
        ("WAV PCM_24", "flac", "PCM_24"),
        ("WAV ULAW", "flac", "PCM_16"),
        ("FLAC PCM_S8", "wav", "PCM_U8"),
        ("FLAC PCM_24", "wav", "PCM_24"),
        ("NIST PCM_16", "wav", "PCM_16"),
        ("AIFF PCM_32", "wav", "PCM_32"),
        ("AIFF FLOAT", "wav", "FLOAT"),
        ("CAF DOUBLE", "wav", "DOUBLE"),
    ],
)
def test_lossless_is_exact_at_the_same_depth(source, format, subtype):
    data = encoded(*source.split(), (signal(1001, 3) * 2).clip(-1, 1))
    extension, converted, _ = convert(data, Conversion(format=format))
    assert (extension, soundfile.info(io.BytesIO(converted)).subtype) == (format, subtype)
    assert_array_equal(reference(converted, "float64"), reference(data, "float64"))


@pytest.mark.parametrize(("sample_format", "bits"), [("s16p", 16), ("s32p", 24)])
def test_alac_keeps_its_depth(sample_format, bits):
    data = by_ffmpeg("ipod", "alac", sample_format=sample_format)
    _, converted, _ = convert(data, Conversion(format="flac"))
    assert probe_bytes(converted).codec == f"flac/pcm_{bits}"
    assert_array_equal(reference(converted), (signal() * 32768).astype(np.int16) / 32768)


@pytest.mark.parametrize(
    ("data", "conversion", "message"),
    [
        (encoded("WAV", "FLOAT"), Conversion(format="flac"), "without loss"),
        (encoded("WAV", "PCM_32"), Conversion(format="flac"), "without loss"),
        (encoded(rate=44100), Conversion(format="opus"), "--rate"),
        (encoded("MP3"), Conversion(rate=20000, format="mp3"), "--rate"),
        (encoded(samples=signal(99, 3)), Conversion(format="mp3"), "--mono"),
        (encoded("WAV", "FLOAT", np.full(9, np.nan)), Conversion(rate=8000), "NaN"),
        (encoded("WAV", "FLOAT", np.full((9, 2), 3e38)), Conversion(mono=True), "infinity"),
        (patched(encoded(), 24, 1), Conversion(rate=16000), "too far"),
        (encoded(samples=signal(1)), Conversion(rate=4000), "shorter than one sample"),
        (encoded("FLAC")[:-100], Conversion(rate=8000), "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(data, conversion, message):
    with pytest.raises(DataError, match=message):
        convert(data, conversion)


def test_wrong_calls():
    with pytest.raises(UsageError, match="--rate"):
        Conversion(rate=0)
    with pytest.raises(UsageError, match="--audio"):
        Conversion(format="aiff")


def test_resampling_keeps_the_band_and_removes_the_rest():
    samples = tone(440, 44100) + 0.5 * tone(12000, 44100)
    extension, data, _ = convert(encoded("FLAC", None, samples, 44100), Conversion(rate=16000))
    assert (extension, probe_bytes(data)) == ("flac", AudioInfo(32000, 16000, 1, "flac/pcm_16"))
    for result in (reference(data), resample(samples, 44100, 16000)):
        assert_allclose(result[500:-500], tone(440, 16000)[500:-500], atol=1e-4)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32"])
def test_overshoot_clips(subtype):
    square = np.tile(np.repeat([1.0, -1.0], 50), 20)
    ideal = resample(square, 16000, 22050)
    assert ideal.max() > 1.1
    _, data, _ = convert(encoded("WAV", subtype, square), Conversion(rate=22050))
    assert_allclose(reference(data), ideal.clip(-1, 1), atol=1e-3)


def test_mono_is_the_mean():
    data = encoded(samples=signal(5000, 3))
    _, mono, _ = convert(data, Conversion(mono=True))
    assert_allclose(reference(mono), reference(data).mean(axis=1), atol=0.51 / 32768)


@pytest.mark.parametrize("format", FORMATS)
def test_output_is_the_same_every_time_and_keeps_its_length(format):
    data = encoded("AIFF", None, signal(20_001, 2))
    with ThreadPoolExecutor(3) as pool:
        [(extension, converted, _)] = set(
            pool.map(convert, [data] * 3, [Conversion(format=format)] * 3)
        )
    assert extension == format
    assert np.corrcoef(reference(converted)[:, 0], reference(data)[:, 0])[0, 1] > 0.95


def test_float_wav_carries_no_timestamp():
    assert len(cut(encoded("WAV", "FLOAT"), (0, 100))) == 44 + 400


@pytest.mark.parametrize(
    ("source", "kept", "segment"),
    [
        ("FLAC PCM_24", "flac/pcm_24", "flac/pcm_24"),
        ("NIST PCM_16", "wav/pcm_16", "wav/pcm_16"),
        ("MP3 MPEG_LAYER_III", "flac/pcm_16", "flac/pcm_16"),
        ("OGG OPUS", "flac/pcm_16", "flac/pcm_16"),
        ("OGG VORBIS", "flac/pcm_16", "flac/pcm_16"),
    ],
)
def test_default_formats(source, kept, segment):
    data = encoded(*source.split())
    assert probe_bytes(convert(data, Conversion(rate=8000))[1]) == AudioInfo(10_000, 8000, 1, kept)
    piece = cut(data, (9000, 12_345))
    assert probe_bytes(piece).codec == segment
    rounding = 0.5 / 32768 if source.startswith(("MP3", "OGG")) else 0
    assert_allclose(reference(piece), decode(data).waveform[9000:12_345], rtol=0, atol=rounding)


@pytest.mark.parametrize("container", ["matroska", "mp4"])
@pytest.mark.parametrize(
    ("format", "codec", "samples"), [("flac", "flac", "s16"), ("mp3", "libmp3lame", "s16p")]
)
def test_the_right_codec_in_another_container_is_converted(container, format, codec, samples):
    data = by_ffmpeg(container, codec, sample_format=samples)
    extension, converted, _ = convert(data, Conversion(format=format))
    assert extension == soundfile.info(io.BytesIO(converted)).format.lower() == format
    if format == "flac":
        assert_array_equal(reference(converted), decode(data).waveform)
