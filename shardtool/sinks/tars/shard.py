"""The last stage of packing: a worker writes a shard, unless it is there already."""

import os
from collections import Counter
from typing import BinaryIO

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_128

from ... import storage
from ...base.errors import DataError
from ...base.report import Note
from ...base.tasks import advance
from ...core.sample import Sample
from ...engine.chunk import Chunk, Place, Stage
from ...engine.run import Task, encoded
from ...sets import catalog, index
from ...sets.commit import Receipt, WorkArea
from ...sets.index import ShardEntry
from ...sets.shard import Shard
from ...stages.spool import SPOOL, fields_in
from ...storage.tar.writer import Writer
from .archive import Packer
from .layouts import LAYOUTS


class ShardTask(Task):
    name: str = ""
    threads: int = 1
    listed: ShardEntry | None = None
    """What the index says of the shard of this name."""
    output: str = ""
    """A file of the output's, which a worker must see too."""

    def files(self) -> list[str]:
        return [*super().files(), self.output]


class Written(msgspec.Struct):
    receipt: Receipt
    records: catalog.Records | None
    """None for a shard that was kept."""
    spooled: Counter[str]
    """How many fields were taken from each spool."""


class WriteShards(Stage):
    packer: Packer
    area: WorkArea
    compares: bool
    """Whether nothing is written. A receipt is then `kept` if the shard there is the same."""

    place = Place.WORKERS

    def apply(self, chunk: Chunk) -> Chunk:
        for place, task in enumerate(chunk.items):
            inputs = _Inputs(self.packer, task.items)
            receipt, records = (self._compare if self.compares else self._write)(task, inputs)
            chunk.items[place] = Written(receipt, records, inputs.spooled)
        return chunk

    def _write(self, task: ShardTask, inputs: "_Inputs") -> tuple[Receipt, catalog.Records | None]:
        """Each attempt publishes the same bytes."""
        if earlier := self.area.receipt(task.name):
            if earlier.run == self.area.run:
                return earlier, None
            may_keep = self.packer.skip_bad or not earlier.rejected
            if may_keep and earlier.entry.fingerprint == inputs.fingerprint(afresh=True):
                return _kept(earlier, task), None
        return self.area.publish(task.name, lambda file: self._render(task, file, inputs))

    def _compare(self, task: ShardTask, inputs: "_Inputs") -> tuple[Receipt, None]:
        listed = task.listed
        if listed and not _is_whole(Shard(os.path.join(self.area.folder, task.name), listed)):
            listed = None
        if listed and not listed.rejected and listed.fingerprint == inputs.fingerprint(afresh=True):
            return _kept(Receipt(listed), task), None
        # The inputs were touched, moved or changed. Only their content can tell which.
        with open(os.devnull, "wb") as file:
            receipt = self._render(task, file, inputs)[0]
        if listed and listed.rows_xxh3 == receipt.entry.rows_xxh3:
            receipt.entry, receipt.kept = listed, True
        return receipt, None

    def _render(
        self, task: ShardTask, file: BinaryIO, inputs: "_Inputs"
    ) -> tuple[Receipt, bytes, list[Sample]]:
        writer = Writer(file, self.packer.gzip, task.threads)
        items = list(self.packer.write(task.items, writer))
        samples = [item for item in items if isinstance(item, Sample)]
        others = items if len(samples) < len(items) else []
        rejected = [item.as_dict() for item in others if isinstance(item, DataError)]
        entry, rows = index.describe(task.name, writer.size, samples)
        entry.lists_text = LAYOUTS[self.packer.layout].lists_text
        entry.rejected, entry.fingerprint = len(rejected), inputs.fingerprint(afresh=False)
        return Receipt(entry, rejected, [n for n in others if isinstance(n, Note)]), rows, samples


def remove_spools(spooled: Counter[str], taken: Counter[str], folder: str) -> None:
    """Those whose last field is now in a shard. Not sooner, as a cluster may run a task again."""
    taken.update(spooled)
    for spool in spooled:
        if os.path.dirname(spool) == folder and taken[spool] == fields_in(spool):
            storage.remove(spool)
            del taken[spool]


def _is_whole(shard: Shard) -> bool:
    try:
        if shard.entry is not None and shard.is_as_indexed():
            return bool(index.load_rows(os.path.dirname(shard.path), shard.entry))
        for item in shard.items(content=True, rescan=True):
            if isinstance(item, DataError):
                return False
            if isinstance(item, Sample):
                item.check()
                item.release()
    except DataError:
        return False
    return True


def _kept(receipt: Receipt, task: Task) -> Receipt:
    advance(len(task.items))
    receipt.kept = True
    return receipt


class _Inputs:
    """Everything that decides a shard's bytes, noted before packing changes the samples."""

    def __init__(self, packer: Packer, samples: list[Sample]) -> None:
        fields = [field for sample in samples for field in sample.fields.values()]
        self._unhashed = [f for f in fields if not (f.xxh3 or f.version or f.data is not None)]
        in_spools = [f for f in fields if f.xxh3 and f.path and f.path.endswith(SPOOL)]
        self.spooled = Counter(field.path or "" for field in in_spools)
        # Hashes stand for spooled bytes; where they wait differs from run to run.
        places = [replace(field) for field in in_spools]
        for field in in_spools:
            field.path = field.offset = None
        described = index.FORMAT_VERSION, packer.stages, packer.layout, packer.gzip
        self._digest = xxh3_128(msgspec.json.encode(described) + encoded(samples))
        for field, place in zip(in_spools, places, strict=True):
            field.path, field.offset = place.path, place.offset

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
