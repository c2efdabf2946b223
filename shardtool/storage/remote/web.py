"""Files on a web server.

fsspec's own class takes any failure for a missing file, and a whole file for the range it asked.
"""

import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, BinaryIO

import aiohttp
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem

from ...base import limits
from .. import local
from ..scratch import Scratch


class _NoRanges(Exception):
    """The server can only send all of the file."""


class WebFiles:
    """A file that the server cannot measure, or send in part, is downloaded once."""

    def __init__(self) -> None:
        timeout = aiohttp.ClientTimeout(sock_connect=15, sock_read=30)
        self._http = HTTPFileSystem(skip_instance_cache=True)  # With the user's fsspec settings.
        ours = {"trust_env": True, "auto_decompress": False, "timeout": timeout}
        self._http.client_kwargs = ours | self._http.client_kwargs
        self._run = partial(sync, self._http.loop)
        self._whole: set[str] = set()

    def _strip_protocol(self, url: str) -> str:
        return url  # `calls.call` asks this of every store.

    def info(self, url: str) -> dict[str, Any]:
        size, tag = version = self._run(self._head, url)
        if size is None:
            size = local.status_of(self._download(url, version)).size
        return {"type": "file", "size": size, "ETag": tag}

    def size(self, url: str) -> int:
        return int(self.info(url)["size"])

    def cat_file(self, url: str, start: int, end: int) -> bytes:
        if url not in self._whole:
            try:
                return bytes(self._run(self._range, url, start, end))
            except _NoRanges:
                self._whole.add(url)
        copy = self._download(url, self._run(self._head, url))
        return local.read_range(copy, start, end - start)

    def _download(self, url: str, version: object) -> str:
        return Scratch.copy(f"{url} {version}", partial(self._run, self._save, url))

    async def _head(self, url: str) -> tuple[int | None, str | None]:
        async with self._answer("HEAD", url, allowed=(403, 405, 501)) as answer:
            if answer.ok:
                return answer.content_length, _tag(answer)
        # A redirect often leads to a URL that is signed for GET alone.
        async with self._answer("GET", url, allowed=(416,), Range="bytes=0-0") as answer:
            if answer.status == 200:
                return answer.content_length, _tag(answer)
            size = answer.headers.get("Content-Range", "").rpartition("/")[2]
            return int(size) if size.isdecimal() else None, _tag(answer)

    async def _range(self, url: str, start: int, end: int) -> bytes:
        async with self._answer("GET", url, Range=f"bytes={start}-{end - 1}") as answer:
            is_part = answer.headers.get("Content-Range", "").startswith(f"bytes {start}-")
            is_all = answer.status == 200 and (answer.content_length or end + 1) <= end
            if not (is_part or (is_all and start == 0)):
                raise _NoRanges
            return await answer.read()

    async def _save(self, url: str, file: BinaryIO) -> None:
        async with self._answer("GET", url) as answer:
            async for piece in answer.content.iter_chunked(limits.MIB):
                file.write(piece)

    @asynccontextmanager
    async def _answer(
        self, method: str, url: str, allowed: tuple[int, ...] = (), **headers: str
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        http = self._http
        headers = {**http.kwargs.get("headers", {}), "Accept-Encoding": "identity", **headers}
        session, options = await http.set_session(), http.kwargs | {"headers": headers}
        async with session.request(method, http.encode_url(url), **options) as answer:
            if answer.status not in allowed:
                _check(answer)
            yield answer


def _check(answer: aiohttp.ClientResponse) -> None:
    status = answer.status
    # Some sites answer for any missing file with a page.
    if status in (404, 410) or (answer.ok and answer.content_type == "text/html"):
        raise FileNotFoundError
    if status in (401, 403):
        raise PermissionError
    if status == 416:
        raise OSError(errno.EINVAL, "no such range")
    if not answer.ok:
        is_passing = status >= 500 or status in (408, 429)
        said = f"the server answers {status} {answer.reason}"
        raise ConnectionError(said) if is_passing else ValueError(said)


def _tag(answer: aiohttp.ClientResponse) -> str | None:
    return answer.headers.get("ETag") or answer.headers.get("Last-Modified")
