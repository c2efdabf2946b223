"""The chain of handlers that each field is offered to."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial as bind
from typing import Any, NamedTuple

from ..base import gz
from ..base.errors import DataError, MissingExtraError, ShardtoolError, UsageError
from ..base.text import codec_of, decode_text
from . import images
from .registry import Function, endings, find, parse_extensions

Handler = Callable[[str, bytes], Any]
"""Gets a dot and the field's name, and its bytes. None passes the field to the next handler."""


class Continue(NamedTuple):
    """A handler's answer: go on to the next handler with this name and these bytes."""

    key: str
    data: bytes


class Decoded(NamedTuple):
    """A handler's answer: this is the value, even if it is None."""

    value: Any


def gunzip(key: str, data: bytes) -> Continue | None:
    """The default first handler."""
    return Continue(key[:-3], gz.expand(data)) if key[-3:].lower() == ".gz" else None


def handle_extension(extensions: str | Iterable[str], function: Function) -> Handler:
    """A handler that gives fields with these extensions to `function`."""
    return bind(_if_extension, frozenset(parse_extensions(extensions)), function)


def _if_extension(
    extensions: frozenset[str], function: Function, key: str, data: bytes
) -> Decoded | None:
    return None if extensions.isdisjoint(endings(key)) else Decoded(function(data))


def _if_registered(encoding: str | None, trust: bool, key: str, data: bytes) -> Decoded | None:
    function = find(key, encoding, trust)
    return None if function is None else Decoded(function(data))


def _as_handler(handler: Handler | str) -> Handler:
    if isinstance(handler, str):
        return handle_extension(images.EXTENSIONS, images.loader(handler))
    if not callable(handler):
        raise UsageError(f"a handler is a function or an image spec, not {handler!r}")
    return handler


class Decoder:
    """Offers each field to `pre` (gzip), then `handlers`, then `post` (the registry).

    A string among the handlers is an image spec, such as "rgb8". `only` names the fields to
    decode, and `partial` lets values that are already decoded pass.
    """

    def __init__(
        self,
        *handlers: Handler | str,
        pre: Iterable[Handler | str] | None = None,
        post: Iterable[Handler | str] | None = None,
        only: str | Iterable[str] | None = None,
        partial: bool = False,
        trust_pickles: bool = False,
        encoding: str | None = None,
    ) -> None:
        codec_of(encoding)  # Refuses an unknown one.
        if pre is None:
            pre = [gunzip]
        if post is None:
            post = [bind(_if_registered, encoding, trust_pickles)]
        if isinstance(only, str):
            only = only.split()
        self._handlers = [_as_handler(handler) for handler in (*pre, *handlers, *post)]
        self._only = None if only is None else {name.lower() for name in only}
        self._partial = partial

    def decode_field(self, name: str, data: bytes) -> Any:
        """The value of a field such as "wav" or "npy.gz"; its bytes if no handler claims it."""
        if not self._wants(name):
            return data
        try:
            return self._run(f".{name}", data)
        except ShardtoolError as error:
            error.at(field=name)
            raise
        # The next two say nothing about the data, so they must not pass for a bad sample.
        except ModuleNotFoundError as error:
            cause = f"decoding needs {error.name or error}"
            raise MissingExtraError(cause, remedy="install it", field=name) from error
        except MemoryError as error:
            raise ShardtoolError("not enough memory to decode it", field=name) from error
        except Exception as error:  # Each library, and each user's handler, has its own kinds.
            cause = f"cannot be decoded: {str(error) or type(error).__name__}"
            raise DataError(cause, field=name) from error

    def __call__(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        """Decode a sample as webdataset yields it: field names to bytes, beside `__key__`."""
        decoded = {}
        for name, value in sample.items():
            try:
                decoded[name] = self._decode_entry(name, value)
            except ShardtoolError as error:
                known = {**sample, **decoded}
                error.at(path=known.get("__url__"), key=known.get("__key__"), field=name)
                raise
        return decoded

    def _decode_entry(self, name: str, value: Any) -> Any:
        is_bytes = isinstance(value, bytes | bytearray | memoryview)
        if name.startswith("_"):
            return decode_text(bytes(value)) if is_bytes else value
        if not self._wants(name):
            return value
        if is_bytes:
            return self.decode_field(name, bytes(value))
        if value is None:
            raise DataError("the field is None")
        if self._partial:
            return value
        raise UsageError(
            f"expected bytes and got {type(value).__name__}",
            remedy="pass partial=True if some fields are already decoded",
        )

    def _wants(self, name: str) -> bool:
        return self._only is None or name.lower() in self._only

    def _run(self, key: str, data: bytes) -> Any:
        for handler in self._handlers:
            result = handler(key, data)
            if isinstance(result, Continue):
                key, data = result
            elif isinstance(result, Decoded):
                return result.value
            elif result is not None:
                return result
        return data
