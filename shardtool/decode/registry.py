"""Which function decodes which extension: registered in code, built in, or from a plug-in."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ..audio.names import AUDIO_EXTENSIONS
from ..base.errors import ShardtoolError, UsageError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Function = Callable[[bytes], Any]
F = TypeVar("F", bound=Function)

ENTRY_POINT_GROUP = "shardtool.decoders"

BUILT_IN = {
    "txt text transcript lab": (".formats", "load_text", "encoding"),
    "cls cls2 class count index inx id": (".formats", "load_integer", "encoding"),
    "json jsn": (".formats", "load_json", "encoding"),
    "pyd pickle pkl": (".pickles", "load_pickle", "trust"),
    "pdparams": (".pickles", "load_pdparams", "trust"),
    "pth": (".pth", "load_pth", "trust"),
    "ten tb tenbin": (".tenbin", "load_ten"),
    "mp msg msgpack messagepack": (".formats", "load_msgpack"),
    "cbor": (".formats", "load_cbor"),
    "npy": (".npy", "load_npy"),
    "npz": (".npy", "load_npz"),
    " ".join(AUDIO_EXTENSIONS): ("..audio.decode", "decode"),
}
"""By extensions: a module, which is imported on first use, its function, and its options."""

_BY_EXTENSION = {name: entry for names, entry in BUILT_IN.items() for name in names.split()}

_registered: dict[str, Function] = {}


@overload
def register(extensions: str | Iterable[str]) -> Callable[[F], F]: ...
@overload
def register(extensions: str | Iterable[str], function: F) -> F: ...
def register(extensions: str | Iterable[str], function: Function | None = None) -> Any:
    """Have every `Decoder` give fields with these extensions to `function`. Also a decorator."""
    names = parse_extensions(extensions)
    if function is None:
        return partial(register, names)
    if not callable(function):
        raise UsageError(f"a decoder is a function of bytes, not {function!r}")
    _registered.update(dict.fromkeys(names, function))
    return function


def parse_extensions(extensions: str | Iterable[str]) -> list[str]:
    """From a list or a space-separated string, in any case, with or without a leading dot."""
    given = extensions.split() if isinstance(extensions, str) else extensions
    names = [name.lower().lstrip(".") for name in given] if isinstance(given, Iterable) else []
    if not names or not all(names):
        raise UsageError(f'expected extensions such as "mid seg.json", not {extensions!r}')
    return names


def endings(key: str) -> list[str]:
    """The extensions that a field answers to, longest first: `x.seg.jpg`, `seg.jpg`, `jpg`."""
    parts = key.lower().lstrip(".").split(".")[-16:]  # No extension has more; a name might.
    return [".".join(parts[start:]) for start in range(len(parts))]


def find(key: str, encoding: str | None, trust: bool) -> Function | None:
    """The decoder of the longest ending. The usual fields never cost a search for plug-ins."""
    for name in endings(key):
        if function := _registered.get(name) or _built_in(name, encoding, trust) or _plug_in(name):
            return function
    return None


@lru_cache(maxsize=256)
def _built_in(extension: str, encoding: str | None, trust: bool) -> Function | None:
    if extension not in _BY_EXTENSION:
        return None
    module, name, *wanted = _BY_EXTENSION[extension]
    function = getattr(import_module(module, __package__), name)
    options = {"encoding": encoding, "trust": trust}
    return partial(function, **{option: options[option] for option in wanted})


@cache
def _entry_points() -> "dict[str, list[EntryPoint]]":
    from importlib.metadata import entry_points

    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        found.setdefault(entry.name.lower().lstrip("."), []).append(entry)
    return found


def _plug_in(extension: str) -> Function | None:
    entries = _entry_points().get(extension)
    if not entries:
        return None
    names = sorted({entry.value for entry in entries})
    if len(names) > 1:
        raise ShardtoolError(
            f"the plug-ins {' and '.join(names)} each decode .{extension}",
            remedy="keep only one installed",
        )
    try:
        function: Function = entries[0].load()
        if not callable(function):
            raise TypeError("it is not a function")
    except Exception as error:
        raise ShardtoolError(
            f"the plug-in {names[0]} for .{extension} is broken ({type(error).__name__}: {error})",
            remedy="repair or uninstall the package that provides it",
        ) from error
    return function
