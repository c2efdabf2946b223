"""Cuts a stream of samples and shards into parts for workers, and works through one part."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, Generic

import msgspec

from .ahead import ahead, all_bytes
from .audio.depth import lossless_format
from .audio.info import check_channel
from .audio.wav import plain_info, with_true_size
from .errors import DataError, ShardtoolError
from .frames import KALDI, Framing
from .manifest.select import Seen, Selection
from .notes import Note
from .probe import probe, probe_wants, replace_non_finite
from .roles import extension
from .sample import Batch, Item, Sample
from .shards.shard import Shard
from .sources.settings import Found
from .storage import Wanted, guess_size
from .workers import R

# Rough costs in seconds. They decide only how work is shared out, never its result.
_PER_SAMPLE = 2e-5
_PER_ROW = 5e-6
_PER_BYTE_READ = 1e-9
_PER_BYTE_SCANNED = 1e-10
_PER_COMPRESSED_CLIP = 2e-4
_PER_SHARD = 3e-4
_PER_BATCH = 0.02
_PER_CLUSTER_BATCH = 0.1

_USUAL_SHARD = 1 << 28


class Part(msgspec.Struct):
    samples: Batch
    rest: list[Shard | DataError | Note]
    time_axes: dict[str, int]
    seconds: float

    @property
    def is_piped(self) -> bool:
        field = self.samples[0].main_field if self.samples else None
        return field is not None and field.path is None and field.data is not None

    def files(self) -> list[str]:
        """A few that stand for all that it reads."""
        shards = [item.path for item in self.rest if isinstance(item, Shard)]
        return [*self.samples.files(), *shards[:1]]


class Outcome(msgspec.Struct, Generic[R]):
    """What came of a part: results and, in their places, problems and notes."""

    outputs: Iterable[R | DataError | Note] = ()
    met: int = 0
    """Samples, selected or not."""
    seen: Seen = msgspec.field(default_factory=Seen)
    left_out: int = 0
    """Samples that failed a condition."""


class Job(msgspec.Struct, kw_only=True):
    """What is done to each sample on its way to a function."""

    selection: Selection
    encoding: str | None = None
    framing: Framing = KALDI
    time_axis: int | None = None
    probes: bool = True
    content: bool = False
    """Whether the function reads the samples' bytes."""
    rescan: bool = False
    salvages: bool = False
    channel: int | None = None
    allow_cut_wav: bool = False
    is_lazy: bool = False
    """Whether the samples are only handed on, so that their bytes may never be read."""

    def items(self, found: Iterable[Found]) -> Iterator[Item]:
        return chain.from_iterable(map(self.open, ahead(found, self._wants)))

    def open(self, found: Found) -> Iterable[Item]:
        if not isinstance(found, Shard):
            return (found,)
        items = found.items(
            self.selection.only_keys,
            content=self.content,
            rescan=self.rescan,
            salvages=self.salvages,
        )
        return ahead(items, self._wants)

    def _wants(self, found: Found) -> list[Wanted]:
        selection = self.selection
        if isinstance(found, Shard):
            return found.wanted(selection.only_keys)
        if not isinstance(found, Sample) or not selection.wants_key(found.key):
            return []
        is_known = found.num_frames is not None
        if self.content and not self.is_lazy and (is_known or not selection.conditions):
            with suppress(ShardtoolError):  # It is met again in its turn.
                return all_bytes(found) if selection.holds(found, Seen()) else []
        return probe_wants(found) if self.probes or selection.conditions else []

    def run(self, function: Callable[[Sample], R], part: Part) -> Outcome[R]:
        outcome = Outcome[R]()
        items = chain(ahead(part.samples, self._wants), self.items(part.rest))
        outcome.outputs = list(self.apply(function, items, part.time_axes, outcome))
        return outcome

    def apply(
        self,
        function: Callable[[Sample], R],
        items: Iterable[Item],
        time_axes: dict[str, int],
        outcome: Outcome[R],
    ) -> Iterator[R | DataError | Note]:
        selection, encoding, framing = self.selection, self.encoding, self.framing
        by_key, conditions, texts = selection.by_key, selection.conditions, selection.texts
        seen, channel = outcome.seen, self.channel
        probes = self.probes or bool(conditions) or channel is not None
        stamps = bool(time_axes) or self.time_axis is not None
        forgets = self.content and function is not same
        for item in items:
            if not isinstance(item, Sample):
                if (
                    isinstance(item, Note)
                    or item.key is None
                    or selection.takes_key(item.key, seen)
                ):
                    yield item
                continue
            outcome.met += 1
            if conditions:
                seen.splits.add(item.split)
            if by_key:
                if not selection.takes_key(item.key, seen):
                    continue
                if item.key in texts:
                    item.set_text(texts[item.key])
            if stamps:
                self._stamp(item, time_axes)
                seen.arrays.update(item.roles.arrays)
            try:
                is_indexed = item.num_frames is not None
                if self.allow_cut_wav and not is_indexed:
                    yield from _mend_cut_wavs(item)
                if channel is not None:
                    _choose_channel(item, channel)
                if probes and (note := probe(item, encoding, framing)):
                    yield note
                if channel is not None:
                    _name_for_cut(item)
                if item.meta and not is_indexed and (note := replace_non_finite(item)):
                    yield note
                if not conditions or selection.holds(item, seen):
                    yield function(item)
                else:
                    outcome.left_out += 1
            except DataError as error:
                yield item.locate(error)
            except ShardtoolError as error:
                raise item.locate(error) from None
            if forgets:
                item.forget_reads()

    def _stamp(self, sample: Sample, time_axes: dict[str, int]) -> None:
        for name in sample.roles.arrays:
            field: Any = sample.fields[name]
            if self.time_axis is not None and (field.shape or sample.num_frames is None):
                field.time_axis = self.time_axis
            elif field.time_axis is None and sample.num_frames is None:
                field.time_axis = time_axes.get(name)


def _choose_channel(sample: Sample, channel: int) -> None:
    if not (audio := sample.roles.audio):
        raise DataError("the sample has no audio to take a channel of")
    for field in (sample.fields[name] for name in audio):
        if field.channel is not None:  # The source has chosen, which leaves only that one.
            check_channel(channel, 1)
        elif channel or sample.channels != 1 or len(audio) > 1:
            field.channel, sample.num_frames = channel, None


def _name_for_cut(sample: Sample) -> None:
    """One channel of an MP3 reads as FLAC."""
    for name in sample.roles.audio:
        if (field := sample.fields[name]).is_cut and not name.endswith(".gz"):
            new_name = name.removesuffix(extension(name)) + lossless_format(field.codec or "")
            if new_name not in sample.fields:
                sample.fields[new_name] = sample.fields.pop(name)


def _mend_cut_wavs(sample: Sample) -> Iterator[Note]:
    for field in (sample.fields[name] for name in sample.roles.audio):
        head = field.peek()
        is_doubtful = head[:4] in (b"RIFF", b"RF64") and not plain_info(head, field.size or 0)
        if is_doubtful and (data := with_true_size(field.stored())):
            field.data, field.size = data, len(data)
            yield Note("cut-off WAV(s) taken as far as they go", sample.key, matters=True)


def same(sample: Sample) -> Sample:
    return sample


def cut(
    found: Iterable[Found], axes: dict[str, int], job: Job, cores: int | None
) -> Iterator[Part]:
    """Parts for `cores` workers, or with None for a cluster, which is sent locations only.

    Where shards are too few to go round the cores, their samples are dealt.
    """
    if cores is not None:
        found = _opened_if_few(found, job, max(2, 2 * cores if job.content else cores))
    full = _PER_BATCH if cores else _PER_CLUSTER_BATCH
    part, has_shards = Part(Batch(), [], axes, 0.0), False
    for item in found:
        if not isinstance(item, Sample):
            has_shards = has_shards or isinstance(item, Shard)
            part.rest.append(item)
            part.seconds += (
                _PER_SHARD + _shard_seconds(item, job) if isinstance(item, Shard) else _PER_ROW
            )
        else:
            if has_shards:  # A part's samples come first.
                yield part
                part, has_shards = Part(Batch(), [], axes, 0.0), False
            if cores is None:
                item.forget_reads()
            part.samples.append(item)
            part.seconds += _sample_seconds(item, job.content)
        # A scan costs by the sample, of which a large shard may hold any number.
        is_scan = isinstance(item, Shard) and item.entry is None and part.seconds >= full / 20
        if part.seconds >= full or is_scan or isinstance(item, DataError):
            yield part
            part, has_shards = Part(Batch(), [], axes, 0.0), False
    if part.samples or part.rest:
        yield part


def _opened_if_few(found: Iterable[Found], job: Job, enough: int) -> Iterator[Found]:
    waiting: list[Shard] = []
    in_a_row = 0
    for item in chain(found, [None]):
        if isinstance(item, Shard):
            in_a_row += 1
            waiting.append(item)
            if in_a_row >= enough:
                yield from waiting
                waiting.clear()
            continue
        if waiting:
            for shard in waiting:
                # Probing a compressed shard is mostly inflating it, which cannot be shared out.
                stays = not job.content and not shard.path.endswith(".tar")
                yield from [shard] if stays else job.open(shard)
            waiting.clear()
        in_a_row = 0
        if item is not None:
            yield item


def _sample_seconds(sample: Sample, content: bool) -> float:
    if not content and sample.num_frames is not None:
        return _PER_ROW
    seconds = _PER_SAMPLE if content or "wav" in sample.fields else _PER_COMPRESSED_CLIP
    for field in sample.fields.values():
        if field.data is not None or content:
            seconds += _PER_BYTE_READ * (field.size or guess_size(field.path))
    return seconds


def _shard_seconds(shard: Shard, job: Job) -> float:
    size = shard.entry.filesize if shard.entry else guess_size(shard.path, _USUAL_SHARD)
    if job.content or (shard.entry is None and not shard.path.endswith(".tar")):
        return size * _PER_BYTE_READ
    if shard.entry is None or job.rescan:
        return size * _PER_BYTE_SCANNED
    return shard.entry.nsamples * _PER_ROW if job.selection.only_keys is None else 0.0
