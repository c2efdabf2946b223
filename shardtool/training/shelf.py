"""Rows kept for a loader and its workers, in a nameless file that all of them read."""

from array import array
from typing import Any

from .. import limits
from ..manifest.store import RowStore
from ..storage import Scratch


class Shelf(RowStore):
    """Once spilled it holds no object per row, so a fork has nothing to copy."""

    memory_bytes = limits.MIB

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing import context, reduction

        if context.get_spawning_popen() is None:
            return super().__reduce__()
        self.spill()
        assert self._descriptor is not None
        return Shelf._inherited, (reduction.DupFd(self._descriptor), self._ends, Scratch.path())

    @classmethod
    def _inherited(cls, duplicate: Any, ends: "array[int]", scratch: str) -> "Shelf":
        Scratch.share(scratch)  # A shard without random access is inflated once for all workers.
        shelf = cls()
        shelf._descriptor, shelf._ends = shelf._own(duplicate.detach()), ends
        return shelf
