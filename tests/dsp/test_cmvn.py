import json
import math
import pickle

import numpy as np
import pytest

from shardtool.base.errors import DataError, UsageError
from shardtool.dsp.cmvn import Cmvn

FEATURES = np.random.default_rng(0).normal(15, 3, (5000, 80)).astype(np.float32)


def test_merged_sums_are_exact_to_float64():
    total = Cmvn()
    for part in np.split(FEATURES, [0, 1, 3000]):
        total.merge(pickle.loads(pickle.dumps(Cmvn.of([part]))))
    stored, columns = json.loads(total.to_json()), FEATURES.T.astype(float)
    assert stored == {
        "mean_stat": pytest.approx([math.fsum(column) for column in columns], rel=1e-13),
        "var_stat": pytest.approx([math.fsum(column**2) for column in columns], rel=1e-13),
        "frame_num": 5000,
    }
    assert Cmvn.from_json(total.to_json()).to_json() == total.to_json()


def test_applying_standardises_each_bin():
    expected = (FEATURES - FEATURES.mean(0, float)) / FEATURES.std(0, float)
    np.testing.assert_allclose(Cmvn.of([FEATURES]).apply(FEATURES[None])[0], expected, atol=1e-6)


def test_a_bin_that_never_changed_is_only_shifted():
    constant = np.tile(np.float32([-15.942385, 0.1, 0]), (7777, 1))
    np.testing.assert_allclose(Cmvn.of([constant]).apply(constant + 1), 1, atol=1e-5)
    rounded_below_zero = '{"mean_stat": [3.0], "var_stat": [2.9999], "frame_num": 3.0}'
    assert Cmvn.from_json(rounded_below_zero).apply([[1.0]]).tolist() == [[0]]


@pytest.mark.parametrize(
    ("features", "message"),
    [(FEATURES[:, :40], "40 bins"), (FEATURES[0], "shape"), (FEATURES * np.nan, "NaN")],
)
def test_refused_features_change_nothing(features, message):
    total = Cmvn.of([FEATURES])
    before = total.to_json()
    with pytest.raises(DataError, match=message):
        total.add(features)
    assert total.to_json() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[", "invalid JSON"),
        ('{"mean_stat": [1], "frame_num": 1}', "missing.*var_stat"),
        ('{"mean_stat": [1], "var_stat": [1, 2], "frame_num": 1}', "1 bins"),
        ('{"mean_stat": [1], "var_stat": [1], "frame_num": 0}', "frame_num"),
        ('{"mean_stat": [NaN], "var_stat": [1], "frame_num": 1}', "NaN"),
    ],
)
def test_bad_files_are_explained(text, message):
    with pytest.raises(DataError, match=message):
        Cmvn.from_json(text)


def test_no_frames_and_wrong_widths_are_explained():
    with pytest.raises(DataError, match="no frames"):
        Cmvn().to_json()
    with pytest.raises(UsageError, match="80 bins"):
        Cmvn.of([FEATURES]).apply(FEATURES.T)
