"""Ranges of remote files, fetched before they are read: when expected, or when read in order."""

import errno
import os
import threading
from collections import deque
from concurrent.futures import Future
from functools import partial
from typing import Any

from ...base import limits
from ...base.errors import ShardtoolError
from ..status import Wanted
from . import calls, listings

BLOCK_BYTES = 8 * limits.MIB
"""The most that one request asks for."""

_LEAST_BYTES = 1 << 14
_GAP_BYTES = 1 << 16  # Fetching so much in vain costs less than another request.
_SKIP_BYTES = limits.MIB  # A reader that skips no more is still reading in order.
_BLOCKS_AHEAD = 3
_KEPT_BYTES = 96 * limits.MIB


class _Block:
    def __init__(self, url: str, start: int, stop: int, reads_ahead: bool) -> None:
        self.url, self.start, self.stop = url, start, stop
        self.reads_ahead = reads_ahead
        """Whether reaching it is the sign to fetch what follows."""
        self.data: Future[bytes] = calls.start(partial(_fetch, url, start, stop))

    @property
    def weight(self) -> int:
        return max(self.stop - self.start, _LEAST_BYTES // 4)


class _Cache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_url: dict[str, deque[_Block]] = {}
        self._oldest_first = deque[_Block]()
        self._weight = 0

    def find(self, url: str, offset: int, slack: int = 0) -> _Block | None:
        with self._lock:
            blocks = reversed(self._by_url.get(url, ()))
            return next((b for b in blocks if b.start <= offset < b.stop + slack), None)

    def add(self, block: _Block) -> _Block:
        with self._lock:
            self._by_url.setdefault(block.url, deque()).append(block)
            self._oldest_first.append(block)
            self._weight += block.weight
            while self._weight > _KEPT_BYTES:
                oldest = self._oldest_first.popleft()
                self._weight -= oldest.weight
                if (blocks := self._by_url.get(oldest.url)) and blocks[0] is oldest:
                    blocks.popleft()
                    if not blocks:
                        del self._by_url[oldest.url]
        return block

    def drop(self, url: str) -> None:
        with self._lock:
            self._by_url.pop(url, None)


_cache = _Cache()


def forget() -> None:
    global _cache
    _cache = _Cache()


os.register_at_fork(after_in_child=forget)


def changed(url: str) -> None:
    _cache.drop(url)


def read(url: str, offset: int, count: int) -> bytes:
    """Fewer than `count` bytes only at the true end of the file."""
    pieces, stop = [], offset + count
    while offset < stop:
        block = _cache.find(url, offset) or _missed(url, offset, stop)
        if block.reads_ahead:
            _read_ahead(block)
        try:
            data = block.data.result()
        except ShardtoolError:
            _cache.drop(url)
            raise
        pieces.append(data[offset - block.start : stop - block.start])
        if len(data) < block.stop - block.start:
            break
        offset = block.stop
    return b"".join(pieces)


def _missed(url: str, offset: int, stop: int) -> _Block:
    behind = _cache.find(url, offset, _SKIP_BYTES)
    size = max(stop - offset, 2 * (behind.stop - behind.start) if behind else _LEAST_BYTES)
    is_in_order = behind is not None and behind.stop - behind.start >= 8 * _LEAST_BYTES
    reads_ahead = is_in_order or size > BLOCK_BYTES
    return _cache.add(_Block(url, offset, offset + min(size, BLOCK_BYTES), reads_ahead))


def _read_ahead(block: _Block) -> None:
    block.reads_ahead = False
    url, found = block.url, listings.status(block.url)
    for _ in range(_BLOCKS_AHEAD):
        start, size = block.stop, min(2 * (block.stop - block.start), BLOCK_BYTES)
        if found is None or start >= found.size:
            break
        block = _cache.find(url, start) or _cache.add(_Block(url, start, start + size, True))


def expect(wanted: list[Wanted]) -> None:
    """Neighbours in one file share a request. No bytes at all stand for the file's status."""
    spans: dict[str, list[tuple[int, int]]] = {}
    for each in wanted:
        if each.listed is not None:
            listings.remember(each.path, each.listed)
        if each.count:
            spans.setdefault(each.path, []).append((each.offset, each.offset + each.count))
        else:
            calls.start(partial(listings.status, each.path))
    for url, parts in spans.items():
        for start, stop in _joined(sorted(parts)):
            while start < stop and (held := _cache.find(url, start)):
                start = held.stop
            if start < stop:
                _cache.add(_Block(url, start, min(stop, start + BLOCK_BYTES), False))


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined = spans[:1]
    for start, stop in spans[1:]:
        first, last = joined[-1]
        if start <= last + _GAP_BYTES and stop - first <= BLOCK_BYTES // 2:
            joined[-1] = first, max(last, stop)
        else:
            joined.append((start, stop))
    return joined


def _fetch(url: str, start: int, stop: int) -> bytes:
    # A file that is read from its start is asked about too, and here that costs no waiting.
    known = listings.status(url) if start == 0 else None

    def request(system: Any, path: str) -> bytes:
        try:
            data: bytes = system.cat_file(path, start=start, end=stop)
        except OSError as error:
            if error.errno != errno.EINVAL and "range" not in str(error).lower():
                raise
            data = b""  # Stores refuse a range that starts at the end.
        if len(data) > stop - start:
            raise ShardtoolError("the server sent other bytes than were asked for", path=url)
        end = start + len(data)
        if end < stop and (known is None or end != known.size):
            size = system.size(path)
            if end < size:
                raise ConnectionError(f"a read stopped at byte {end:,} of {size:,}")
        return data

    return calls.call(url, request)
