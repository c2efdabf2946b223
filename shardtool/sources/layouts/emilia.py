"""Emilia as loose files: `EN_B00000.jsonl` for the folder of that name. Its tars are shards."""

from collections.abc import Iterator

from ...base.errors import DataError
from ...core.sample import Item
from .. import columns
from ..table import Table
from . import Layout


def recognises(table: Table) -> bool:
    return table.has_keys("id", "wav", "dnsmos")


def read(table: Table) -> Iterator[Item]:
    """All the tables come in one download, whichever audio is taken."""
    name = table.name.removesuffix(".jsonl")
    if not (table.is_named or table.beside(f"{name}/")):
        if archive := table.beside(f"{name}.tar.gz"):
            raise DataError("its audio is still archived", path=archive.path, remedy="unpack it")
        return iter([table.absent()])
    return columns.read(table, table.bases(), key_column="id", confined=True)


LAYOUT = Layout(recognises, read, outranks=("shards",))
