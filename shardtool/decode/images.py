"""Images, in the form that a spec such as "rgb8" or "torchl" asks for."""

import io
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from ..base.errors import DataError, UsageError, import_extra

EXTENSIONS = "jpg jpeg png ppm pgm pbm pnm"

# Pillow goes by content, and some of its other readers start programs.
_FORMATS = ("JPEG", "PNG", "PPM")
# The densest of these formats: one bit a pixel, deflated at the best possible ratio.
_PIXELS_PER_BYTE = 8 * 1032
_SPEC = r"(torch|paddle|)(l|rgba?)(8?)|(pil)(l|rgba?)"


def if_installed() -> list[str]:
    """The handlers for a `Decoder` that is to check images where it can."""
    from importlib.util import find_spec

    return ["pil"] if find_spec("PIL") else []


def loader(spec: str) -> Callable[[bytes], Any]:
    name = spec.lower()
    found = re.fullmatch(_SPEC, f"{name}rgb" if name in ("pil", "torch", "paddle") else name)
    if not found:
        raise UsageError(
            f"unknown image spec {spec!r}",
            remedy="use l, rgb or rgba, with pil, torch or paddle in front for their types, "
            "and 8 behind for an array or tensor of bytes",
        )
    if found[4]:
        return partial(_load_image, mode=found[5].upper())
    return partial(_load_pixels, framework=found[1], mode=found[2].upper(), scale=not found[3])


def _load_image(data: bytes, mode: str) -> Any:
    pil = import_extra("PIL.Image", "formats", "decoding images")
    try:
        with warnings.catch_warnings(action="error", category=pil.DecompressionBombWarning):
            image = pil.open(io.BytesIO(data), formats=_FORMATS)
    except pil.UnidentifiedImageError:
        raise DataError("not a JPEG, PNG or PNM image") from None
    if image.width * image.height > _PIXELS_PER_BYTE * len(data):
        raise DataError(f"{len(data)} bytes cannot hold an image of {image.width} x {image.height}")
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
        image = image.convert("I").point(lambda level: level / 256)
    return image.convert(mode)


def _load_pixels(data: bytes, framework: str, mode: str, scale: bool) -> Any:
    import numpy as np

    pixels = np.array(_load_image(data, mode))
    if scale:
        pixels = pixels.astype(np.float32) / 255
    if not framework:
        return pixels
    module = import_extra(framework, None, f"decoding images to {framework} tensors")
    channels_first = np.atleast_3d(pixels).transpose(2, 0, 1).copy()
    if framework == "paddle":
        return module.to_tensor(channels_first)
    return module.from_numpy(pixels if mode == "L" else channels_first)  # As webdataset does.
