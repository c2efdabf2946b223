"""The task of one worker: write a shard, unless it is there already."""

import os
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec
from xxhash import xxh3_128

from .. import storage, workers
from ..errors import DataError, ShardtoolError
from ..field import Field
from ..notes import Note
from ..sample import Batch, Sample
from ..shards import index
from ..shards.index import ShardEntry
from ..shards.lookup import Pages
from ..shards.shard import Shard
from ..tar.writer import Writer
from .archive import Packer
from .layouts import LAYOUTS

WORK = "work"
"""In the hidden folder of an unfinished set: receipts, and whatever is half written."""


class Task(msgspec.Struct):
    name: str
    samples: Batch
    spool: str | None = None
    """A file that holds bytes of these samples, and is removed after them."""
    threads: int = 1
    listed: ShardEntry | None = None
    """For `compare`: what the index says of the shard of this name."""


class Receipt(msgspec.Struct):
    entry: ShardEntry
    rejected: list[dict[str, Any]] = []
    notes: list[Note] = []
    pages: Pages | None = None
    mark: int = 0
    """The tar's, which tells it from any other of its name and size."""
    run: str = ""
    kept: bool = False
    """Whether an earlier run wrote it."""

    def describes(self, path: str) -> bool:
        found = storage.look_up(path)
        return found is not None and (found.size, found.mark) == (self.entry.filesize, self.mark)


class Site(msgspec.Struct, frozen=True):
    """Where one run writes its shards."""

    folder: str
    staging: str
    run: str

    @property
    def token_path(self) -> str:
        return os.path.join(self.staging, "run")

    def check_held(self) -> None:
        """A cluster's worker may outlive its run, and a lock in a bucket may lapse."""
        storage.refresh(self.token_path)
        with suppress(DataError):
            if storage.read_all(self.token_path) == self.run.encode():
                return
        raise ShardtoolError("another run has taken over this folder", path=self.folder)


class _Empty(Exception):
    """Every sample was bad, so there is no shard."""


def write(packer: Packer, site: Site, task: Task) -> Receipt:
    """Safe to repeat, even side by side: each attempt publishes the same bytes."""
    path = os.path.join(site.folder, task.name)
    receipt_path = os.path.join(site.staging, f"{task.name}.json")
    inputs = _Inputs(packer, task)
    earlier = _earlier(receipt_path)
    if earlier and earlier.describes(path):
        if earlier.run == site.run:
            return earlier
        may_keep = packer.skip_bad or not earlier.rejected
        if may_keep and earlier.entry.fingerprint == inputs.fingerprint(afresh=True):
            return _kept(earlier, task)
    try:
        with storage.publish(path, site.staging) as file:
            receipt, rows = _render(packer, task, file, inputs)
            site.check_held()
            if earlier:
                storage.remove(receipt_path)
            if not receipt.entry.nsamples:
                raise _Empty
            storage.sync(file)  # The rows must not seem older than the shard.
            # The name comes after the rows, so that a shard of ours is known by having them.
            storage.write_all(index.rows_path(site.folder, task.name), rows, site.staging)
    except _Empty:
        storage.remove(path)
        return receipt
    receipt.mark, receipt.run = storage.status_of(path).mark, site.run
    storage.write_all(receipt_path, msgspec.json.encode(receipt), durable=False)
    return receipt


def compare(packer: Packer, folder: str, task: Task) -> Receipt:
    """Like `write`, but writes nothing. The receipt is `kept` if the shard there is the same."""
    inputs, listed = _Inputs(packer, task), task.listed
    is_whole = listed is not None and _is_whole(Shard(os.path.join(folder, task.name), listed))
    if listed and is_whole and not listed.rejected:  # noqa: SIM102
        if listed.fingerprint == inputs.fingerprint(afresh=True):
            return _kept(Receipt(listed), task)
    # The inputs were touched, moved or changed. Only their content can tell which.
    with open(os.devnull, "wb") as file:
        receipt, _ = _render(packer, task, file, inputs)
    if listed and is_whole and listed.rows_xxh3 == receipt.entry.rows_xxh3:
        return Receipt(listed, receipt.rejected, receipt.notes, kept=True)
    return receipt


def _is_whole(shard: Shard) -> bool:
    try:
        if shard.entry is not None and shard.is_as_indexed():
            return bool(index.load_rows(os.path.dirname(shard.path), shard.entry))
        for item in shard.items(content=True, rescan=True):
            if isinstance(item, DataError):
                return False
            if isinstance(item, Sample):
                item.check()
    except DataError:
        return False
    return True


def _kept(receipt: Receipt, task: Task) -> Receipt:
    workers.advance(len(task.samples))
    receipt.kept = True
    return receipt


def _earlier(receipt_path: str) -> Receipt | None:
    storage.refresh(receipt_path)
    with suppress(DataError, ValueError):
        return msgspec.json.decode(storage.read_all(receipt_path), type=Receipt)
    return None


def _render(packer: Packer, task: Task, file: BinaryIO, inputs: "_Inputs") -> tuple[Receipt, bytes]:
    samples, rejected, notes = [], [], list[Note]()
    writer = Writer(file, packer.gzip, task.threads)
    for item in packer.write(task.samples, writer, notes.append):
        if isinstance(item, Sample):
            samples.append(item)
        else:
            rejected.append(item.as_dict())
    entry, rows = index.describe(task.name, writer.size, samples)
    entry.lists_text = LAYOUTS[packer.layout].lists_text
    entry.rejected = len(rejected)
    entry.fingerprint = inputs.fingerprint(afresh=False)
    pages = Pages.of(rows, [sample.key for sample in samples])
    return Receipt(entry, rejected, sorted(notes, key=str), pages), rows


class _Inputs:
    """Everything that decides a shard's bytes, noted before packing changes the samples."""

    def __init__(self, packer: Packer, task: Task) -> None:
        described = index.FORMAT_VERSION, packer.recipe, packer.layout, packer.gzip
        self._digest = xxh3_128(msgspec.json.encode(described))
        encoded = task.samples.encoded()
        # Hashes stand for spooled bytes; where they wait differs from run to run.
        self._digest.update(encoded.replace(task.spool.encode(), b"") if task.spool else encoded)
        self._unhashed: list[Field] = [
            field
            for sample in task.samples
            for field in sample.fields.values()
            if field.xxh3 is None and field.data is None and field.version is None
        ]

    def fingerprint(self, afresh: bool) -> str:
        """Of the files as they are now, or else as they were when they were read."""
        versions = [None if afresh else field.version for field in self._unhashed]
        if not all(versions):
            paths = [field.path or "" for field in self._unhashed]
            unread = list({path for path, known in zip(paths, versions, strict=True) if not known})
            now = dict(zip(unread, storage.concurrently(_version, unread, unread[0]), strict=True))
            versions = [known or now[path] for path, known in zip(paths, versions, strict=True)]
        digest = self._digest.copy()
        digest.update(msgspec.json.encode(versions))
        return digest.hexdigest()


def _version(path: str) -> int:
    return found.version if (found := storage.look_up(path)) else 0
