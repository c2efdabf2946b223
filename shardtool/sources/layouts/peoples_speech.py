"""The People's Speech: `train/clean.json` has a line for each recording, listing its clips."""

from collections.abc import Iterator

import msgspec

from ...base.errors import DataError
from ...core.sample import Item, Sample
from ..cells import describe
from ..rows import as_type, json_rows
from ..stems import AudioByStem
from ..table import Table
from . import Layout


class _Clips(msgspec.Struct):
    name: list[str] = []
    label: list[str] = []

    def __post_init__(self) -> None:
        if len(self.name) != len(self.label):
            raise ValueError("its names and labels differ in number")


class _Recording(msgspec.Struct):
    identifier: str
    training_data: _Clips = msgspec.field(default_factory=_Clips)


def recognises(table: Table) -> bool:
    return table.has_keys("identifier", "audio_document_id")


def read(table: Table) -> Iterator[Item]:
    subset = table.name.removesuffix(".json")
    audio = AudioByStem(table.corpus, f"{table.folder}/{subset}")
    if not audio.paths:
        yield table.absent()
        return

    def clips() -> Iterator[tuple[int, tuple[str, str, str] | DataError]]:
        for line, row in json_rows(table):
            try:
                recording = as_type(row, _Recording)
            except DataError as error:
                yield line, error
                continue
            listed = zip(recording.training_data.name, recording.training_data.label, strict=True)
            yield from ((line, (recording.identifier, *clip)) for clip in listed)

    def make(clip: tuple[str, str, str]) -> Sample:
        recording, name, text = clip
        sample = audio.sample(name)
        sample.split = table.split
        return describe(sample, text, {"recording": recording, "subset": subset, "language": "en"})

    yield from table.each(clips(), make)


LAYOUT = Layout(recognises, read, outranks=("shards",))
