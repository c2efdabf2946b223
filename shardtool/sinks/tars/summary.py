"""What a run of `pack` did, and what users should know about the result."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from ...base.errors import DataError
from ...base.report import Note, Report, counted
from ...core.roles import extension, roles_of
from ...sets.index import ShardEntry


class PackSummary(msgspec.Struct, kw_only=True):
    shards: list[str]
    """The paths of this run's shards."""
    samples: int
    seconds: float
    bytes: int
    fields: dict[str, int]
    """How many samples have each field."""
    splits: dict[str, int]
    without_transcript: int
    kept: int = 0
    """How many of the shards were there already."""
    rejected: list[DataError] = []
    rejected_list: str | None = None
    """The file that lists them."""
    notes: list[str] = []
    warnings: list[str] = []
    """Those of the notes that must not be missed."""

    @classmethod
    def of(cls, entries: list[ShardEntry], paths: list[str]) -> "PackSummary":
        fields, splits = Counter[str](), Counter[str]()
        for entry in entries:
            fields.update(entry.fields)
            if entry.split is not None:
                splits[entry.split] += entry.nsamples
        return cls(
            shards=paths,
            samples=sum(entry.nsamples for entry in entries),
            seconds=sum(entry.seconds for entry in entries),
            bytes=sum(entry.filesize for entry in entries),
            fields=dict(sorted(fields.items())),
            splits=dict(splits),
            without_transcript=sum(entry.nsamples - entry.transcripts for entry in entries),
        )

    def tell(self, report: Report) -> None:
        self.rejected = report.problems
        self.notes, self.warnings = report.notes.shown(quiet=False), report.notes.shown(quiet=True)

    def cautions(self) -> Iterator[Note]:
        if untold := self.without_transcript:
            what = counted(untold, "sample(s) without a transcript")
            yield Note(what, matters=untold < self.samples)
        audio = roles_of(tuple(self.fields)).audio
        if 0 < (heard := sum(self.fields[name] for name in audio)) < self.samples:
            yield Note(counted(self.samples - heard, "sample(s) without audio"), matters=True)

    def cautions_on_tars(self, long_names: int) -> Iterator[Note]:
        audio = roles_of(tuple(self.fields)).audio
        formats = sorted({extension(name) for name in audio if self.fields[name] < self.samples})
        if len(formats) > 1:
            yield Note(
                f"mixed audio formats ({', '.join(formats)}): Hugging Face's loader fails on "
                "them or drops some; --audio flac makes them one",
                matters=True,
            )
        if long_names:
            what = counted(long_names, "member name(s) over 100 bytes, which wids misreads")
            yield Note(what, matters=True)
        if dotted := [name for name in self.fields if "." in name]:
            yield Note(f"WeNet and PaddleSpeech misread fields with a dot, such as {dotted[0]}")
