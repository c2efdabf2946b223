import io
import stat
import tarfile
import zipfile
from functools import partial
from pathlib import Path

import pytest

from shardtool.core import field
from shardtool.storage import zips as unzip
from shardtool.storage.tar import access
from tests.helpers import audio, clips, members, run, snapshot, spawn, tar, write_files
from tests.sources.corpora import WAV, pcm, read, refusal, texts, told, zipped

CORPUS = {
    "LJ/wavs/é.wav": WAV,
    "LJ/wavs/b.wav": audio(seed=2),
    "LJ/metadata.csv": "b|2|two\né|1|one\n".encode(),
}
KALDI = {"d/r.wav": WAV, "d/wav.scp": b"r r.wav", "d/segments": b"b r .5 1\na r 0 .5"}
ARCHIVES = {
    "c.zip": zipped,
    "stored.zip": partial(zipped, compression=zipfile.ZIP_STORED),
    "c.tar": tar,
    "c-1.1.tar.bz2": partial(tar, mode="w:bz2"),
    "c2.tgz": lambda files: tar({f"./{name}": data for name, data in files.items()}, "w:gz"),
}


@pytest.mark.parametrize("name", ARCHIVES)
@pytest.mark.parametrize("files", [CORPUS, KALDI])
def test_an_archive_packs_as_its_folder_does(name, files):
    run("pack", write_files("c", files), "-o", "expected")
    Path(name).write_bytes(ARCHIVES[name](files))
    run("pack", name, "-o", "direct")
    spawn("pack", "-", "-o", "piped", stdin=run("manifest", name).stdout_bytes)
    assert members("direct") == members("piped") == members("expected")
    assert len(read("direct")) == 2


def test_archives_in_a_folder():
    write_files("c", {"train.zip": zipped(clips(1)), "test/LJ.tar": tar(CORPUS)})
    assert {k: s.split for k, s in read().items()} == {"b": "test", "é": "test", "u000": "train"}


def test_a_tar_of_loose_files_is_read_as_one_on_request():
    Path("c.tar").write_bytes(tar(dict(sorted(clips(2).items(), key=lambda item: item[0][-3:]))))
    assert "--from archive" in refusal("c.tar")
    assert texts("c.tar", kind="archive") == {"u000": "clip number 0", "u001": "clip number 1"}


@pytest.mark.parametrize("name", ["c.zip", "c2.tgz"])
def test_segments_do_not_inflate_their_recording_again(name, monkeypatch):
    segments = "".join(f"u{n} r {n / 20} {(n + 1) / 20}\n" for n in reversed(range(20)))
    Path(name).write_bytes(ARCHIVES[name](KALDI | {"d/segments": segments.encode()}))
    inflated = []
    inflate, stream = unzip._unzip, access.Stream
    monkeypatch.setattr(unzip, "_unzip", lambda *a: inflated.append(a[1]) or inflate(*a))
    monkeypatch.setattr(access, "Stream", lambda *a: inflated.append("d/r.wav") or stream(*a))
    assert [pcm(s.read()) for s in read(name).values()][::-1] == [
        pcm(WAV)[start : start + 800] for start in range(0, 16000, 800)
    ]
    assert inflated.count("d/r.wav") == 1


def test_a_large_member_is_streamed(monkeypatch):
    monkeypatch.setattr(field, "LARGE_BYTES", 1000)
    monkeypatch.setattr(field, "_PIECE_BYTES", 5000)
    Path("c.zip").write_bytes(zipped({"a.wav": WAV}))
    run("unpack", "c.zip", "-o", "out")
    assert snapshot("out") == {"a.wav": WAV}


def test_damage_and_change_are_never_the_wrong_bytes():
    data = zipped({"a.wav": WAV}, zipfile.ZIP_STORED)
    Path("c.zip").write_bytes(data)
    manifest = run("manifest", "c.zip").stdout
    for changed, message in [
        (data[:9000] + b"flip" + data[9004:], "CRC"),
        (data[:9000], "cannot read the zip"),
        (zipped({"a.wav": audio()}), "the zip changed"),
    ]:
        Path("c.zip").write_bytes(changed)
        assert message in run("pack", "-", "-o", "-", stdin=manifest, status=1).stderr


def test_nothing_outside_an_archive_is_read(tmp_path):
    listing = f"path,text\na.wav,in\n{tmp_path}/out.wav,out\n"
    write_files(
        ".", {"out.wav": WAV, "c.zip": zipped({"t.csv": listing, "a.wav": WAV, "../b.wav": WAV})}
    )
    keys, problems, _ = told("c.zip")
    assert (keys, len(problems)) == (["a"], 2)


def gbk_zip(files):
    """`zipfile` marks other names than ASCII as UTF-8, so the bytes are put in afterwards."""
    names = {name: name.encode("gbk") for name in files}
    stand_ins = {name: bytes([65 + n]) * len(raw) for n, (name, raw) in enumerate(names.items())}
    data = zipped({stand_ins[name].decode(): content for name, content in files.items()})
    for name, raw in names.items():
        data = data.replace(stand_ins[name], raw)
    return data


def gbk_tar(files):
    buffer = io.BytesIO()
    with tarfile.open(None, "w", buffer, format=tarfile.GNU_FORMAT, encoding="gbk") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.parametrize(("name", "make"), [("c.zip", gbk_zip), ("c.tar", gbk_tar)])
def test_names_are_in_the_encoding_that_is_given(name, make):
    key = "语料/誠实"  # The second byte of 誠 is a backslash.
    Path(name).write_bytes(make({f"{key}.txt": "你好".encode("gbk"), f"{key}.wav": WAV}))
    assert "--encoding" in refusal(name, kind="archive")
    listed = run("manifest", name, "--from", "archive", "--encoding", "gbk").stdout
    run("pack", "-", "-o", "s", stdin=listed)
    assert members("s") == {f"{key}.txt": "你好".encode(), f"{key}.wav": WAV}
    Path(name).write_bytes(make({f"{key}.txt": b"else", f"{key}.wav": audio(16000, seed=1)}))
    if name == "c.tar":
        run("pack", "-", "-o", "stale", stdin=listed, status=1)


def test_utf8_names_stay_so_whatever_the_encoding_of_the_text():
    Path("c.tar").write_bytes(tar({"你好.txt": "你好".encode("gbk"), "你好.wav": WAV}))
    assert texts("c.tar", kind="archive", encoding="gbk") == {"你好": "你好"}


def test_the_target_of_a_link_in_a_zip_is_no_transcript():
    with zipfile.ZipFile("c.zip", "w") as archive:
        archive.writestr("a.wav", WAV)
        link = zipfile.ZipInfo("a.txt")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, "../texts/a.txt")
    assert texts("c.zip") == {"a": None}
    assert "links" in told("c.zip")[2]


def test_a_piped_zip_is_refused():
    assert "by its path" in run("manifest", "-", stdin=zipped(CORPUS), status=2).stderr
