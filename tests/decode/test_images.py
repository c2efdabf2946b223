import io
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from shardtool.base.errors import DataError, MissingExtraError, UsageError
from shardtool.decode import Decoder

Image = pytest.importorskip("PIL.Image")
PIXELS = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype="u1")


def encoded(pixels=PIXELS, kind="PNG"):
    Image.fromarray(pixels).save(stream := io.BytesIO(), kind)
    return stream.getvalue()


@pytest.mark.parametrize(("name", "kind"), [("PNG", "PNG"), ("seg.jpg", "JPEG"), ("ppm", "PPM")])
def test_every_spec_of_webdataset(name, kind):
    autodecode = pytest.importorskip("webdataset.autodecode")
    pytest.importorskip("torch")
    data = encoded(kind=kind)
    for spec in autodecode.imagespecs:
        ours = Decoder(spec).decode_field(name, data)
        theirs = autodecode.imagehandler(spec)(name, data)
        assert type(ours) is type(theirs)
        np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)


def test_paddle_specs_are_channels_first(monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", SimpleNamespace(to_tensor=np.asarray))
    for mode, channels in {"l": 1, "rgb": 3, "rgba": 4}.items():
        for suffix, dtype in {"8": "uint8", "": "float32"}.items():
            tensor = Decoder(f"paddle{mode}{suffix}").decode_field("png", encoded())
            assert (tensor.shape, tensor.dtype) == ((channels, 5, 7), dtype)
    monkeypatch.setitem(sys.modules, "paddle", None)
    with pytest.raises(MissingExtraError, match="pip install paddlepaddle"):
        Decoder("paddle").decode_field("png", encoded())


@pytest.mark.parametrize("kind", ["PNG", "PPM"])
def test_16_bit_grey_is_scaled_not_clipped(kind):
    data = encoded(np.array([[0, 0x4000, 0xFFFF]], "u2"), kind)
    assert Decoder("l8").decode_field("png", data).tolist() == [[0, 64, 255]]


@pytest.mark.parametrize("spec", ["", "8", "pil8", "pilrgb8", "torch8", "cmyk"])
def test_unknown_spec(spec):
    with pytest.raises(UsageError, match="unknown image spec"):
        Decoder(spec)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"text", "not a JPEG"),
        (encoded()[:-40], "truncated"),
        (b"P6 9000 9000 255 ", "cannot hold an image of 9000 x 9000"),
        (b"P6 10000 10000 255 ", "exceeds limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_image(data, cause):
    with pytest.raises(DataError, match=cause):
        Decoder("rgb").decode_field("png", data)
