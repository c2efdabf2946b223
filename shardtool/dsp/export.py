"""The STFT and its inverse as ONNX graphs, from operators that TensorRT documents as supported."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base.errors import ShardtoolError, import_extra
from . import envelope
from .graphs import FORWARD, INVERSE, Graphs
from .judge import require_invertible, split
from .roundtrip import TOLERANCE
from .settings import StftSettings
from .signals import noise
from .transform import bases, transform

_HEADER = '<ir_version: 8, opset_import: ["" : 17], producer_name: "shardtool">'

_FORWARD = """
stft (float[batch, length] wave)
  => (float[batch, {bins}, frames] real, float[batch, {bins}, frames] imag) {{
    {padding}
    channel = Unsqueeze(padded, axis1)
    parts = Conv<strides = [{hop}]>(channel, kernels)
    real, imag = Split<axis = 1>(parts)
}}"""

# Pad's reflect mode refuses clips shorter than the padding, so the ends are gathered instead.
_MIRROR = """
    shape = Shape(wave)
    size = Gather(shape, one)
    last = Sub(size, one)
    there_and_back = Add(last, last)
    period = Max(there_and_back, one)
    beyond = Add(after, last)
    places = Concat<axis = 0>(before, beyond)
    outward = Mod(places, period)
    homeward = Sub(period, outward)
    sources = Min(outward, homeward)
    ends = Gather<axis = 1>(wave, sources)
    head, tail = Split<axis = 1>(ends)
    padded = Concat<axis = 1>(head, wave, tail)"""

# The envelope is built from the frames that are there, which is what keeps the tail right.
_INVERSE = """
istft (float[batch, {bins}, frames] real, float[batch, {bins}, frames] imag{length})
  => (float[batch, samples] wave) {{
    parts = Concat<axis = 1>(real, imag)
    sums = ConvTranspose<strides = [{hop}]>(parts, kernels)
    shape = Shape(real)
    count = Gather(shape, frame_axis)
    row = Concat<axis = 0>(single, single, count)
    ones = Expand(unit, row)
    envelope = ConvTranspose<strides = [{hop}]>(ones, squares)
    covered = Greater(envelope, lost)
    divisor = Max(envelope, lost)
    quotient = Div(sums, divisor)
    channel = Where(covered, quotient, silence)
    padded = Squeeze(channel, axis1)
    {trimming}
}}"""

_TO_LENGTH = """
    wanted = Unsqueeze(length, axis0)
    pads = Concat<axis = 0>(no_pads, wanted)
    filled = Pad(padded, pads)
    stop = Add(start, wanted)
    wave = Slice(filled, start, stop, axis1)"""
_LESS_PADDING = "wave = Slice(padded, start, stop, axis1)"


def build_graphs(settings: StftSettings, takes_length: bool = True) -> dict[str, bytes]:
    """The contents of `stft.onnx` and `istft.onnx`, by name.

    The first takes `wave` [B, L] to `real` and `imag` [B, F, T]; the second takes those, and
    with `takes_length` an int64 scalar `length`, to `wave`. B, L and T are free, but there must be
    at least one frame.
    """
    require_invertible(settings)
    kernels, sizes = bases(settings), {"bins": settings.bins, "hop": settings.hop}
    forward: dict[str, Any] = {"kernels": kernels.forward, "axis1": [1]}
    if settings.padding:
        steps = np.arange(1, settings.padding + 1, dtype=np.int64)
        forward |= {"one": 1, "before": steps[::-1], "after": steps}
    padding = _MIRROR if settings.padding else "padded = Identity(wave)"
    inverse = {
        "kernels": kernels.inverse,
        "squares": kernels.envelope,
        "unit": np.ones((1, 1, 1), np.float32),
        "lost": np.float32(envelope.LOST),
        "silence": np.float32(0),
        "start": [settings.padding],
        "single": [1],
        "axis1": [1],
        "frame_axis": [2],
    }
    if takes_length:
        inverse |= {"no_pads": [0, 0, 0], "axis0": [0]}
        text = _INVERSE.format(length=", int64 length", trimming=_TO_LENGTH, **sizes)
    else:
        inverse["stop"] = [-settings.padding or np.iinfo(np.int64).max]
        text = _INVERSE.format(length="", trimming=_LESS_PADDING, **sizes)
    return {
        FORWARD: _serialise(_FORWARD.format(padding=padding, **sizes), forward),
        INVERSE: _serialise(text, inverse),
    }


def _serialise(text: str, constants: Mapping[str, Any]) -> bytes:
    onnx = import_extra("onnx", "onnx", "exporting graphs")
    model = onnx.parser.parse_model(_HEADER + text)
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


def self_test(graphs: Graphs) -> dict[tuple[int, int], float]:
    """Run `graphs` on noise at several shapes; return the largest error by (batch, length).

    That is the worst of the round trip and of each direction against the FFT, leaving out
    ill-conditioned and lost samples. One beyond `TOLERANCE` is an error.
    """
    settings = graphs.settings
    shapes = [
        (1, settings.shortest(1) + settings.hop // 3 + 1),
        (2, settings.shortest(settings.overlap + 2)),
        (3, settings.longest(2 * settings.overlap + 5)),
        (1, settings.shortest(2 * settings.overlap + 200) + 1),
    ]
    errors = {shape: _largest_error(graphs, *shape) for shape in shapes}
    for shape, error in errors.items():
        if not error <= TOLERANCE:
            raise ShardtoolError(
                f"the graphs are off by {error:.1e} at shape {list(shape)}, beyond {TOLERANCE:g}",
                remedy="use a shorter hop, or try another version of onnxruntime",
            )
    return errors


def _largest_error(graphs: Graphs, batch: int, length: int) -> float:
    fft = transform(graphs.settings, "fft")
    waves = noise(batch * length).reshape(batch, length)
    spectra, expected = graphs.stft(waves), np.stack([fft.forward(wave) for wave in waves])
    errors: list[NDArray[np.floating]] = [np.abs(spectra - expected) / np.abs(expected).max()]
    returned = graphs.returned(length)
    for source in (spectra, expected):
        for row in graphs.istft(source, length) - waves[:, :returned]:
            errors += [np.abs(region.sound(row)) for region in split(graphs.settings, returned)]
    return float(np.max([part.max(initial=0) for part in errors]))
