"""The output of the commands in a wav.scp, which run only under `allow_commands`."""

import subprocess
from typing import IO

from .. import storage
from ..base.errors import DataError


def output(command: str) -> bytes:
    return _run(command, subprocess.PIPE)


def output_copy(command: str) -> str:
    return storage.Scratch.copy(command, lambda file: _run(command, file))


def _run(command: str, stdout: int | IO[bytes]) -> bytes:
    try:
        done = subprocess.run(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE
        )
    except OSError as error:
        raise DataError(f"cannot run the command: {error.strerror}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise DataError(f"`{command}` failed with status {done.returncode}: {said or 'no message'}")
    return done.stdout
