"""What PyAV decodes, in whichever version is installed."""

import pytest

from tests.audio.clips import by_ffmpeg, encoded
from tests.helpers import rows, write_files

av = pytest.importorskip("av")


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
