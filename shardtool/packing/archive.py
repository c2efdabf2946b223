"""Samples to the bytes of one tar."""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from operator import is_

import msgspec
from xxhash import xxh3_64, xxh3_64_hexdigest

from .. import workers
from ..ahead import ahead, all_bytes
from ..errors import DataError, ShardtoolError
from ..field import Field
from ..notes import Note
from ..sample import Sample
from ..tar import header
from ..tar.writer import GZIP_BLOCK_BYTES, PLAIN_BLOCK_BYTES, Block, Writer
from .layouts import LAYOUTS, Layout
from .recipe import Recipe
from .spill import discard

_RUN_BYTES = PLAIN_BLOCK_BYTES
_PADDING = [bytes(-size % header.BLOCK) for size in range(header.BLOCK)]

_Block = Block[Field | Sample | DataError]
"""Its notes are the fields that begin in it and the samples that end in it."""


class Packer(msgspec.Struct, frozen=True, kw_only=True):
    recipe: Recipe | None
    """None when it has been applied already."""
    layout: str = "webdataset"
    gzip: bool = False
    skip_bad: bool = False

    def works_on(self, sample: Sample) -> bool:
        """Whether there is more to do than to copy it."""
        is_cut = any(field.is_cut for field in sample.fields.values())
        return is_cut or (self.recipe is not None and self.recipe.is_costly)

    def write(
        self, samples: Iterable[Sample], writer: Writer, note: Callable[[Note], None]
    ) -> Iterator[Sample | DataError]:
        """Yield each sample as a row of the new tar, or under `skip_bad` what was wrong with it."""
        samples = ahead(samples, all_bytes)
        first = list(islice(samples, 1))
        samples = chain(first, samples)
        if any(map(self.works_on, first)):
            loaded = workers.thread_map(partial(self._load, note, False), samples, writer.threads)
        else:
            loaded = chain.from_iterable(
                [self._load(note, is_held, sample) for sample in run]
                for run, is_held in _read_ahead(samples)
            )
        for block in writer.write(_blocks(loaded, writer.gzip, LAYOUTS[self.layout])):
            done = []
            for item in block.notes:
                if isinstance(item, Field):
                    item.compression, item.flush = "gzip", block.flush
                else:
                    done.append(item)
            workers.advance(len(done))
            yield from done

    def _load(
        self, note: Callable[[Note], None], is_held: bool, sample: Sample
    ) -> Sample | DataError:
        """Everything that can fail is done here, before any of the sample is written."""
        recipe, inputs = self.recipe, list(sample.fields.values())
        try:
            if not is_held:
                _hold(sample)  # One read then serves for probing and copying alike.
            if recipe is not None:
                for remark in recipe.apply(sample, spills=True):
                    note(remark)
        except ShardtoolError as error:
            if not (self.skip_bad and isinstance(error, DataError)):
                raise sample.locate(error) from None
            problem = sample.locate(error).with_traceback(None)
            for field in sample.fields.values():
                discard(field)
            sample.fields = {}
            _release(inputs, sample)
            return problem
        if recipe is not None and (recipe.is_costly or not _has_only(sample, inputs)):
            _release(inputs, sample)
        return sample


def _read_ahead(samples: Iterable[Sample]) -> Iterator[tuple[list[Sample], bool]]:
    """Runs of samples, each with whether all could be read into memory.

    Python is much slower when system calls keep interrupting it.
    """
    run, size, is_held = [], 0, True
    for sample in samples:
        run.append(sample)
        try:
            size += _hold(sample)
        except ShardtoolError:  # It is met again, and reported, in its turn.
            is_held = False
        if size >= _RUN_BYTES or not is_held:
            yield run, is_held
            run, size, is_held = [], 0, True
    yield run, is_held


def _hold(sample: Sample) -> int:
    """Read each field into memory; a large one is only checked, to be streamed later."""
    size = 0
    for name, field in sample.fields.items():
        if field.data is None and field.span is None:
            try:
                field.data = field.load()
                if field.data is None:
                    field.check()
            except ShardtoolError as error:
                raise sample.locate(error, name) from None
        size += _RUN_BYTES if field.span else field.size or 0
    return size


def _has_only(sample: Sample, inputs: list[Field]) -> bool:
    return len(inputs) == len(sample.fields) and all(map(is_, inputs, sample.fields.values()))


def _release(inputs: list[Field], sample: Sample) -> None:
    """Inputs outlive their sample, for its shard's fingerprint; their bytes must not."""
    for field in inputs:
        if not any(field is kept for kept in sample.fields.values()):
            field.data = field.head = None


def _blocks(samples: Iterable[Sample | DataError], gzip: bool, layout: Layout) -> Iterator[_Block]:
    """Blocks end between samples, or within a large member."""
    block, full = _Block(0), GZIP_BLOCK_BYTES if gzip else PLAIN_BLOCK_BYTES
    for sample in samples:
        if isinstance(sample, Sample):
            fields, sample.fields = sample.fields, {}
            for name in sorted(fields, key=layout.member_order):
                source = fields[name]
                data, source.data, source.head = source.data, None, None
                size = (source.size or 0) if data is None else len(data)
                member = f"{sample.key}.{name}"
                start = header.encode(member, size)
                offset = block.end + len(start)
                digest = None if data is None else xxh3_64_hexdigest(data)
                field = Field(None, offset, size, member, None, digest, source.codec)
                if source.shape is not None:
                    field.shape, field.time_axis = source.shape, source.time_axis
                sample.fields[name] = field
                if gzip:
                    block.notes.append(field)
                padding = _PADDING[size % header.BLOCK]
                if data is None:
                    block.pieces.append(start)
                    block.end = offset
                    block = yield from _streamed(source, field, block)
                    block.pieces.append(padding)
                else:
                    block.pieces += start, data, padding
                block.end = offset + size + len(padding)
        block.notes.append(sample)
        if block.end - block.start >= full:
            yield block
            block = Block(block.end)
    yield block


def _streamed(source: Field, stored: Field, block: _Block) -> Generator[_Block, None, _Block]:
    """Blocks that hold a large field, and then the block to go on with."""
    digest = xxh3_64()
    try:
        for chunk in source.chunks():
            digest.update(chunk)
            block.pieces.append(chunk)
            block.end += len(chunk)
            yield block
            block = Block(block.end)
        if block.end != (stored.offset or 0) + (stored.size or 0):
            raise DataError("the file changed while it was read", path=source.path)
    except DataError as error:  # Part of it is written, so it cannot be skipped any more.
        raise ShardtoolError(error.cause, path=error.path) from None
    source.head = None
    discard(source)
    stored.xxh3 = digest.hexdigest()
    return block
