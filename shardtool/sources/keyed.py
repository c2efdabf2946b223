"""Files that name samples by key, one a line. `-` is standard input."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext

from .. import storage
from ..base.errors import DataError, ShardtoolError
from ..base.text import codec_of, read_lines

_SAID = "shardtool failed here, so this output is incomplete"
FAILED = (
    f'{{"SHARDTOOL_FAILED":true,"key":"{_SAID}","duration":0,"num_samples":0,"num_frames":0,'
    '"text":"incomplete","meta":{},"fields":{}}'
)
"""The last line of a command that fails. It is enough of a row to pass through `jq`.

Its first name stays first even when names are sorted, so the start of a line tells it.
"""
# With that name gone, its key still tells it: in JSON, in CSV or alone.
_STARTS = ('{"SHARDTOOL_FAILED":', f'{{"key":"{_SAID}', f'"{_SAID}', _SAID)


def unless_failed(lines: Iterator[tuple[int, str]], path: str) -> Iterator[tuple[int, str]]:
    """The same lines. A short input is no bad sample, so nothing carries on past that one."""
    for line in lines:
        if line[1].startswith(_STARTS):
            cause = "it is incomplete: the shardtool command that wrote it failed"
            raise ShardtoolError(cause, path=path, line=line[0])
        yield line


def read_keys(path: str) -> list[str]:
    return [line for _, line in _lines(path, None)]


def read_texts(paths: Iterable[str], encoding: str | None = None) -> dict[str, str]:
    """Each key's text, which follows it after a tab, or else a space, as in Kaldi's `text`.

    Of a folder, the text of each `.txt` and `.lab` below it.
    """
    codec_of(encoding)  # Refuses an unknown one.
    texts: dict[str, str] = {}
    for path in paths:
        is_folder = path != "-" and storage.is_folder(storage.absolute(path))
        more = _of_folder(path, encoding) if is_folder else texts_in(_lines(path, encoding), path)
        if not more:
            raise DataError("it has no .txt or .lab" if is_folder else "it is empty", path=path)
        for key in (key for key in more if texts.setdefault(key, more[key]) != more[key]):
            raise DataError(f"{key} is given two texts", path=path)
    return texts


def _of_folder(folder: str, encoding: str | None) -> dict[str, str]:
    from ..core.probe import text_of
    from ..core.timed_labels import is_timed
    from .files import DISK
    from .pairs import Listing, ignored
    from .walk import walk

    texts, root = {}, storage.absolute(folder)
    for step in walk(root, DISK):
        if isinstance(step, DataError):
            raise step
        for name in [step.prefix + n for n in step.names] if isinstance(step, Listing) else ():
            if name.lower().endswith((".txt", ".lab")) and ignored(name).matters:
                try:
                    texts[name] = text_of(name, DISK.locator(f"{root}/{name}"), encoding)
                    if is_timed(texts[name], name[-3:].lower()):
                        raise DataError("it holds timed labels, which are no transcript")
                except DataError as error:
                    raise error.at(path=f"{root}/{name}") from None
    return texts


def texts_in(lines: Iterable[tuple[int, str]], path: str) -> dict[str, str]:
    texts: dict[str, str] = {}
    for number, line in lines:
        key, *text = map(str.strip, line.strip().split("\t" if "\t" in line else None, 1))
        if text and "\t" in text[0]:
            remedy = "give it a header, and read it with --join"
            raise DataError(
                "the line has more than two cells", path=path, line=number, remedy=remedy
            )
        if not text or texts.setdefault(key, text[0]) != text[0]:
            cause = f"{key} is given two texts" if text else "no text follows a space or tab"
            raise DataError(cause, path=path, line=number, remedy="write a key and its text")
    return texts


def _lines(path: str, encoding: str | None) -> Iterator[tuple[int, str]]:
    with nullcontext(sys.stdin.buffer) if path == "-" else storage.open_file(path) as file:
        for number, line in unless_failed(read_lines(file.read, path, encoding), path):
            if line := line.lstrip("\ufeff").strip():  # Files that were joined keep their BOMs.
                yield number, line
