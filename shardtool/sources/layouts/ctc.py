"""The TIMIT CTC loader's `inputs/SPLIT/NAME.npy` and `labels/SPLIT/TYPE/NAME.npy`."""

import re
from collections.abc import Iterator

from ...base.errors import DataError
from ...core.sample import Item, Sample, make_key
from ..cells import describe
from ..splits import as_split
from ..table import Table
from . import Layout

_LABELS = "character.npy"


def recognises(table: Table) -> bool:
    """The table is the folder `inputs` itself."""
    if not table.path.endswith("/inputs/"):
        return False
    names, root = table.corpus.files.names, table.path.removesuffix("inputs/")
    has_labels = "labels/" in names(root)
    for split in _folders(table, table.path):
        listed = names(table.path + split)
        if "frame_num.pickle" in listed or (has_labels and any(map(_is_array, listed))):
            return True
    return False


def read(table: Table) -> Iterator[Item]:
    corpus, labels = table.corpus, table.path.removesuffix("inputs/") + "labels/"
    alphabet = _alphabet(Table(corpus, labels + "character.txt"))
    for split in _folders(table, table.path):
        kinds = _folders(table, labels + split)
        corpus.take(f"{table.path}{split}frame_num.pickle")  # Lengths come from the arrays.
        for name in filter(_is_array, corpus.files.names(table.path + split)):
            paths = {"npy": table.path + split + name}
            paths |= {f"{kind[:-1].lower()}.npy": labels + split + kind + name for kind in kinds}
            fields = {role: field for role, path in paths.items() if (field := corpus.take(path))}
            sample = Sample(key=make_key(name[:-4]), split=as_split(split), fields=fields)
            try:
                yield describe(sample, _text(sample, alphabet)) if alphabet else sample
            except DataError as error:
                yield sample.locate(error, _LABELS)


def _alphabet(table: Table) -> dict[int, str]:
    """The character of each id, if the tree lists them."""
    if not table.corpus.files.has(table.path):
        return {}
    alphabet = {}
    for number, line in table.lines():
        if not (entry := re.fullmatch(r"\s*(\S+)\s+(\d{1,9})\s*", line)):
            raise DataError("the line is not a character and its id", path=table.path, line=number)
        alphabet[int(entry[2])] = entry[1].replace("<space>", " ")
    return alphabet


def _text(sample: Sample, alphabet: dict[int, str]) -> str | None:
    """Labels are ids, or in the split `test` the text itself."""
    from ...decode.npy import load_npy

    if _LABELS not in sample.fields:
        return None
    labels = load_npy(sample.read(_LABELS)).ravel().tolist()
    if len(labels) == 1 and isinstance(labels[0], str):
        return labels[0]
    try:
        return "".join(alphabet[label] for label in labels)
    except (KeyError, TypeError):
        raise DataError("a label is none of the ids in labels/character.txt") from None


def _is_array(name: str) -> bool:
    return name[0] != "." and name.endswith(".npy")


def _folders(table: Table, folder: str) -> list[str]:
    try:
        return [n for n in table.corpus.files.names(folder) if n[-1] == "/" and n[0] != "."]
    except DataError:
        return []


LAYOUT = Layout(recognises, read)
