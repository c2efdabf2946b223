"""FLAC, Opus and MP3 by their fast decoders, with soundfile as the oracle."""

import io
import os
import random
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import shardtool
from shardtool.audio import flac, libopus, reader
from shardtool.audio.decode import decode, open_audio
from shardtool.audio.view import View
from shardtool.base.errors import DataError
from tests.audio.clips import (
    ID3V1,
    ID3V2,
    by_ffmpeg,
    encoded,
    ogg_pages,
    patched,
    probe_bytes,
    reference,
    signal,
    with_checksum,
)
from tests.helpers import members, run, tar, write_files

LOSSY_TOLERANCE = 1e-5
OPUS_TOLERANCE = 1e-4  # PyAV and soundfile may bring different releases of libopus.

FLAC = encoded("FLAC", None, signal(60_000))
OPUS = encoded("OGG", "OPUS", signal(60_000))


def decoder_of(data):
    with open_audio(data) as opened:
        return type(opened).__name__


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
@pytest.mark.parametrize("channels", [1, 2, 5])
def test_flac_is_exact_in_runs_of_any_size(subtype, channels, monkeypatch):
    data = encoded("FLAC", subtype, signal(50_000, channels) * 1.4)
    expected = reference(data)
    assert decoder_of(data) == "FlacReader"
    assert_array_equal(decode(data).waveform, expected, strict=True)
    monkeypatch.setattr(flac, "_RUN_BYTES", 5000)
    assert_array_equal(decode(io.BytesIO(ID3V2 + data + ID3V1)).waveform, expected)
    for start in random.Random(0).sample(range(49_000), 8):
        assert_array_equal(decode(data, (start, 49_999)).waveform, expected[start:49_999])


def test_what_looks_like_a_frame_inside_a_frame_is_passed_over(monkeypatch):
    """Noise at full scale is stored verbatim, so its samples can spell a frame's header."""
    values = np.random.default_rng(0).integers(-32768, 32768, 40_000).astype(">i2")
    plain = encoded("FLAC", None, values.astype(np.int16))
    header = np.frombuffer(plain, ">i2", 3, plain.index(b"\xff\xf8"))
    for at in range(500, 39_000, 1500):
        values[at : at + 3] = header
    data = encoded("FLAC", None, values.astype(np.int16))
    assert data.count(header.tobytes()) > 20
    monkeypatch.setattr(flac, "_RUN_BYTES", 3000)
    for start in range(0, 39_000, 3000):
        assert_array_equal(decode(data, (start, 40_000)).waveform, values[start:] / 32768)


@pytest.mark.parametrize("rate", [8000, 12000, 16000, 24000, 48000])
@pytest.mark.parametrize("bit_rate", [8000, 24000, 96000])
def test_opus_agrees_in_every_mode_and_at_every_rate(rate, bit_rate):
    data = by_ffmpeg("ogg", "libopus", rate, frames=3, bit_rate=bit_rate)
    assert decoder_of(data) == "OpusReader"
    waveform, own_rate = decode(data)
    assert (len(waveform), own_rate) == (probe_bytes(data).num_samples, rate)
    assert_allclose(waveform, reference(data), atol=OPUS_TOLERANCE, rtol=0)


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_opus_of_any_channels_with_a_gain(channels):
    head, *pages = ogg_pages(encoded("OGG", "OPUS", signal(30_000, channels), 48000))
    data = b"".join(
        [with_checksum(patched(head, 44, (-700).to_bytes(2, "little", signed=True))), *pages]
    )
    assert_allclose(decode(data).waveform, reference(data), atol=1e-4, rtol=0)


def moved(page, shift):
    position = int.from_bytes(page[6:14], "little") + shift
    return with_checksum(patched(page, 6, position.to_bytes(8, "little")))


@pytest.mark.parametrize("has_libopus", [True, False])
def test_opus_that_does_not_begin_at_position_0_loses_its_delay_too(has_libopus, monkeypatch):
    if not has_libopus:
        monkeypatch.setattr(libopus, "library", lambda: None)
    head, tags, *pages = ogg_pages(OPUS)
    data = b"".join([head, tags, *(moved(page, 100_000) for page in pages)])
    assert decoder_of(data) == ("OpusReader" if has_libopus else "SndfileReader")
    waveform = decode(data).waveform
    assert np.corrcoef(waveform[:20_000], signal())[0, 1] > 0.9
    assert_array_equal(decode(data, (40_000, 41_000)).waveform, waveform[40_000:41_000])


def test_opus_whose_positions_are_rounded_decodes_as_if_they_were_not(monkeypatch):
    monkeypatch.setattr("shardtool.audio.reader._OPUS_STRETCH_SECONDS", 1)
    monkeypatch.setitem(reader._WARM_UP_SECONDS, "opus", 1)
    monkeypatch.setattr("shardtool.audio.ogg._SEARCH_BYTES", 500)
    head, tags, first, second, third, last = ogg_pages(OPUS)
    data = b"".join([head, tags, first, *(moved(page, 2) for page in (second, third, last))])
    for span in (None, (50_000, 60_000)):
        assert_array_equal(decode(data, span).waveform, decode(OPUS, span).waveform)


def test_opus_whose_positions_contradict_its_packets_is_refused():
    pages = ogg_pages(OPUS)
    for shift in (-960, -1, 24, 960):
        with pytest.raises(DataError, match="wrong position"):
            decode(b"".join([*pages[:3], moved(pages[3], shift), *pages[4:]]))


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000])
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("mode", ["CONSTANT", "VARIABLE"])
def test_mp3_agrees(rate, channels, mode):
    samples = signal(100_000, channels)
    data = encoded("MP3", None, samples, rate, bitrate_mode=mode, compression_level=0.5)
    waveform = decode(data).waveform
    assert waveform.flags.writeable and waveform.flags.c_contiguous
    assert_allclose(waveform, reference(data), atol=LOSSY_TOLERANCE, rtol=0)


def damaged(data, count):
    """Seeded bit flips, holes and cuts."""
    draw = random.Random(0)
    for _ in range(count):
        at = draw.randrange(150 if draw.random() < 0.2 else len(data))
        yield patched(data, at, bytes([data[at] ^ 1 << draw.randrange(8)]))
        yield data[:at] + data[at + draw.randrange(1, 999) :]
        yield data[:at]


@pytest.mark.parametrize("data", [FLAC, OPUS], ids=["flac", "opus"])
def test_damage_is_refused_or_changes_no_sample(data):
    sound = decode(data).waveform
    for harmed in damaged(data, 150):
        with suppress(DataError):
            waveform = decode(harmed).waveform
            assert_array_equal(waveform, sound)
            soundfile.read(io.BytesIO(harmed))  # Nor may a trainer's reader fail on it.


def test_a_missing_or_repeated_flac_frame_is_refused():
    stream = flac.parse(View.of(FLAC))
    first, second = (stream._frame_from(at)[0] for at in (20_000, 30_000))
    for harmed in (FLAC[:first] + FLAC[second:], FLAC[:second] + FLAC[first:]):
        for span in (None, (stream._frame_from(20_000).first_sample - 50, 40_000)):
            with pytest.raises(DataError, match="damaged"):
                decode(harmed, span)


def test_flac_whose_metadata_does_not_fit_its_frames_is_refused():
    start = flac.parse(View.of(FLAC)).start
    depths = [patched(FLAC, 21, bytes([FLAC[21] ^ 1 << bit])) for bit in (4, 5, 6)]
    for number, harmed in enumerate([FLAC[:start] + bytes(9) + FLAC[start:], *depths]):
        for command in ("verify", "pack"):
            assert (
                "damaged"
                in run(command, write_files(f"{number}", {"a.flac": harmed}), status=1).output
            )


def test_an_mp3_frame_that_cannot_be_decoded_is_refused():
    data = encoded("MP3", None, bitrate_mode="CONSTANT", compression_level=0.5)
    header = 5 * data.index(data[:3], 1)
    with pytest.raises(DataError, match="cannot be decoded"):
        decode(patched(data, header + 5, b"\xff" * 8))


HARMED = patched(FLAC, len(FLAC) // 2, bytes([FLAC[len(FLAC) // 2] ^ 4]))


@pytest.mark.parametrize(
    "files",
    [
        {"a.flac": HARMED},
        {"a.wav": HARMED},
        {"a.flac": ID3V2 + HARMED + ID3V1},
        {"old-000000.tar": tar({"a.flac": HARMED})},
    ],
    ids=["plain", "misnamed", "tagged", "member"],
)
@pytest.mark.parametrize("is_large", [False, True])
def test_pack_refuses_a_flac_that_is_damaged_in_the_middle(files, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr("shardtool.core.field.LARGE_BYTES", 1000)
    said = run("pack", write_files("in", files), status=1).stderr
    assert "key a" in said and "fails its checksum" in said


def test_pack_copies_a_sound_flac_with_a_tag_at_its_end():
    run("pack", write_files("in", {"a.flac": FLAC + ID3V1, "b.flac": HARMED}), "--skip-bad")
    assert members("shards") == {"a.flac": FLAC + ID3V1}


def process_id(sample):
    return os.getpid()


@pytest.mark.parametrize("is_indexed", [True, False])
def test_a_few_small_shards_of_opus_are_shared_among_the_cores(is_indexed):
    files = {f"u{n:03d}.opus": OPUS for n in range(200)}
    run("pack", write_files("in", files), "--shards", 2)
    source = "shards" if is_indexed else write_files("bare", {"a-0.tar": tar(files)})
    assert len(set(shardtool.open(source, jobs=2).map(process_id)) - {os.getpid()}) == 2


def test_the_libopus_of_pyav_is_found():
    """Without it Opus still decodes, at a third of the speed, so no other test would tell."""
    import av

    from shardtool.audio import libopus

    assert (libopus.library() is not None) == ("libopus" in av.codecs_available)
