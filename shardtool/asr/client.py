"""A client for any server of WeNet's websocket protocol."""

import asyncio
import os
from collections.abc import Coroutine, Sequence
from threading import Event
from typing import Any

import numpy as np

from ..audio.convert import MAX_RATE
from ..base.errors import ShardtoolError, UsageError, import_extra
from ..dsp.framing import Floats
from . import protocol
from .protocol import RecognitionError
from .recogniser import Heard, Speech

import_extra("websockets", "asr", "--server")

from websockets.asyncio.client import ClientConnection, connect  # noqa: E402
from websockets.exceptions import ConnectionClosed, InvalidURI, WebSocketException  # noqa: E402
from websockets.uri import parse_uri  # noqa: E402

FRAME_SECONDS = 0.5
FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 8


class Client:
    """Sends each clip over a connection of its own. Several threads may use it at once."""

    batch_size, max_nbest = 1, protocol.MAX_NBEST

    def __init__(
        self,
        url: str,
        *,
        rate: int = protocol.SAMPLE_RATE,
        realtime: bool = False,
        timeout: float = 60,
        retries: int = 2,
    ) -> None:
        try:
            address = parse_uri(url)
        except (InvalidURI, ValueError):
            example = f"write it as ws://127.0.0.1:{protocol.PORT}"
            raise UsageError(f"{url!r} is not a websocket address", remedy=example) from None
        if not 1000 <= rate <= MAX_RATE:
            raise UsageError(f"--rate is in hertz, from 1000 to {MAX_RATE}, not {rate}")
        if not timeout > 0 or retries < 0:
            raise UsageError("--timeout must be above 0, and --retries at least 0")
        self.sample_rate = rate
        self._url = url
        self._name = f"{address.host}:{address.port}"  # The URL may hold a password.
        self.described: dict[str, Any] = {"server": f"ws://{self._name}", "rate": rate}
        self._realtime = realtime
        self._timeout = timeout
        self._retries = retries
        self._has_connected = False

    def hear(self, batch: Sequence[Speech], nbest: int, stop: Event) -> list[Heard]:
        return [self._hear(speech.waveform, nbest, stop) for speech in batch]

    def _hear(self, waveform: Floats, nbest: int, stop: Event) -> Heard:
        # Resampled and float audio may pass full scale, and clipping would distort it.
        scale = protocol.FULL_SCALE / np.abs(waveform).max(initial=1)
        pcm = np.minimum(np.rint(waveform * scale), protocol.FULL_SCALE - 1).astype(protocol.PCM)
        delay = 0.0
        for _ in range(self._retries + 1):
            if stop.wait(delay):
                raise RecognitionError("stopped")
            delay = min(2 * delay or FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
            try:
                return asyncio.run(_unless(stop, self._exchange(pcm.tobytes(), nbest)))
            except (RecognitionError, OSError, WebSocketException, UnicodeError) as error:
                cause = self._explain(error)
        if not self._has_connected:
            remedy = "check --server, or start one with `shardtool serve`"
            raise ShardtoolError(f"cannot connect to {self._name}: {cause}", remedy=remedy)
        raise RecognitionError(cause)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"the server gave no result in time (--timeout is {self._timeout:g} s)"
        if isinstance(error, ConnectionClosed):
            return f"the connection closed before the result was complete ({error})"
        if isinstance(error, ConnectionError) and error.errno:
            return os.strerror(error.errno)
        return str(error) or type(error).__name__

    async def _exchange(self, pcm: bytes, nbest: int) -> Heard:
        seconds = len(pcm) / 2 / self.sample_rate
        async with connect(
            self._url,
            proxy=None,
            compression=None,
            ping_interval=None,  # A server that is behind with the audio answers pings late.
            open_timeout=self._timeout,
            close_timeout=min(self._timeout, 1),
        ) as socket:
            self._has_connected = True
            try:
                # However much a server says meanwhile, it has to finish.
                async with asyncio.timeout(seconds + self._timeout * (2 + seconds)):
                    return await self._converse(socket, pcm, nbest)
            except BaseException:
                socket.transport.abort()  # A polite close would queue behind unsent audio.
                raise

    async def _converse(self, socket: ClientConnection, pcm: bytes, nbest: int) -> Heard:
        clock = asyncio.get_running_loop().time
        finals: list[Sequence[str]] = []
        ended: float | None = None

        async def send() -> None:
            nonlocal ended
            began, step = clock(), 2 * int(FRAME_SECONDS * self.sample_rate)
            for offset in range(0, len(pcm), step):
                frame = pcm[offset : offset + step]
                spoken = began + (offset + len(frame)) / 2 / self.sample_rate
                if self._realtime:
                    deadline.reschedule(max(spoken, clock()) + self._timeout)
                await asyncio.sleep(spoken - clock() if self._realtime else 0)
                await socket.send(frame)
            ended = clock()
            await socket.send(protocol.END)

        async with asyncio.timeout(self._timeout) as deadline:
            await socket.send(protocol.encode(protocol.Start(nbest, continuous_decoding=True)))
            kind, _ = protocol.read_reply(await socket.recv())
            if kind != protocol.READY:
                raise RecognitionError(f"the server began with {kind[:60]!r}")
            # If sending fails, so does receiving, after the server's reason has been read.
            sending = asyncio.create_task(send())
            try:
                while kind != protocol.SPEECH_END:
                    deadline.reschedule(max(deadline.when() or 0, clock() + self._timeout))
                    kind, sentences = protocol.read_reply(await socket.recv())
                    if kind == protocol.FINAL:
                        finals.append(sentences)
            finally:
                sending.cancel()
                await asyncio.gather(sending, return_exceptions=True)
        if ended is None:
            raise RecognitionError("the server stopped listening before the audio ended")
        if not finals:
            raise RecognitionError("the server sent no final result")
        return Heard(_joined(finals, nbest), clock() - ended if self._realtime else None)


async def _unless(stop: Event, exchange: Coroutine[None, None, Heard]) -> Heard:
    task = asyncio.create_task(exchange)
    while not task.done():
        if stop.is_set():
            raise RecognitionError("stopped")  # The task is cancelled as its loop ends.
        await asyncio.wait([task], timeout=0.1)
    return task.result()


def _joined(finals: list[Sequence[str]], nbest: int) -> list[str]:
    """The nth sentence of a clip has the nth of each utterance, or its best if it has no nth."""
    finals = [final for final in finals if final]
    sentences = (
        " ".join(" ".join(final[rank if rank < len(final) else 0] for final in finals).split())
        for rank in range(nbest)
    )
    return list(dict.fromkeys(sentences))
