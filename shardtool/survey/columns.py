"""What samples can be grouped by."""

import os

from ..core.meta import as_text, speaker_in
from ..core.sample import Sample
from ..stages.select import COLUMNS, column

DERIVED = ("speaker", "codec", "shard", "folder")
NAMES = (*COLUMNS, *DERIVED)


def group_of(sample: Sample, name: str) -> str | None:
    """A column or metadata key as text; failing that, one of the `DERIVED` columns."""
    if (value := as_text(column(sample, name))) is not None:
        return value
    match name:
        case "codec" if audio := sample.audio_field:
            return sample.fields[audio].codec
        case "shard":
            return shard_of(sample)
        case "folder":
            return os.path.dirname(sample.key) or None
    return None


def speaker_of(sample: Sample) -> str | None:
    return as_text(speaker_in(sample.meta))


def shard_of(sample: Sample) -> str | None:
    """The tar that holds the sample. A zip is only a folder in one file."""
    for field in sample.fields.values():
        if field.offset is not None and field.compression != "zip":
            return field.path
    return None
