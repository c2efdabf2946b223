"""The formats that have a line for each sample."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ...dataset import Dataset
from ...errors import DataError
from ...notes import Note
from ...sample import Sample
from ..speaker import speaker_in
from .utterance import UNTRANSCRIBED, Recordings, Utterance, seconds, utterances

_encode = msgspec.json.Encoder().encode


def keys(dataset: Dataset) -> Iterator[bytes]:
    """As `--keys` and `--exclude` read them."""
    return dataset.map(_key_line, content=False, probed=False)


def _key_line(sample: Sample) -> bytes:
    key = sample.key
    if key != key.strip() or "\n" in key or "\r" in key:
        raise DataError("a list cannot hold a key with a line break or outer white space")
    return key.encode()


def nemo(dataset: Dataset) -> Iterator[bytes]:
    for utterance in utterances(dataset):
        yield _encode(
            _present(
                audio_filepath=utterance.path,
                offset=utterance.times[0] if utterance.is_segment else None,
                duration=utterance.duration,
                text=utterance.text,
                speaker=speaker_in(utterance.meta),
                lang=utterance.meta.get("lang") or utterance.meta.get("language"),
            )
        )


def wenet(dataset: Dataset) -> Iterator[bytes]:
    for utterance in utterances(dataset):
        if utterance.text is None:
            dataset.notes.add(Note(UNTRANSCRIBED, utterance.key))
        start, end = utterance.times if utterance.is_segment else (None, None)
        text = utterance.text or ""
        yield _encode(
            _present(key=utterance.key, wav=utterance.path, txt=text, start=start, end=end)
        )


def lhotse(dataset: Dataset) -> Iterator[bytes]:
    """Cuts, each with its recording and one supervision."""
    recordings = Recordings()
    for utterance in utterances(dataset):
        yield _encode(lhotse_cut(utterance, *recordings.of(utterance)))


def lhotse_cut(utterance: Utterance, recording: str, length: int) -> dict[str, Any]:
    channels = list(range(utterance.channels))
    channel = channels if len(channels) > 1 else 0
    custom = utterance.meta | _present(split=utterance.split)
    custom.pop("speaker", None)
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
        "type": "MultiCut" if channel else "MonoCut",
    }


def _present(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


WRITERS = {"keys": keys, "nemo": nemo, "wenet": wenet, "lhotse": lhotse}
