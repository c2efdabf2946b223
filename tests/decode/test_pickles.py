import argparse
import collections
import datetime
import io
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardtool.base.errors import DataError
from shardtool.decode import Decoder

decode = Decoder().decode_field
trusting = Decoder(trust_pickles=True).decode_field
PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)
ATOMS = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(), st.binary()
)
KEYS = ATOMS | st.tuples(ATOMS, ATOMS) | st.frozensets(ATOMS)
PLAIN = st.recursive(
    KEYS | st.sets(KEYS),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.tuples(inner, inner, inner, inner)
        | st.dictionaries(KEYS, inner, max_size=3)
    ),
    max_leaves=6,
)


class Calls:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def saved(torch, value, **options):
    torch.save(value, stream := io.BytesIO(), **options)
    return stream.getvalue()


@given(PLAIN, st.sampled_from(PROTOCOLS))
def test_plain_data_comes_back(value, protocol):
    assert decode("pkl", pickle.dumps(value, protocol)) == value


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_library_types_come_back(protocol):
    values = [
        collections.OrderedDict(b=1, a=2),
        collections.Counter("aab"),
        collections.defaultdict(int, a=1),
        collections.defaultdict(list, a=[1]),
        datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC),
        *(bytearray(b"\xff"), 1j, np.float32(1.5), np.bool_(True), np.str_("é"), np.str_("")),
    ]
    loaded = decode("pkl", pickle.dumps(values, protocol))
    assert [(type(v), v) for v in loaded] == [(type(v), v) for v in values]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_arrays_come_back(protocol):
    cube = np.arange(24, dtype=">f4").reshape(2, 3, 4)
    views = [cube, cube, cube.T, cube.transpose(1, 0, 2), cube[::2, 1], cube[:0]]
    written = [*views, np.array(["é", "ab"]), np.array(3)]
    loaded = decode("pkl", pickle.dumps(written, protocol))
    for ours, theirs in zip(loaded, written, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    assert loaded[0] is loaded[1]


def test_names_from_numpy_1():
    data = pickle.dumps(np.arange(3), 2).replace(b"numpy._core", b"numpy.core")
    assert decode("pkl", data).tolist() == [0, 1, 2]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_cycles_come_back(protocol):
    cycle = ([],)
    cycle[0].append(cycle)
    loaded = decode("pkl", pickle.dumps(cycle, protocol))
    assert loaded[0][0] is loaded


@pytest.mark.parametrize("name", ["pkl", "pickle", "pyd", "pdparams"])
def test_code_runs_only_with_trust(tmp_path, name):
    data = pickle.dumps(Calls(os.mkdir, (str(tmp_path / "ran"),)))
    with pytest.raises(DataError, match=r"mkdir.*--trust-pickles"):
        decode(name, data)
    assert not (tmp_path / "ran").exists()
    trusting(name, data)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "value", [argparse.Namespace(), np.array([{}]), [set], Calls(np.ndarray, ((1,), "O", b"x" * 8))]
)
def test_other_values_need_trust(value):
    with pytest.raises(DataError, match="--trust-pickles"):
        decode("pkl", pickle.dumps(value))


def shared_tuple(levels):
    return b")" + b"q\0h\0\x86" * levels


BLOCK = bytes(10_000)
COSTLY = {
    "claimed bytes": b"\x8e" + (2**33).to_bytes(8, "little") + b".",
    "claimed bytearray": pickle.dumps(Calls(bytearray, (2**33,))),
    "claimed array": pickle.dumps(Calls(*np.zeros(1).__reduce__()[:2], (1, (2**33,), 0, 0, b""))),
    "array without state": pickle.dumps(Calls(np.zeros(1).__reduce__()[0], (np.ndarray, (9,), 0))),
    "exponential key": b"}" + shared_tuple(60) + b"Ns.",
    "deep key": b"})" + b"\x85" * 1000 + b"Ns.",
    "copies": pickle.dumps([Calls(bytearray, (BLOCK,)) for _ in range(2000)]),
}


@pytest.mark.parametrize("name", COSTLY)
def test_cost_is_bounded_by_size(name):
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match="pickle"):
            decode("pkl", COSTLY[name])
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_a_memo_index_is_not_a_size():
    assert decode("pkl", b"K\7r\xff\xff\xff\xff.") == 7


def test_a_pickle_cut_anywhere():
    data = pickle.dumps({"a": np.arange(3)})
    for length in range(len(data)):
        with pytest.raises(DataError, match="damaged pickle"):
            decode("pkl", data[:length])


def test_pdparams_are_arrays():
    state = {"w": np.ones(2), "StructuredToParameterName@@": {"w": "linear_0.w_0"}}
    np.testing.assert_equal(decode("pdparams", pickle.dumps(state, 4)), {"w": np.ones(2)})
    tensor = ("eager_tmp_0", np.ones(2))
    nested = decode("pdparams", pickle.dumps({"a": [tensor], "b": {"w": tensor}}, 4))
    np.testing.assert_equal(nested, {"a": [np.ones(2)], "b": {"w": np.ones(2)}})
    assert decode("pdparams", pickle.dumps(tensor, 4)).tolist() == [1, 1]


def test_pth_comes_back():
    torch = pytest.importorskip("torch")
    grid = torch.arange(12.0).reshape(3, 4)
    value = {
        "views": [grid, grid.T, grid[1:, ::2], grid[0].expand(5, 4), torch.empty(0, 80)],
        "types": [grid.bfloat16(), grid.long(), grid > 3, torch.tensor(1j)],
        "state": torch.nn.Linear(2, 3).state_dict(),
        "parameter": torch.nn.Parameter(grid),
        "plain": [1, np.arange(3), grid.shape],
    }
    loaded = decode("pth", saved(torch, value))
    torch.testing.assert_close(loaded, value, rtol=0, atol=0)
    assert loaded["parameter"].requires_grad


def test_pth_that_needs_trust():
    torch = pytest.importorskip("torch")
    for data in (
        saved(torch, argparse.Namespace(a=1)),
        saved(torch, torch.zeros(1).expand(10**12)),
        saved(torch, torch.tensor([1j]).conj()),
        saved(torch, torch.zeros(1), _use_new_zipfile_serialization=False),
    ):
        with pytest.raises(DataError, match="--trust-pickles"):
            decode("pth", data)
        assert isinstance(trusting("pth", data), argparse.Namespace | torch.Tensor)


def test_a_tensor_cannot_reach_past_its_storage():
    torch = pytest.importorskip("torch")
    rebuild, (storage, *_) = torch.zeros(2).__reduce_ex__(2)
    data = saved(torch, Calls(rebuild, (storage, 0, (1000,), (1,), False, {})))
    with pytest.raises(DataError, match="out of bounds"):
        decode("pth", data)


@pytest.mark.parametrize("load", [decode, trusting])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_second_pickle_is_not_dropped(load, protocol):
    first = pickle.dumps([1], protocol)
    with pytest.raises(DataError, match=f"more data follows the value, at byte {len(first)}"):
        load("pkl", first + pickle.dumps([2], protocol))
