"""What PyAV decodes, in whichever version is installed."""

import io

import av
import numpy as np
import pytest

from tests.audio.clips import by_ffmpeg, encoded
from tests.helpers import members, rows, run, tar, write_files


@pytest.fixture
def without_metadata_errors(monkeypatch):
    """An older PyAV, with the signature that `open` has from version 19 on."""
    if int(av.__version__.partition(".")[0]) >= 19:
        return
    if not hasattr(av.Packet, "has_sidedata"):
        pytest.skip("this PyAV is too old to stand in for the newest")
    real = av.open

    def open(file, mode="r", *, format=None, container_options=None):
        return real(file, mode, format=format, container_options=container_options)

    monkeypatch.setattr(av, "open", open)
    monkeypatch.setattr(av, "__version__", "19.0.0")


def test_m4a_and_junk_under_the_newest_pyav(tmp_path, without_metadata_errors):
    m4a = by_ffmpeg("ipod", "alac", sample_format="s16p")
    write_files(tmp_path, {"a.m4a": m4a, "b.wav": b"junk" * 99, "c.wav": encoded()})
    found = rows(tmp_path, "--skip-bad", "-j1")
    assert [(row["key"], row["num_samples"]) for row in found] == [("a", 20_000), ("c", 20_000)]


@pytest.mark.parametrize(("codec", "frame"), [("aac", 1024), ("ac3", 1536)])
def test_an_mp4_has_one_length_under_every_version(tmp_path, codec, frame):
    mp4 = by_ffmpeg("mp4", codec, 48000, "fltp")
    delay = 256 if codec == "ac3" else 0
    length = rows(write_files(tmp_path, {"a.m4a": mp4}))[0]["num_samples"]
    assert length == -(-(20_000 + delay) // frame) * frame - delay


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    m4a = by_ffmpeg("ipod", "alac", sample_format="s16p")
    assert b"Lavf" in m4a and b"SoundHandler" in m4a
    m4a = m4a.replace(b"Lavf", b"\xe9\xff\xe9\xff").replace(b"SoundH", b"Sou\xe9\xffH")
    assert rows(write_files(tmp_path, {"a.m4a": m4a}))[0]["num_samples"] == 20_000


@pytest.mark.parametrize(("ending", "format"), [("mp4", "mp4"), ("3gp", "3gp"), ("m4b", "ipod")])
def test_audio_saved_by_a_phone_is_a_sample(tmp_path, ending, format):
    files = {f"a.{ending}": by_ffmpeg(format, "aac", sample_format="fltp"), "a.txt": "hello"}
    found = rows(write_files(tmp_path, files | {"b.wav": encoded()}))
    assert [(row["key"], row.get("num_samples")) for row in found] == [("a", 20_480), ("b", 20_000)]


def silent_video():
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", rate=25, width=16, height=16)
        frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), format="rgb24")
        container.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


def test_a_video_beside_audio_is_not_audio():
    files = {"v.wav": encoded(), "v.txt": b"hello", "v.mp4": silent_video()}
    run("pack", write_files("in", files), "--gzip-fields", "audio")
    assert set(members("shards")) == {"v.wav.gz", "v.txt", "v.mp4"}
    run("verify", "shards")
    run("pack", "in", "--fields", "audio,txt", "-o", "sound")
    assert set(members("sound")) == {"v.wav", "v.txt"}
    assert "silent video" in run("pack", "in", "--fields", "mp4,txt", "-o", "lips", "-q").stderr


def test_a_set_of_silent_videos_opens_whole():
    files = {"v.mp4": silent_video(), "v.txt": b"hello"}
    write_files(".", {"old.tar": tar(files), "cut/v.mp4": files["v.mp4"][:-9]})
    run("pack", "old.tar")
    assert [(row["text"], row.get("duration")) for row in rows("shards")] == [("hello", None)]
    run("verify", "shards")
    run("pack", "shards", "-o", "again")
    assert members("again") == files
    assert "required" in run("pack", "shards", "-o", "no", "--require", "audio", status=1).stderr
    run("manifest", "cut", status=1)
