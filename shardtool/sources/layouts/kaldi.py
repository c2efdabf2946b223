"""A Kaldi data folder: `wav.scp`, with any of `text`, `segments`, `utt2spk` and their kin."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from ...base.errors import DataError
from ...core.sample import Item, Sample, make_key
from ..cells import channel_number, declare, describe, seconds
from ..pairs import composed
from ..table import Table
from . import Layout

Entries = dict[str, tuple[int, str]]
"""Each id's line number, and the rest of that line."""

_DERIVED = ("spk2utt", "reco2dur", "utt2num_frames")
"""These tell nothing that the other files and the audio do not, so nothing is lost with them."""


def recognises(table: Table) -> bool:
    """The folders that `split_data.sh` makes list their parent's utterances again."""
    is_part = re.search(r"/split\d+(utt)?/\d+$", table.folder) and not table.is_named
    return table.name == "wav.scp" and not (is_part and table.folder != table.corpus.root)


def read(table: Table) -> Iterator[Item]:
    problems: list[DataError] = []
    recordings = _entries(table, problems)
    segments, transcripts = table.beside("segments"), table.beside("text")
    utterances = _entries(segments, problems) if segments else recordings
    texts = _entries(transcripts, problems)
    speakers, genders, languages, durations = (
        {key: value for key, (_, value) in _entries(table.beside(name), problems).items()}
        for name in ("utt2spk", "spk2gender", "utt2lang", "utt2dur")
    )
    for name in _DERIVED:
        if derived := table.beside(name):
            table.corpus.take(derived.path)
    yield from problems
    bases = table.outer_bases()

    def whole(key: str, recording: str) -> Sample:
        if recording not in recordings:
            raise DataError(f"the recording {recording:.100} is not in wav.scp", key=make_key(key))
        source = recordings[recording][1]
        if not source.endswith("|"):
            return table.sample(source, bases, key)
        if not table.settings.allow_commands and (flac := _flac_in(source)):
            with suppress(DataError):
                return table.sample(flac, bases, key)
        try:
            return table.command_sample(source[:-1].strip(), key)
        except DataError as error:
            raise error.at(key=make_key(key), path=table.path) from None

    def segment(key: str) -> Sample:
        cells = utterances[key][1].split()
        if len(cells) not in (3, 4):
            cause = "the line is not an utterance, recording, start, end and perhaps channel"
            raise DataError(cause, key=key)
        sample, end = whole(key, composed(cells[0])), seconds(cells[2], "end")
        table.corpus.cut(sample, seconds(cells[1], "start"), None if end == -1 else end)
        if len(cells) == 4:
            table.corpus.select_channel(sample, channel_number(cells[3]))
        return sample

    def make(key: str) -> Sample:
        sample = segment(key) if segments else whole(key, key)
        declare(sample, durations.get(key))
        speaker = speakers.get(key)
        meta = {"speaker": speaker, "gender": genders.get(composed(speaker or ""))}
        meta["language"] = languages.get(key)
        text = texts[key][1] if key in texts else None
        return describe(sample, text, {name: value for name, value in meta.items() if value})

    listing = segments or table
    yield from listing.each(((line, key) for key, (line, _) in utterances.items()), make)
    for key, (line, _) in texts.items():
        if key not in utterances and transcripts:
            cause = f"the utterance has no audio: it is not in {listing.name}"
            yield DataError(cause, path=transcripts.path, line=line, key=make_key(key))


def _flac_in(command: str) -> str | None:
    """The file of a command that only decodes FLAC, which needs no shell to read."""
    with suppress(ValueError):
        match shlex.split(command):
            case ["flac", "-c", "-d", "-s", path, "|"]:
                return path
    return None


def _entries(table: Table | None, problems: list[DataError]) -> Entries:
    entries: Entries = {}
    if table is None:
        return entries
    for number, line in table.lines():
        key, *rest = line.split(maxsplit=1)
        key = composed(key)  # Ids made from file names may be decomposed in one file alone.
        if key in entries:
            cause = f"the id is already on line {entries[key][0]}"
            problems.append(DataError(cause, path=table.path, line=number, key=make_key(key)))
        else:
            entries[key] = number, rest[0].rstrip() if rest else ""
    return entries


LAYOUT = Layout(recognises, read)
