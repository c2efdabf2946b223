"""The thread pools of numerical libraries, which get one thread in each worker.

The workers fill the cores already. Besides, a fork copies no threads, and GNU OpenMP would wait
for its lost ones for good.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "ORT_INTRA_OP_NUM_THREADS",
)
_LIBRARY = rb"/lib(?:[gi]?omp|(?:scipy_)?openblas)[^/\n]*\.so[.\d]*$"
_COUNTS = (
    "omp_{}_threads",
    *(f"{a}openblas_{{}}_threads{b}" for a in ("", "scipy_") for b in ("", "64_")),
)
_OMP_PAUSE_SOFT = 1


@contextmanager
def single_threaded() -> Iterator[None]:
    """Around a fork, for the child to inherit. Set there, OpenBLAS would first start its pool."""
    with ExitStack() as restoring:
        for library in _loaded():
            if hasattr(library, "GOMP_parallel") and hasattr(library, "omp_pause_resource_all"):
                # Ends its threads until they are next needed, so a child may start its own.
                library.omp_pause_resource_all(_OMP_PAUSE_SOFT)
            for name in _COUNTS:
                if set_count := getattr(library, name.format("set_num"), None):
                    getter = name.format("get_max" if name.startswith("omp") else "get_num")
                    if (count := getattr(library, getter)()) > 1:
                        set_count(1)
                        restoring.callback(set_count, count)
        yield


def limit_threads() -> None:
    """In a new worker: for libraries yet to be loaded, and those that keep their own count."""
    os.environ.update(dict.fromkeys(_VARIABLES, "1"))
    if set_count := getattr(sys.modules.get("torch"), "set_num_threads", None):
        set_count(1)
    if "numba" not in sys.modules:
        os.environ["NUMBA_NUM_THREADS"] = "1"
    elif _numba_layer():
        sys.modules["numba"].set_num_threads(1)


def numba_refuses_forks() -> bool:
    """It then ends a forked process by SIGTERM, at its first parallel function."""
    return _numba_layer() == "omp"


def _numba_layer() -> str | None:
    """None until it has started threads."""
    with suppress(KeyError, AttributeError, ValueError):
        return str(sys.modules["numba"].threading_layer())
    return None


def _loaded() -> Iterator[Any]:
    """Each wheel may bring its own copy of a library, under a name of its own."""
    with suppress(OSError):
        with open("/proc/self/maps", "rb") as file:
            maps = file.read()
        ends = (found.end() for found in re.finditer(_LIBRARY, maps, re.MULTILINE))
        lines = (maps[maps.rfind(b"\n", 0, end) + 1 : end] for end in ends)
        for path in {line[line.index(b"/") :] for line in lines}:
            import ctypes

            with suppress(OSError):
                yield ctypes.CDLL(os.fsdecode(path), os.RTLD_NOLOAD)
