"""Transcripts that would be passed over, and formats that are not read."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from ..base.errors import DataError, ShardtoolError
from ..base.tasks import errors_last
from ..core.roles import extension
from ..core.sample import Sample
from .cells import mostly
from .settings import Settings

T = TypeVar("T")

_OF_SAMPLES = {
    "ark": "Kaldi's ark",
    **dict.fromkeys(("tfrecord", "tfrecords", "tfrec"), "TFRecord"),
    **dict.fromkeys(("h5", "hdf5"), "HDF5"),
    "mdb": "LMDB",
    "mds": "MosaicML's MDS",
    "lca": "Lhotse's lilcom archive",
    "rar": "RAR",
    "7z": "7-Zip",
    "zst": "Zstandard",
    "aes": "AES encryption",
}
OF_TRANSCRIPTS = {
    "eaf": "ELAN",
    "trs": "Transcriber",
    "cha": "CHAT",
    "mlf": "HTK's master label file",
    **dict.fromkeys(("ass", "ssa"), "SubStation Alpha"),
    **dict.fromkeys(("sbv", "json3", "srv3"), "YouTube's own captions"),
    **dict.fromkeys(("ttml", "dfxp"), "TTML"),
    "lrc": "LRC",
    **dict.fromkeys(("xlsx", "xls", "ods"), "a spreadsheet"),
    **dict.fromkeys(("docx", "doc", "rtf"), "a word processor's"),
}
_OF_CUES = {"xml": "XML", "tsv": "a table of cues"}
_PLAIN = ("txt", "trn", "trans", "text")
OF_ONE_SAMPLE = (*OF_TRANSCRIPTS, *_OF_CUES, *_PLAIN)
"""A file of these kinds that is named after a sample may be its transcript."""
_FORMATS = _OF_SAMPLES | OF_TRANSCRIPTS | _OF_CUES

_FIRST_ITEMS = 200
_TEXT_LIKE = re.compile(r"(?i)(?<!con)text|transcri|sentence|utterance$|^(words|wrd|txt)$")
_PROSE = re.compile(r"[^\W\d]{2,}\W+(\w+\W+)+[^\W\d]{2}|[\u0e00-\u0eff\u3040-\u9fff]{5}")


def not_read(ending: str) -> DataError:
    remedy = "have Kaldi's wav-copy write files" if ending == "ark" else "convert or unpack it"
    return DataError(f"{_FORMATS[ending]} is a format that shardtool does not read", remedy=remedy)


def in_other_format(paths: Iterable[str]) -> DataError | None:
    """For the first of these files that holds samples in such a format."""
    for path in paths:
        ending = re.sub(r"-\d+-of-\d+$", "", extension(path.lower()))
        if ending in _OF_SAMPLES:
            return not_read(ending).at(path=path)
    return None


def passed_over(what: str, way: str, path: str) -> ShardtoolError:
    cause = f"no sample has a transcript, but {what}"
    return ShardtoolError(cause, path=path, remedy=f"{way}, or take the audio alone with --no-text")


def in_unread_format(name: str, path: str) -> ShardtoolError:
    what = f"there is {name}, whose format ({_FORMATS[extension(name.lower())]}) is not read"
    return passed_over(what, "convert it to text, CSV, SRT or TextGrid", path)


def unless_passed_over(items: Iterable[T], settings: Settings, path: str) -> Iterator[T]:
    """The same items, unless the first have no transcript and yet hold what may be one."""
    with errors_last(items) as items:
        first: list[T] = []
        for item in islice(items, _FIRST_ITEMS if settings.stops_without_text else 0):
            first.append(item)
            if isinstance(item, Sample) and item.roles.text:
                break
        else:
            _check([item for item in first if isinstance(item, Sample)], path)
        yield from chain(first, items)


def _check(samples: list[Sample], path: str) -> None:
    fields = dict.fromkeys(name for sample in samples for name in sample.fields)
    metas = [sample.meta for sample in samples if sample.meta]
    names = [name for name in fields if extension(name) in _PLAIN and "timed." not in name]
    for name in dict.fromkeys(chain.from_iterable(metas)):
        texts = [text for meta in metas if isinstance(text := meta.get(name), str) and text.strip()]
        if texts and (_TEXT_LIKE.search(name) or mostly(map(_is_prose, texts))):
            names.append(name)
    if names:
        what = f"{' or '.join(names):.200} may hold them"
        raise passed_over(what, f"read one with --text-column {names[0]:.60}", path)
    for name in fields:
        if extension(name) in OF_TRANSCRIPTS | _OF_CUES:
            raise in_unread_format(f"{samples[0].key}.{name}", path)
    for name, cues in (item for meta in metas for item in meta.items()):
        if isinstance(cues, list) and any(isinstance(c, dict) and c.get("text") for c in cues[:1]):
            raise passed_over(f"the metadata has a list {name} of texts", "convert it to SRT", path)


def _is_prose(text: str) -> bool:
    """Three words, or five letters of a script without spaces. A path or an id is neither."""
    return (" " in text or not text.isascii()) and "/" not in text and bool(_PROSE.search(text))
