"""What a pass over a dataset has to tell besides its results, and the checks at its end."""

from collections.abc import Iterable, Iterator

from .errors import DataError, ShardtoolError, UsageError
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
        for outcome in outcomes:
            for result in self._results(outcome):
                yield result
                given += 1
                if given == limit:
                    selection.check_names(total.names | outcome.names)
                    self._finish_shard(result)
                    return
            total.met += outcome.met
            total.names |= outcome.names
            total.keys |= outcome.keys
            self.left_out += outcome.left_out
        if not total.met and selection.keys is None:
            raise self._nothing()
        selection.check_names(total.names)
        if not given:
            self.refuse_all_bad()
        if selection.keys is None and (strays := sorted(job.texts.keys() - total.keys)):
            raise UsageError(f"a new text is given for {strays[0]!r}, but no sample has that key")
        for key in sorted((selection.keys or frozenset()) - total.keys):
            self.notes.add(Note("key(s) asked for but not found", key))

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
