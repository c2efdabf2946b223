"""A user's function: naming it, telling whether it has changed, and setting it up in a worker."""

import inspect
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from itertools import count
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
                _built.function = self._instance(found) if inspect.isclass(found) else found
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
        sys.path += [folder] * (folder not in sys.path)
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

    def _instance(self, kind: type) -> Any:
        parameters = inspect.signature(kind).parameters
        if "worker" in parameters:
            return kind(worker=self._number())
        needs_one = any(p.default is p.empty and p.kind <= 1 for p in parameters.values())
        return kind(self._number()) if needs_one else kind()

    def _number(self) -> int:
        """From 0 on each machine. Whoever first makes the file of a number has it."""
        start = os.path.join(os.path.dirname(storage.Scratch.path()), self.run)
        os.makedirs(os.path.dirname(start), mode=0o700, exist_ok=True)
        return next(number for number in count() if storage.write_new(f"{start}-{number}", []))


def _file_of(module: str) -> str | None:
    sys.path.append(os.getcwd())
    try:
        return getattr(find_spec(module), "origin", None)
    except (ImportError, ValueError):
        return None
    finally:
        sys.path.pop()


def _identity(function: Any) -> str:
    """Of its source file and the values that it is bound to. Random, if those cannot be told."""
    digest, bound = xxh3_128(), list[Any]()
    while isinstance(function, partial):
        bound, function = [*bound, function.args, function.keywords], function.func
    if inspect.ismethod(function):
        bound, function = [*bound, function.__self__], function.__func__
    if not (inspect.isfunction(function) or inspect.isclass(function)):
        bound, function = [*bound, vars(function)], type(function)
    bound += [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    bound += [function.__qualname__, getattr(function, "__defaults__", None)]
    with suppress(Exception):
        digest.update(pickle.dumps(bound))
        digest.update(inspect.getsource(function).encode())
        with suppress(OSError, TypeError):  # A notebook's cell has no file.
            digest.update(inspect.getsource(inspect.getmodule(function) or function).encode())
        return digest.hexdigest()
    return os.urandom(16).hex()
