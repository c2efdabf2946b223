"""The probability of speech in each frame, by Silero's model. Its package would import torch."""

import os
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from typing import Any

import numpy as np

from ..base.errors import MissingExtraError, import_extra
from .framing import Floats

RATE = 16_000
FRAME = 512

_CONTEXT = 64  # The model sees so many samples before each frame.
_FRAMES_AT_ONCE = 256
_MODEL = "silero_vad/data/silero_vad_16k_sequence.onnx"


def model_path() -> str:
    try:
        if os.path.exists(path := str(distribution("silero-vad").locate_file(_MODEL))):
            return path
    except PackageNotFoundError:
        pass
    remedy = 'run `pip install ".[vad]"` in the shardtool checkout'
    raise MissingExtraError("finding speech needs silero-vad 6.3 or later", remedy=remedy)


@cache
def _model() -> Any:
    onnxruntime = import_extra("onnxruntime", "vad", "finding speech")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model_path(), options, ["CPUExecutionProvider"])


def speech_in(wave: Floats) -> Floats:
    """`wave` is mono, at `RATE`. The last frame is filled with zeros."""
    padded = np.pad(wave, (_CONTEXT, -len(wave) % FRAME))
    frames = np.lib.stride_tricks.sliding_window_view(padded, _CONTEXT + FRAME)[::FRAME]
    hidden = cell = np.zeros((1, 1, 128), np.float32)
    found = []
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        some = np.ascontiguousarray(frames[start : start + _FRAMES_AT_ONCE])
        inputs = {"input": some, "h": hidden, "c": cell}
        speech, hidden, cell = _model().run(["speech_probs", "hn", "cn"], inputs)
        found.append(speech.reshape(-1))
    return np.concatenate(found)
