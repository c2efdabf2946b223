"""Rough times in seconds. They decide only how work is shared out, never its result."""

from functools import lru_cache

from ..core.roles import extension, roles_of
from ..core.sample import Sample
from ..sets.shard import Shard
from ..storage import guess_size, is_url

PER_ROW = 5e-6

_PER_SAMPLE = 2e-5
_PER_COMPRESSED_HEADER = 1e-4
_PER_SHARD = 3e-4
_PER_BYTE_READ = 1e-9
# With no index to tell, a shard may well hold short clips that are slow to decode.
_PER_UNKNOWN_BYTE_SCANNED = 4e-9
_PER_UNKNOWN_BYTE_READ = 2e-8
_USUAL_SHARD = 1 << 28
_USUAL_CELL = 1 << 18
_GZIP = 3e-4  # For a second of audio.

_CODECS = {"wav": (0, 32_000), "sph": (0, 32_000), "flac": (1.5e-4, 17_000), "mp3": (5e-4, 8000)}
"""For a second of audio: the time to decode it, and its usual size."""
_OTHER_CODEC = 1e-3, 4000


def of_sample(sample: Sample, reads: bool, cost: float) -> float:
    """`reads` says whether its content is used, and `cost` is the stages' for a second of audio."""
    if not reads and sample.num_frames is not None:
        return PER_ROW
    audio, codec = _audio_of(sample)
    decoding, usual_size = _CODECS.get(codec, _OTHER_CODEC)
    seconds = _PER_COMPRESSED_HEADER if decoding and not reads else _PER_SAMPLE
    duration = sample.duration
    for name, field in sample.fields.items():
        if field.span is not None:
            duration = duration or (field.span[1] - field.span[0]) / 16_000
        elif field.data is not None or reads or field.cell:
            size = field.size or (_USUAL_CELL if field.cell else guess_size(field.path))
            seconds += _PER_BYTE_READ * size
            duration = duration or (size / usual_size if name == audio else None)
    return seconds + (cost + decoding * reads) * (duration or 1)


def of_shard(shard: Shard, reads: bool, rescans: bool) -> float:
    if (entry := shard.entry) is None:
        each = _PER_UNKNOWN_BYTE_READ if reads else _PER_UNKNOWN_BYTE_SCANNED
        return _PER_SHARD + each * guess_size(shard.path, _USUAL_SHARD)
    if reads:
        size = entry.filesize + sum(size for size, _ in (entry.parents or {}).values())
        return _PER_SHARD + size * _PER_BYTE_READ + _of_decoding(shard)
    each = _PER_SAMPLE if rescans else PER_ROW if shard.keys is None else 0
    return _PER_SHARD + each * entry.nsamples


def _of_decoding(shard: Shard) -> float:
    """As far as an index tells."""
    seconds, names = (shard.entry.seconds, shard.entry.fields) if shard.entry else (0, {})
    return seconds * _CODECS.get(_audio_among(tuple(names))[1], _OTHER_CODEC)[0]


def of_packing(sample: Sample, cost: float, gzips: bool) -> float:
    return _PER_SAMPLE + of_sample(sample, True, cost + _GZIP * gzips)


def is_worth_sharing(shard: Shard, jobs: int) -> bool:
    """Whether its samples are so slow to decode that handing them out costs next to nothing."""
    if jobs == 1 or shard.entry is None or is_url(shard.path):
        return False
    return _of_decoding(shard) > shard.entry.nsamples * max(jobs * 1e-4, 2e-3)


def shares_work(sample: Sample, reads: bool) -> bool:
    """Whether it costs far less when its neighbours are in the same process.

    So do the cells of a row group, and the segments of a recording that is slow to decode.
    """
    audio, codec = _audio_of(sample)
    is_slow_segment = reads and codec not in _CODECS and sample.fields[audio].span is not None
    return is_slow_segment or _cell_of(sample) is not None


def begins_row_group(item: object) -> bool:
    return type(item) is Sample and (cell := _cell_of(item)) is not None and cell[1] == 0


def _cell_of(sample: Sample) -> tuple[int | str, ...] | None:
    return field.cell if (field := sample.main_field) else None


def _audio_of(sample: Sample) -> tuple[str, str]:
    """The field, and its extension. A segment's is named for what it will be stored as."""
    audio, codec = _audio_among(tuple(sample.fields))
    if audio and (field := sample.fields[audio]).span is not None:
        codec = extension((field.member or field.path or codec).lower())
    return audio, codec


@lru_cache(maxsize=256)
def _audio_among(names: tuple[str, ...]) -> tuple[str, str]:
    audio = next(iter(roles_of(names).audio), "")
    return audio, extension(audio or "wav")
