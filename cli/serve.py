import click

from . import options, output


@options.command("serve", short_help="Serve a recogniser over a websocket.")
@options.model
@options.text(
    "--host",
    "ADDRESS",
    "To listen on. Whoever can reach it can use the server.",
    default="127.0.0.1",
)
@options.text("--port", "N", "0 takes a free one.", type=click.IntRange(0, 65535), default=10086)
@options.number("--max-connections", default=32, help="More are turned away.")
@options.jobs
@options.quiet
def command(
    model: str | None, host: str, port: int, max_connections: int, jobs: int | None
) -> None:
    """Serve a recogniser over WeNet's websocket protocol, until interrupted.

    The model must be a CTC model: Whisper cannot be served.

    \b
    Example:
      shardtool serve --port 10086
      shardtool transcribe shards/ --server ws://127.0.0.1:10086   # once it is listening
    """
    import asyncio
    import gc
    import logging
    import signal

    from shardtool.asr.pretrained import Pretrained
    from shardtool.asr.server import Limits, serving

    acoustic, limits = Pretrained(model), Limits(connections=max_connections)
    # Unlike samples, closed connections hold cycles, so collect often and pass over the model.
    gc.freeze()
    gc.set_threshold(700)
    logging.getLogger("websockets").setLevel(logging.CRITICAL)  # A traceback for each bad client.

    def complain(error: Exception) -> None:
        output.tell(f"failed: a client's audio could not be decoded: {error!r}")

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        server = serving(acoustic, host, port, jobs=jobs, limits=limits, on_error=complain)
        async with server as url:
            output.summarise(
                f"listening on {url} for mono 16-bit audio at {acoustic.sample_rate} Hz",
                f"limits: {limits.connections} connections, each with frames of up to "
                f"{limits.frame_bytes >> 20} MiB, {limits.buffered_bytes >> 20} MiB of audio "
                f"waiting, and {limits.idle_seconds:g} s idle",
            )
            await stop.wait()

    asyncio.run(serve())
