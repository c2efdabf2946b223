"""A Kaldi data folder."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from ... import storage
from ...base.errors import DataError, ShardtoolError, UsageError
from ...base.report import Note, Notes, Report
from ...dataset import Dataset
from .utterance import Recordings, Utterance, all_or_none_transcribed, one_word, seconds

_NOT_A_FILE = r"[\n\r]|(\||:\d+|\s)\Z"  # Kaldi would run it, or seek in it.
_FLAC = "flac/pcm_16"
_SEPARATORS = "-!"
"""Between speaker and key. The second sorts before all else, for speakers like `a` and `a-b`."""

Entries = list[tuple[str, Utterance]]
"""Each utterance with its speaker."""


def write_folder(dataset: Dataset, folder: str) -> None:
    # Files left from another selection, such as `segments`, would change what ours mean.
    if not storage.is_vacant(folder):
        cause = "a Kaldi folder must be new or empty"
        raise UsageError(cause, path=folder, remedy="choose another")
    report = dataset.new_report()
    entries = _in_order(list(_entries(dataset, report)), report.notes)
    for name, table in _tables(entries):
        with storage.publish(os.path.join(folder, name)) as file:
            file.writelines(f"{id} {table[id]}".rstrip().encode() + b"\n" for id in sorted(table))


def _entries(dataset: Dataset, report: Report) -> Iterator[tuple[str, Utterance]]:
    spellings: dict[str, str] = {}
    for utterance in all_or_none_transcribed(dataset, report):
        key = utterance.key
        if re.search(_NOT_A_FILE, utterance.path):
            cause = "Kaldi would not take this path for a file"
            report.reject(DataError(cause, path=utterance.path, key=key, remedy="rename it"))
            continue
        utterance.key = one_word(key)
        if utterance.key != key:
            report.notes.add(Note("id(s) have _ in place of white space", key))
        _require_readable(utterance)
        name = utterance.speaker or key
        if (other := spellings.setdefault(one_word(name), name)) != name:
            both = f"{other!r:.60} and {name!r:.60}"
            cause = f"{both} would be one speaker, as ids hold no white space"
            raise DataError(cause, key=key, remedy="rename one")
        yield one_word(name), utterance


def _require_readable(utterance: Utterance) -> None:
    """Kaldi's scripts pass over audio that they cannot read, and over all channels but one."""
    is_flac = utterance.codec == _FLAC and not storage.is_url(utterance.path)
    if utterance.codec != "wav/pcm_16" and not is_flac:
        raise ShardtoolError(
            f"Kaldi reads only 16-bit PCM, and this audio is {utterance.codec}",
            path=utterance.path,
            remedy="convert it to 16-bit WAV, as with `ffmpeg -i IN -c:a pcm_s16le OUT.wav`",
        )
    if utterance.channels > 1:
        cause = f"Kaldi reads one channel, and this audio has {utterance.channels}"
        raise ShardtoolError(cause, path=utterance.path, remedy="choose one with --channel")


def _wav_entry(utterance: Utterance) -> str:
    """FLAC is decoded by the command that Kaldi's own recipes use."""
    is_flac = utterance.codec == _FLAC
    return f"flac -c -d -s {shlex.quote(utterance.path)} |" if is_flac else utterance.path


def _segment(recording: str, utterance: Utterance) -> str:
    channel = "" if utterance.channel is None else f" {utterance.channel}"
    return "{} {} {}".format(recording, *utterance.times) + channel


def _in_order(entries: Entries, notes: Notes) -> Entries:
    """Kaldi wants sorting by utterance to sort by speaker too, which may take a prefix."""
    keys = [utterance.key for _, utterance in entries]
    for separator in ("", *_SEPARATORS):
        if separator:
            for key, (speaker, utterance) in zip(keys, entries, strict=True):
                utterance.key = f"{speaker}{separator}{key}"
        ordered = sorted(entries, key=lambda entry: entry[1].key)
        for (_, one), (_, following) in pairwise(ordered):
            if one.key == following.key:
                raise DataError("two samples have this id", key=one.key, remedy="rename one")
        if all(one <= following for (one, _), (following, _) in pairwise(ordered)):
            if separator:
                notes.add(Note(f"ids are SPEAKER{separator}KEY, as Kaldi sorts them by speaker"))
            return ordered
    raise DataError("these speakers cannot be put in Kaldi's order", remedy="drop `!` from them")


def _tables(entries: Entries) -> Iterator[tuple[str, dict[str, object]]]:
    """Each file's name and content; `wav.scp`, which makes it a data folder, comes last."""
    every = [utterance for _, utterance in entries]
    has_text = any(one.text is not None for one in every)
    # Lhotse takes an empty transcript only beside `segments`, and those only beside `text`.
    has_segments = any(
        one.is_segment or one.channel is not None or (has_text and not one.text) for one in every
    )
    if has_text or has_segments:
        yield "text", {one.key: " ".join((one.text or "").split()) for one in every}
    spoken = defaultdict(list)
    for speaker, one in entries:
        spoken[speaker].append(one.key)
    yield "utt2spk", {one.key: speaker for speaker, one in entries}
    yield "spk2utt", {speaker: " ".join(keys) for speaker, keys in spoken.items()}
    yield "utt2dur", {one.key: one.duration for one in every}
    recordings = Recordings()
    recorded = [
        (*(recordings.of(one)[:2] if has_segments else (one.key, one.stop)), one) for one in every
    ]
    if has_segments:
        yield "segments", {one.key: _segment(id, one) for id, _, one in recorded}
    yield "reco2dur", {id: seconds(length, one.rate) for id, length, one in recorded}
    yield "wav.scp", {id: _wav_entry(one) for id, _, one in recorded}
