"""Files that name samples by key, one a line. `-` is standard input."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext

from .. import storage
from ..errors import DataError, ShardtoolError
from ..text import check_encoding, read_lines

FAILED = "shardtool failed here, so this output is incomplete"
"""The last line of a command that fails after it has begun to print. It is no JSON and no key."""


def unless_failed(lines: Iterator[tuple[int, str]], path: str) -> Iterator[tuple[int, str]]:
    """The same lines. A short input is no bad sample, so nothing carries on past that one."""
    for line in lines:
        if line[1] == FAILED:
            cause = "it is incomplete: the shardtool command that wrote it failed"
            raise ShardtoolError(cause, path=path, line=line[0])
        yield line


def read_keys(path: str) -> list[str]:
    return [line for _, line in _lines(path, None)]


def read_texts(path: str, encoding: str | None = None) -> dict[str, str]:
    """Each key's text, which follows it after a tab, or else a space, as in Kaldi's `text`."""
    if encoding is not None:
        check_encoding(encoding)
    texts: dict[str, str] = {}
    for number, line in _lines(path, encoding):
        key, *text = map(str.strip, line.split("\t" if "\t" in line else None, 1))
        if not text or texts.setdefault(key, text[0]) != text[0]:
            cause = f"{key} is given two texts" if text else "no text follows a space or tab"
            raise DataError(cause, path=path, line=number, remedy="write a key and its text")
    if not texts:
        raise DataError("it is empty", path=path)
    return texts


def _lines(path: str, encoding: str | None) -> Iterator[tuple[int, str]]:
    with nullcontext(sys.stdin.buffer) if path == "-" else storage.open_file(path) as file:
        for number, line in unless_failed(read_lines(file.read, path, encoding), path):
            if line := line.lstrip("\ufeff").strip():  # Files that were joined keep their BOMs.
                yield number, line
