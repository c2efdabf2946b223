"""Files of labels with times, which are named like transcripts but are none."""

import re

from .. import storage
from ..base.errors import DataError
from ..base.text import decode_start
from ..core.probe import plain, probe
from ..core.sample import Sample
from ..core.timed_labels import is_timed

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
    if not (is_timed(text, name) or _is_timit(text, sample)):
        return False
    new_name = f"timed.{name}"
    while new_name in sample.fields:
        new_name = f"timed.{new_name}"
    sample.fields[new_name] = sample.fields.pop(name)
    return True


def _is_timit(text: str, sample: Sample) -> bool:
    """Whether it begins with 0 and about the audio's length in samples."""
    if not (found := text[:2] == "0 " and re.match(r"0 (\d{4,9}) ", text)):
        return False
    fields = {name: sample.fields[name] for name in sample.roles.audio}
    audio = Sample(key=sample.key, fields=fields)
    try:
        probe(audio)
    except DataError:
        return False
    return 0.95 < (audio.num_samples or 0) / max(int(found[1]), 1) < 1.05
