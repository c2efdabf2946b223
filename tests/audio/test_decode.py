import contextlib
import io
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shardtool.audio import mp3
from shardtool.audio.decode import decode, open_audio
from shardtool.audio.sndfile import quiet_for
from shardtool.audio.view import View
from shardtool.base.errors import DataError
from tests.audio.clips import Counting, by_ffmpeg, encoded, patched, reference, signal, without_xing


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
@pytest.mark.parametrize("channels", [1, 3])
def test_wav_is_bit_equal_to_libsndfile(subtype, endian, channels):
    data = encoded("WAV", subtype, signal(999, channels) * 2, endian=endian)
    file = io.BytesIO(data)
    file.seek(17)
    for source in (data, file):
        waveform, rate = decode(source)
        assert_array_equal(waveform, reference(data), strict=True)
        assert rate == 16000
        assert waveform.flags.writeable


CLIPS = {
    "wav": lambda: encoded("WAV", "PCM_24", signal(60_000, 2)),
    "flac": lambda: encoded("FLAC", None, signal(60_000, 2)),
    "ima": lambda: encoded("WAV", "IMA_ADPCM"),
    "ms": lambda: encoded("WAV", "MS_ADPCM"),
    "gsm": lambda: encoded("WAV", "GSM610"),
    "mpeg-1": lambda: encoded("MP3", None, signal(90_000, 2), 44100),
    "mpeg-2": lambda: encoded("MP3", None, signal(90_000), 22050),
    "bare mp3": lambda: without_xing(encoded("MP3", None, signal(90_000))),
    "vorbis": lambda: encoded("OGG", "VORBIS", signal(90_000), 8000),
    "opus": lambda: encoded("OGG", "OPUS", signal(40_000)),
    "aac": lambda: by_ffmpeg("ipod", "aac", sample_format="fltp"),
}


@pytest.mark.parametrize("name", CLIPS)
def test_spans_and_blocks_equal_a_full_decode(name):
    data = CLIPS[name]()
    whole = decode(data).waveform
    size = len(whole)
    for start in (0, size - 1, *random.Random(0).sample(range(size), 12)):
        stop = min(start + 1500, size)
        assert_array_equal(decode(io.BytesIO(data), (start, stop)).waveform, whole[start:stop])
    with open_audio(data) as audio:
        blocks = list(audio.blocks(777))
    assert {len(block) for block in blocks[:-1]} == {777}
    assert_array_equal(np.concatenate(blocks), whole)
    for span in ((0, size + 1), (size + 5, size + 9)):
        with pytest.raises(DataError, match="past the audio"):
            decode(data, span)
    for span in ((5, 5), (-1, 5)):
        with pytest.raises(DataError, match="span"):
            decode(data, span)


@pytest.mark.parametrize("format", ["WAV", "FLAC", "AIFF"])
def test_a_span_reads_little_else(format):
    file = Counting(encoded(format, None, signal(1_000_000)))
    assert len(decode(file, (700_000, 701_000)).waveform) == 1000
    assert file.count < len(file.getvalue()) / 5


@pytest.mark.parametrize("mode", ["CONSTANT", "VARIABLE"])
def test_spans_of_a_long_mp3_read_little_else(mode, monkeypatch):
    monkeypatch.setattr("shardtool.audio.mp3._LONG_BYTES", 1000)
    data = encoded("MP3", None, signal(600_000), 44100, bitrate_mode=mode, compression_level=0.3)
    whole = decode(data).waveform
    view = View.of(file := Counting(data))
    view.identity = mode
    if mode == "VARIABLE":
        decode(view, (50_000, 50_001))  # The first span pays for finding the frames.
    for start in range(100_000, 590_000, 70_001):
        file.count = 0
        assert_array_equal(decode(view, (start, start + 900)).waveform, whole[start:][:900])
        assert file.count < len(data) / 5


def test_spans_of_a_short_mp3_share_one_walk_but_a_damaged_copy_does_not(monkeypatch):
    walks, walk = [], mp3._walk
    monkeypatch.setattr(mp3, "_walk", lambda *given: walks.append(1) or walk(*given))
    data = encoded("MP3", None, signal(60_000, seed=77))
    whole = decode(data).waveform
    for start in range(0, 50_000, 10_000):
        piece = decode(data, (start, start + 900)).waveform
        assert_array_equal(piece, whole[start:][:900])
    assert len(walks) == 3  # To count the frames of the whole and of spans, and to place them.
    with pytest.raises(DataError, match="damaged"):
        decode(patched(data, len(data) // 2, bytes(1000)), (0, 900))


@pytest.mark.parametrize("name", ["ima", "aac"])
def test_a_failing_source_is_not_taken_for_bad_audio(name, capfd):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if 2000 in range(self.tell(), self.tell() + size):
                raise OSError("the disk is gone")
            return super().read(size)

    with pytest.raises(OSError, match="the disk is gone"):
        decode(Failing(CLIPS[name]()))
    assert capfd.readouterr() == ("", "")


def test_decoders_stay_quiet_but_python_does_not(capfd):
    data = bytearray(encoded("MP3", None, bitrate_mode="CONSTANT", compression_level=0.5))
    for header in range(0, len(data), data.index(data[:3], 1))[2:]:
        data[header + 5 : header + 13] = b"\xff" * 8
    reference(data)
    assert capfd.readouterr().err

    def attempt(_):
        with contextlib.suppress(DataError):
            decode(bytes(data))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(attempt, range(40)))
    with quiet_for(b"ID3"):
        os.write(2, b"ours")
    assert capfd.readouterr() == ("", "ours")
    reference(data)
    assert capfd.readouterr().err
