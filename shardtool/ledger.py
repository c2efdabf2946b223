"""What a pass over a dataset has to tell besides its results, and the checks at its end."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from .errors import DataError, ShardtoolError, UsageError
from .manifest.select import Selection
from .notes import Note, Notes
from .parts import Job, Outcome
from .sample import Sample
from .shards.scan import compressed_damage
from .workers import R

_EVENTS = (DataError, Note)


class Ledger:
    def __init__(self, sources: list[str], skip_bad: bool) -> None:
        self.sources = sources
        self.skip_bad = skip_bad
        self.notes = Notes()
        """What the latest pass has to tell, such as which files it ignored."""
        self.problems: list[DataError] = []
        """What the latest pass skipped under `skip_bad`."""
        self.left_out = 0
        """How many samples of the latest pass failed a condition."""

    def reject(self, problem: DataError) -> None:
        """Raise, or under `skip_bad` carry on."""
        if not self.skip_bad:
            raise problem
        self.problems.append(problem.with_traceback(None))

    def unless_all_bad(self, results: Iterable[R]) -> Iterator[R]:
        """For a later stage of a pass. Skipping every sample is no success."""
        results = iter(results)
        for first in results:
            yield first
            yield from results
            return
        self.refuse_all_bad()

    def refuse_all_bad(self) -> None:
        """For when a pass has given nothing."""
        if self.problems and not self.left_out:
            raise DataError(f"no samples are left: every one is bad, such as {self.problems[0]}")

    def _results(self, outcome: Outcome[R]) -> Iterator[R]:
        for output in outcome.outputs:
            if not isinstance(output, _EVENTS):
                yield output
            elif isinstance(output, Note):
                self.notes.add(output)
            else:
                self.reject(output)

    def _account(self, job: Job, outcomes: Iterable[Outcome[R]], limit: int | None) -> Iterator[R]:
        """The results of a pass, and afterwards the checks that only a whole pass allows."""
        selection, total, given = job.selection, Outcome[R](), 0
        outcomes = iter(outcomes)
        for outcome in outcomes:
            for result in self._results(outcome):
                yield result
                given += 1
                if given == limit:
                    self._finish_shard(result)
                    _look_further(selection, total, chain([outcome], outcomes))
                    return
            total.met += outcome.met
            total.seen.update(outcome.seen)
            self.left_out += outcome.left_out
        if not total.met and selection.only_keys is None:
            raise self._nothing()
        if not given:
            self.refuse_all_bad()
        if mistake := selection.mistake(total.seen):
            raise mistake
        if job.time_axis is not None and given and not total.seen.arrays:
            raise UsageError("--time-axis needs stored arrays, and no sample has one")
        for note in selection.unmatched(total.seen):
            self.notes.add(note)

    def _finish_shard(self, last: object) -> None:
        """Stopping early must not pass over the checksum of the samples that were given."""
        field = last.main_field if isinstance(last, Sample) else None
        if field is None or field.compression in (None, "zip") or field.flush is not None:
            return
        if field.path is not None and (damage := compressed_damage(field.path)):
            self.reject(damage)

    def _nothing(self) -> ShardtoolError:
        reasons = [str(problem) for problem in self.problems[:1]] + list(self.notes)
        cause = f"no samples found ({'; '.join(reasons)})" if reasons else "no samples found"
        return DataError(cause, path=", ".join(self.sources))


def _look_further(selection: Selection, total: Outcome[R], rest: Iterable[Outcome[R]]) -> None:
    """Past a limit, read on only while a name in the selection may yet prove to be a mistake."""
    for outcome in rest:
        outputs = iter(outcome.outputs)
        outcome.seen.update(total.seen)
        while selection.mistake(outcome.seen) and list(islice(outputs, 1024)):
            pass
        if not selection.mistake(outcome.seen):
            return
        total = outcome
    if mistake := selection.mistake(total.seen):
        raise mistake
