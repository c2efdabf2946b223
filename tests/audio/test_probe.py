import csv
import random
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile

from shardtool.audio import wav
from shardtool.audio.decode import decode, measure
from shardtool.audio.info import AudioInfo
from shardtool.audio.probe import probe
from shardtool.audio.view import View, ViewFile
from shardtool.base.errors import DataError
from tests.audio.clips import (
    ID3V1,
    ID3V2,
    by_ffmpeg,
    encoded,
    flagged_last,
    ogg_pages,
    patched,
    probe_bytes,
    reference,
    signal,
    with_total,
    without_xing,
)


def length(data):
    """The length, on which every way of reading must agree."""
    info = probe(data[:512], len(data), lambda offset, count: data[offset : offset + count])
    assert info == probe_bytes(data) == measure(data).info
    assert info.num_samples == len(decode(data).waveform)
    return info.num_samples


def assert_refused(data, cause):
    for read in (probe_bytes, decode, measure):
        with pytest.raises(DataError, match=cause):
            read(data)


@pytest.mark.parametrize("folder", ["audio", "corpora"])
def test_real_files_have_their_known_lengths(public, folder):
    with open(public / folder / "expected.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert len(rows) > 50
    for row in rows:
        data = (public / folder / row["path"]).read_bytes()
        if row["frames"] == "0":
            assert_refused(data, "no samples")
        elif "cut off" in row["notes"].replace("-", " "):
            assert_refused(data, "is cut off:")
        else:
            info = probe_bytes(data)
            found = (length(data), info.sample_rate, info.channels)
            assert found == tuple(int(row[n]) for n in ("frames", "sample_rate", "channels")), row


@pytest.mark.parametrize(
    ("format", "subtype", "codec"),
    [
        ("WAV", "PCM_16", "wav/pcm_16"),
        ("WAVEX", "PCM_24", "wav/pcm_24"),
        ("RF64", "FLOAT", "wav/float"),
        ("WAV", "ULAW", "wav/ulaw"),
        ("FLAC", "PCM_24", "flac/pcm_24"),
        ("AIFF", "PCM_16", "aiff/pcm_16"),
        ("NIST", "PCM_16", "sphere/pcm_16"),
        ("CAF", "PCM_16", "caf/pcm_16"),
        ("AU", "PCM_16", "au/pcm_16"),
        ("W64", "PCM_16", "w64/pcm_16"),
        ("MP3", None, "mp3"),
        ("OGG", "OPUS", "opus"),
        ("OGG", "VORBIS", "vorbis"),
    ],
)
def test_whole_files_are_described_and_cut_ones_refused(format, subtype, codec):
    data = encoded(format, subtype, signal(9000, 2))
    assert probe_bytes(data) == AudioInfo(9000, 16000, 2, codec)
    for size in (len(data) - 1, len(data) - 2, *random.Random(0).sample(range(200, len(data)), 20)):
        assert_refused(data[:size], "cut off")
    for size in range(0, 60, 3):
        with pytest.raises(DataError):
            probe_bytes(data[:size])


@pytest.mark.parametrize(
    ("format", "codec", "sample_format"),
    [("ipod", "alac", "s16p"), ("asf", "wmav2", "fltp"), ("matroska", "flac", "s16")],
)
def test_ffmpeg_formats(format, codec, sample_format):
    data = by_ffmpeg(format, codec, sample_format=sample_format)
    assert length(data) == pytest.approx(20_000, abs=1024 if codec == "wmav2" else 0)
    assert_refused(data[: len(data) * 2 // 3], "is cut off:")


def test_what_is_not_audio():
    assert_refused(b"", "empty")
    assert_refused(ID3V2, "empty")
    assert_refused(encoded(samples=np.zeros(0)), "no samples")
    assert_refused(b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull")
    raw = (signal() * 50).astype("<i2").tobytes()
    for data in (b"<html>404</html>", bytes(5000), random.Random(0).randbytes(50_000), raw):
        assert_refused(data, "not audio")


def test_playlists_open_nothing(tmp_path, monkeypatch):
    (tmp_path / "other.wav").write_bytes(encoded())
    monkeypatch.chdir(tmp_path)
    assert_refused(b"ffconcat version 1.0\nfile other.wav\n", "not audio")
    hls = b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1,\nother.wav\n#EXT-X-ENDLIST\n"
    assert_refused(hls, "not audio")


def test_common_formats_load_no_decoder(tmp_path):
    kinds = [("WAV", "PCM_16"), ("WAVEX", "FLOAT"), ("FLAC", "PCM_16"), ("MP3", None)]
    for format, subtype in kinds:
        (tmp_path / format).write_bytes(encoded(format, subtype))
    script = """
import pathlib, sys
import shardtool.audio.convert
from shardtool.audio.probe import probe
files = [path.read_bytes() for path in pathlib.Path().iterdir()]
print([probe(data, len(data), None).num_samples for data in files])
print({"numpy", "soundfile", "av"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.splitlines() == [str([20_000] * 4), "set()"]


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x7FFFEFFC, 0x80000000])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "ULAW", "IMA_ADPCM"])
def test_wav_from_a_pipe(size, subtype):
    whole = encoded("WAV", subtype, signal(1001, 2))
    piped = patched(patched(whole, 4, min(size + 36, 0xFFFFFFFF)), whole.index(b"data") + 4, size)
    assert length(piped) == len(reference(whole))
    np.testing.assert_array_equal(decode(piped).waveform, reference(whole))
    if subtype.startswith("PCM"):
        assert_refused(piped[:-1], "inside a sample")


@pytest.mark.parametrize("size", [40_044, 40_036, 2**32 - 101])
@pytest.mark.parametrize("riff_follows", [True, False])
def test_wav_whose_writer_miscounted(size, riff_follows):
    data = patched(encoded(), 40, size)
    data = patched(data, 4, size + 36) if riff_follows else data
    assert length(data) == 20_000
    np.testing.assert_array_equal(decode(data).waveform, reference(encoded()))


@pytest.mark.parametrize("missing", [1, 2, 42, 46, 9001])
def test_a_cut_wav_names_the_option_that_accepts_it(missing):
    whole = encoded(samples=signal(5000, 2))
    assert_refused(whole[:-missing], "--allow-cut-wav")
    kept = wav.with_true_size(whole[:-missing])
    np.testing.assert_array_equal(reference(kept), reference(whole)[: (20_000 - missing) // 4])
    assert length(kept) == len(reference(kept))
    for other in (whole, kept, whole[:30], whole[:45], encoded("FLAC")[:-9], b"", ID3V2[:20]):
        assert wav.with_true_size(other) is None


def test_wav_of_64_bit_integers():
    values = (signal() * 32768).astype("<i8")
    header = patched(encoded(samples=np.zeros(80_000))[:44], 32, b"\x08\0\x40\0")
    data = header + (values << 48).tobytes()
    assert length(data) == 20_000
    np.testing.assert_array_equal(decode(data).waveform, values / 32768)
    assert_refused(by_ffmpeg("w64", "pcm_s64le", sample_format="s64"), "only from WAV")


def test_wav_chunks():
    data = encoded()
    assert length(data[:36] + b"odd \3\0\0\0abc\0" + data[36:]) == 20_000
    assert length(data[:36] + b"odd \3\0\0\0abc" + data[36:]) == 20_000
    assert length(data + b"LIST\4\0\0\0INFO") == 20_000
    assert length(ID3V2 + data + ID3V1) == 20_000
    assert_refused(patched(data[:44], 40, 0) + b"LIST\4\0\0\0INFO", "no samples")
    assert_refused(patched(data, 40, 0x70000000), "cut off")
    assert_refused(patched(data, 24, 0), "0 Hz")
    assert_refused(patched(data, 22, bytes(2)), "0 channels")


def test_wav_whose_size_wrapped_at_4_gib():
    head = encoded()[:512]
    info = probe(head, 44 + 40_000 + (1 << 32), lambda offset, count: bytes(count))
    assert info.num_samples == 20_000 + (1 << 31)
    view = View(head, 44 + 40_000 + (1 << 32), lambda offset, count: bytes(count))
    assert soundfile.info(ViewFile(wav.parse(view).tidied(view))).frames == info.num_samples


def test_flac_length_comes_from_its_frames():
    data = encoded("FLAC")
    assert length(ID3V2 + data + ID3V1) == 20_000
    assert length(with_total(data, 0)) == 20_000
    assert length(with_total(data, 5000)) == 20_000
    assert_refused(with_total(data, 0)[:-9], "cut off")
    assert_refused(with_total(data, 20_001), "cut off")
    first_frames = encoded("FLAC", samples=signal()[:8192])
    assert_refused(with_total(first_frames, 20_000), "20,000 samples but 8,192")


def test_a_claimed_length_allocates_nothing():
    data = with_total(encoded("FLAC"), (1 << 36) - 1) + b"junk hides the last frame"
    tracemalloc.start()
    try:
        assert_refused(data, "cut off")
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_mp3_without_a_xing_frame_is_read_to_its_end():
    loud_then_silent = np.concatenate([signal(3000), np.zeros(60_000)])
    tagged = encoded("MP3", samples=loud_then_silent, bitrate_mode="VARIABLE", compression_level=0)
    frames = int.from_bytes(tagged[tagged.index(b"Xing") + 8 :][:4])
    bare = without_xing(tagged)
    assert len(reference(bare)) < 63_000  # libsndfile alone stops at its guess.
    assert length(bare) == frames * 576
    np.testing.assert_array_equal(decode(bare).waveform[1105:][:63_000], decode(tagged).waveform)


def test_mp3_among_tags_and_damage():
    data = encoded("MP3")
    bare = without_xing(data)
    assert length(ID3V2 + bytes(5000) + data + ID3V1) == 20_000
    assert length(bare + ID3V1 + ID3V2 + bare) == 2 * length(bare)
    assert length(data + data) > 40_000
    assert_refused(bare[:-5], "cut off")
    assert_refused(patched(data, 2000, bytes(800)), "damaged")
    assert_refused(data[:3000].ljust(len(data), b"\0"), "cut off")


def test_ogg_pages_must_all_be_there():
    data = encoded("OGG", "OPUS", signal(80_000))
    pages = ogg_pages(data)
    assert length(data + ID3V1) == 80_000
    assert_refused(b"".join(pages[:-1]), "cut off")
    assert_refused(b"".join(pages[:3] + pages[4:]), "page is missing")
    assert_refused(data + data, "chains")


def test_ogg_with_the_end_flag_on_its_last_two_pages():
    data = encoded("OGG", "OPUS", signal(80_000))
    *pages, early, last = ogg_pages(data)
    flagged = b"".join([*pages, flagged_last(early), last])
    assert length(flagged) == 80_000
    np.testing.assert_allclose(decode(flagged).waveform, reference(data), atol=1e-4)
    end = decode(flagged, (79_000, 80_000)).waveform
    np.testing.assert_allclose(end, reference(data)[79_000:], atol=1e-4)
    assert_refused(b"".join([*pages[:-1], flagged_last(pages[-1]), early, last]), "after its end")


def test_mp3_damage_close_to_either_end():
    bare = without_xing(encoded("MP3", bitrate_mode="CONSTANT", compression_level=0.5))
    frame = bare.index(bare[:3], 1)
    assert_refused(bare[:frame], "single frame")
    assert_refused(patched(bare, frame, b"\0"), "damaged")
    assert_refused(patched(bare, len(bare) - 2 * frame, b"\0"), "damaged")
    assert_refused(patched(bare, len(bare) - frame + 3, b"\0"), "change format")


def test_au_whose_samples_overlap_its_header():
    assert_refused(patched(encoded("AU"), 4, (14).to_bytes(4)), "inside its header")


@pytest.mark.parametrize("format", ["WAV", "RF64", "FLAC", "MP3"])
def test_changed_headers_give_a_true_length_or_a_message(format):
    original = encoded(format, samples=signal(5000))
    generator = random.Random(0)
    outcomes = set()
    for _ in range(150):
        data = patched(original, generator.randrange(4, 110), generator.randbytes(1))
        try:
            outcomes.add(probe_bytes(data).num_samples == len(decode(data).waveform))
        except DataError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_voc_of_several_blocks():
    assert length(by_ffmpeg("voc", "pcm_s16le", frames=5)) == 5 * 20_000
