"""A user's function: naming it, telling whether it has changed, and setting it up in a worker."""

import inspect
import os
import pickle
import sys
import threading
import traceback
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from itertools import count
from types import CodeType
from typing import Any

import msgspec
from xxhash import xxh3_128

from .. import storage
from ..base.errors import ShardtoolError, UsageError

_HOW = "write it like codec.py:Encoder or package.module:function"


class FunctionError(ShardtoolError):
    """The user's code has failed. Its traceback is a note of this error."""

    @classmethod
    def of(cls, error: BaseException, doing: str) -> "FunctionError":
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_OURS):
            frames = frames.tb_next
        made = cls(f"{doing} raised {type(error).__name__}: {error}")
        made.add_note("".join(traceback.format_exception(type(error), error, frames)).rstrip())
        return made


_OURS = ("shardtool.", "importlib", "_frozen_importlib")
_built = threading.local()
"""A cluster's worker may have several threads, and a model need not be safe for them."""


class Function(msgspec.Struct, frozen=True):
    """One that is named is imported by the workers alone, as a model may not survive a fork."""

    target: Any
    """The function or class itself, or the path or name of its module."""
    name: str
    identity: str
    run: str

    @classmethod
    def of(cls, given: str | Callable[..., Any]) -> "Function":
        run = os.path.basename(storage.Scratch.folder()) + "/" + os.urandom(8).hex()
        if not isinstance(given, str):
            if not callable(given):
                raise UsageError(f"a {type(given).__name__} is no function", remedy=_HOW)
            name = getattr(given, "__qualname__", type(given).__qualname__)
            return cls(given, name, _identity(given), run)
        module, _, name = given.rpartition(":")
        if not (module and name):
            raise UsageError(f"cannot understand the function {given!r}", remedy=_HOW)
        module = os.path.abspath(module) if module.endswith(".py") else module
        path = module if module.endswith(".py") else _file_of(module)
        if path is None or not os.path.isfile(path):
            raise UsageError("no such file or module", path=module, remedy=_HOW)
        return cls(module, name, xxh3_128(storage.read_all(path) + name.encode()).hexdigest(), run)

    def ready(self) -> Callable[[Any], Any]:
        """A class is built once, and told the worker's number if it takes `worker`."""
        if getattr(_built, "run", None) != (run := (self.run, os.getpid())):
            _built.run = _built.function = None
            try:
                found = self._imported() if isinstance(self.target, str) else self.target
                is_class = inspect.isclass(found.func if isinstance(found, partial) else found)
                _built.function = self._instance(found) if is_class else found
            except ShardtoolError:
                raise
            except (Exception, SystemExit) as error:
                raise FunctionError.of(error, f"setting up {self.name}") from error
            if not callable(_built.function):
                raise UsageError(f"{self.name} is no function, and no class with __call__")
            _built.run = run
        return _built.function  # type: ignore[no-any-return]

    def _imported(self) -> Any:
        is_file = self.target.endswith(".py")
        folder = os.path.dirname(self.target) if is_file else os.getcwd()
        sys.path[:0] = [folder] * (folder not in sys.path)
        if is_file:
            # Its own name may be taken, as `codecs.py` is.
            name = f"shardtool_function_{os.path.basename(self.target)[:-3]}"
            spec = spec_from_file_location(name, self.target)
            assert spec is not None
            module = sys.modules[name] = module_from_spec(spec)
            exec(compile(storage.read_all(self.target), self.target, "exec"), vars(module))
        else:
            module = import_module(self.target)
        try:
            return reduce(getattr, self.name.split("."), module)
        except AttributeError:
            raise UsageError(f"it has no {self.name}", path=self.target) from None

    def _instance(self, kind: Callable[..., Any]) -> Any:
        wants_number = "worker" in inspect.signature(kind).parameters
        return kind(worker=self._number()) if wants_number else kind()

    def _number(self) -> int:
        """From 0 on each machine. Whoever first makes the file of a number has it."""
        start = os.path.join(os.path.dirname(storage.Scratch.path()), self.run)
        os.makedirs(os.path.dirname(start), mode=0o700, exist_ok=True)
        return next(number for number in count() if storage.write_new(f"{start}-{number}", []))


def _file_of(module: str) -> str | None:
    sys.path.insert(0, os.getcwd())
    try:
        return getattr(find_spec(module), "origin", None)
    except (ImportError, ValueError):
        return None
    finally:
        sys.path.pop(0)


def _identity(function: Any) -> str:
    """Of its code, its file and the values that it uses. Random, if those cannot be told."""
    digest, bound = xxh3_128(), list[Any]()
    while isinstance(function, partial):
        bound, function = [*bound, function.args, function.keywords], function.func
    if inspect.ismethod(function):
        bound, function = [*bound, function.__self__], function.__func__
    if not (inspect.isfunction(function) or inspect.isclass(function)):
        bound, function = [*bound, function.__getstate__()], type(function)
    bound += [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    bound += [getattr(function, name, None) for name in ("__defaults__", "__kwdefaults__")]
    with suppress(Exception):
        digest.update(pickle.dumps(bound))
        describe = partial(_described, function.__module__, set())
        digest.update(msgspec.json.encode(function, enc_hook=describe, order="deterministic"))
        with suppress(OSError, TypeError):  # A notebook's cell has no file.
            digest.update(inspect.getsource(inspect.getmodule(function) or function).encode())
        return digest.hexdigest()
    return os.urandom(16).hex()


def _described(module: str, seen: set[int], value: Any) -> Any:
    """What the code of a module does with its plain values. Other objects count by their types."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, Namespace | os.PathLike):
        return str(value)
    is_own = getattr(value, "__module__", None) == module and id(value) not in seen
    seen.add(id(value))
    if is_own and inspect.isclass(value):
        return value.__bases__, {n: v for n, v in vars(value).items() if n != "__slotnames__"}
    if is_own and inspect.isfunction(value):
        codes = [value.__code__]
        for code in codes:
            codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        used = {name: value.__globals__.get(name) for code in codes for name in code.co_names}
        return codes[0], used, value.__defaults__, value.__kwdefaults__, inspect.unwrap(value)
    return type(value).__name__
