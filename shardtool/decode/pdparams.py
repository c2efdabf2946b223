"""What `paddle.save` writes is a pickle of NumPy arrays, so Paddle is not needed."""

from typing import Any

import numpy as np

from .pickles import load_pickle
from .walk import walk


def load_pdparams(data: bytes, trust: bool) -> Any:
    value = load_pickle(data, trust)
    if isinstance(value, dict):
        value.pop("StructuredToParameterName@@", None)  # Paddle's own bookkeeping.
    for part in walk(value):
        if isinstance(part, list):
            part[:] = map(_without_tensor_name, part)
        elif isinstance(part, dict):
            for key, item in part.items():
                part[key] = _without_tensor_name(item)
    return _without_tensor_name(value)


def _without_tensor_name(value: Any) -> Any:
    """Outside a state dict, Paddle saves a tensor as its name and its array."""
    match value:
        case tuple((str(), np.ndarray() as array)):
            return array
    return value
