"""The rules of particular readers: what they fail on, or silently lose or change."""

import io
import os
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from .. import storage
from ..base.errors import DataError
from ..base.text import parse_json, read_lines
from ..core.roles import roles_of
from ..core.sample import Sample
from ..sets import index
from ..sets.scan import file_members, split_name
from ..sinks.tars.layouts import says_skip
from ..storage.tar import header
from ..storage.tar.reader import FILE, HARD_LINK, OTHER
from .comparison import Comparison
from .content import Examined
from .finding import Finding, Severity

WENET_AUDIO = ("flac", "mp3", "m4a", "ogg", "opus", "wav", "wma")

_NEMO_AUDIO = (
    *("wav", "mp3", "flac", "opus", "ogg", "aiff", "au", "avr", "caf", "ircam", "mpc2k", "nist"),
    *("paf", "pvf", "rf64", "sds", "svx", "voc", "w64", "wavex", "wve", "xi"),
)
"""Opus, and the names that soundfile has for its formats."""

_HF_SCHEMA_SAMPLES = 5
_HF_UNDECODED = ("m4a", "wma", "sph")
_HF_SPLITS = r"(^|[-._ \d])(train(ing)?|valid(ation)?|dev|val|test(ing)?|eval(uation)?)([-._ \d]|$)"
_HF_SIDE_FILES = (".json", ".jsonl", ".list", ".idx", ".jsonl.gz")


class Reader:
    """No rules; each reader adds its own. Each method gives the causes of what it finds."""

    title = ""
    reads_concatenated_gzip = False
    needs_meta = False
    needs_names = False
    """Whether `of_folder` is given the names of each shard's members."""
    without_soundfile = ""
    """What becomes of audio that soundfile cannot open, whatever its name says."""
    without_soundfile_is: Severity = "error"
    with_channels = ""
    """What it does by default with several channels, unless that is harmless."""

    def of_shard(self, path: str, compression: str | None) -> str | None:
        return None

    def of_header(self, name: str, path: str, start: int | None) -> str | None:
        """Of a regular member. `start` is where its header lies, unless the tar is compressed."""
        return None

    def of_member(self, kind: str, name: str) -> str | None:
        return f"{self.title} drops hard links" if kind is HARD_LINK else None

    def of_fields(self, fields: tuple[str, ...], first: tuple[str, ...]) -> str | None:
        return None

    def of_sample(self, sample: Examined) -> str | None:
        return None

    def of_folder(self, folder: str, shards: dict[str, list[str]]) -> Iterator[str]:
        """`shards` has the names of each shard's regular members."""
        return iter(())

    def remarks(self, folder: str) -> Iterator[str]:
        """What is no fault, and yet limits how the folder can be used."""
        return iter(())

    def check_audio(self, sample: Sample) -> Finding | None:
        """For a sample that we can decode. This runs on every core."""
        name = sample.audio_field
        if not (self.without_soundfile and name) or _soundfile_opens(sample.read(name)):
            return None
        error = DataError(self.without_soundfile, remedy="`pack --audio flac` converts it")
        return Finding.of(sample.locate(error, name), self.without_soundfile_is)

    def check_shard(self, path: str) -> tuple[list[Finding], list[str]]:
        """What is wrong with a tar and its members, and the names of those."""
        findings, names, error = [], [], partial(Finding.error, shard=path)
        members, compression = file_members(path)
        if cause := self.of_shard(path, compression):
            findings.append(error(cause))
        for member in members:
            if not isinstance(member, tuple):
                continue  # Damage is reported for every reader.
            kind, name, offset = member[0], member[1].decode(errors="replace"), member[2]
            start = None if compression else offset - header.BLOCK
            cause = self.of_header(name, path, start) if kind is FILE else None
            if cause := cause or self.of_member(kind, name):
                key, field = split_name(name)
                findings.append(error(cause, offset=offset, key=key, field=field or None))
            if kind is FILE and self.needs_names:
                names.append(name)
        return findings, names

    def check_fields(self, comparison: Comparison) -> Iterator[Finding]:
        first = next(iter(comparison.by_fields), ())
        causes = {fields: self.of_fields(fields, first) for fields in comparison.by_fields}
        yield from comparison.about({f: [Finding.error(c)] if c else [] for f, c in causes.items()})
        if self.with_channels and (key := comparison.with_channels()):
            remedy = "pack with --mono or --channel N"
            yield Finding.warning("channels", self.with_channels, key=key, remedy=remedy)


def _soundfile_opens(data: bytes) -> bool:
    import soundfile

    from ..audio.sndfile import quiet_for

    try:
        with quiet_for(data[:4]):
            soundfile.SoundFile(io.BytesIO(data)).close()
    except soundfile.SoundFileError:
        return False
    return True


class Webdataset(Reader):
    title = "webdataset"

    def of_member(self, kind: str, name: str) -> str | None:
        if kind is FILE and "/." in name[name.rfind("/") :] and not name.startswith("__"):
            return f"{self.title} makes a sample of this hidden file"
        return super().of_member(kind, name)


class Wids(Webdataset):
    title = "wids"

    def of_shard(self, path: str, compression: str | None) -> str | None:
        return compression and f"wids cannot read a shard compressed with {compression}"

    def of_header(self, name: str, path: str, start: int | None) -> str | None:
        if len(name.encode()) > header.NAME_BYTES:
            return "wids misreads names over 100 bytes"
        if start is not None and not name.isascii():
            stored = storage.read_range(path, start, header.NAME_BYTES).partition(b"\0")[0]
            if stored != name.encode():
                return "wids misreads names that are not ASCII in PAX archives"
        return None


class Wenet(Reader):
    title = "WeNet"
    reads_concatenated_gzip = True
    without_soundfile = "WeNet decodes this audio only where torchaudio finds FFmpeg"
    without_soundfile_is: Severity = "warning"
    with_channels = "WeNet trains on the first channel alone, and some audio has several"

    def of_member(self, kind: str, name: str) -> str | None:
        _, dot, extension = name.rpartition("/")[2].partition(".")
        if kind is OTHER or not dot:
            no_file = "an entry that is no file, such as a directory"
            what = no_file if kind is OTHER else "a dotless name"
            return f"{self.title} loses the rest of the shard at {what}"
        if "." in extension:
            return f"{self.title} splits at the last dot, so a two-part extension starts a sample"
        if extension != extension.lower() and extension.lower() in (*WENET_AUDIO, "txt"):
            return f"{self.title} knows extensions in lower case only"
        return None

    def of_fields(self, fields: tuple[str, ...], first: tuple[str, ...]) -> str | None:
        audio = [name for name in fields if name in WENET_AUDIO]
        if len(audio) > 1:
            return f"{self.title} keeps only the last of {', '.join(audio)}"
        if not audio:
            return f"{self.title} needs audio as one of {', '.join(WENET_AUDIO)}"
        return None if "txt" in fields else f"{self.title} needs a txt field"


class Paddle(Wenet):
    title = "PaddleSpeech"
    without_soundfile = "PaddleSpeech decodes with soundfile, which cannot read this audio"
    without_soundfile_is = "error"
    with_channels = ""

    def of_fields(self, fields: tuple[str, ...], first: tuple[str, ...]) -> str | None:
        if "m4a" in fields or "wma" in fields:
            return "PaddleSpeech decodes with soundfile, which reads neither m4a nor wma"
        return super().of_fields(fields, first)


class HuggingFace(Reader):
    title = "Hugging Face's loader"
    needs_meta = True

    def __init__(self) -> None:
        self._types: dict[str, str] = {}
        self._seen = 0

    def of_member(self, kind: str, name: str) -> str | None:
        base = name.rpartition("/")[2]
        if kind is FILE and base.startswith("__"):
            return f"{self.title} skips names that begin with two underscores"
        if kind is FILE and (field := base.partition(".")[2]) != field.lower():
            return f"{self.title} keeps an extension's letter case, which makes another column"
        return super().of_member(kind, name)

    def of_fields(self, fields: tuple[str, ...], first: tuple[str, ...]) -> str | None:
        if set(fields) != set(first):
            return f"{self.title} needs the first sample's fields in all: {', '.join(first)}"
        if undecoded := [name for name in fields if name in _HF_UNDECODED]:
            return f"{self.title} does not take {undecoded[0]} for audio"
        return None

    def of_sample(self, sample: Examined) -> str | None:
        self._seen += 1
        sets_schema = self._seen <= _HF_SCHEMA_SAMPLES
        for place, kind in _types(sample.meta, "json") if sample.meta is not None else ():
            known = self._types.get(place)
            if sets_schema and known in (None, "null"):
                self._types[place] = kind
            elif known is None:
                return f"{self.title} silently drops {place}, which the first five samples lack"
            elif kind not in (known, "null") and (sets_schema or (known, kind) != ("float", "int")):
                return f"{self.title} fails on or changes {place}: {kind} here, {known} at first"
        return None

    def of_folder(self, folder: str, shards: dict[str, list[str]]) -> Iterator[str]:
        for name in storage.names(folder):
            if name[0] != "." and name.lower().endswith(_HF_SIDE_FILES):
                yield f"{self.title} fails on the side file {name}, or loads it instead"
        unknown = [name for name in shards if not re.search(_HF_SPLITS, name)]
        if unknown and len(unknown) < len(shards):
            yield f"{self.title} silently leaves out {unknown[0]}, as it knows no such split"


def _types(value: Any, place: str) -> Iterator[tuple[str, str]]:
    yield place, "null" if value is None else type(value).__name__
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _types(item, f"{place}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _types(item, f"{place}[]")


class Nemo(Reader):
    title = "NeMo"
    needs_names = True
    without_soundfile = "NeMo's Lhotse loader skips audio that soundfile cannot read"
    with_channels = (
        "NeMo needs a channel_selector in its configuration, as some audio has several channels"
    )

    def of_shard(self, path: str, compression: str | None) -> str | None:
        is_named = re.fullmatch(r"audio.*_\d+.*\.tar", os.path.basename(path))
        return None if is_named else "NeMo's Lhotse loader needs shards named like audio_0.tar"

    def of_member(self, kind: str, name: str) -> str | None:
        extension = split_name(name)[1]
        if not roles_of((extension,)).audio:
            return "NeMo's Lhotse loader fails on any member that is not listed audio"
        if extension not in _NEMO_AUDIO:
            return f"NeMo's tarred loader does not take {extension} for audio"
        if "/" in name or "-sub" in name:
            return "NeMo cannot find a member whose name holds / or -sub"
        return super().of_member(kind, name)

    def of_folder(self, folder: str, shards: dict[str, list[str]]) -> Iterator[str]:
        path = os.path.join(folder, "tarred_audio_manifest.json")
        listed = set()
        try:
            with storage.open_file(path) as file:
                for line in (parse_json(line) for _, line in read_lines(file.read, path)):
                    name = line["audio_filepath"]
                    listed.add(re.sub(r"-sub\d+(?=\.\w+$)", "", name))
                    if (mark := line.get("_skipme")) and not says_skip(mark):
                        yield f"NeMo skips {name}, as it takes the _skipme {mark!r} for true"
        except (OSError, DataError, KeyError, TypeError):
            yield "NeMo needs a sound manifest, and tarred_audio_manifest.json is none"
            return
        members = {name for names in shards.values() for name in names}
        for name in sorted(members - listed):
            yield f"NeMo skips or fails on {name}, which its manifest does not list"
        for name in sorted(listed - members) if set(shards) == set(index.tar_names(folder)) else ():
            yield f"NeMo's manifest lists {name}, which no shard holds"
        counts = sorted(map(len, shards.values()))
        if counts[-1] - counts[0] > 1:
            yield f"shards of {counts[0]} to {counts[-1]} samples can hang distributed training"

    def remarks(self, folder: str) -> Iterator[str]:
        count = len(index.tar_names(folder))
        smaller = [str(n) for n in range(1, count) if not count % n]
        served = f"{', '.join(smaller)} or {count} ranks" if smaller else "1 rank"
        yield (
            f"{folder} serves {served}; with any other number NeMo's tarred loader leaves shards "
            "unread, so pack with --shards for that number"
        )


READERS: dict[str, type[Reader]] = {
    "webdataset": Webdataset,
    "wids": Wids,
    "hf": HuggingFace,
    "wenet": Wenet,
    "paddle": Paddle,
    "nemo": Nemo,
}
