"""CMVN statistics of a dataset."""

from functools import partial

from ..base.errors import DataError
from ..base.report import Note
from ..core.features import Features, Kind, mixed_kinds
from ..core.sample import Sample
from ..dataset import Dataset
from ..dsp.cmvn import Cmvn


def gather(dataset: Dataset, features: Features) -> tuple[Cmvn, int, Kind | None]:
    """The sums over every sample, the number of samples, and the kind of their features.

    Samples are summed one by one and added in order, so the result does not depend on the cores.
    """
    total, count, report = Cmvn(), 0, dataset.new_report()
    first: tuple[str, Kind] | None = None
    summed = dataset.map(partial(_sums, features), report=report, unmixed=True)
    for key, kind, sums in summed:
        first = first or (key, kind)
        if kind != first[1]:
            remedy = "use --from-audio, or select samples of one kind"
            if kind.rate and first[1].rate:
                remedy = "give the rate that you train at with --rate"
            raise mixed_kinds(first, (key, kind), remedy)
        if not sums.frames:
            report.notes.add(Note("sample(s) too short for one frame", key))
        total.merge(sums)
        count += 1
    return total, count, first[1] if first else None


def _sums(features: Features, sample: Sample) -> tuple[str, Kind, Cmvn]:
    try:
        return sample.key, features.kind(sample), Cmvn.of(features.blocks(sample))
    except DataError as error:
        raise sample.locate(error, features.stored_field(sample)) from None
