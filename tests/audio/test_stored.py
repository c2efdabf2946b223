"""What `pack` stores of audio, as soundfile reads it from the shard."""

import io
import json
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

import shardtool
from shardtool.audio.decode import decode
from shardtool.storage import Scratch
from tests.audio.clips import (
    ID3V1,
    ID3V2,
    by_ffmpeg,
    encoded,
    flagged_last,
    ogg_pages,
    patched,
    reference,
    signal,
    with_total,
    without_xing,
)
from tests.helpers import members, npy, rows, run, tar, write_files

WAV, FLAC, MP3 = encoded(), encoded("FLAC"), encoded("MP3")
ULAW, OPUS = encoded("WAV", "ULAW"), encoded("OGG", "OPUS", signal(40_000))
CBR = without_xing(encoded("MP3", bitrate_mode="CONSTANT", compression_level=0.5))
*PAGES, EARLY, LAST = ogg_pages(OPUS)

MISREAD = {
    "size_0.wav": lambda: patched(WAV, 40, 0),
    "ulaw_size_0.wav": lambda: patched(ULAW, ULAW.index(b"data") + 4, 0),
    "rf64_size_0.wav": lambda: patched(encoded("RF64"), 28, bytes(8)),
    "bw64.wav": lambda: patched(encoded("RF64"), 0, b"BW64"),
    "tagged.wav": lambda: ID3V2 + WAV,
    "no_pad_byte.wav": lambda: WAV[:36] + b"odd \3\0\0\0abc" + WAV[36:],
    "two_formats.wav": lambda: WAV[:36] + WAV[12:],
    "64_bits.wav": lambda: patched(WAV, 32, b"\x08\0\x40\0"),
    "g722.wav": lambda: by_ffmpeg("wav", "g722"),
    "joined.mp3": lambda: MP3 + ID3V1 + ID3V2 + MP3,
    "padded.mp3": lambda: ID3V2 + bytes(100) + MP3,
    "footer.mp3": lambda: patched(ID3V2, 5, b"\x10") + b"3DI" + ID3V2[3:10] + MP3,
    "no_xing.mp3": lambda: without_xing(MP3),
    "no_xing_stereo.mp3": lambda: without_xing(encoded("MP3", None, signal(40_000, 2), 44100)),
    "from_mid_frame.mp3": lambda: CBR[50:],
    "no_length.flac": lambda: with_total(FLAC, 0),
    "short_length.flac": lambda: with_total(FLAC, 5000),
    "two_tags.flac": lambda: ID3V2 + ID3V2 + FLAC,
    "tagged.opus": lambda: ID3V2 + OPUS,
    "tagged.aiff": lambda: ID3V2 + encoded("AIFF"),
    "flac_inside.ogg": lambda: by_ffmpeg("ogg", "flac"),
}
DOUBTFUL = {
    "streamed.wav": lambda: patched(WAV, 40, 0xFFFFFFFF),
    "oversized.wav": lambda: patched(WAV, 40, 40_044),
    "zeros_behind.mp3": lambda: CBR + bytes(3000),
    "two_ends.opus": lambda: b"".join([*PAGES, flagged_last(EARLY), LAST]),
}


def pack(folder, files, *options, status=0):
    """The stored members, and what the command said."""
    write_files(folder / "in", files)
    said = run("pack", folder / "in", "-o", folder / "out", "-j1", *options, status=status).stderr
    return members(folder / "out") if status == 0 else None, said


def segment_row(folder, name, span):
    """The row of a folder's one sample, made into a segment."""
    [row] = rows(folder)
    row["fields"][name]["span"] = span
    return json.dumps({"key": row["key"], "fields": row["fields"]})


@pytest.mark.parametrize("name", MISREAD | DOUBTFUL)
def test_soundfile_reads_all_of_what_is_stored(tmp_path, name):
    data = (MISREAD | DOUBTFUL)[name]()
    stored, said = pack(tmp_path, {name: data})
    [(member, content)] = stored.items()
    ours = decode(data).waveform
    assert len(ours) == len(reference(content)) == rows(tmp_path / "out")[0]["num_samples"]
    assert_allclose(reference(content), ours, atol=1e-4, rtol=0)
    assert member == name.replace(".ogg", ".wav")
    assert "1 audio file mended" in said
    assert "mends" not in run("verify", tmp_path / "out").output


@pytest.mark.parametrize("name", MISREAD | DOUBTFUL)
def test_verify_reports_members_that_pack_would_mend(tmp_path, name):
    data = (MISREAD | DOUBTFUL)[name]()
    write_files(tmp_path, {"old/a.tar": tar({name: data}), f"loose/{name}": data})
    result = run("verify", tmp_path / "old", status=int(name in MISREAD))
    assert "`pack` mends it" in result.output
    assert "mends" not in run("verify", tmp_path / "loose").output
    run("index", tmp_path / "old")
    run("pack", tmp_path / "old", "-o", tmp_path / "new")
    assert "mends" not in run("verify", tmp_path / "new").output


@pytest.mark.parametrize("options", [[], ["--max-size", "1MB"]])
def test_sound_files_are_copied(tmp_path, options):
    files = {"a.wav": WAV, "b.flac": ID3V2 + FLAC, "c.mp3": ID3V2 + MP3 + ID3V1, "d.mp3": CBR}
    files |= {"e.opus": OPUS, "f.ogg": OPUS, "g.sph": encoded("NIST"), "h.wav": ULAW}
    files |= {"i.wav": WAV + b"LIST\4\0\0\0INFO", "j.aif": encoded("AIFF")}
    stored, said = pack(tmp_path, files, *options)
    assert stored == files
    assert "mended" not in said and "renamed" not in said


def test_real_files_are_read_whole_once_packed(tmp_path, public):
    run("pack", public / "audio", "-o", tmp_path, "--skip-bad", "--from", "pairs")
    stored = members(tmp_path)
    found = [row for row in rows(tmp_path) if "num_samples" in row and "m4a" not in row["fields"]]
    assert len(found) > 80
    for row in found:
        data = stored[shardtool.open(tmp_path).find(row["key"]).main_field.member]
        assert len(reference(data)) == row["num_samples"], row["key"]


@pytest.mark.parametrize(
    ("data", "given", "true"),
    [
        (FLAC, "wav", "flac"),
        (MP3, "wav", "mp3"),
        (WAV, "mp3", "wav"),
        (OPUS, "flac", "opus"),
        (encoded("OGG", "VORBIS"), "opus", "ogg"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_misnamed_audio_gets_its_true_extension(tmp_path, data, given, true):
    stored, said = pack(tmp_path, {f"a.{given}": data})
    assert stored == {f"a.{true}": data}
    assert f"a ({given} to {true})" in said
    write_files(tmp_path, {"old.tar": tar({f"a.{given}": data})})
    assert f"it is {true}" in run("verify", tmp_path / "old.tar").output


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24", "PCM_32"])
def test_sphere_named_wav_becomes_wav(tmp_path, subtype):
    sphere = encoded("NIST", subtype)
    stored, said = pack(tmp_path, {"a.wav": sphere})
    assert list(stored) == ["a.wav"] and stored["a.wav"][:4] == b"RIFF" and "SPHERE" in said
    new, old = (soundfile.read(io.BytesIO(data))[0] for data in (stored["a.wav"], sphere))
    assert new.tolist() == old.tolist()


def test_a_layout_goes_by_the_true_format(tmp_path):
    files = {"a.wav": encoded("NIST"), "b.wav": by_ffmpeg("ipod", "aac", sample_format="fltp")}
    stored, _ = pack(tmp_path, files, "--layout", "nemo")
    formats = {name: soundfile.info(io.BytesIO(data)).format for name, data in stored.items()}
    assert formats == {"a.wav": "WAV", "b.flac": "FLAC"}


def test_audio_that_fits_is_copied(tmp_path):
    files = {"a.wav": WAV, "b.flac": FLAC}
    assert pack(tmp_path / "1", files, "--rate", 16000, "--mono")[0] == files
    assert (
        pack(tmp_path / "2", {"a.mp3": MP3}, "--rate", 16000, "--audio", "mp3")[0]["a.mp3"] == MP3
    )


def test_lossy_audio_ends_as_flac_whether_or_not_its_rate_fits(tmp_path):
    files = {"a.mp3": MP3, "b.mp3": encoded("MP3", rate=32000), "c.opus": OPUS}
    stored, _ = pack(tmp_path, files, "--rate", 16000)
    assert list(stored) == ["a.flac", "b.flac", "c.flac"]
    assert {soundfile.info(io.BytesIO(data)).subtype for data in stored.values()} == {"PCM_16"}
    assert_allclose(reference(stored["a.flac"]), reference(MP3), atol=0.6 / 32768, rtol=0)


def test_a_segment_of_opus_is_stored_as_flac_and_loaded_exactly(tmp_path):
    files = {"r.opus": OPUS, "wav.scp": f"r {tmp_path}/in/r.opus\n", "segments": "u r 1 2\n"}
    stored, _ = pack(tmp_path, files | {"text": "u hello\n"})
    expected = reference(OPUS)[16000:32000]
    assert_allclose(reference(stored["u.flac"]), expected, atol=1e-4, rtol=0)  # Decoders differ.
    [sample] = shardtool.open(tmp_path / "in")
    assert sample.read("flac") == stored["u.flac"]
    [batch] = shardtool.Loader(tmp_path / "in", batch_size=1)
    assert_allclose(batch.inputs[0], expected, atol=1e-4, rtol=0)


def test_clipping_is_counted(tmp_path):
    soxr = pytest.importorskip("soxr")
    square = encoded(samples=np.tile(np.repeat([0.99, -0.99], 50), 20))
    clipped = np.count_nonzero(abs(soxr.resample(reference(square), 16000, 22050)) > 1)
    _, said = pack(tmp_path, {"loud.wav": square, "soft.wav": WAV}, "--rate", 22050)
    assert "1 sample clipped" in said and f"loud ({clipped:,} values)" in said


FEATURES = {"a.wav": encoded(samples=signal(16_000, 2)), "a.npy": npy(np.ones((98, 80), "f4"))}


@pytest.mark.parametrize("change", [["--rate", 8000], ["--mono"]])
def test_stored_features_are_not_left_stale(tmp_path, change):
    _, said = pack(tmp_path / "1", FEATURES, *change, "--skip-bad", status=1)
    assert "--fbank" in said and "--fields" in said
    assert list(pack(tmp_path / "2", FEATURES, *change, "--fields", "wav")[0]) == ["a.wav"]
    assert pack(tmp_path / "3", FEATURES, *change, "--fbank")[0]["a.npy"] != FEATURES["a.npy"]
    other = {"a.wav": FEATURES["a.wav"], "a.mel.npy": FEATURES["a.npy"]}
    assert "mel.npy" in pack(tmp_path / "4", other, *change, "--fbank", status=1)[1]


def test_features_that_still_fit_are_kept(tmp_path):
    stored, _ = pack(tmp_path / "1", FEATURES, "--rate", 16000, "--audio", "flac")
    assert stored["a.npy"] == FEATURES["a.npy"]
    speaker = FEATURES | {"a.npy": npy(np.ones(192, "f4"))}
    assert pack(tmp_path / "2", speaker, "--rate", 8000)[0]["a.npy"] == speaker["a.npy"]


def test_a_segment_is_not_stored_beside_all_of_the_features(tmp_path):
    row = segment_row(write_files(tmp_path / "in", FEATURES), "wav", [0, 8000])
    assert "features" in run("pack", "-", "-o", tmp_path / "out", stdin=row, status=1).stderr


@pytest.mark.parametrize(
    "options",
    [{"rate": 22050}, {"audio": "flac"}, {"fbank": True}, {"rate": 12000, "audio": "opus"}, {}],
    ids=str,
)
def test_a_long_recording_is_not_held_in_memory(tmp_path, monkeypatch, options):
    """With every size that decides it made small, so that five minutes are long."""

    def shrink(name, size):
        module, _, constant = f"shardtool.{name}".rpartition(".")
        if module in sys.modules:
            monkeypatch.setattr(sys.modules[module], constant, size)

    seconds = 30 if options.get("audio") == "opus" else 300
    noise = np.random.default_rng(0).integers(-9000, 9000, 16000 * seconds, dtype=np.int16)
    data = patched(encoded(samples=noise), 40, 0)
    source = write_files(tmp_path / "in", {"a.wav": data})
    shardtool.pack(source, tmp_path / "held", jobs=1, **options)
    for module in ("core.field", "core.locators", "stages.convert", "stages.features"):
        shrink(f"{module}.LARGE_BYTES", 1 << 16)
    for name in (
        "audio.reader.BLOCK_VALUES",
        "core.field._PIECE_BYTES",
        "stages.convert._COPY_BYTES",
    ):
        shrink(name, 1 << 15)
    monkeypatch.setattr(Scratch, "_path", str(tmp_path / "scratch"))
    tracemalloc.start()
    try:
        shardtool.pack(source, tmp_path / "spilled", jobs=1, **options)
        assert tracemalloc.get_traced_memory()[1] < 7 << 20
    finally:
        tracemalloc.stop()
    spilled, held = members(tmp_path / "spilled"), members(tmp_path / "held")
    if features := held.pop("a.npy", None):
        assert_allclose(*(np.load(io.BytesIO(a)) for a in (spilled.pop("a.npy"), features)), 1e-4)
    assert spilled == held
    assert not list(tmp_path.glob("scratch/*"))
