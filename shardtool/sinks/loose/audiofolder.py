"""A folder that Hugging Face's `audiofolder` loader reads with every sample."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import msgspec

from ...base.errors import DataError, ShardtoolError
from ...base.report import Note
from ...core.rows import RowFile
from ...core.sample import Sample
from ...sources.loader_names import SPLIT_WORD, file_stem, meta_column, split_folder
from ...sources.splits import split_of
from ...storage.columnar import parquet
from ..manifests.tables import MetaColumns, Types, write_rows
from .files import Output, field_file
from .unpack import Spooled

_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?")
_ROWS_AT_ONCE = 1024
_MERGED = "splits that the loader merges, so that only the column `split` tells them apart"


def write(samples: Spooled, output: Output) -> int:
    splits = {split_folder(sample.split) for sample in samples}
    if merged := _merged(splits):
        samples.report.notes.add(Note(f"{_MERGED}: {', '.join(merged)}", matters=True))
    table = _Table(has_splits=bool(merged))
    for sample in samples:
        table.add(sample)
    samples.report.notes.add(*table.meta.notes())
    needs_types = any(map(table.is_ambiguous, samples))
    if needs_types:
        parquet()
    rows = defaultdict[str, RowFile](RowFile)
    for split, row in samples.map(partial(_write_sample, output, table)):
        rows[split].append(row)
    output.write_together(
        (f"{split}/metadata.parquet", [_parquet(table.types, stored)])
        if needs_types
        else (f"{split}/metadata.jsonl", _lines(stored))
        for split, stored in rows.items()
    )
    return sum(map(len, rows.values()))


def _parquet(types: Types, rows: RowFile) -> bytes:
    file = io.BytesIO()
    write_rows(file, types, (list(msgspec.json.decode(row).values()) for row in rows))
    return file.getvalue()


def _lines(rows: Iterable[bytes]) -> Iterator[bytes]:
    rows = iter(rows)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        yield b"\n".join([*some, b""])


def check(sample: Sample) -> None:
    if sample.audio_field is None:
        raise DataError("the sample has no audio, which an audio folder needs")


class _Table:
    """The columns, which must be the same in every split."""

    def __init__(self, has_splits: bool) -> None:
        self.meta = MetaColumns()
        self._has_text = self._has_keys = False
        self._has_splits = has_splits

    def add(self, sample: Sample) -> None:
        self.meta.add(sample.meta)
        self._has_text |= sample.text is not None
        folder, stem = split_folder(sample.split), file_stem(sample.key, sample.split)
        path = f"{folder}/{stem}".removeprefix("/")
        self._has_keys |= (path, split_of(path.rpartition("/")[0])) != (sample.key, sample.split)
        self._has_splits |= split_of(folder) != sample.split

    @cached_property
    def types(self) -> Types:
        own: Types = dict.fromkeys(["file_name", *self._own("key", "split", "text")], str)
        meta = self.meta.types
        return own | {meta_column(name, self._has_text): meta[name] for name in meta}

    def cells(self, sample: Sample) -> list[Any]:
        """All but the file's name."""
        return [*self._own(sample.key, sample.split, sample.text), *self.meta.cells(sample.meta)]

    def _own(self, key: str, split: str | None, text: str | None) -> list[Any]:
        """Keys and splits get a column only if the files' paths cannot tell them."""
        return [key] * self._has_keys + [split] * self._has_splits + [text] * self._has_text

    def is_ambiguous(self, sample: Sample) -> bool:
        """The loader guesses types from JSON, file by file: wrongly from gaps and from dates."""
        return any(
            cell is None or (type(cell) is str and _DATE.fullmatch(cell))
            for cell in self.cells(sample)
        )


def _merged(splits: set[str]) -> list[str]:
    """The splits that the loader joins to others of their kind. Any worse mixture is refused."""
    meanings = {name: {word.lastindex for word in SPLIT_WORD.finditer(name)} for name in splits}
    for name, meaning in sorted(meanings.items()):
        if len(meaning) != 1 and (len(splits) > 1 or meaning):
            which = f"the split {name!r}" if name else "samples without a split"
            raise ShardtoolError(
                f"the loader knows only train, dev and test, and would misplace {which}",
                remedy="unpack each on its own with --where, or edit `split` in a manifest",
            )
    kinds = list(meanings.values())
    return sorted(name for name, meaning in meanings.items() if kinds.count(meaning) > 1)


def _write_sample(output: Output, table: _Table, sample: Sample) -> tuple[str, bytes]:
    split, stem = split_folder(sample.split), file_stem(sample.key, sample.split)
    roles = sample.roles
    audio = field_file(sample, roles.audio[0], expand=True)
    tabled = (roles.audio[0], roles.text, None if sample.meta is None else roles.meta)
    others = (field_file(sample, name) for name in sample.fields if name not in tabled)
    files = ((f"{split}/{stem}.{name}", chunks) for name, chunks in chain([audio], others))
    output.write_together(files)
    cells = [f"{stem}.{audio[0]}", *table.cells(sample)]
    return split, msgspec.json.encode(dict(zip(table.types, cells, strict=True)))
