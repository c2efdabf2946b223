"""Real servers on loopback, and a proxy before them that counts, delays and breaks requests."""

import asyncio
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import pytest

KEY, SECRET = "test-key", "test-secret-9f2c"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


@contextmanager
def running(*command, port=None, **options):
    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet | options) as process:
        try:
            wait_for(lambda: port is None or listens())
            yield process
        finally:
            process.kill()


@contextmanager
def rclone(protocol, folder):
    """Serves a folder as `s3`, where each subfolder is a bucket, or as `http`. Gives the port."""
    port = free_port()
    login = ["--auth-key", f"{KEY},{SECRET}"] if protocol == "s3" else []
    options = ["--addr", f"127.0.0.1:{port}", "--config", "", *login]
    with running("rclone", "serve", protocol, folder, *options, port=port):
        yield port


def s3_environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


_QUIET = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@contextmanager
def dask(workers, **options):
    distributed = pytest.importorskip("distributed")
    command, port = (sys.executable, "-m", "dask"), free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        scheduler = *command, "scheduler", "--port", port, *_QUIET
        processes = [stack.enter_context(running(*scheduler, port=port, **options))]
        worker = *command, "worker", address, "--nthreads", 1, "--no-nanny", *_QUIET
        processes += [
            stack.enter_context(running(*worker, cwd="/", **options)) for _ in range(workers)
        ]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address, processes


@dataclass
class Request:
    method: str
    target: str
    sent: int = 0
    """Bytes of the answer's body."""


class Proxy:
    """`fault(request)` may return a status to answer with, or `drop`, `cut`, `short` or `hang`.

    `cut` closes the connection within the body. `short` sends half of it as if that were all.
    """

    def __init__(self, port, delay=0.0):
        self.delay, self.fault, self.requests = delay, None, []
        self._upstream = port
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda loop, context: None)
        start = asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=512)
        self.port = self._loop.run_until_complete(start).sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def fetched(self, pattern=""):
        return sum(r.sent for r in self.requests if re.search(pattern, r.target))

    async def _serve(self, client, to_client):
        server, to_server = await asyncio.open_connection("127.0.0.1", self._upstream)
        with suppress(OSError, asyncio.IncompleteReadError):
            while await self._relay(client, to_client, server, to_server):
                await to_client.drain()
        to_client.close()
        to_server.close()

    async def _relay(self, client, to_client, server, to_server):
        head = await client.readuntil(b"\r\n\r\n")
        if re.search(rb"(?i)\r\nexpect: 100", head):
            to_client.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await _body(head, client)
        self.requests.append(request := Request(*head.decode().split()[:2]))
        fault = self.fault and self.fault(request)
        await asyncio.sleep(self.delay)
        if fault == "hang":
            await client.read()
        if fault in ("drop", "hang"):
            return False
        if type(fault) is int:
            to_client.write(b"HTTP/1.1 %d Fault\r\nContent-Length: 0\r\n\r\n" % fault)
            return True
        to_server.write(head + body)
        while (head := await server.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 100"):
            pass
        body = b"" if request.method == "HEAD" else await _body(head, server)
        if fault in ("cut", "short"):
            body = body[: len(body) // 2]
        if fault == "short":
            head = re.sub(rb"(?i)(content-length: )\d+", rb"\g<1>%d" % len(body), head)
        request.sent = len(body)
        to_client.write(head + body)
        return fault != "cut"


async def _body(head, reader):
    if found := re.search(rb"(?i)\r\ncontent-length: (\d+)", head):
        return await reader.readexactly(int(found[1]))
    pieces = []
    while re.search(rb"(?i)\r\ntransfer-encoding: chunked", head):
        line = await reader.readline()
        pieces += line, await reader.readexactly(int(line, 16) + 2)
        if not int(line, 16):
            break
    return b"".join(pieces)
