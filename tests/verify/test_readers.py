"""`verify --for READER`."""

import gzip
import json
import tarfile

import pytest

from tests.audio.clips import by_ffmpeg
from tests.helpers import audio, clips, run, tar, write_files

FILES = clips(7)


def shard(more=(), **options):
    return {"a-0.tar": tar(sorted((FILES | dict(more)).items()), **options)}


def with_meta(first, last):
    return shard({f"u00{n}.json": json.dumps(last if n == 6 else first).encode() for n in range(7)})


def with_entry(kind):
    info = tarfile.TarInfo("v.wav" if kind == tarfile.LNKTYPE else "folder")
    info.type, info.linkname = kind, "u000.wav"
    sound = tar(FILES).rstrip(b"\0")
    return {"a-0.tar": sound + bytes(-len(sound) % 512) + info.tobuf() + bytes(1024)}


@pytest.mark.parametrize(
    ("reader", "files", "cause"),
    [
        ("webdataset", with_entry(tarfile.LNKTYPE), "hard links"),
        ("webdataset", shard({"z/._a.wav": b"x"}), "hidden file"),
        (
            "webdataset",
            {"a.tgz": gzip.compress(tar(FILES)[:3072]) + gzip.compress(tar(FILES)[3072:])},
            "streams",
        ),
        ("wids", shard(mode="w:gz"), "compressed"),
        ("wids", shard({f"{'v' * 60}/{'v' * 60}.wav": audio()}), "100 bytes"),
        ("wids", shard({"中文.wav": audio()}, format=tarfile.PAX_FORMAT), "not ASCII"),
        ("wenet", with_entry(tarfile.DIRTYPE), "directory"),
        ("wenet", shard({"README": b"x"}), "dotless"),
        ("wenet", shard({"u001.meta.json": b"{}"}), "last dot"),
        ("wenet", shard({"v.WAV": audio(), "v.txt": b"x"}), "lower case"),
        ("wenet", shard({"u001.flac": audio(format="FLAC")}), "only the last"),
        ("paddle", shard({"v.wav": audio()}), "needs a txt"),
        ("paddle", shard({"v.aiff": audio(format="AIFF"), "v.txt": b"x"}), "needs audio"),
        ("hf", shard({"u006.cls": b"1"}), "first sample's fields"),
        ("hf", with_meta({"a": 1}, {"a": 1.5}), "float here, int at first"),
        ("hf", with_meta({"a": None}, {"a": "x"}), "null at first"),
        ("hf", with_meta({"a": 1}, {"a": 1, "b": 1}), "drops json.b"),
        ("hf", shard() | {"manifest.jsonl": "{}"}, "side file"),
        ("hf", shard() | {"train-0.tar": tar(clips(1, prefix="v"))}, "leaves out a-0.tar"),
        ("nemo", shard(), "not listed audio"),
        ("nemo", {"audio_0.tar": tar({"a.wav": audio()})}, "manifest"),
    ],
)
def test_what_only_one_reader_chokes_on(reader, files, cause):
    folder = write_files("set", files)
    run("verify", folder, "--from", "shards")
    assert cause in run("verify", folder, "--from", "shards", "--for", reader, status=1).stderr


@pytest.mark.parametrize("reader", ["webdataset", "wids", "hf", "wenet", "paddle"])
def test_our_default_suits_the_common_readers(packed, reader):
    assert "0 errors" in run("verify", packed, "--for", reader, "--strict").stderr


def nemo_set(members, **more):
    """A shard for each member."""
    files = {f"audio_{n}.tar": tar([member]) for n, member in enumerate(members.items())}
    lines = (
        json.dumps({"audio_filepath": name, "duration": 0.1, "text": "a", "shard_id": n, **more})
        for n, name in enumerate(members)
    )
    return write_files("set", files | {"tarred_audio_manifest.json": "\n".join(lines)})


def verified(*options, status=0):
    return run("verify", "set", "--from", "shards", *options, status=status).stderr


def test_audio_is_judged_by_its_content_and_the_readers_decoder():
    data = by_ffmpeg("ipod", "aac", sample_format="fltp")  # An m4a, which soundfile cannot read.
    write_files("set", {"a.tar": tar({"a.wav": data, "a.txt": b"a"})})
    assert "decodes with soundfile" in verified("--for", "paddle", status=1)
    assert "warning: " in (told := verified("--for", "wenet")) and "finds FFmpeg" in told


def test_nemo_needs_audio_that_soundfile_reads_under_a_name_that_it_knows():
    nemo_set({"a.ogg": by_ffmpeg("ogg", "flac"), "b.sph": audio(format="NIST")})
    told = verified("--for", "nemo", status=1)
    assert "key a, field ogg: NeMo's Lhotse loader skips" in told and "not take sph" in told


def test_a_mark_that_nemo_misreads_is_found():
    nemo_set({"a.wav": audio()}, _skipme="0")
    assert "NeMo skips a.wav" in verified("--for", "nemo", status=1)


@pytest.mark.parametrize(("shards", "ranks"), [(14, "1, 2, 7 or 14 ranks;"), (1, "1 rank;")])
def test_the_numbers_of_ranks_that_nemo_can_use_are_told(shards, ranks):
    nemo_set({f"u{number}.wav": audio() for number in range(shards)})
    assert f"serves {ranks}" in verified("--for", "nemo", "-q")


def test_a_reader_that_drops_channels_is_a_warning():
    write_files("set", {"a.tar": tar({"a.txt": b"a", "a.wav": audio(channels=2)})})
    assert "first channel alone" in verified("--for", "wenet", "--strict", status=1)
    verified("--for", "paddle", "--strict")


def test_what_could_not_be_checked_is_told_even_quietly(packed):
    write_files("set", shard())
    assert "without an index" in verified("-q")
    assert run("verify", packed, "-q", "--quick").stderr == ""


@pytest.mark.parametrize("options", [["--skip-bad"], ["--trust-pickles", "--quick"]])
def test_options_without_effect_are_refused(packed, options):
    assert f"{options[0]} has no effect" in run("verify", packed, *options, status=2).stderr
