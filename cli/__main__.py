"""The entry point."""

import gc
import signal


def start() -> None:
    # Ctrl-C waits until the imports are done and `run` can answer it with one line.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    gc.set_threshold(100_000)  # Samples come by the million and hold no cycles.
    from .main import run

    run()


if __name__ == "__main__":
    start()
