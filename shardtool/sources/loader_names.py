"""Names that Hugging Face's audio folder loader reads rightly, for writing and for reading back."""

import re
from functools import lru_cache

from .times import is_time_name

# The loader takes these words in any name for a split, and then drops the files without one.
_WORDS = "(train|training)|(validation|valid|dev|val)|(test|testing|eval|evaluation)"
SPLIT_WORD = re.compile(rf"(?<![^-._ 0-9/])(?:{_WORDS})(?![^-._ 0-9/])")
# It passes over hidden names, and takes the other characters for parts of a URL or a pattern.
_MISREAD = re.compile(r"(?<![^/])(\.+|__+)|[\\:*?\[\]]")

CHANNEL = re.compile(r"channel(?:[ _]?(?:id|index))?", re.IGNORECASE)
_SPECIAL = re.compile(rf"(?is)(key|split|text|{CHANNEL.pattern}|audios?|(.*_)?file_names?)_*")
_RIVAL_TEXT = re.compile(r"(?i)(normalized[\s_-]?text|transcript(ion)?|sentence|txt|wrd)_*")


def split_folder(split: str | None) -> str:
    return _MISREAD.sub("_", (split or "").lower().replace("/", "_"))


def file_stem(key: str, split: str | None) -> str:
    """The path below the split's folder, without an extension."""
    parts = key.removeprefix(f"{split}/" if split else "").split("/")
    stem = _MISREAD.sub("_", "/".join(part for part in parts if part not in ("", ".")))
    # Where folders name the splits, the loader no longer looks at the names of files.
    end = stem.rfind("/") + 1 if SPLIT_WORD.search(split_folder(split)) else len(stem)
    return SPLIT_WORD.sub(lambda word: word[0].capitalize(), stem[:end]) + stem[end:]


@lru_cache(maxsize=1024)
def meta_column(name: str, has_text: bool) -> str:
    """The column for a key of the metadata, which must not be taken for anything else."""
    is_rival = _RIVAL_TEXT.fullmatch(name) and (has_text or name[-1] == "_")
    is_special = _SPECIAL.fullmatch(name) or is_time_name(name.rstrip("_"))
    return f"{name}_" if is_rival or is_special else name


def meta_key(column: str) -> str:
    """The inverse of `meta_column`."""
    return column[:-1] if meta_column(column[:-1], has_text=True) == column else column
