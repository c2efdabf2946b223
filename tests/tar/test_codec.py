"""Our tar codec against tarfile and GNU tar, in both directions."""

import gzip
import io
import subprocess
import sys
import tarfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardtool.base import limits
from shardtool.storage.tar import header, reader, seekable
from shardtool.storage.tar.streams import Stream, compression_of
from shardtool.storage.tar.writer import Block, Writer
from tests.helpers import tar

parts = st.text(st.characters(codec="utf-8", exclude_characters="/\0"), min_size=1, max_size=70)
names = st.lists(parts, min_size=1, max_size=6).map("/".join)
archives = st.lists(st.tuples(names, st.binary(max_size=1500)), max_size=6)
dialects = st.sampled_from([tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])


def walk(data):
    return list(reader.members(lambda count, offset: data[offset : offset + count], len(data)))


def stream(data):
    return list(
        reader.members(Stream(io.BytesIO(data).read, compression_of(data[:512])).read, None)
    )


def written(members, compress=False):
    blocks, position = [], 0
    for name, data in members:
        block = Block(position)
        block.pieces = [header.encode(name, len(data)), data, bytes(-len(data) % 512)]
        position = block.end = position + header.stored_size(name, len(data))
        blocks.append(block)
    file = io.BytesIO()
    list(Writer(file, compress).write(blocks))
    return file.getvalue(), blocks


@given(archives, st.booleans())
def test_tarfile_reads_what_we_write(members, compress):
    data, _ = written(members, compress)
    with tarfile.open(fileobj=io.BytesIO(data), mode="r|gz" if compress else "r|") as archive:
        assert [(m.name, archive.extractfile(m).read()) for m in archive] == members


@given(archives, dialects, st.sampled_from(["w", "w:gz", "w:bz2", "w:xz"]))
def test_we_read_what_tarfile_writes(members, dialect, mode):
    try:
        data = tar(members, mode, dialect)
    except ValueError:  # A name too long for ustar.
        data = tar(members, mode, tarfile.PAX_FORMAT)
    assert [(name.decode(), held) for _, name, _, _, held in stream(data)] == members
    if mode == "w":
        found = [
            (name.decode(), data[at : at + size], head) for _, name, at, size, head in walk(data)
        ]
        assert found == [(name, content, content[:512]) for name, content in members]


@given(st.text("abc/", min_size=1, max_size=300).filter(lambda name: not name.endswith("/")))
def test_extended_headers_only_where_ustar_falls_short(name):
    try:
        tarfile.TarInfo(name).tobuf(tarfile.USTAR_FORMAT)
        fits = not name.startswith("/") or len(name) <= 100 or None
    except ValueError:
        fits = False
    if fits is not None:
        assert (len(header.encode(name, 0)) == 512) == fits


@pytest.mark.parametrize("dialect", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_sizes_beyond_octal(dialect):
    size = 9 << 30
    with tarfile.open(fileobj=io.BytesIO(header.encode("a.wav", size)), mode="r|") as archive:
        assert archive.next().size == size
    info = tarfile.TarInfo("a.wav")
    info.size = size
    start = info.tobuf(dialect)
    length = len(start) + size + 1024

    def read(count, offset):
        return start[offset : offset + count].ljust(min(count, length - offset), b"\0")

    assert [member[1:4] for member in reader.members(read, length)] == [
        (b"a.wav", len(start), size)
    ]


@pytest.mark.parametrize(
    "options", ["-Hv7", "-Hgnu", "-Holdgnu", "-Hposix", "-b1", "-b126", "-b2048"]
)
def test_gnu_tars_dialects_are_sound(tmp_path, options):
    (tmp_path / "a.txt").write_bytes(b"hello")
    data = subprocess.run(["tar", "-c", options, "a.txt"], capture_output=True, check=True).stdout
    assert [(member[1], member[4]) for member in walk(data)] == [(b"a.txt", b"hello")]


def test_signed_checksums_of_old_writers():
    block = bytearray(header.encode("é.txt", 0))
    block[148:156] = b" " * 8
    block[148:156] = b"%06o\0 " % sum(memoryview(block).cast("b"))
    assert header.decode(bytes(block)) == (b"0", "é.txt".encode(), 0)


def test_each_flush_point_can_be_entered_and_found_again():
    import numpy as np

    random = np.random.default_rng(0)
    # Stored as they are, these bytes hold what looks like a flush.
    contents = [random.bytes(40_000) + b"\0\0\xff\xff" + b"echo " * 9000 for _ in range(4)]
    data, blocks = written([(f"{n}.bin", content) for n, content in enumerate(contents)], True)
    plain = gzip.decompress(data)
    for block in blocks:
        assert zlib.decompressobj(-15).decompress(data[block.flush[0] :]) == plain[block.start :]
    assert seekable.flush_points(io.BytesIO(data)) == [block.flush for block in blocks]


def test_compressed_bytes_are_the_same_in_any_process():
    code = """if True:
        import random, zlib
        from shardtool.base import gz
        from shardtool.storage.tar.seekable import deflate
        texts = [2 * random.Random(seed).randbytes(9) for seed in range(4000)]
        print(zlib.crc32(b"".join(gz.compress(text) + deflate(text) for text in texts)))
    """
    assert len({subprocess.check_output([sys.executable, "-c", code]) for _ in range(3)}) == 1


def test_flushes_that_keep_the_window_are_not_taken_for_entries():
    deflater = zlib.compressobj(6, zlib.DEFLATED, -15)
    text = bytes(range(256)) * 200
    data = b"".join(deflater.compress(text) + deflater.flush(zlib.Z_SYNC_FLUSH) for _ in range(3))
    assert seekable.flush_points(io.BytesIO(seekable.HEADER + data + deflater.flush())) == [(10, 0)]


@pytest.mark.parametrize("read", [walk, stream])
def test_claimed_sizes_are_refused_or_found_short_without_allocating(read):
    assert "past the limit" in read(header.encode("a.wav", limits.MEMBER_BYTES + 1))[0].cause
    assert "cut off inside a.wav" in read(header.encode("a.wav", 7 << 30) + bytes(2048))[0].cause
    long_name = tarfile.TarInfo("././@LongLink")
    long_name.type, long_name.size = tarfile.GNUTYPE_LONGNAME, 1 << 30
    assert "past the limit" in read(long_name.tobuf(tarfile.GNU_FORMAT))[0].cause


@pytest.mark.parametrize("records", [b"0 a=b\n", b"99 a=b\n", b"x", b"6 abc\n", b"11 size=-1\n"])
def test_malformed_pax_records_are_damage(records):
    info = tarfile.TarInfo("pax")
    info.type, info.size = tarfile.XHDTYPE, len(records)
    data = info.tobuf(tarfile.USTAR_FORMAT) + records.ljust(512, b"\0") + tar({"a.txt": b"x"})
    assert "PAX header" in walk(data)[0].cause
