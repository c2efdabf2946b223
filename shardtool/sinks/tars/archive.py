"""Samples to the bytes of one tar."""

from collections.abc import Generator, Iterable, Iterator
from functools import reduce
from itertools import chain, islice

import msgspec
from xxhash import xxh3_64, xxh3_64_hexdigest

from ...base.errors import DataError, ShardtoolError
from ...base.report import Note
from ...base.tasks import advance, thread_map
from ...core.field import Field
from ...core.sample import Item, Sample
from ...engine.chunk import CHUNK_BYTES, Chunk, Needs, Stage, chunked
from ...stages.spool import SPOOL, discard
from ...storage.tar import header
from ...storage.tar.writer import GZIP_BLOCK_BYTES, PLAIN_BLOCK_BYTES, Block, Writer
from .layouts import LAYOUTS, SetLayout

_PADDING = [bytes(-size % header.BLOCK) for size in range(header.BLOCK)]
_MOST_PIECES = 768  # One system call takes 1,024 without their being joined.

_Block = Block[Field | Item]
"""Its notes are the fields that begin in it, and the samples that end in it."""


class Packer(msgspec.Struct, frozen=True, kw_only=True):
    stages: list[Stage]
    """They give each sample the fields, lengths and text that it will have in the shard."""
    layout: str = "webdataset"
    gzip: bool = False
    skip_bad: bool = False

    def works_on(self, sample: Sample) -> bool:
        """Whether there is more to do than to copy it."""
        is_cut = any(field.is_cut for field in sample.fields.values())
        return is_cut or any(stage.cost for stage in self.stages)

    def write(self, samples: Iterable[Sample], writer: Writer) -> Iterator[Item]:
        """Yield each sample as a row of the new tar, with notes, and what `skip_bad` left out.

        All that can fail in a sample is done before any of it is written.
        """
        first = list(islice(samples := iter(samples), 1))
        threads = writer.threads if any(map(self.works_on, first)) else 1
        chunks = chunked(chain(first, samples), Needs.ALL, CHUNK_BYTES // threads**3)
        items = self._items(thread_map(self._prepared, chunks, threads))
        for block in writer.write(_blocks(items, writer.gzip, LAYOUTS[self.layout])):
            done = [item for item in block.notes if not isinstance(item, Field)]
            for item in block.notes if writer.gzip else ():
                if isinstance(item, Field):
                    item.compression, item.flush = "gzip", block.flush
            advance(sum([type(item) is not Note for item in done]))
            yield from done

    def _prepared(self, chunk: Chunk) -> Chunk:
        return reduce(lambda chunk, stage: stage.apply(chunk), self.stages, chunk)

    def _items(self, chunks: Iterable[Chunk]) -> Iterator[Item]:
        for chunk in chunks:
            for error in [item for item in chunk.items if isinstance(item, DataError)]:
                if (error.path or "").endswith(SPOOL):
                    error.path = error.offset = None
                if not self.skip_bad:
                    raise error
            yield from chunk.items
            chunk.release()


def _blocks(items: Iterable[Item], gzip: bool, layout: SetLayout) -> Iterator[_Block]:
    """Blocks end between samples, or within a large member."""
    block, full = _Block(0), GZIP_BLOCK_BYTES if gzip else PLAIN_BLOCK_BYTES
    for sample in items:
        if isinstance(sample, Sample):
            fields, sample.fields = sample.fields, {}
            for name in sorted(fields, key=layout.member_order):
                source = fields[name]
                data, source.data, digest = source.data, None, None
                if data is None and len(source.fetched or b"") == source.size:
                    data, digest = source.fetched or b"", source.xxh3  # Its chunk has checked it.
                if data is not None:
                    digest = digest or xxh3_64_hexdigest(data)
                size = (source.size or 0) if data is None else len(data)
                member = f"{sample.key}.{name}"
                start = header.encode(member, size)
                offset = block.end + len(start)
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
        if block.end - block.start >= full or (len(block.pieces) > _MOST_PIECES and not gzip):
            yield block
            block = Block(block.end)
    yield block


def _streamed(source: Field, stored: Field, block: _Block) -> Generator[_Block, None, _Block]:
    """Blocks that hold a large field, and then the block to go on with."""
    digest = xxh3_64()
    try:
        for piece in source.pieces():
            digest.update(piece)
            block.pieces.append(piece)
            block.end += len(piece)
            yield block
            block = Block(block.end)
        if block.end != (stored.offset or 0) + (stored.size or 0):
            raise DataError("the file changed while it was read", path=source.path)
    except DataError as error:  # Part of it is written, so it cannot be skipped any more.
        raise ShardtoolError(error.cause, path=error.path) from None
    discard(source)
    stored.xxh3 = digest.hexdigest()
    return block
