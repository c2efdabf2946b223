"""Every kind of damage fails with its cause, and no command reads past it in silence."""

import gzip
import io
import random
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

import shardtool
from tests.helpers import audio, clips, json_lines, members, npy, run, tar, write_files

FILES = clips(5)
SOUND = tar(FILES)
with tarfile.open(fileobj=io.BytesIO(SOUND)) as _archive:
    AT = {member.name: member.offset for member in _archive}
    END = _archive.offset
ZIPPED = gzip.compress(SOUND, mtime=0)


def patched(data, offset, new):
    return data[:offset] + new + data[offset + len(new) :]


def findings(*arguments, status=1, **options):
    return json_lines(run("verify", "--json", *arguments, status=status, **options).stdout)


def floats(values):
    buffer = io.BytesIO()
    soundfile.write(buffer, np.array(values), 16000, format="WAV", subtype="FLOAT")
    return buffer.getvalue()


CONTAINERS = {
    "cut between samples": (SOUND[: AT["u003.txt"]], "end marker is missing"),
    "cut in a header": (SOUND[: AT["u003.txt"] + 200], "cut off inside a header"),
    "cut in data": (SOUND[: AT["u003.wav"] + 900], "cut off inside u003.wav"),
    "cut in the end marker": (SOUND[: END + 600], "end marker"),
    "header sum": (patched(SOUND, AT["u002.wav"] + 2, b"X"), "checksum"),
    "zeroed header": (patched(SOUND, AT["u002.txt"], bytes(512)), "zeroed"),
    "zeroed blocks": (patched(SOUND, AT["u002.txt"], bytes(4096)), "zeroed"),
    "zeroed to the end": (SOUND[: AT["u001.txt"]].ljust(len(SOUND), b"\0"), "zeroed"),
    "junk after the end": (SOUND + b"junk", "after the end marker"),
    "two tars in one": (SOUND + tar(clips(1, prefix="v")), "after the end marker"),
    "gzip crc": (patched(ZIPPED, len(ZIPPED) - 8, b"\1\2\3\4"), "CRC"),
    "gzip length": (patched(ZIPPED, len(ZIPPED) - 4, b"\1\2\3\4"), "CRC or length"),
    "gzip trailer": (ZIPPED[:-5], "trailer"),
    "junk after gzip": (ZIPPED + b"junk", "after the end of the gzip"),
    "bzip2 cut": (tar(FILES, "w:bz2")[:-9], "cut off"),
    "xz cut": (tar(FILES, "w:xz")[:-9], "cut off"),
    "empty": (b"", "empty"),
    "no tar": (b"<html>Not found</html>" * 50, "not a tar"),
    "not adjacent": (tar([*FILES.items(), ("u001.cls", b"1")]), "not adjacent"),
    "field twice": (tar([*FILES.items(), ("u004.WAV", audio())]), "field twice"),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_damaged_containers(kind):
    data, cause = CONTAINERS[kind]
    write_files(".", {"a.tar": data})
    for options in ([], ["--quick"]):
        first = findings("a.tar", *options)[0]
        assert cause in first["cause"] and first["shard"].endswith("a.tar")
    for command in ("manifest", "frames", "pack", "inspect --limit 0", "unpack -o loose", "cat"):
        key = ["u000"] if command == "cat" else []
        if not (
            key and kind in ("not adjacent", "field twice")
        ):  # Those are other samples' faults.
            assert cause in run(*command.split(), "a.tar", *key, status=1).stderr
    assert findings("-", "--from", "shards", stdin=data)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("u002.wav", b"", "empty"),
        ("u002.wav", audio(0), "no samples"),
        ("u002.wav", audio()[:-500], "cut off"),
        ("u002.wav", audio(20000, format="FLAC")[:-500], "cut off"),
        ("u002.wav", patched(audio(20000, format="FLAC"), 9000, bytes(64)), "damaged"),
        ("u002.wav", floats([0.1, np.nan]), "NaN"),
        ("u002.wav", floats([0.1, np.inf]), "infinity"),
        ("u002.txt", "café".encode("latin1"), "not UTF-8"),
        ("u002.txt", "café".encode("utf-16"), "not UTF-8"),
        ("u002.npy", npy(np.ones((9, 9)))[:-8], "short"),
        ("u002.npy", npy(np.full((9, 9), np.nan)), "NaN"),
        ("u002.npy.gz", gzip.compress(npy(np.ones(99)))[:-4], "gzip"),
        ("u002.json", b"{", "JSON"),
    ],
)
def test_damaged_content(name, content, cause):
    data = tar(sorted((FILES | {name: content}).items()))
    write_files(".", {"a.tar": data})
    (error,) = [found for found in findings("a.tar") if found["severity"] == "error"]
    assert cause in error["cause"] and f"{error['key']}.{error['field']}" == name
    assert data[error["offset"] :].startswith(content)
    assert "cannot see" in run("verify", "a.tar", "--quick").stderr


def test_samples_are_compared_across_the_set():
    no_audio = {name: data for name, data in FILES.items() if name != "u002.wav"}
    write_files("set", {"a-0.tar": tar(no_audio), "a-1.tar": tar(clips(1))})
    twice, mute = findings("set")
    assert twice["key"] == "u000" and "a-0.tar" in twice["cause"] and "a-1.tar" in twice["shard"]
    assert mute["key"] == "u002" and "no audio" in mute["cause"]
    assert "u000" in run("frames", "set", "--skip-bad", status=1).stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"u002.txt": None}, "transcript is missing"),
        ({"u002.txt": b" \n"}, "transcript is empty"),
        ({"u002.cls": b"1"}, "uneven fields"),
        ({"u002.wav": audio(rate=8000)}, "mixed sample rates"),
        ({"u002.wav": audio(channels=2)}, "mixed channel counts"),
        ({"u002.wav": floats([0.0] * 99)}, "silent"),
        ({"u002.wav": floats([1.0, -1.0, 0.5] * 33)}, "clipped"),
    ],
)
def test_warnings_fail_only_when_strict(change, cause):
    files = {name: data for name, data in sorted((FILES | change).items()) if data is not None}
    write_files(".", {"a.tar": tar(files)})
    (found,) = findings("a.tar", status=0)
    assert (found["severity"], found["key"]) == ("warning", "u002") and cause in found["cause"]
    run("verify", "a.tar", "--strict", status=1)


def test_a_gap_in_the_numbers_is_a_warning():
    write_files("set", {"a-00.tar": SOUND, "a-02.tar": tar(clips(1, prefix="v"))})
    assert [Path(found["shard"]).name for found in findings("set", "--strict")] == ["a-01.tar"]


@pytest.mark.parametrize("dialect", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_healthy_shards_pass(dialect, mode):
    data = tar({f"{'dir.' * 30}/中文{name}": data for name, data in FILES.items()}, mode, dialect)
    write_files(".", {"shard": data})
    assert findings("shard", "--strict", status=0) == findings("-", stdin=data, status=0) == []


def test_the_index_shows_changed_bytes_and_missing_or_extra_shards(packed):
    shards = Path(shutil.copytree(packed, "set"))
    first = shards / "shard-000000.tar"
    first.write_bytes(patched(first.read_bytes(), 90_000, b"\x55\x55"))
    (shards / "shard-000001.tar").unlink()
    (shards / "shard-000007.tar").write_bytes(SOUND)
    (shards / "spare.tar").write_bytes(SOUND)
    errors = [found for found in findings(shards) if found["severity"] == "error"]
    assert (errors[0]["key"], errors[0]["field"]) == ("utt01", "wav")
    causes = ["hash", "shard is missing", "extra shard", "extra tar"]
    assert [cause in found["cause"] for cause, found in zip(causes, errors, strict=True)] == [
        True
    ] * 4


@pytest.mark.parametrize("mode", ["w:gz", "w:bz2", "w:xz"])
def test_changed_audio_never_leaves_a_compressed_shard_that_has_no_index(mode):
    files = clips(6, samples=3000)
    data, chance = tar(files, mode), random.Random(0)
    sounds = {name[:4]: content for name, content in files.items() if name.endswith("wav")}
    for _ in range(40):
        offset, width = chance.randrange(20, len(data)), chance.choice([1, 1, 300])
        write_files(".", {"a.tar": patched(data, offset, chance.randbytes(width))})
        for options in ({"skip_bad": True}, {"limit": 2}):
            for key, *_, fields in outcome("a.tar", **options) or []:
                assert fields["wav"] == sounds[key], offset


def outcome(source, **options):
    """Everything that reading gives, or None if it fails as it should."""
    try:
        return [
            (s.key, s.num_samples, s.sample_rate, s.text, {name: s.read(name) for name in s.fields})
            for s in shardtool.open(source, **options)
        ]
    except shardtool.DataError:
        return None


@pytest.mark.parametrize("compress", [False, True])
def test_a_cut_at_any_length_is_noticed_and_salvage_is_exact(compress):
    shardtool.pack(write_files("in", clips(3, samples=20)), "set", gzip=compress)
    (path,) = Path("set").glob("*.tar*")
    data, whole, cut = path.read_bytes(), outcome(path), Path("cut.tar")
    for length in range(len(data)):
        cut.write_bytes(data[:length])
        assert outcome(cut) is None, length
        if length % 7 == 0:
            saved = outcome(cut, skip_bad=True) or []
            assert saved == whole[: len(saved)], length


@pytest.mark.parametrize("compress", [False, True])
def test_flipped_bits_never_change_a_result_in_silence(compress):
    shardtool.pack(write_files("in", clips(3, samples=300)), "set", gzip=compress)
    (path,) = Path("set").glob("*.tar*")
    data, whole, chance = path.read_bytes(), outcome("set"), random.Random(0)
    for _ in range(300):
        offset = chance.randrange(len(data))
        path.write_bytes(patched(data, offset, bytes([data[offset] ^ 1 << chance.randrange(8)])))
        read = outcome("set")
        assert read in (None, whole), offset
        assert read or not shardtool.Verification("set").ok, offset
        assert all(sample in whole for sample in outcome("set", skip_bad=True) or []), offset


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(
    ("data", "lost"),
    [
        (patched(SOUND, AT["u002.wav"] + 2, b"X"), {"u002"}),
        (patched(SOUND, AT["u002.txt"] + 2, b"X"), {"u002"}),
        (patched(SOUND, 2, b"X"), {"u000"}),
        (patched(SOUND, AT["u002.txt"], bytes(4096)), {"u002", "u003"}),
        (patched(SOUND, AT["u002.txt"] - 1024, bytes(2048)), {"u001", "u002"}),
        (SOUND[: AT["u001.wav"] + 700] + SOUND[AT["u001.wav"] + 800 :], {"u001"}),
        (SOUND[: AT["u003.wav"]], {"u003", "u004"}),
        (SOUND[: AT["u003.txt"]], {"u003", "u004"}),
        (SOUND + b"junk", set()),
    ],
    ids=range(9),
)
def test_pack_skip_bad_saves_every_whole_sample(indexed, data, lost):
    write_files("damaged", {"a-0.tar": SOUND})
    if indexed:
        run("index", "damaged")
    write_files("damaged", {"a-0.tar": data})
    run("pack", "damaged", "-o", "repaired", "--skip-bad")
    saved = members("repaired")
    assert saved.items() <= FILES.items()
    assert {name[:4] for name in FILES.keys() - saved.keys()} <= lost
    assert all(f"{name[:4]}.txt" in saved and f"{name[:4]}.wav" in saved for name in saved)
    assert Path("repaired/.shardtool/rejected.jsonl").read_text()
    run("verify", "repaired", "--strict")
