"""Everything shardtool raises on purpose."""

import importlib
from types import ModuleType
from typing import Any, Self

_MESSAGE_CHARACTERS = 1000


class ShardtoolError(Exception):
    """A problem that knows its cause, where it was met, and the way out."""

    def __init__(
        self,
        cause: str,
        *,
        remedy: str | None = None,
        path: str | None = None,
        line: int | None = None,
        offset: int | None = None,
        key: str | None = None,
        field: str | None = None,
        code: str | None = None,
    ) -> None:
        super().__init__(cause := _shortened(cause))
        self.cause = cause
        self.remedy = remedy
        self.path = path
        self.line = line
        self.offset = offset
        self.key = key
        self.field = field
        self.code = code
        """Names its kind, where a program acts on that."""

    def at(self, **place: str | int | None) -> Self:
        """Add what the caller knows of the place; what the raiser knew stays."""
        for name, value in place.items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        return self

    def as_dict(self) -> dict[str, Any]:
        """The attributes that are known, ready for JSON even if a name is not UTF-8."""
        names = ("path", "line", "offset", "key", "field", "cause", "remedy", "code")
        return {
            name: encodable(value) if type(value) is str else value
            for name in names
            if (value := getattr(self, name)) is not None
        }

    def __str__(self) -> str:
        known = self.as_dict()
        place = [_shortened(self.path)] if self.path else []
        names = (name for name in ("line", "offset", "key", "field") if name in known)
        place += [f"{name} {_shortened(str(known[name]))}" for name in names]
        message = f"{', '.join(place)}: {self.cause}" if place else self.cause
        return f"{message}; {self.remedy}" if self.remedy else message


class DataError(ShardtoolError):
    """Bad input: a sample or a container. `skip_bad` carries on past these and no others."""


class UsageError(ShardtoolError, ValueError):
    """A call that is wrong whatever the data holds."""


class MissingKeyError(ShardtoolError, KeyError):
    """A key or field that the source does not have."""


class UntrustedError(DataError):
    """Decoding it would run code; the data may well be sound."""


class MissingExtraError(ShardtoolError):
    """An optional dependency is not installed; the data may well be sound."""


def _shortened(text: str) -> str:
    """Messages quote data, which may be of any length. Both ends say something."""
    half = _MESSAGE_CHARACTERS // 2
    return text if len(text) <= 2 * half else f"{text[:half]} ... {text[-half:]}"


def encodable(text: str) -> str:
    """With the stand-ins for bytes that were not UTF-8 spelled out."""
    return text.encode(errors="backslashreplace").decode()


def import_extra(module: str, extra: str | None, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to get it.

    `extra` is None for torch and paddle, whose users choose the build.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = f'run `pip install ".[{extra}]"` in the shardtool checkout'
        if extra is None:
            remedy = f"run `pip install {'paddlepaddle' if module == 'paddle' else module}`"
        cause = f"{purpose} needs {module.partition('.')[0]}"
        raise MissingExtraError(cause, remedy=remedy) from error


def whole_number(name: str, value: int, least: int, most: int) -> int:
    """`value` as a plain int, or a message that gives its range."""
    from numbers import Integral

    if not isinstance(value, Integral) or not least <= value <= most:
        raise UsageError(
            f"{name} cannot be {value!r}", remedy=f"use a whole number from {least} to {most}"
        )
    return int(value)
