"""Many segments of a recording whose decoder cannot seek."""

import io
import random

import pytest
from numpy.testing import assert_array_equal

from shardtool.audio.decode import decode
from shardtool.base.errors import DataError
from tests.audio.clips import by_ffmpeg, encoded, patched, reference, signal

LONG = {
    "aac": lambda: by_ffmpeg("ipod", "aac", 48000, "fltp", frames=50),
    "alac": lambda: by_ffmpeg("ipod", "alac", sample_format="s32p", frames=50),
    "gsm": lambda: encoded("WAV", "GSM610", signal(1_000_000)),
}


@pytest.mark.parametrize("name", LONG)
def test_the_recording_is_not_decoded_again_for_each(name, monkeypatch):
    data = LONG[name]()
    whole, decoded = decode(data).waveform, []
    for reader in ("ffmpeg.FfmpegReader", "sndfile.SndfileReader"):
        count_decoded(monkeypatch, reader, decoded)
    for start in random.Random(0).sample(range(300_000, 990_000), 30):
        piece = decode(io.BytesIO(data), (start, start + 999)).waveform
        assert_array_equal(piece, whole[start:][:999], strict=True)
    assert sum(decoded) <= 2 * len(whole)
    with pytest.raises(DataError, match=f"past the audio's {len(whole):,}"):
        decode(data, (990_000, len(whole) + 1))


def count_decoded(monkeypatch, reader, decoded):
    """These readers decode from the start, so the end of a span is what it costs."""
    module, name = reader.split(".")
    kind = getattr(pytest.importorskip(f"shardtool.audio.{module}"), name)
    pieces = kind._pieces

    def counting(self, start, *rest):
        decoded.append(start)
        for piece in pieces(self, start, *rest):
            decoded.append(len(piece))
            yield piece

    monkeypatch.setattr(kind, "_pieces", counting)


def test_an_edited_copy_is_not_taken_for_the_recording(monkeypatch):
    monkeypatch.setattr("shardtool.audio.view._SAMPLE_BYTES", 1)
    data, span = encoded("WAV", "GSM610", signal(1_000_000, seed=5)), (640_000, 641_000)
    edited = patched(data, 130_100, bytes(20))
    expected = {source: reference(source)[slice(*span)] for source in (data, edited)}
    assert (expected[data] != expected[edited]).any()
    for source in (data, data, edited):
        assert_array_equal(decode(source, span).waveform, expected[source])
