import json

import numpy as np
import pytest

from shardtool.audio.decode import Audio
from shardtool.base.errors import DataError
from shardtool.decode.summary import require_finite, summarise

MEL = np.zeros((3, 80), "f4")
MEL_SUMMARY = {"type": "array", "shape": [3, 80], "dtype": "float32"}


@pytest.mark.parametrize(
    ("value", "summary"),
    [
        ("a\n", {"type": "text", "text": "a\n"}),
        (b"ab", {"type": "bytes", "size": 2}),
        (None, {"type": "json", "value": None}),
        ({1: (np.int8(2), float("nan"))}, {"type": "json", "value": {"1": [2, "nan"]}}),
        (MEL, MEL_SUMMARY),
        ([MEL], {"type": "list", "length": 1, "items": [MEL_SUMMARY]}),
        ({"mel": MEL}, {"type": "dict", "length": 1, "items": {"mel": MEL_SUMMARY}}),
        (1j, {"type": "object", "class": "complex"}),
    ],
)
def test_summaries(value, summary):
    assert summarise(value) == summary


@pytest.mark.parametrize(("shape", "channels"), [((4,), 1), ((4, 2), 2)])
def test_audio(shape, channels):
    assert summarise(Audio(np.full(shape, -0.5, "f4"), 8)) == {
        "type": "audio",
        "sample_rate": 8,
        "channels": channels,
        "num_samples": 4,
        "duration": 0.5,
        "peak": 0.5,
    }
    assert summarise(Audio(np.zeros(0, "f4"), 8))["peak"] == 0


def test_images_and_tensors():
    image = pytest.importorskip("PIL.Image").new("L", (2, 3))
    torch = pytest.importorskip("torch")
    assert summarise(image) == {"type": "image", "width": 2, "height": 3, "mode": "L"}
    assert summarise(torch.zeros(3, 80)) == MEL_SUMMARY
    with pytest.raises(DataError, match="NaN"):
        require_finite(torch.tensor([0, float("nan")]))


def test_endless_values_give_small_strict_json():
    cycle, shared, deep = {}, ["x" * 10**6], []
    cycle["self"] = cycle
    for _ in range(100):
        shared = [shared] * 50
    for _ in range(10_000):
        deep = [deep]
    for value in (cycle, shared, deep, "\ud800" + "x" * 10**6, {10**5000: 10**5000}, [0] * 10**5):
        text = json.dumps(summarise(value), allow_nan=False, ensure_ascii=False).encode()
        assert len(text) < 300_000
        require_finite(value)
    assert summarise([0] * 10**5)["truncated"]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_require_finite(bad):
    array = np.array([0, bad], "f2")
    require_finite([MEL, np.array(["a"]), {"score": bad}])
    for value in (array, {"a": [array]}, Audio(array, 8), array.view([("x", "f2")])):
        with pytest.raises(DataError, match=r"shape \(2,\) holds NaN or infinity in 1 place"):
            require_finite(value)
