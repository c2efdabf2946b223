"""Hugging Face audio folders: `metadata.csv`, `.jsonl` or `.parquet`, each for the files below.

Those without a table are loose files, which `labels.py` labels.
"""

from collections.abc import Iterator

from ...core.sample import Item
from .. import columns
from ..table import Table, in_each_folder, several
from . import ENDINGS, Layout


def recognises(table: Table) -> bool:
    if table.name not in ENDINGS["audiofolder"] or table.settings.drop_metadata:
        return False
    return not (table.name.endswith(".jsonl") and table.has_keys("audio_filepath"))


def read(table: Table) -> Iterator[Item]:
    return columns.read(table, table.bases(), is_audiofolder=True)


@in_each_folder
def choose(tables: list[Table]) -> list[Table]:
    if len(tables) > 1:
        raise several(tables)
    return tables


LAYOUT = Layout(recognises, read, choose, outranks=("pairs",))
