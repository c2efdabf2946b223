"""A server for WeNet's websocket protocol."""

import asyncio
import ctypes
import os
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from ..base.errors import ShardtoolError, import_extra
from ..base.limits import MIB
from ..engine.workers import job_count
from . import protocol
from .acoustic import Acoustic
from .protocol import RecognitionError, Start
from .stream import Stream

import_extra("websockets", "asr", "serving")

from websockets.asyncio.server import ServerConnection  # noqa: E402
from websockets.asyncio.server import serve as listen  # noqa: E402
from websockets.exceptions import ConnectionClosed  # noqa: E402

_SIGNAL_CHARACTERS = 1 << 16  # Parsing more would hold up every other client.
_CLOSE_SECONDS = 2
_RESTING_SECONDS = 0.5


class Limits(NamedTuple):
    connections: int = 32
    frame_bytes: int = 16 * MIB
    buffered_bytes: int = 16 * MIB
    """With this much audio waiting to be decoded, a connection is not read."""
    idle_seconds: float = 60
    """How long a client may keep the server waiting, to send or to receive."""


DEFAULT_LIMITS = Limits()


@asynccontextmanager
async def serving(
    model: Acoustic,
    host: str = "127.0.0.1",
    port: int = protocol.PORT,
    *,
    jobs: int | None = None,
    limits: Limits = DEFAULT_LIMITS,
    on_error: Callable[[Exception], object] = lambda error: None,
) -> AsyncIterator[str]:
    """Serve while the block runs, and give it the URL. `on_error` is told if the model fails."""
    clients: set[ServerConnection] = set()

    async def handle(socket: ServerConnection) -> None:
        try:
            if len(clients) >= limits.connections:
                raise RecognitionError(f"Too many connections: the limit is {limits.connections}")
            clients.add(socket)
            await _Session(socket, model, threads, limits).run()
            return
        except ConnectionClosed:
            return
        except RecognitionError as error:
            message = error.cause
        except TimeoutError:
            message = f"The client was idle for {limits.idle_seconds:g} s"
        except Exception as error:  # One client's audio must not stop the others.
            on_error(error)
            message = "Decoding failed"
        finally:
            clients.discard(socket)
            asyncio.get_running_loop().call_later(_RESTING_SECONDS, rest)
        await _close_with_error(socket, message)

    def rest() -> None:
        """glibc would keep for good what the longest utterance took on each thread."""
        if not clients and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)

    with ThreadPoolExecutor(job_count(jobs)) as threads:
        try:
            server = await listen(
                handle,
                host,
                port,
                max_size=limits.frame_bytes,
                max_queue=1,
                compression=None,
                ping_interval=None,  # The answer would queue behind the client's audio.
                close_timeout=_CLOSE_SECONDS,
            )
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            reason = os.strerror(number) if number > 0 else error
            cause = f"cannot listen on {host}:{port}: {reason}"
            raise ShardtoolError(cause, remedy="choose another --host or --port") from None
        async with server:
            address, port = next(iter(server.sockets)).getsockname()[:2]
            yield f"ws://[{address}]:{port}" if ":" in address else f"ws://{address}:{port}"


async def _close_with_error(socket: ServerConnection, message: str) -> None:
    """Say what failed and close, reading on so that the client's answer to that gets through."""
    closing = None
    try:
        with suppress(ConnectionClosed, TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await socket.send(protocol.failed(message))
                closing = asyncio.create_task(socket.close())
                async for _ in socket:
                    pass
    finally:
        socket.transport.abort()
        if closing is not None:
            await closing


class _Session:
    """One connection: a task that receives, and one that decodes what has been received."""

    def __init__(
        self, socket: ServerConnection, model: Acoustic, threads: Executor, limits: Limits
    ) -> None:
        self._socket = socket
        self._model = model
        self._threads = threads
        self._limits = limits
        self._options: Start | None = None
        self._waiting = bytearray()
        self._has_ended = False
        self._changed = asyncio.Condition()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._receive())
                tasks.create_task(self._decode())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            self._waiting.clear()

    async def _receive(self) -> None:
        """Until the connection closes, which raises and so stops the decoder too."""
        room = self._limits.buffered_bytes
        while True:
            frame = await self._socket.recv()
            async with self._changed:
                if isinstance(frame, str):
                    self._take_signal(frame)
                else:
                    self._take_audio(frame)
                del frame
                self._changed.notify_all()
                await self._changed.wait_for(lambda: len(self._waiting) < room)

    def _take_signal(self, text: str) -> None:
        if len(text) > _SIGNAL_CHARACTERS:
            raise RecognitionError("Wrong protocol")
        signal = protocol.read_signal(text)
        if isinstance(signal, Start):
            if self._options is not None:
                raise RecognitionError("Start signal is expected only once")
            self._options = signal
        elif signal == "end":
            if self._options is None:
                raise RecognitionError("Start signal is expected before end signal")
            self._has_ended = True

    def _take_audio(self, frame: bytes) -> None:
        if self._options is None:
            raise RecognitionError("Start signal is expected before binary data")
        if not self._has_ended:
            self._waiting += memoryview(frame)[: len(frame) & ~1]

    async def _decode(self) -> None:
        await self._until(lambda: self._options is not None)
        assert self._options is not None
        await self._send(protocol.ok(protocol.READY))
        await self._decode_stream(Stream(self._model, self._options))
        # Closing is left to the client, which may still be sending.
        with suppress(TimeoutError):
            while True:
                await self._until(lambda: bool(self._waiting))
                await self._take(len(self._waiting))
        await self._socket.close()

    async def _decode_stream(self, stream: Stream) -> None:
        loop = asyncio.get_running_loop()
        while not stream.is_over:
            await self._until(lambda: self._has_ended or len(self._waiting) >= stream.wants)
            # A chunk at a time, so that clients take turns and one that vanishes costs no more.
            pcm = await self._take(stream.wants)
            for result in await loop.run_in_executor(self._threads, stream.step, pcm):
                await self._send(protocol.ok(*result))

    async def _until(self, holds: Callable[[], bool]) -> None:
        async with asyncio.timeout(self._limits.idle_seconds), self._changed:
            await self._changed.wait_for(holds)

    async def _take(self, count: int) -> bytes:
        async with self._changed:
            pcm = bytes(self._waiting[:count])
            del self._waiting[:count]
            self._changed.notify_all()
        return pcm

    async def _send(self, message: str) -> None:
        async with asyncio.timeout(self._limits.idle_seconds):
            await self._socket.send(message)
