"""The hidden folder beside a set's shards. docs/format.md specifies it."""

import os
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any

import msgspec
from xxhash import xxh3_64_hexdigest, xxh32_hexdigest

from .. import storage
from ..base.errors import DataError, ShardtoolError
from ..core.sample import Sample
from ..storage.tar.header import NAME_BYTES
from ..version import __version__

FOLDER = ".shardtool"
SHAR_FOLDER = "cuts.shardtool"
"""Its name in a Lhotse Shar set, where Lhotse would take any other for a field."""
SET = "set.json"
UNFINISHED = "unfinished.json"
NEXT = "next"
REJECTED = "rejected.jsonl"
ROWS_SUFFIX = ".jsonl"

FORMAT_VERSION = 1
LAYER_VERSION = 2
"""That of a layer, whose rows a reader of the first version would take for those of its tars."""
REBUILD = "if the shards are right as they are, run `shardtool index --rebuild` on their folder"
MAKE_AGAIN = "make the layer again, with --overwrite"

_SOURCES_SHOWN = 5
_TAR = r"\.(tar(\.(gz|bz2|xz))?|tgz|tbz2?|txz)\Z"


class ShardEntry(msgspec.Struct, omit_defaults=True, kw_only=True):
    """The first three names are those that wids reads."""

    url: Annotated[str, msgspec.Meta(pattern=r"\A\.\./[^/\x00]*[^/.\x00]\Z")]
    nsamples: int
    filesize: int
    rows_xxh3: str
    seconds: float = 0.0
    split: str | None = None
    fields: dict[str, int] = {}
    """How many samples have each field."""
    transcripts: int = 0
    long_names: int = 0
    lists_text: bool = False
    """Whether text and metadata are in the rows and a trainer's manifests, and not in the tar."""
    rejected: int = 0
    fingerprint: str | None = None
    """Of the inputs and options that made the shard."""
    stamp: str | None = None
    """In a bucket: of the shard's URL, and of the version that the rows were made for."""
    parents: dict[str, tuple[int, str]] | None = None
    """In a layer, by their paths from it: the size of each shard below, and its rows' hash."""

    @property
    def name(self) -> str:
        return self.url.removeprefix("../")

    @property
    def is_layer(self) -> bool:
        return self.parents is not None

    def stamped(self, folder: str) -> "ShardEntry":
        """The entry for the shard as it is now. On a disk, the time of its rows serves instead."""
        path = os.path.join(folder, self.name)
        status = storage.status_of(path)
        stamp = _stamp(path, status) if status.modified is None else None
        return msgspec.structs.replace(self, stamp=stamp)

    def is_current(self, path: str) -> bool:
        """Whether the tar has this size and, as far as its store can tell, has not changed."""
        if (status := storage.look_up(path)) is None or status.size != self.filesize:
            return False
        if self.is_layer:  # Each of a layer's fields has a hash.
            return True
        if status.modified is None:  # A set that was copied here has only its sizes to go by.
            now = _stamp(path, status)
            return self.stamp is None or self.stamp == now or self.stamp[:8] != now[:8]
        rows = storage.look_up(rows_path(*os.path.split(path)))
        return rows is not None and status.modified <= (rows.modified or 0)


def _stamp(path: str, status: storage.Status) -> str:
    return f"{xxh32_hexdigest(path.encode())}{status.version:016x}"


class Run(msgspec.Struct, kw_only=True):
    """One command that wrote to a set. It has no time, so that equal runs write equal bytes."""

    command: str
    version: str = __version__
    sources: list[str] = []
    options: dict[str, Any] = {}
    """Those that are not at their defaults. For a list of keys or texts, its length."""
    samples: int = 0

    def as_typed(self) -> str:
        from shlex import quote

        words = [self.command, *map(quote, self.sources[:_SOURCES_SHOWN])]
        if (more := len(self.sources) - _SOURCES_SHOWN) > 0:
            words.append(f"({more:,} more)")
        return " ".join([*words, *(option_as_typed(*option) for option in self.options.items())])


def option_as_typed(name: str, value: Any) -> str:
    from shlex import quote

    option = "--from" if name == "kind" else f"--{name.replace('_', '-')}"
    if name in ("keys", "exclude", "texts"):
        return f"{option} ({value:,} listed)"
    if name == "where":
        return " ".join(f"{option} {quote(condition)}" for condition in value)
    if isinstance(value, dict):
        value = [f"{split}={share:g}" for split, share in value.items()]
    if name == "join":
        return " ".join(f"{option} {quote(path)}" for path in value)
    text = ",".join(value) if isinstance(value, list | tuple) else str(value)
    return option if value is True else f"{option} {quote(text)}"


class SetIndex(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    wids_version: int = 1
    samples: int = 0
    seconds: float = 0.0
    bytes: int = 0
    shardlist: list[ShardEntry]
    side_files: list[Annotated[str, msgspec.Meta(pattern=r"\A(\w+/)?\w[\w.]*\Z")]] = []
    """A trainer's lists and manifests, which belong to the set."""
    runs: list[Run] = []
    """How the set was made, oldest first. The first release recorded none."""

    @property
    def is_layer(self) -> bool:
        return self.format_version == LAYER_VERSION

    def entry(self, name: str) -> ShardEntry | None:
        place = bisect_left(self.shardlist, f"../{name}", key=attrgetter("url"))
        return next((e for e in self.shardlist[place : place + 1] if e.name == name), None)

    @classmethod
    def of(cls, entries: Iterable[ShardEntry]) -> "SetIndex":
        shards = sorted(entries, key=lambda entry: entry.url)
        return cls(
            format_version=LAYER_VERSION if shards and shards[0].is_layer else FORMAT_VERSION,
            samples=sum(entry.nsamples for entry in shards),
            seconds=round(sum(entry.seconds for entry in shards), 6),
            bytes=sum(entry.filesize for entry in shards),
            shardlist=shards,
        )


class _Version(msgspec.Struct):
    format_version: int


def side_path(folder: str, name: str) -> str:
    is_shar = storage.is_folder(os.path.join(folder, SHAR_FOLDER), holding=SET)
    return os.path.join(folder, SHAR_FOLDER if is_shar else FOLDER, name)


def rows_path(folder: str, shard: str) -> str:
    return side_path(folder, shard + ROWS_SUFFIX)


def is_tar_name(name: str) -> bool:
    return name[0] != "." and re.search(_TAR, name, re.IGNORECASE) is not None


def is_name(name: str) -> bool:
    """Whether it can be part of a file name that globs and brace patterns will find."""
    return re.fullmatch(r"\w[\w.+=@-]*", name) is not None and len(name.encode()) <= 100


def name_prefix(name: str) -> str | None:
    """`train` for `train-000007.tar`; None for a name that is not that of a numbered shard."""
    found = re.fullmatch(rf"(.*?)[-_.]?\d+{_TAR}", name, re.IGNORECASE)
    is_release = re.search(rf"\d\.\d\d?{_TAR}", name, re.IGNORECASE)  # LJSpeech-1.1.tar.bz2
    return found[1] if found and not is_release else None


def tar_names(folder: str) -> list[str]:
    return list(filter(is_tar_name, storage.names(folder)))


def with_rows(folder: str) -> set[str]:
    """The shards that we wrote or indexed there."""
    names = (name for name in storage.names(side_path(folder, "")) if name.endswith(ROWS_SUFFIX))
    return set(filter(is_tar_name, (name.removesuffix(ROWS_SUFFIX) for name in names)))


def rename_folder(folder: str, name: str) -> None:
    current = os.path.dirname(side_path(folder, ""))
    if os.path.basename(current) != name:
        storage.move(current, os.path.join(folder, name))


def is_set(folder: str) -> bool:
    return storage.is_folder(side_path(folder, ""), holding=SET)


def is_unfinished(folder: str) -> bool:
    started = is_set(folder) and not storage.exists(side_path(folder, SET))
    return started or storage.exists(side_path(folder, UNFINISHED))


def load(folder: str, name: str = SET) -> SetIndex | None:
    """Not to be changed: a shell's glob asks again for each shard, so it is kept."""
    path = side_path(folder, name)
    status = storage.look_up(path)
    return None if status is None else _parsed(path, status)


@lru_cache(maxsize=16)
def _parsed(path: str, status: storage.Status) -> SetIndex:
    data = storage.read_all(path)
    try:
        written = msgspec.json.decode(data, type=_Version).format_version
        if written > LAYER_VERSION:
            cause = f"the index has format version {written}"
            raise ShardtoolError(cause, path=path, remedy="upgrade shardtool to read it")
        return msgspec.json.decode(data, type=SetIndex)
    except (ValueError, RecursionError) as error:
        raise DataError(f"the index is damaged ({error})", path=path, remedy=REBUILD) from None


def save(index: SetIndex, folder: str, name: str = SET, staging: str | None = None) -> None:
    data = msgspec.json.format(msgspec.json.encode(index), indent=1) + b"\n"
    storage.write_all(side_path(folder, name), data, staging)


def describe(name: str, filesize: int, samples: list[Sample]) -> tuple[ShardEntry, bytes]:
    """The entry and the rows for a shard. The fields have no paths, so that the set can move."""
    rows = msgspec.json.Encoder().encode_lines(samples)
    names = [*chain.from_iterable([sample.fields for sample in samples])]
    # Only a key this long, with the longest field name, can make a member's name too long.
    room = NAME_BYTES - 1 - max((len(name.encode()) for name in set(names)), default=0)
    suspects = [sample for sample in samples if len(sample.key.encode()) > room]
    members = [field.member or "" for sample in suspects for field in sample.fields.values()]
    entry = ShardEntry(
        url=f"../{name}",
        nsamples=len(samples),
        filesize=filesize,
        rows_xxh3=xxh3_64_hexdigest(rows),
        seconds=round(sum([sample.duration or 0 for sample in samples]), 6),
        split=samples[0].split if samples else None,
        fields=dict(Counter(names)),
        transcripts=sum([sample.text is not None for sample in samples]),
        long_names=sum(len(name) > NAME_BYTES for name in map(str.encode, members)),
    )
    return entry, rows


def load_rows(folder: str, entry: ShardEntry) -> bytes:
    path = rows_path(folder, entry.name)
    try:
        rows = storage.read_all(path)
    except DataError as error:
        raise error.at(remedy=REBUILD) from None
    if xxh3_64_hexdigest(rows) != entry.rows_xxh3:
        raise DataError("the index is damaged: these rows have changed", path=path, remedy=REBUILD)
    return rows
