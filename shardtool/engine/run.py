"""The one route: a source's samples, in chunks, through stages, to whoever takes the results."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import Any

import msgspec

from ..base.errors import DataError, UsageError
from ..base.report import Report, Seen
from ..base.tasks import drain, errors_last, keep_heap
from ..core.ahead import ahead, held_bytes
from ..core.sample import Sample
from ..sets.shard import Shard
from . import costs
from .chunk import Needs, Place, Stage, flattened, through
from .workers import Workers

# Estimated seconds of work in a task.
_SHORT_TASK = 0.02
_LONG_TASK = 0.1
_SHARING_TASK = 1.0


class Task(msgspec.Struct):
    """What a worker is sent. A stage may yield one, which then reaches the next as one item."""

    items: list[Any]
    seconds: float = 0.0

    def files(self) -> list[str]:
        """A few that stand for all that it reads."""
        paths: list[str | None] = []
        for item in self.items[:1] + self.items[-1:]:
            if isinstance(item, Sample):
                paths += [field.path for field in item.fields.values() if not field.data]
            elif isinstance(item, Task | Shard):
                paths += item.files() if isinstance(item, Task) else [item.path]
        return list(dict.fromkeys(filter(None, paths)))

    def __reduce__(self) -> tuple[Any, ...]:
        """Samples travel five times faster so than pickled."""
        samples = [item for item in self.items if type(item) is Sample]
        others = [] if len(samples) == len(self.items) else list(enumerate(self.items))
        others = [(place, item) for place, item in others if type(item) is not Sample]
        return _arrived, (type(self), encoded(samples), others, msgspec.structs.astuple(self)[1:])


def encoded(samples: list[Sample]) -> bytes:
    try:
        return msgspec.msgpack.encode(samples)
    except OverflowError:  # Metadata holds an integer beyond 64 bits.
        return msgspec.json.encode(samples)


def _arrived(kind: type[Task], data: bytes, others: list[tuple[int, Any]], rest: Any) -> Task:
    form = msgspec.json if data.startswith(b"[") else msgspec.msgpack
    items: list[Any] = form.decode(data, type=list[Sample])
    for place, item in others:
        items.insert(place, item)
    return kind(items, *rest)


class OpenShards(msgspec.Struct, frozen=True):
    """How a pass opens the shards that its source yields; `Shard.items` explains each."""

    rescan: bool = False
    salvages: bool = False
    marks: bool = False
    """Whether later stages are told where each shard begins and ends."""
    content: bool = False

    def __call__(self, found: Iterable[Any]) -> Iterator[Any]:
        wanted = ahead(found, lambda item: item.wanted() if type(item) is Shard else [])
        runs = groupby(wanted, type)
        return chain.from_iterable(
            chain.from_iterable(map(self.items, run)) if kind is Shard else run
            for kind, run in runs
        )

    def items(self, shard: Shard, here: bool = True) -> Iterator[Any]:
        items = shard.items(
            content=self.content, rescan=self.rescan, salvages=self.salvages, here=here
        )
        return chain([Seen(open_shards=1)], items, [Seen(open_shards=-1)]) if self.marks else items


def run(
    source: Iterable[Any],
    stages: Sequence[Stage],
    workers: Workers,
    report: Report,
    opening: OpenShards | None = None,
) -> Generator[Any, None, None]:
    """Yield what the last stage gives, in order. Problems and notes go to the report.

    Neighbouring stages run together, so bytes are read where they are used.
    """
    keep_heap()
    items = source
    with ExitStack() as stack:  # An error's traceback must not keep the workers running.
        for on_workers, group in _groups(stages):
            if opening is not None:
                # Samples that are passed on may be read later, in their order.
                is_read = _needs(group) >= Needs.CONTENT or not (on_workers or opening.rescan)
                opening = msgspec.structs.replace(opening, content=is_read)
            if on_workers:
                results = _on_workers(group, items, workers, opening)
                items = chain.from_iterable(stack.enter_context(closing(results)))
            else:
                items = flattened(through(group, opening(items) if opening else items))
            opening = None
        yield from report.take(items)


def _groups(stages: Sequence[Stage]) -> list[tuple[bool, list[Stage]]]:
    groups: list[tuple[bool, list[Stage]]] = []
    for _, run in groupby(stages, lambda stage: stage.place is Place.COORDINATOR):
        group = list(run)
        on_workers = any(stage.place is Place.WORKERS for stage in group)
        if groups and not (on_workers or groups[-1][0]):
            groups[-1][1].extend(group)
        else:
            groups.append((on_workers, group))
    return groups


def _needs(stages: list[Stage]) -> Needs:
    return max(stage.needs for stage in stages)


def _on_workers(
    stages: list[Stage], items: Iterable[Any], workers: Workers, opening: OpenShards | None
) -> Generator[list[Any], None, None]:
    tasks = _tasks(items, stages, workers, opening)
    first = list(islice(tasks, 1))
    samples = (item for task in first for item in task.items if type(item) is Sample)
    field = next((sample.main_field for sample in samples), None)
    if field is not None and field.path is None and field.data is not None:
        if workers.executor is not None and field.member is not None:
            remedy = "give the shards by path or URL"
            raise UsageError("a cluster's workers cannot read a piped tar", remedy=remedy)
        if _needs(stages) < Needs.CONTENT:  # Sending the bytes costs more than measuring them.
            workers = Workers(1)
    work = partial(_work, stages, opening)
    yield from workers.map(
        work, chain(drain(deque(first)), tasks), attrgetter("seconds"), Task.files
    )


def _work(stages: list[Stage], opening: OpenShards | None, task: Task) -> list[Any]:
    items, results = drain(deque(task.items)), []
    task.items = []  # Each sample is let go once it is done.
    for chunk in through(stages, opening(items) if opening else items):
        results += chunk.items
        chunk.release()
    return results


def _tasks(
    items: Iterable[Any], stages: list[Stage], workers: Workers, opening: OpenShards | None
) -> Iterator[Task]:
    """A cluster is sent locations only."""
    reads, cost = _needs(stages) >= Needs.CONTENT, sum(stage.cost for stage in stages)
    is_local = workers.executor is None
    if opening is not None and is_local:
        items = _opened_to_share(items, opening, workers.jobs, reads)
    usual, task = _SHORT_TASK if is_local else _LONG_TASK, Task([])
    with errors_last(items) as items:
        for item in items:
            if task.seconds >= usual and costs.begins_row_group(item):
                yield task
                task = Task([])
            task.items.append(item)
            full = usual
            if type(item) is Sample:
                if not is_local:
                    item.release()
                task.seconds += costs.of_sample(item, reads, cost)
                if task.seconds >= full and costs.shares_work(item, reads):
                    full = _SHARING_TASK
            elif type(item) is Shard and opening is not None:
                task.seconds += costs.of_shard(item, opening.content, opening.rescan)
            else:
                task.seconds += item.seconds if isinstance(item, Task) else costs.PER_ROW
                full = 0 if isinstance(item, Task | DataError) else usual
            if task.seconds >= full:
                # Longer ones cost less to send, and in a long job waiting for the last is little.
                if type(item) is Sample and not held_bytes(item):
                    usual = min(usual + task.seconds / (32 * workers.jobs), _LONG_TASK)
                yield task
                task = Task([])
        if task.items:
            yield task


def _opened_to_share(
    items: Iterable[Any], opening: OpenShards, jobs: int, reads: bool
) -> Iterator[Any]:
    """Shards are opened here if they are slow to decode, or too few to go round the cores."""
    enough = max(2, jobs * (1 + reads))
    for kind, run in groupby(items, type):
        if kind is not Shard:
            yield from run
            continue
        first = list(islice(run, enough))
        for shard in chain(first, run):
            # Probing a compressed shard is mostly inflating it, which cannot be shared out.
            is_plain = shard.path.endswith(".tar")
            if reads and is_plain and costs.is_worth_sharing(shard, jobs):
                yield from opening.items(shard, here=False)
            elif len(first) < enough and (opening.content or is_plain):
                yield from opening.items(shard)
            else:
                yield shard
