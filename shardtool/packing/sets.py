"""One set of shards: planned here, written on every core."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice

from .. import storage, workers
from ..dataset import Dataset
from ..notes import Note
from ..sample import Sample
from . import plan, shard
from .archive import Packer
from .destination import Destination
from .layouts import LAYOUTS
from .options import PackOptions
from .shard import Receipt, Task


def write_set(
    samples: Iterable[Sample],
    destination: Destination,
    options: PackOptions,
    packer: Packer,
    dataset: Dataset,
    check: Callable[[list[Sample]], None] | None,
) -> list[Receipt]:
    """Write the shards without committing them, or see that they are there already.

    `check` is given the rows of each new shard.
    """
    listed = {entry.name: entry for entry in destination.listed}
    jobs, executor, site = dataset.jobs, dataset.executor, destination.site
    tasks = _plan(samples, destination, options, dataset)
    spools = deque[str | None]()

    def completed(task: Task) -> Task:
        task.listed = listed.get(task.name)
        spools.append(task.spool)
        return task

    def files(task: Task) -> list[str]:
        return [*task.samples.files(), destination.folder if compares else site.token_path]

    tasks = map(completed, tasks if executor else _with_threads(tasks, jobs, packer))
    compares = destination.compares
    action = partial(shard.compare, packer, destination.folder)
    action = action if compares else partial(shard.write, packer, site)
    receipts = []
    done = workers.ordered_map(action, tasks, jobs, partial(_seconds, packer), executor, files)
    with closing(done):
        for receipt in done:
            if spool := spools.popleft():  # Only now, as a cluster may run a task again.
                storage.remove(spool)
            if compares and receipt.entry.nsamples and not receipt.kept:
                raise destination.different()
            if check and receipt.entry.nsamples:
                storage.forget()
                check(destination.rows(receipt.entry))
            receipts.append(receipt)
    if compares and sum(receipt.kept for receipt in receipts) != len(listed):
        raise destination.different()
    return sorted(receipts, key=lambda receipt: receipt.entry.url)


def _plan(
    samples: Iterable[Sample],
    destination: Destination,
    options: PackOptions,
    dataset: Dataset,
) -> Iterator[Task]:
    naming = plan.Naming(LAYOUTS[options.layout], options.name, options.gzip)
    if options.append:
        naming.follow(entry.name for entry in destination.listed)

    def draft(split: str | None) -> plan.Draft:
        is_far = destination.compares or storage.is_url(destination.folder)
        if is_far and dataset.executor is None:
            return plan.Draft(naming.next(split), storage.Scratch.folder())
        return plan.Draft(naming.next(split), destination.site.staging)

    def note(item: Note) -> None:
        dataset.notes.add(item)

    if options.is_balanced:
        from .balance import by_number

        return by_number(samples, draft, options.shards, options.max_count or plan.DEFAULT_COUNT)
    return plan.by_limits(samples, draft, options.max_count, options.size_limit, note)


def _with_threads(tasks: Iterator[Task], jobs: int, packer: Packer) -> Iterator[Task]:
    """Shards too few to go round share the cores among their threads, as do the last slow ones."""
    waiting = deque(islice(tasks, jobs))
    threads = -(-jobs // max(1, len(waiting)))
    if jobs > 1 and waiting and _is_slow(packer, waiting[0]):
        for task in tasks:
            waiting.append(task)
            yield waiting.popleft()
        threads = max(threads, 2)
    for task in workers.drain(waiting):
        task.threads = threads
        yield task
    yield from tasks


def _is_slow(packer: Packer, task: Task) -> bool:
    return packer.gzip or packer.works_on(task.samples[0])


def _seconds(packer: Packer, task: Task) -> float:
    """A guess from the first sample, for whether to start workers."""
    fields = task.samples[0].fields.values()
    size = sum(field.size or storage.guess_size(field.path) for field in fields)
    return len(task.samples) * (5e-5 + size * (1e-8 if _is_slow(packer, task) else 1e-9))
