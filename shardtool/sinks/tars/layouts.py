"""What particular trainers need of a set: its names, its members, and the files beside it."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from ...base import gz
from ...base.report import Note
from ...core.field import Field
from ...core.meta import language_in, speaker_in
from ...core.sample import Sample
from ...engine.chunk import Stage
from ...sets.commit import SideFiles
from ...sets.index import FOLDER, SHAR_FOLDER, ShardEntry

Rows = Callable[[ShardEntry], list[Sample]]

_NEMO_RESERVED = (
    *("audio_filepath", "audio_filename", "duration", "offset", "shard_id", "channel_selector"),
    *("text", "text_filepath", "_skipme"),
)
"""Keys by which NeMo would find, cut or skip a sample. As metadata they get a prefix."""

_encode_lines = msgspec.json.Encoder().encode_lines


class SetLayout:
    """WebDataset's own, which holds anything."""

    audio_formats: tuple[str, ...] = ()
    """A trainer's layout turns other audio into WAV."""
    required: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()
    """The options that make no sense with it."""
    is_trainers = False
    """Such a trainer takes a folder as one data set, so each split gets its own."""
    expands = False
    """Whether gzipped fields are stored plain, as its readers know nothing of them."""
    is_even = False
    """Whether shards are of equal counts unless limits are given."""
    lists_text = False
    """Whether text and metadata are in manifests beside the tars, and not in them."""
    index_folder = FOLDER
    member_order: Callable[[str], Any] | None = None

    def shard_name(self, prefix: str, number: int) -> str:
        return f"{prefix}-{number:06d}"

    def side_files(self, folder: str, entries: list[ShardEntry], rows: Rows) -> SideFiles:
        return iter(())


class _Trainers(SetLayout):
    audio_formats: tuple[str, ...] = ("flac", "mp3", "ogg", "opus", "wav")
    """What they all know by name and soundfile decodes."""
    required: tuple[str, ...] = ("audio",)
    refused: tuple[str, ...] = ("append", "gzip_fields", "gzip", "name", "fbank", "mel")
    is_trainers = expands = True
    lists_text = True

    def holds(self, name: str) -> bool:
        """Whether a field besides the audio, transcript and metadata can be stored."""
        return False

    def admit(self, sample: Sample) -> Iterator[Note]:
        """Before planning: leave out what cannot be stored, and settle the key."""
        roles = sample.roles
        basics = sample.audio_field, roles.text, roles.meta
        for name in [name for name in sample.fields if name not in basics]:
            if name in roles.audio or not self.holds(name.removesuffix(".gz")):
                sample.drop([name])
                what = f"{name} field(s) left out, as the layout cannot hold them"
                yield Note(what, sample.key, matters=True)

    def finish(self, sample: Sample) -> None:
        """Give the sample its last form, once it is measured and converted."""
        for name in ("txt", "json") if self.lists_text else ():
            sample.fields.pop(name, None)


class _Wenet(_Trainers):
    """WeNet and PaddleSpeech, which split a member's name at its last dot."""

    required = ("audio", "txt")
    refused = ("append", "gzip_fields")
    lists_text = False

    def holds(self, name: str) -> bool:
        return "." not in name

    def side_files(self, folder: str, entries: list[ShardEntry], rows: Rows) -> SideFiles:
        yield "data.list", [os.fsencode(f"{folder}/{entry.name}\n") for entry in entries]


class _Nemo(_Trainers):
    refused = (*_Trainers.refused, "max_size")  # Its ranks need equal numbers of samples.
    is_even = True

    def shard_name(self, prefix: str, number: int) -> str:
        return f"audio_{number}"

    def admit(self, sample: Sample) -> Iterator[Note]:
        # NeMo joins on a member's base name, and takes `-sub` for the mark of a segment.
        sample.key = sample.key.replace("/", "_").replace(".", "_").replace("-sub", "_sub")
        return super().admit(sample)

    def side_files(self, folder: str, entries: list[ShardEntry], rows: Rows) -> SideFiles:
        def manifest(entry: ShardEntry) -> bytes:
            return _encode_lines([_nemo_line(sample, _number(entry)) for sample in rows(entry)])

        entries = sorted(entries, key=_number)
        yield "tarred_audio_manifest.json", map(manifest, entries)
        for entry in entries:
            yield f"sharded_manifests/manifest_{_number(entry)}.json", [manifest(entry)]
        description = (
            "version: 0\nis_concatenated_manifest: false\nhistory: []\n"
            f"num_samples_per_shard: {min(entry.nsamples for entry in entries)}\n"
            f"dataset_config:\n  num_shards: {len(entries)}\n"
        )
        yield "metadata.yaml", [description.encode()]


def _nemo_line(sample: Sample, shard: int) -> dict[str, Any]:
    line = {"audio_filepath": f"{sample.key}.{sample.audio_field}", "duration": sample.duration}
    meta = sample.meta or {}
    named = {"text": sample.text, "speaker": speaker_in(meta), "lang": language_in(meta)}
    line |= {name: value for name, value in named.items() if value is not None}
    for name, value in meta.items():
        if name.lower() in _NEMO_RESERVED and not (name == "_skipme" and says_skip(value)):
            while (name := f"meta_{name}") in meta:
                continue
        line.setdefault(name, value)
    return line | {"shard_id": shard}


def says_skip(value: object) -> bool:
    """Whether a `_skipme` is meant as true. NeMo takes even "0" and "false" for that."""
    return bool(value) and str(value).strip().lower() not in ("", "0", "0.0", "false")


class _Shar(_Trainers):
    """Lhotse's. Its tars alternate between audio and the description of that audio."""

    index_folder = SHAR_FOLDER
    member_order = staticmethod(lambda name: name == "json")

    def shard_name(self, prefix: str, number: int) -> str:
        return f"recording.{number:06d}"

    def finish(self, sample: Sample) -> None:
        super().finish(sample)
        sample.fields["json"] = Field.inline(msgspec.json.encode(_shar_cut(sample)["recording"]))

    def side_files(self, folder: str, entries: list[ShardEntry], rows: Rows) -> SideFiles:
        for entry in entries:
            cuts = _encode_lines([_shar_cut(sample) for sample in rows(entry)])
            yield f"cuts.{_number(entry):06d}.jsonl.gz", [gz.compress(cuts)]


def _shar_cut(sample: Sample) -> dict[str, Any]:
    from ..manifests.lists import lhotse_cut
    from ..manifests.utterance import Utterance

    cut = lhotse_cut(Utterance.of(sample, "", Field()), sample.key, sample.num_samples or 0)
    cut["recording"]["sources"][0]["type"] = "shar"  # Lhotse fills it in from the tar.
    return cut


def _number(entry: ShardEntry) -> int:
    return int(entry.name.removesuffix(".tar").replace("_", ".").rpartition(".")[2])


class _Parquet(SetLayout):
    """Hugging Face's, which has no tars and no index."""

    refused = ("append", "overwrite", "gzip_fields", "gzip", "name")
    expands = True


_TRAINERS = {"wenet": _Wenet(), "nemo": _Nemo(), "shar": _Shar()}
LAYOUTS = {"webdataset": SetLayout(), **_TRAINERS, "parquet": _Parquet()}


class Admit(Stage):
    layout: str

    def each(self, sample: Sample) -> list[Note | Sample]:
        return [*_TRAINERS[self.layout].admit(sample), sample]


class Finish(Stage):
    layout: str

    def each(self, sample: Sample) -> None:
        _TRAINERS[self.layout].finish(sample)
