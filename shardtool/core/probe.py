"""Fills in a sample's lengths, text and metadata, reading as little as exactness allows."""

import sys
from typing import Any

from ..audio.info import AudioInfo, check_channel
from ..audio.names import VIDEO_EXTENSIONS
from ..audio.probe import probe as probe_audio
from ..audio.view import View
from ..base import gz, limits
from ..base.errors import DataError, ShardtoolError
from ..base.frames import KALDI, Framing
from ..base.report import Note
from ..base.text import clean_transcript, decode_text, parse_json
from .field import NOT_FEATURES, Field
from .roles import roles_of
from .sample import Sample

_DECLARED_SLACK = 0.1  # Seconds.
_VIDEO = tuple(ending + gzipped for ending in VIDEO_EXTENSIONS for gzipped in ("", ".gz"))

_latest: tuple[object, AudioInfo] | None = None


def probe(sample: Sample, encoding: str | None = None, framing: Framing = KALDI) -> Note | None:
    """Leave what is already known, from an index or a row. Raise if a field is unreadable.

    Returns a note if a table declared another duration than the audio has, or a video is silent.
    """
    fields = sample.fields
    audio, text, meta, arrays = roles_of(tuple(fields))
    name = note = None
    try:
        if text is not None and sample.text is None:
            name = text
            sample.text = text_of(name, fields[name], encoding)
            if name[:3] != "txt" or (sample.text[:1].isdigit() and "\n" in sample.text):
                _refuse_timed(sample.text, name)
        if meta is not None and sample.meta is None:
            name = meta
            sample.meta = read_meta(name, fields[name], encoding)
        if sample.num_frames is None:
            if not (heard := audible(audio, fields)) and audio and fields[audio[0]].offset is None:
                note = Note(
                    "sample(s) with no audio, only a silent video", sample.key, matters=True
                )
            for name in heard[::-1]:  # The last to be measured is the sample's audio.
                field = fields[name]
                _measure_audio(sample, name, field)
                if field.declared is not None and (claim := false_claim(field, sample.duration)):
                    example = f"{sample.key} ({claim})"
                    note = Note("declared duration(s) found wrong", example, matters=True)
            for name in arrays:
                if measure_array(name, fields[name]) and fields[name].time_axis is None:
                    fields[name].time_axis = 0
        elif not arrays and (framing is KALDI or framing == KALDI):
            return None
    except ShardtoolError as error:
        raise sample.locate(error, name) from None
    for name in arrays:
        field = fields[name]
        if field.shape is not None and field.time_axis != NOT_FEATURES:
            sample.num_frames = field.shape[field.time_axis or 0]
            return note
    if sample.sample_rate is not None:
        sample.num_frames = framing.count(sample.num_samples or 0, sample.sample_rate)
    return note


def set_time_axes(sample: Sample, axes: dict[str, Any]) -> None:
    """Before probing, by field. What a row says stays."""
    for name in sample.roles.arrays if sample.num_frames is None else ():
        if sample.fields[name].time_axis is None:
            sample.fields[name].time_axis = axes.get(name)


def audible(audio: tuple[str, ...], fields: dict[str, Field]) -> tuple[str, ...]:
    """The audio fields but for videos without a sound track; none if the first is such."""
    if not audio or audio[0] == "wav" or not audio[0].endswith(_VIDEO):
        return audio
    from ..audio.containers import lacks_sound_track

    def has_sound(name: str) -> bool:
        content = plain(name, fields[name])
        return not lacks_sound_track(View(content.peek(), content.size or 0, content.read_at))

    heard = tuple(filter(has_sound, audio))
    return heard if audio[0] in heard else ()


def false_claim(field: Field, seconds: float | None) -> str | None:
    """How the duration declared for some audio differs from the real one, beyond rounding."""
    declared, field.declared = field.declared, None
    if declared is None or seconds is None or abs(declared - seconds) <= _DECLARED_SLACK:
        return None
    return f"declared as {declared:g} s, but {seconds:g} s long"


def read_meta(name: str, field: Field, encoding: str | None) -> dict[str, object] | None:
    """A JSON field is metadata when it holds an object."""
    value = parse_json(decode_text(text_bytes(name, field), encoding))
    return value if isinstance(value, dict) else None


def meta_of(sample: Sample, encoding: str | None) -> dict[str, Any]:
    """Of a sample that may not be probed yet."""
    if sample.meta is None and (name := sample.roles.meta):
        try:
            sample.meta = read_meta(name, sample.fields[name], encoding)
        except DataError as error:
            raise sample.locate(error, name) from None
    return sample.meta or {}


def text_of(name: str, field: Field, encoding: str | None) -> str:
    return clean_transcript(decode_text(text_bytes(name, field), encoding))


def replace_non_finite(sample: Sample) -> Note | None:
    """JSON has no NaN or infinity. Put values in their place that compare as they did."""
    if _is_finite(sample.meta):
        return None
    sample.set_meta(_made_finite(sample.meta))
    what = "sample(s) had NaN or infinity in their metadata replaced by null or the largest float"
    return Note(what, sample.key, matters=True)


def _is_finite(nest: Any) -> bool:
    for value in nest.values() if type(nest) is dict else nest:
        kind = type(value)
        if (kind is float and value - value) or (kind in (dict, list) and not _is_finite(value)):
            return False
    return True


def _made_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _made_finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_made_finite, value))
    if isinstance(value, float):
        return None if value != value else max(-sys.float_info.max, min(value, sys.float_info.max))
    return value


def _refuse_timed(text: str, name: str) -> None:
    """A folder of such files sets them aside as it is read. These lie elsewhere, or alone."""
    from .timed_labels import is_timed

    if is_timed(text, name):
        remedy = "name it like KEY.timed.lab, or leave it out with `pack --fields`"
        raise DataError("it holds timed labels, which are no transcript", remedy=remedy)


def text_bytes(name: str, field: Field) -> bytes:
    data = field.stored(limits.TEXT_BYTES)
    return gz.expand(data, limits.TEXT_BYTES) if name[-3:] == ".gz" else data


def plain(name: str, field: Field) -> Field:
    """The field, or for a gzipped one its content."""
    if not name.endswith(".gz"):
        return field
    data = gz.expand(field.stored())
    return Field(size=len(data), data=data, span=field.span, channel=field.channel)


def _measure_audio(sample: Sample, name: str, field: Field) -> None:
    content = field if name == "wav" else plain(name, field)
    head = content.data or content.fetched or content.peek()
    if field.span is None:
        info = probe_audio(head, content.size or 0, content.read_at)
    else:
        info = _recording(content, head)
    count = info.num_samples
    if field.span is not None:
        start, stop = field.span
        if not start < stop <= count:
            raise DataError(f"the segment {start}-{stop} is not within the {count} samples there")
        count = stop - start
    field.codec, sample.channels = info.codec, info.channels
    if field.channel is not None:
        check_channel(field.channel, info.channels)
        field.channel, sample.channels = field.channel if info.channels > 1 else None, 1
    sample.num_samples = count
    sample.sample_rate = info.sample_rate
    sample.duration = count / info.sample_rate


def _recording(field: Field, head: bytes) -> AudioInfo:
    """Its segments come in a row, so the latest is kept."""
    global _latest
    latest, identity = _latest, (field.path, field.offset, field.size, field.version, hash(head))
    if latest is None or latest[0] != identity:
        latest = _latest = identity, probe_audio(head, field.size or 0, field.read_at)
    return latest[1]


def measure_array(name: str, field: Field) -> bool:
    """Check an `npy` field's header. If it could be features, note its shape and return True."""
    from ..decode.npy import array_header

    content = plain(name, field)
    array = array_header(content.peek(), content.size or 0, content.read_at)
    field.shape = array.shape if array.is_float and len(array.shape) == 2 else None
    if field.shape is None:
        field.time_axis = None
    return field.shape is not None
