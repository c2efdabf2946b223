"""Many segments of a recording whose decoder cannot seek, or must warm up."""

import io
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shardtool
from shardtool.audio import opus, reader
from shardtool.audio.decode import decode
from shardtool.base.errors import DataError
from tests.audio.clips import by_ffmpeg, encoded, patched, reference, signal
from tests.helpers import members, run, write_files

LONG = {
    "aac": lambda: by_ffmpeg("ipod", "aac", 48000, "fltp", frames=50),
    "alac": lambda: by_ffmpeg("ipod", "alac", sample_format="s32p", frames=50),
    "gsm": lambda: encoded("WAV", "GSM610", signal(1_000_000)),
}


@pytest.mark.parametrize("name", LONG)
def test_the_recording_is_not_decoded_again_for_each(name, monkeypatch):
    data = LONG[name]()
    whole, decoded = decode(data).waveform, []
    for kind in ("ffmpeg.FfmpegReader", "sndfile.SndfileReader"):
        count_decoded(monkeypatch, kind, decoded)
    for start in random.Random(0).sample(range(300_000, 990_000), 30):
        piece = decode(data, (start, start + 999)).waveform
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


def test_an_edited_recording_is_decoded_anew():
    data, span = encoded("WAV", "GSM610", signal(1_000_000, seed=5)), (640_000, 641_000)
    edited = patched(data, 130_100, bytes(20))
    expected = {source: reference(source)[slice(*span)] for source in (data, edited)}
    assert (expected[data] != expected[edited]).any()
    for source in (data, data, edited):
        field = shardtool.Field(str(write_files("in", {"a.wav": source}) / "a.wav"), span=span)
        for given in (source, source, field.source(), field.source()):
            assert_array_equal(decode(given, span).waveform, expected[source])


@pytest.fixture
def short_stretches(monkeypatch):
    monkeypatch.setattr("shardtool.audio.reader._OPUS_STRETCH_SECONDS", 8)
    monkeypatch.setitem(reader._WARM_UP_SECONDS, "opus", 2)


def test_opus_is_decoded_about_once_for_all_of_its_segments(short_stretches, monkeypatch):
    data = encoded("OGG", "OPUS", signal(640_000))
    folder = write_files("in", {"r.opus": data}).resolve()
    segments = "".join(f"u{n:02d} r {n} {n + 1.25}\n" for n in range(38))
    write_files("in", {"wav.scp": f"r {folder}/r.opus\n", "segments": segments})
    counts, packets_from = [], opus.Opus.packets_from

    def counting(self, start):
        for page in packets_from(self, start):
            counts.append(page[1])
            yield page

    monkeypatch.setattr(opus.Opus, "packets_from", counting)
    run("pack", "in", "-j1")
    assert 620_000 < sum(counts) < 2 * 640_000
    whole = reference(data)
    for n in range(38):
        stored = reference(members("shards")[f"u{n:02d}.flac"])
        assert_allclose(stored, whole[16000 * n :][:20_000], atol=2e-3)


def test_a_segment_of_opus_does_not_depend_on_those_before_it(short_stretches):
    data = by_ffmpeg("ogg", "libopus", frames=30, bit_rate=16000)  # The speech mode.
    starts = random.Random(1).sample(range(0, 590_000, 7001), 25)
    alone = {at: decode(io.BytesIO(data), (at, at + 9000)).waveform for at in starts}
    with ThreadPoolExecutor(3) as pool:
        for order in (starts, sorted(starts)):
            pieces = pool.map(lambda at: decode(data, (at, at + 9000)).waveform, order)
            for at, piece in zip(order, pieces, strict=True):
                assert_array_equal(piece, alone[at])
