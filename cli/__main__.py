"""The entry point."""

import signal


def start() -> None:
    # Ctrl-C waits until the imports are done and `run` can answer it with one line.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    from .main import run

    run()


if __name__ == "__main__":
    start()
