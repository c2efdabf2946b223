"""LJSpeech's `wavs/` and `metadata.csv` for each split, with lists for Piper and StyleTTS2."""

import re
from collections import defaultdict
from functools import partial

from ...audio.convert import Conversion, convert
from ...base.errors import DataError, ShardtoolError
from ...base.report import Note
from ...core.meta import as_text, speaker_in
from ...core.probe import plain
from ...core.rows import RowFile
from ...core.sample import Sample, from_json, to_json
from ...sources.splits import as_split
from .files import Output
from .unpack import Spooled

_LEFT_OUT = "field(s) left out, as the layout cannot hold them"


def check(sample: Sample) -> None:
    if sample.audio_field is None or not sample.text:
        raise DataError("the sample needs audio and a transcript in this layout")
    if "|" in sample.text + (_speaker(sample) or ""):
        raise DataError("the transcript or speaker holds a |, which separates this layout's cells")


def write(samples: Spooled, output: Output) -> int:
    has_splits = len({sample.split for sample in samples}) > 1
    speakers = sorted({_speaker(sample) or "" for sample in samples})
    numbers = {speaker: number for number, speaker in enumerate(speakers)}
    by_split, notes = defaultdict[str | None, RowFile](RowFile), samples.report.notes
    for row in samples.map(partial(_write_audio, output, has_splits)):
        sample = from_json(row)
        by_split[sample.split].append(row)
        for name in sample.fields.keys() - {
            sample.audio_field,
            sample.roles.text,
            sample.roles.meta,
        }:
            notes.add(Note(f"{name} {_LEFT_OUT}", sample.key, matters=True))

    def metadata(sample: Sample) -> list[str]:
        raw = (sample.meta or {}).get("raw_text")
        is_fit = isinstance(raw, str) and "|" not in raw
        return [_id(sample), _line(raw if is_fit else sample.text), _line(sample.text)]

    def piper(sample: Sample) -> list[str]:
        """Piper reads it as CSV, so quotes count."""
        cells = [f"{_id(sample)}.wav", *[_speaker(sample) or "unknown"] * (len(speakers) > 1)]
        cells.append(_line(sample.text))
        return ['"' + c.replace('"', '""') + '"' if c.startswith('"') else c for c in cells]

    def styletts(sample: Sample) -> list[str]:
        number = numbers[_speaker(sample) or ""]
        return [_path(sample, has_splits), _line(sample.text), str(number)]

    for split, rows in by_split.items():
        folder = _folder(split, has_splits)
        lists = {f"{folder}metadata.csv": metadata, f"{folder}piper.csv": piper}
        lists[f"{as_split(split or '') or 'all'}_list.txt"] = styletts
        for name, cells in lists.items():
            lines = (f"{'|'.join(cells(from_json(row)))}\n".encode() for row in rows)
            output.write_together([(name, lines)])
    if len(speakers) > 1:
        lines = (f"{numbers[speaker]}|{speaker}\n".encode() for speaker in speakers)
        output.write_together([("speakers.txt", lines)])
    return sum(map(len, by_split.values()))


def _write_audio(output: Output, has_splits: bool, sample: Sample) -> bytes:
    name = sample.field_name(None)
    field, chunks = sample.fields[name], sample.pieces(name)
    if name != "wav" or field.is_cut or not (field.codec or "").startswith("wav/"):
        try:
            source = plain(name, field).source()
            chunks = iter(
                [convert(source, Conversion(format="wav"), field.span, field.channel).data]
            )
        except ShardtoolError as error:
            raise sample.locate(error, name) from None
    output.write_together([(_path(sample, has_splits), chunks)])
    return to_json(sample)


def _path(sample: Sample, has_splits: bool) -> str:
    return f"{_folder(sample.split, has_splits)}wavs/{_id(sample)}.wav"


def _folder(split: str | None, has_splits: bool) -> str:
    return f"{as_split(split or '') or 'unsplit'}/" if has_splits else ""


def _id(sample: Sample) -> str:
    return re.sub(r'[/|"\\\s]', "_", sample.key)


def _line(text: str | None) -> str:
    return " ".join((text or "").splitlines())


def _speaker(sample: Sample) -> str | None:
    return _line(as_text(speaker_in(sample.meta))) or None
