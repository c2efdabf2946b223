"""Descriptions and checks of decoded values of any type."""

import math
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..base import limits
from ..base.errors import DataError, encodable

_ROOM = 100_000
"""About how many characters of a text or JSON value are shown."""
_ROOM_INSIDE = 1_000
"""The same for one item of a container that cannot be shown whole."""
_ITEMS = 32
_ITEMS_IN_ALL = 256
_DEPTH = 8
_KEY_CHARACTERS = 200

SEQUENCES = (list, tuple, set, frozenset)


def summarise(value: Any) -> dict[str, Any]:
    """Describe `value` in strict JSON of bounded size. `truncated` marks what is shown in part."""
    return _Summariser().describe(value, depth=0)


def require_finite(value: Any) -> None:
    """Refuse NaN and infinity in any array, tensor or waveform within `value`."""
    for part in walk(value):
        if _is_array(part) and (count := _count_non_finite(part)):
            places = f"{count} place{'' if count == 1 else 's'}"
            shape = tuple(part.shape)
            raise DataError(f"an array of shape {shape} holds NaN or infinity in {places}")


def walk(value: Any) -> Iterator[Any]:
    """`value` and all within it, each once however often it is shared, at any depth."""
    seen = {id(value)}
    waiting = [value]
    while waiting:
        yield (value := waiting.pop())
        if isinstance(value, dict):
            parts = [*value, *value.values()]
        elif isinstance(value, SEQUENCES):
            parts = list(value)
        else:
            continue
        for part in parts:
            if id(part) not in seen:
                seen.add(id(part))
                waiting.append(part)


def _count_non_finite(array: Any) -> int:
    if not _is(array, "numpy", "ndarray"):
        inexact = array.is_floating_point() or array.is_complex()
        return int((~array.isfinite()).sum()) if inexact else 0
    import numpy as np

    if array.dtype.names:
        return sum(_count_non_finite(array[name]) for name in array.dtype.names)
    if array.dtype.kind not in "fc":
        return 0
    return int(array.size - np.count_nonzero(np.isfinite(array)))


def _is(value: Any, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: a module that is not loaded has made no values."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_array(value: Any) -> bool:
    kinds = (("numpy", "ndarray"), ("torch", "Tensor"), ("paddle", "Tensor"))
    return not isinstance(value, int | float | str) and any(_is(value, *kind) for kind in kinds)


class _Summariser:
    def __init__(self) -> None:
        self._items_left = _ITEMS_IN_ALL

    def describe(self, value: Any, depth: int) -> dict[str, Any]:
        room = _ROOM_INSIDE if depth else _ROOM
        if _is(value, "shardtool.audio.decode", "Audio"):
            waveform = value.waveform
            num_samples, channels = (*waveform.shape, 1)[:2]
            peak = max(float(waveform.max()), -float(waveform.min())) if waveform.size else 0.0
            return summarise_audio(value.sample_rate, channels, num_samples, peak)
        if _is_array(value):
            dtype = str(value.dtype).removeprefix("torch.").removeprefix("paddle.")
            return {"type": "array", "shape": list(value.shape), "dtype": dtype[:room]}
        if _is(value, "PIL.Image", "Image"):
            width, height = value.size
            return {"type": "image", "width": width, "height": height, "mode": value.mode}
        if isinstance(value, bytes | bytearray | memoryview):
            return {"type": "bytes", "size": len(value)}
        if isinstance(value, str):
            cut = {"length": len(value), "truncated": True} if len(value) > room else {}
            return {"type": "text", "text": encodable(value[:room]), **cut}
        try:
            return {"type": "json", "value": _JsonCopier(room).copy(value)}
        except _NotShown:
            if isinstance(value, (dict, *SEQUENCES)):
                return self._describe_container(value, depth)
        # Never `repr`: it may be endless, and it is code of the value's own.
        return {"type": "object", "class": type(value).__qualname__}

    def _describe_container(self, value: Any, depth: int) -> dict[str, Any]:
        count = min(len(value), _ITEMS, self._items_left) if depth < _DEPTH else 0
        self._items_left -= count
        items: dict[str, Any] | list[Any]
        if isinstance(value, dict):
            kind, pairs = "dict", islice(value.items(), count)
            items = {_label(key): self.describe(item, depth + 1) for key, item in pairs}
        else:
            kind, items = "list", [self.describe(item, depth + 1) for item in islice(value, count)]
        cut = {"truncated": True} if len(items) < len(value) else {}
        return {"type": kind, "length": len(value), "items": items, **cut}


def summarise_audio(rate: int, channels: int, num_samples: int, peak: float) -> dict[str, Any]:
    return {
        "type": "audio",
        "sample_rate": rate,
        "channels": channels,
        "num_samples": num_samples,
        "duration": num_samples / rate,
        "peak": _number(peak),
    }


class _NotShown(Exception):
    """The value is not JSON-like, or too large to show whole."""


class _JsonCopier:
    def __init__(self, room: int) -> None:
        self._room = room

    def copy(self, value: Any, depth: int = 0) -> Any:
        if _is(value, "numpy", "generic"):
            value = value.item()
        self._room -= 4 + (len(value) if isinstance(value, str) else 0)
        if self._room < 0 or depth > limits.JSON_DEPTH:
            raise _NotShown
        match value:
            case None | bool():
                return value
            case int() if value.bit_length() <= 128:
                return int(value)
            case float():
                return _number(value)
            case str():
                return encodable(value)  # A pickle can hold half a surrogate pair.
            case list() | tuple():
                return [self.copy(item, depth + 1) for item in value]
            case dict():
                copy = {self._key(key): self.copy(item, depth + 1) for key, item in value.items()}
                if len(copy) == len(value):  # Not so with both 1 and "1" as keys.
                    return copy
        raise _NotShown

    def _key(self, key: Any) -> str:
        if not isinstance(key, str | int | float):
            raise _NotShown
        return str(self.copy(key))


def _label(key: Any) -> str:
    if isinstance(key, str):
        return encodable(key[:_KEY_CHARACTERS])
    if isinstance(key, bytes):
        return repr(key[:_KEY_CHARACTERS])
    try:
        return str(_JsonCopier(_KEY_CHARACTERS).copy(key))
    except _NotShown:
        return f"<{type(key).__qualname__}>"


def _number(value: float) -> float | str:
    """JSON has no NaN or infinity, so they are spelled out."""
    return float(value) if math.isfinite(value) else str(value)
