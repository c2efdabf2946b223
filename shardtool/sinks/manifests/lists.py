"""The formats that have a line for each sample."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ...base.errors import DataError, ShardtoolError
from ...core.meta import language_in, speaker_in
from ...core.sample import Sample
from ...dataset import Dataset
from .utterance import (
    UNPACK_FIRST,
    Recordings,
    Utterance,
    all_or_none_transcribed,
    seconds,
    utterances,
)

_encode = msgspec.json.Encoder().encode


def keys(dataset: Dataset) -> Iterator[bytes]:
    """As `--keys` and `--exclude` read them."""
    return dataset.map(_key_line, content=False, probed=False)


def _key_line(sample: Sample) -> bytes:
    key = sample.key
    if key != key.strip() or "\n" in key or "\r" in key:
        raise DataError("a list cannot hold a key with a line break or outer white space")
    return key.encode()


def _with_all_channels(dataset: Dataset) -> Iterator[Utterance]:
    """NeMo chooses a channel in a run's settings, not in a row, and WeNet takes the first."""
    for utterance in all_or_none_transcribed(dataset, dataset.new_report()):
        if utterance.channel is not None:
            cause = "this format cannot name one channel of a file"
            remedy = f"{UNPACK_FIRST}, or use --format lhotse"
            raise ShardtoolError(cause, key=utterance.key, remedy=remedy)
        yield utterance


def nemo(dataset: Dataset) -> Iterator[bytes]:
    for utterance in _with_all_channels(dataset):
        row = _present(
            audio_filepath=utterance.path,
            offset=utterance.times[0] if utterance.is_segment else None,
            duration=utterance.duration,
            text=utterance.text,
            speaker=speaker_in(utterance.meta),
            lang=language_in(utterance.meta),
        )
        yield _encode(row)


def wenet(dataset: Dataset) -> Iterator[bytes]:
    for utterance in _with_all_channels(dataset):
        start, end = utterance.times if utterance.is_segment else (None, None)
        key, text = utterance.key, utterance.text or ""
        yield _encode(_present(key=key, wav=utterance.path, txt=text, start=start, end=end))


def lhotse(dataset: Dataset) -> Iterator[bytes]:
    """Cuts, each with its recording and one supervision."""
    recordings = Recordings()
    for utterance in utterances(dataset):
        yield _encode(lhotse_cut(utterance, *recordings.of(utterance)))


def lhotse_cut(
    utterance: Utterance, recording: str, length: int, count: int | None = None
) -> dict[str, Any]:
    """`length` and the `count` of channels are those of the whole recording."""
    channels = list(range(count or utterance.channels))
    channel = channels if utterance.channels > 1 else utterance.channel or 0
    custom = utterance.meta | _present(split=utterance.split)
    custom.pop("speaker", None)
    if not custom.get("language") and (language := language_in(custom)):
        custom["language"] = language
    named = {n: custom.pop(n) for n in ("language", "gender") if isinstance(custom.get(n), str)}
    supervision = _present(
        id=utterance.key,
        recording_id=recording,
        start=0.0,  # Within the cut.
        duration=utterance.duration,
        channel=channel,
        text=utterance.text,
        speaker=utterance.speaker,
        custom=custom or None,
        **named,
    )
    return {
        "id": utterance.key,
        "start": utterance.times[0],
        "duration": utterance.duration,
        "channel": channel,
        "supervisions": [supervision],
        "recording": {
            "id": recording,
            "sources": [{"type": "file", "channels": channels, "source": utterance.path}],
            "sampling_rate": utterance.rate,
            "num_samples": length,
            "duration": seconds(length, utterance.rate),
            "channel_ids": channels,
        },
        "type": "MultiCut" if utterance.channels > 1 else "MonoCut",
    }


def _present(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


WRITERS = {"keys": keys, "nemo": nemo, "wenet": wenet, "lhotse": lhotse}
