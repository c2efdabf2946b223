"""Which samples go into which shard. This depends on input and options alone, never on -j."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice

from ...base.report import Note, Report
from ...base.tasks import drain
from ...core.sample import Sample
from ...engine import costs
from ...engine.chunk import Chunk, Place, Stage, flattened
from ...engine.workers import Workers
from ...sets.commit import Destination
from ...storage.tar import header
from .archive import Packer
from .layouts import LAYOUTS
from .options import DEFAULT_COUNT, PackOptions
from .shard import ShardTask


class PlanShards(Stage):
    """Samples in, a task for each shard out."""

    options: PackOptions
    packer: Packer
    destination: Destination
    workers: Workers
    report: Report

    place = Place.COORDINATOR

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        tasks = self._tasks(
            shards_of(self.report.take(flattened(chunks)), self.options, self.report)
        )
        return (Chunk([task]) for task in (tasks if self.workers.executor else self._shared(tasks)))

    def _tasks(self, shards: Iterable[list[Sample]]) -> Iterator[ShardTask]:
        options, to, numbers = self.options, self.destination, Counter[str]()
        for entry in to.listed if options.append else ():
            if found := re.fullmatch(r"(.*)-(\d+)\.[a-z2.]+", entry.name):
                numbers[found[1]] = max(numbers[found[1]], int(found[2]) + 1)
        for samples in shards:
            prefix = "-".join(filter(None, (options.name, samples[0].split))) or "shard"
            name = LAYOUTS[options.layout].shard_name(prefix, numbers[prefix])
            name += ".tar.gz" if options.gzip else ".tar"
            numbers[prefix] += 1
            # A guess from the first sample, for whether to start workers.
            cost = sum(stage.cost for stage in self.packer.stages)
            seconds = len(samples) * costs.of_packing(samples[0], cost, self.packer.gzip)
            output = to.folder if to.compares else to.area.token_path
            yield ShardTask(
                samples, seconds, name, 1, to.old.entry(name) if to.old else None, output
            )

    def _shared(self, tasks: Iterator[ShardTask]) -> Iterator[ShardTask]:
        """Shards too few to go round share the cores by threads, as do the last slow ones."""
        jobs = self.workers.jobs
        waiting = deque(islice(tasks, jobs))
        threads = -(-jobs // max(1, len(waiting)))
        if jobs > 1 and waiting and self._is_slow(waiting[0].items):
            for task in tasks:
                waiting.append(task)
                yield waiting.popleft()
            threads = max(threads, 2)
        for task in drain(waiting):
            task.threads = threads
            yield task
        yield from tasks

    def _is_slow(self, samples: list[Sample]) -> bool:
        return self.packer.gzip or self.packer.works_on(samples[0])


def shards_of(
    samples: Iterable[Sample], options: PackOptions, report: Report
) -> Iterable[list[Sample]]:
    if not options.is_balanced:
        return _by_limits(samples, options, report)
    from .balance import by_number

    return by_number(samples, options.shards, options.max_count or DEFAULT_COUNT)


def _by_limits(
    samples: Iterable[Sample], options: PackOptions, report: Report
) -> Iterator[list[Sample]]:
    """Fill each split's shard until a limit. That on size needs the samples as stored."""
    max_size = options.size_limit
    max_count = options.max_count or (None if max_size else DEFAULT_COUNT)
    shards: dict[str | None, list[Sample]] = {}
    sizes = Counter[str | None]()
    for sample in samples:
        split = sample.split
        if max_size is not None:
            size, room = _stored_size(sample), max_size - len(header.END_MARKER)
            if size > room:
                what = "sample(s) larger than --max-size, each in its own shard"
                report.notes.add(Note(what, sample.key))
            if split in shards and sizes[split] + size > room:
                yield shards.pop(split)
            sizes[split] = size + (sizes[split] if split in shards else 0)
        (shard := shards.setdefault(split, [])).append(sample)
        if len(shard) == max_count:
            yield shards.pop(split)
    yield from shards.values()


def _stored_size(sample: Sample) -> int:
    return sum(
        header.stored_size(
            f"{sample.key}.{name}", (field.size or 0) if field.data is None else len(field.data)
        )
        for name, field in sample.fields.items()
    )
