import io
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from shardtool.base import limits
from shardtool.base.errors import DataError
from shardtool.decode import Decoder
from shardtool.decode.npy import array_header, load_npy
from shardtool.decode.tenbin import load_ten

decode = Decoder().decode_field
SHAPES = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)


def npy(array, version=None):
    np.lib.format.write_array(stream := io.BytesIO(), array, version)
    return stream.getvalue()


def claiming(descr="'<f4'", shape="(1,)"):
    text = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text + bytes(8)


def header_of(data):
    return array_header(data[:512], len(data), lambda offset, count: data[offset : offset + count])


def ten(type_name, shape, elements):
    header = struct.pack(f"=8s8xq{len(shape)}q", type_name, len(shape), *shape)
    return b"".join(
        b"~TenBin~" + struct.pack("=q", len(chunk)) + chunk + bytes(-len(chunk) % 64)
        for chunk in (header, elements)
    )


@given(
    arrays.arrays(arrays.scalar_dtypes() | arrays.unicode_string_dtypes(), SHAPES),
    st.sampled_from("CF"),
    st.sampled_from([(1, 0), (2, 0), (3, 0)]),
)
def test_npy_matches_numpy(array, order, version):
    data = npy(np.asarray(array, order=order), version)
    header, loaded = header_of(data), decode("npy", data)
    assert (header.shape, header.dtype) == (array.shape, array.dtype.str)
    assert header.is_float == (array.dtype.kind == "f")
    assert loaded.flags.writeable
    np.testing.assert_array_equal(loaded, array, strict=True)
    with pytest.raises(DataError, match="cut short"):
        header_of(data[:-1])


def test_records_with_a_header_longer_than_the_head():
    dtype = np.dtype([(f"field{n}", "u1, <f8", (2,)) for n in range(40)], align=True)
    array = np.ones(3, dtype)
    assert header_of(npy(array))[0] == (3,)
    np.testing.assert_array_equal(decode("npy", npy(array)), array, strict=True)


def test_a_header_from_python_2():
    assert decode("npy", claiming(shape="(1L, 2L)")).shape == (1, 2)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a NumPy array"),
        (b"\x93NUMPY", "cut short"),
        (b"\x93NUMPY\x09\0\0\0", "version 9.0"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff", "cut short"),
        (claiming(shape=(10**12, 80)), "needs 320000000000000 bytes and has 8"),
        (claiming(shape=(-1,)), "damaged"),
        (claiming(shape=(True,)), "damaged"),
        (claiming(shape=(0, 2**62, 2**62)), "damaged"),
        (claiming("'<f3'"), "damaged"),
        (claiming("'<a8'"), "damaged"),
        (claiming("'<U0'", (10**15,)), "damaged"),
        (claiming("[()]"), "damaged"),
        (claiming("[1]"), "damaged"),
        (claiming("[{}]"), "damaged"),
        (claiming("print(1)"), "damaged"),
        (claiming("-" * 9000 + "1"), "damaged"),
        (npy(np.array([{}])), "Python objects"),
        (npy(np.zeros(1, [("a", "O")])), "Python objects"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_npy(data, cause):
    with pytest.raises(DataError, match=cause):
        load_npy(data)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save):
    content = {"mel": np.ones((300, 80), "f4"), "a/b": np.array("text")}
    save(stream := io.BytesIO(), **content)
    np.testing.assert_equal(decode("npz", stream.getvalue()), content)
    save(stream := io.BytesIO(), bad=np.array([{}]))
    with pytest.raises(DataError, match=r"bad\.npy.*Python objects"):
        Decoder(trust_pickles=True).decode_field("npz", stream.getvalue())


def test_npz_past_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_BYTES", limits.MIB)
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "ab":
            archive.writestr(name, npy(np.zeros(100_000)))
    with pytest.raises(DataError, match="limit of 1 MiB"):
        decode("npz", stream.getvalue())


def test_ten_matches_webdataset():
    tenbin = pytest.importorskip("webdataset.tenbin")
    types = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u8"]
    written = [np.arange(6 * n, dtype=t).reshape(2, n, 3) for n, t in enumerate(types, 1)]
    tenbin.write(stream := io.BytesIO(), written)
    for ours, theirs in zip(decode("ten", stream.getvalue()), written, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_ten_of_uint32_scalars_and_nothing():
    scalar, empty = load_ten(ten(b"u4", (), b"\xff" * 4) + ten(b"f4", (0, 80), b""))
    assert (scalar.dtype, scalar.shape, scalar, empty.shape) == ("u4", (), 2**32 - 1, (0, 80))


@pytest.mark.parametrize(
    "data",
    [
        b"~TenBin~" + struct.pack("=q", -16),
        b"~TenBin~" + struct.pack("=q", 2**60),
        ten(b"O", (1,), bytes(8)),
        ten(b"f4", (2**40,), bytes(4)),
        ten(b"f4", (-1, -1), bytes(4)),
        ten(b"f4", (1,) * 10, bytes(4)),
        ten(b"f4", (0, 2**62, 2**62), b""),
    ],
    ids=lambda _: "",
)
def test_bad_ten(data):
    with pytest.raises(DataError, match=r"damaged \.ten"):
        load_ten(data)


def test_ten_cut_anywhere():
    data = ten(b"f4", (2, 3), bytes(24))
    for length in range(1, len(data)):
        with pytest.raises(DataError, match="cut short"):
            load_ten(data[:length])


def test_sample_features_have_the_kaldi_count_of_their_audio():
    clips = sorted(Path(__file__).parents[2].glob("sample_data/pairs/*.wav"))
    assert len(clips) == 12
    for clip in clips:
        frames = 1 + (soundfile.info(clip).frames - 400) // 160
        assert header_of(clip.with_suffix(".npy").read_bytes())[:2] == ((frames, 40), "<f4")


@pytest.mark.parametrize("dtype", ["f4", "U3", [("a", "i1"), ("b", "f8", (2,))]])
def test_a_second_array_is_not_dropped(dtype):
    file = io.BytesIO()
    np.save(file, np.zeros((3, 2), dtype))
    end = file.tell()
    np.save(file, np.zeros((4, 2), dtype))
    with pytest.raises(DataError, match=f"more data follows .* at byte {end}"):
        Decoder().decode_field("npy", file.getvalue())
