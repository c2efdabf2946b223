"""Files of labels with times, which are named like transcripts but are none."""

from .. import storage
from ..errors import DataError
from ..probe import plain
from ..sample import Sample
from ..text import decode_start
from ..timed_labels import is_timed

TIMED = "file(s) of timed labels kept as a side field, and not taken for a transcript"


def set_aside_if_timed(sample: Sample, name: str) -> bool:
    """Rename such a field, so that it is no transcript in a shard or a folder either."""
    try:
        start = plain(name, sample.fields[name]).peek()[: storage.START_BYTES]
    except DataError:  # It is reported when the sample is read.
        return False
    text = decode_start(start)
    if len(start) == storage.START_BYTES:
        text = text.rpartition("\n")[0] or text
    if not is_timed(text):
        return False
    new_name = f"timed.{name}"
    while new_name in sample.fields:
        new_name = f"timed.{new_name}"
    sample.fields[new_name] = sample.fields.pop(name)
    return True
