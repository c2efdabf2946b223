"""How many cores this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress

_CGROUPS = "/sys/fs/cgroup"


def usable_cores() -> int:
    """Those that it may run on, or fewer under a container's CPU quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    return min([len(affinity(0)) if affinity else os.cpu_count() or 1, *_quotas()])


def _quotas() -> Iterator[int]:
    """In cores, rounded up."""
    for files in _quota_files():
        with suppress(OSError, ValueError):  # Version 2 writes no quota as "max", and 1 as -1.
            quota, period = map(int, " ".join(map(_read, files)).split())
            if quota > 0 and period > 0:
                yield -(-quota // period)


def _quota_files() -> Iterator[list[str]]:
    """Of our control group and all above it. A container may have its own group as the top."""
    with suppress(OSError, ValueError):
        for line in _read("/proc/self/cgroup").splitlines():
            _, controllers, group = line.split(":", 2)
            parts = group.rstrip("/").split("/")
            for path in ("/".join(parts[: depth + 1]) for depth in range(len(parts))):
                if not controllers:
                    yield [f"{_CGROUPS}{path}/cpu.max"]
                elif "cpu" in controllers.split(","):
                    yield [f"{_CGROUPS}/cpu{path}/cpu.cfs_{n}_us" for n in ("quota", "period")]


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())
