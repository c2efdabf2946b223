"""Temporary files."""

import atexit
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from xxhash import xxh3_128_hexdigest

from ..base.errors import ShardtoolError
from . import local


class Scratch:
    """A temporary folder that a process shares with its workers; made only when needed."""

    _path: str | None = None
    _lock = threading.Lock()

    @classmethod
    def path(cls) -> str:
        with cls._lock:
            if cls._path is None:
                parent = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
                cls._path = f"{parent}/shardtool-{os.urandom(8).hex()}"
                atexit.register(local.remove_tree, cls._path)
            return cls._path

    @classmethod
    def share(cls, path: str) -> None:
        cls._path = path

    @classmethod
    def folder(cls) -> str:
        os.makedirs(cls.path(), mode=0o700, exist_ok=True)
        return cls.path()

    @classmethod
    def file(cls, name: str | None = None) -> str:
        """A path in the folder; an unused one by default."""
        return os.path.join(cls.folder(), name or os.urandom(8).hex())

    @classmethod
    def copy(cls, of: str, write: Callable[[BinaryIO], object]) -> str:
        """A file that is written once for all workers, so that its parts can be sought."""
        copy = cls.file(xxh3_128_hexdigest(of.encode()))
        while not os.path.exists(copy):
            with suppress(_BusyError), local.locked(f"{copy}.lock", _BusyError("busy")):
                if not os.path.exists(copy):  # A command might print other bytes next time.
                    with local.publish(copy, None, durable=False) as file:
                        write(file)
        return copy


class _BusyError(ShardtoolError):
    """Another worker is writing the copy."""
