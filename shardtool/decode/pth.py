"""What `torch.save` writes, as tensors and plain data: a zip of one pickle and raw storages."""

import sys
from io import BytesIO
from math import prod
from types import ModuleType
from typing import Any

from ..base.errors import DataError, import_extra
from .npy import check_shape, unzip
from .pickles import PlainUnpickler, needs_trust

_STORAGES = {
    "torch.BoolStorage": "bool",
    "torch.ByteStorage": "uint8",
    "torch.CharStorage": "int8",
    "torch.ShortStorage": "int16",
    "torch.IntStorage": "int32",
    "torch.LongStorage": "int64",
    "torch.HalfStorage": "float16",
    "torch.BFloat16Storage": "bfloat16",
    "torch.FloatStorage": "float32",
    "torch.DoubleStorage": "float64",
    "torch.ComplexFloatStorage": "complex64",
    "torch.ComplexDoubleStorage": "complex128",
}


def load_pth(data: bytes, trust: bool) -> Any:
    torch = import_extra("torch", None, "decoding .pth")
    if trust:
        return torch.load(BytesIO(data), map_location="cpu", weights_only=False)
    if data.startswith(b"\x80"):
        raise needs_trust("the format of torch before 1.6")
    # Every member lies in one folder, which is named after the file that was saved.
    members = {name.partition("/")[2]: content for name, content in unzip(data).items()}
    if "data.pkl" not in members:
        raise DataError("not written by torch.save: the archive has no data.pkl")
    if members.get("byteorder", b"little") != sys.byteorder.encode():
        raise needs_trust("tensors in another byte order")
    return _TensorUnpickler(members, torch).load(BytesIO(members["data.pkl"]))


class _TensorUnpickler(PlainUnpickler):
    def __init__(self, members: dict[str, bytes], torch: ModuleType) -> None:
        super().__init__(sum(map(len, members.values())))
        self._members = members
        self._torch = torch
        self._storages: dict[tuple[str, str], Any] = {}
        self.arguments.update(_STORAGES)
        self.constructors |= {
            "torch.Size": torch.Size,
            "torch._utils._rebuild_tensor_v2": self._tensor,
            "torch._utils._rebuild_parameter": lambda data, grad, _: torch.nn.Parameter(data, grad),
        }

    def persistent_load(self, reference: Any) -> Any:
        """A storage, as a flat tensor. Its length is that of its bytes, whatever is claimed."""
        _, kind, key, _device, _length = reference
        place = ("data/" + key, _STORAGES[kind.path])
        if place not in self._storages:
            torch = self._torch
            raw, dtype = bytearray(self._members[place[0]]), getattr(torch, place[1])
            flat = torch.frombuffer(raw, dtype=dtype) if raw else torch.empty(0, dtype=dtype)
            self._storages[place] = flat
        return self._storages[place]

    def _tensor(
        self, flat: Any, offset: Any, shape: Any, strides: Any, grad: Any, _: Any, flags: Any = None
    ) -> Any:
        if flags:
            raise needs_trust("a lazily conjugated or negated tensor")
        self.spend(prod(check_shape(shape)))  # With a stride of 0, one element can fill any shape.
        # `as_strided` refuses to reach outside the storage.
        return flat.as_strided(shape, strides, offset).detach().requires_grad_(grad)
