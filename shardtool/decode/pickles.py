"""Unpickling that yields plain data and runs nothing.

Restricting `pickle.Unpickler.find_class` is not enough: the unpickler still allocates whatever a
length or memo index claims, hashes keys of exponential size, and hands any state to the objects it
allows, which can corrupt a NumPy array. So the instructions are carried out here.
"""

import collections
import datetime
import pickle
import pickletools
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from math import prod
from operator import length_hint
from typing import Any

from ..base import limits
from ..base.errors import DataError, UntrustedError
from .formats import require_end
from .npy import array_from, check_shape
from .summary import walk

_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|UNICODE|BYTES|BYTEARRAY)\d?")
_LITERALS = {op.name for op in pickletools.opcodes if _LITERAL.fullmatch(op.name)}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float, str, bool)}
_TIMES = ("date", "time", "datetime", "timedelta", "timezone")
# How protocols 0 to 2, and NumPy 1, spell the names.
_OLD_SPELLINGS = {
    "__builtin__.long": "builtins.int",
    "__builtin__.unicode": "builtins.str",
    "__builtin__.": "builtins.",
    "numpy.core.": "numpy._core.",
}
# A pickle can use one value many times. Real ones stay far below this much work for each byte.
_WORK_PER_BYTE = 16
_WORK_FOR_FREE = 1 << 16


def load_pickle(data: bytes, trust: bool) -> Any:
    stream = BytesIO(data)
    value = pickle.load(stream) if trust else PlainUnpickler(len(data)).load(stream)
    require_end(stream, "pickle")
    return value


def load_pdparams(data: bytes, trust: bool) -> Any:
    """What `paddle.save` writes is a pickle of NumPy arrays, so Paddle is not needed."""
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
    import numpy as np

    match value:
        case tuple((str(), np.ndarray() as array)):
            return array
    return value


def needs_trust(what: str) -> UntrustedError:
    return UntrustedError(
        f"the pickle holds {what}, which is not plain data",
        remedy="if you trust it to run code, pass --trust-pickles (in Python, trust_pickles=True)",
    )


@dataclass(frozen=True)
class Name:
    """Stands for a class or function that a pickle names. Nothing is ever imported for it."""

    path: str


@dataclass(eq=False)
class _Pending:
    """An array or dtype whose state is still to come."""

    build: Callable[[Any], Any]
    value: Any = None


class PlainUnpickler:
    """Loads one pickle, with work in proportion to the `size` of the field that holds it."""

    def __init__(self, size: int) -> None:
        self._work_left = _WORK_PER_BYTE * size + _WORK_FOR_FREE
        self._stack: list[Any] = []
        self._marked: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self.constructors: dict[str, Callable[..., Any]] = {
            "builtins.set": lambda items=(): set(self._keys(items)),
            "builtins.frozenset": lambda items=(): frozenset(self._keys(items)),
            "builtins.tuple": tuple,
            "builtins.complex": complex,
            "builtins.bytes": lambda: b"",
            "builtins.bytearray": lambda data=b"": bytearray(_bytes(data)),
            "_codecs.encode": _encode,
            "collections.OrderedDict": lambda: collections.OrderedDict(),
            "collections.Counter": lambda counts: collections.Counter(dict.copy(counts)),
            "collections.defaultdict": _defaultdict,
            **{f"datetime.{name}": getattr(datetime, name) for name in _TIMES},
            "numpy.dtype": lambda code, *_: _Pending(lambda state: _dtype(code, state)),
            "numpy._core.multiarray._reconstruct": lambda *_: _Pending(_array_from_state),
            "numpy._core.multiarray.scalar": _scalar,
            "numpy._core.numeric._frombuffer": _array,
        }
        # Names that may be passed to a constructor but never called.
        self.arguments = {"numpy.ndarray", *(f"builtins.{name}" for name in _FACTORIES)}

    def load(self, stream: BytesIO) -> Any:
        try:
            for op, argument, _ in pickletools.genops(stream):
                self._step(op.name, argument)
            (value,) = self._stack
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise DataError(f"damaged pickle: {error}") from None
        _check_plain(value)
        return value

    def persistent_load(self, reference: Any) -> Any:
        raise needs_trust("a reference to something outside it")

    def spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise needs_trust("values repeated to many times its own size")

    def _step(self, op: str, argument: Any) -> None:
        stack = self._stack
        match op:
            case _ if op in _LITERALS:
                stack.append(argument)
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                value = self._memo[argument]
                stack.append(value.value if isinstance(value, _Pending) else value)
            case _ if op in _CONSTANTS:
                stack.append(_CONSTANTS[op])
            case _ if op in _EMPTY:
                stack.append(_EMPTY[op]())
            case "STRING" | "BINSTRING" | "SHORT_BINSTRING":  # Python 2's text and bytes alike.
                stack.append(argument if argument.isascii() else _bytes(argument))
            case "MARK":
                self._marked.append(stack)
                self._stack = []
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple([stack.pop() for _ in range(int(op[-1]))][::-1]))
            case "APPEND":
                self._collect("APPENDS", [stack.pop()])
            case "SETITEM":
                self._collect("SETITEMS", [stack.pop(-2), stack.pop()])
            case "TUPLE" | "LIST" | "DICT" | "FROZENSET" | "APPENDS" | "SETITEMS" | "ADDITEMS":
                self._stack = self._marked.pop()
                self._collect(op, stack)
            case "POP" if stack:
                stack.pop()
            case "POP" | "POP_MARK":
                self._stack = self._marked.pop()
            case "GLOBAL":
                stack.append(self._name(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                stack.append(self._name(stack.pop(-2), stack.pop()))
            case "REDUCE":
                stack.append(self._call(stack.pop(-2), stack.pop()))
            case "BUILD":
                stack.append(self._build(stack.pop(-2), stack.pop()))
            case "BINPERSID":
                stack.append(self.persistent_load(stack.pop()))
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise needs_trust(f"the instruction {op}")

    def _collect(self, op: str, items: list[Any]) -> None:
        stack = self._stack
        match op:
            case "TUPLE":
                stack.append(tuple(items))
            case "LIST":
                stack.append(items)
            case "DICT":
                stack.append(dict(self._pairs(items)))
            case "FROZENSET":
                stack.append(frozenset(self._keys(items)))
            case "APPENDS":
                list.extend(stack[-1], items)
            case "ADDITEMS":
                set.update(stack[-1], self._keys(items))
            case "SETITEMS" if isinstance(stack[-1], dict):
                for key, value in self._pairs(items):
                    stack[-1][key] = value
            case _:
                raise ValueError("it sets items of something that is no dict")

    def _pairs(self, items: list[Any]) -> Iterator[tuple[Any, Any]]:
        return zip(self._keys(items[::2]), items[1::2], strict=True)

    def _keys(self, keys: Iterable[Any]) -> list[Any]:
        """Pay for hashing `keys`, which visits a shared part each time and recurses unchecked."""
        level = checked = list(keys)
        for _ in range(limits.JSON_DEPTH):
            self.spend(sum(map(sys.getsizeof, level)) // 64)
            nests = [key for key in level if isinstance(key, tuple | frozenset)]
            if not nests:
                return checked
            self.spend(sum(map(len, nests)))
            level = [part for nest in nests for part in nest]
        raise needs_trust(f"a key nested deeper than {limits.JSON_DEPTH} levels")

    def _name(self, module: Any, name: Any) -> Name:
        if not (isinstance(module, str) and isinstance(name, str)):
            raise ValueError("a name is not text")
        path = f"{module}.{name}"
        for old, new in _OLD_SPELLINGS.items():
            path = path.replace(old, new)
        if path not in self.constructors and path not in self.arguments:
            raise needs_trust(repr(path[:200]))
        return Name(path)

    def _call(self, name: Any, arguments: Any) -> Any:
        if not (isinstance(name, Name) and isinstance(arguments, tuple)):
            raise ValueError("it calls something that is no function")
        if name.path not in self.constructors:
            raise needs_trust(f"a call of {name.path}")
        self._pay_for_copying(arguments)
        return self.constructors[name.path](*arguments)

    def _build(self, target: Any, state: Any) -> Any:
        if isinstance(target, _Pending) and isinstance(state, tuple):
            self._pay_for_copying(state)
            target.value = target.build(state)
            return target.value
        # A torch state dict notes its layers' versions in this attribute.
        if isinstance(target, collections.OrderedDict) and dict.keys(state) == {"_metadata"}:
            vars(target).update(state)
            return target
        raise needs_trust("an object with attributes")

    def _pay_for_copying(self, values: tuple[Any, ...]) -> None:
        self.spend(sum(1 + length_hint(value) for value in values))


def _check_plain(value: Any) -> None:
    """Refuse a result in which one of our stand-ins is left."""
    for part in walk(value):
        if isinstance(part, Name):
            raise needs_trust(repr(part.path))
        if isinstance(part, _Pending):
            raise DataError("damaged pickle: an array lacks its contents")


def _bytes(data: Any) -> bytes:
    """Old protocols hold bytes as Latin-1 text."""
    return data.encode("latin-1") if isinstance(data, str) else b"".join([data])


def _encode(text: Any, encoding: Any) -> bytes:
    if encoding != "latin1":
        raise needs_trust("a call of a codec")
    return _bytes(text)


def _defaultdict(factory: Name | None = None) -> Any:
    if factory is None:
        return collections.defaultdict()
    if (kind := _FACTORIES.get(factory.path.removeprefix("builtins."))) is None:
        raise needs_trust(f"a defaultdict of {factory.path}")
    return collections.defaultdict(kind)


def _dtype(code: Any, state: Any) -> Any:
    """Made from its name and byte order alone; the rest of the state could lie about it."""
    import numpy as np

    if not re.fullmatch(r"[biufcSU]\d{1,9}", code):
        raise needs_trust(f"an array of objects, records or times (type {code[:20]!r})")
    return np.dtype(code).newbyteorder(state[1])


def _array(data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Any:
    data = _bytes(data)
    if prod(check_shape(shape)) * dtype.itemsize != len(data):
        raise ValueError(f"{len(data)} bytes are not an array of shape {shape} and type {dtype}")
    array = array_from(data, dtype, shape, fortran=order == "F")
    return array if axes is None else array.transpose(axes)


def _array_from_state(state: Any) -> Any:
    _version, shape, dtype, fortran, data = state
    return _array(data, dtype, shape, "F" if fortran else "C")


def _scalar(dtype: Any, data: Any) -> Any:
    return _array(data, dtype, (), "C")[()] if dtype.itemsize else dtype.type()
