import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import shardtool
from shardtool.engine import workers
from tests.helpers import clips, members, tar, write_files


def test_importing_is_light_and_every_name_resolves():
    code = "import sys, shardtool; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "click", "msgspec", "soundfile"} & set(loaded)
    assert all(getattr(shardtool, name) for name in shardtool._HOMES)


@pytest.mark.parametrize("kind", ["pairs", "packed"])
def test_iterate_count_look_up_and_decode(request, pairs, kind):
    dataset = shardtool.open(request.getfixturevalue(kind))
    assert len(dataset) == 12 and [s.key for s in dataset] == [f"utt{n:02d}" for n in range(1, 13)]
    assert "utt07" in dataset and "utt13" not in dataset
    decoded = dataset["utt07"].decode()
    wave, rate = soundfile.read(pairs / "utt07.wav", dtype="float32")
    assert decoded["wav"].sample_rate == rate and decoded["txt"].strip() == "Thank you."
    np.testing.assert_array_equal(decoded["wav"].waveform, wave)
    np.testing.assert_array_equal(decoded["npy"], np.load(pairs / "utt07.npy"))
    assert [sample["__key__"] for sample in dataset.decode()] == [s.key for s in dataset]
    with pytest.raises(KeyError, match="utt13"):
        dataset["utt13"]


def test_a_dataset_that_has_been_used_can_be_pickled(packed, monkeypatch):
    monkeypatch.setattr("shardtool.core.rows.RowFile.memory_bytes", 2000)
    dataset = shardtool.open(packed, where="duration<3")
    expected = dataset["utt07"].read()
    copy = pickle.loads(pickle.dumps(dataset))
    del dataset
    assert copy["utt07"].read() == expected


def test_a_key_that_is_used_twice_is_not_looked_up():
    write_files("set", {"a-0.tar": tar(clips(1)), "a-1.tar": tar(clips(2))})
    dataset = shardtool.open("set")
    assert dataset["u001"].text == "clip number 1"
    for look_up in (dataset.__getitem__, dataset.find):
        with pytest.raises(shardtool.DataError, match="twice"):
            look_up("u000")


def test_pack_into_a_file_in_memory(pairs, packed):
    file = io.BytesIO()
    counts = []
    summary = shardtool.pack(shardtool.open(pairs), file, progress=counts.append)
    write_files(".", {"a.tar": file.getvalue()})
    assert (
        members("a.tar") == members(packed) and summary.bytes == file.tell() and sum(counts) == 12
    )


def square_or_fail(number):
    if number == 7:
        raise shardtool.DataError("seven", key="k")
    return number * number, os.getpid()


def test_workers_keep_the_order_of_results_and_errors():
    results = workers.Workers(2).map(square_or_fail, range(30), lambda _: 1)
    squares, processes = zip(*(next(results) for _ in range(7)), strict=True)
    assert squares == tuple(n * n for n in range(7)) and os.getpid() not in processes
    with pytest.raises(shardtool.DataError, match="key k: seven"):
        next(results)


def test_small_jobs_start_no_workers():
    results = workers.Workers(2).map(square_or_fail, range(5), lambda _: 0.001)
    assert {process for _, process in results} == {os.getpid()}
