"""Which Parquet or Arrow files make up a data set of Hugging Face's, and the split of each."""

import re
from collections import defaultdict
from functools import partial
from typing import Any

from ..base.errors import DataError, ShardtoolError, UsageError, import_extra
from ..base.report import Note
from ..base.text import parse_json
from .patterns import glob_regex
from .splits import PART_NUMBER, as_split, split_in
from .table import Table

_UNLISTED = "Parquet or Arrow file(s) left out, as the card does not list them"

_Configurations = dict[str, list[Table]]


def choose(tables: list[Table]) -> list[Table]:
    """Of one configuration, as they may repeat each other."""
    by_card = defaultdict[str, list[Table]](list)
    for table in tables:
        if _is_listed(table):
            card = table.above("README.md")
            by_card[card.path if card else ""].append(table)
    chosen = []
    for path, some in by_card.items():
        corpus = some[0].corpus
        name_splits(some)
        configurations, default = _by_card(Table(corpus, path), some) if path else ({}, None)
        listed = {table.path for tables in configurations.values() for table in tables}
        for table in some:
            corpus.take(table.path)
            if listed and table.path not in listed:
                corpus.notes.append(Note(_UNLISTED, corpus.below(table.path), matters=True))
        chosen += _one_of(configurations or _by_folder(some), default)
    for table in chosen:
        if found := re.fullmatch(r"(.*-)\d{5}(-of-(\d{5}))\D*", table.path):
            table.corpus.once(found[1], partial(_note_missing, table, found[1], int(found[3])))
    return chosen


def _note_missing(table: Table, start: str, count: int) -> None:
    """Of `train-00000-of-00003.parquet` and the rest. Many download only a few on purpose."""
    names, begins = table.corpus.names_in(table.folder), start[len(table.folder) + 1 :].lower()
    there = sum(re.match(rf"{re.escape(begins)}\d+-of-", name) is not None for name in names)
    if there < count:
        what = f"only {there:,} of the {count:,} files {table.corpus.below(start)}* are there"
        table.corpus.notes.append(Note(what, matters=True))


def name_splits(tables: list[Table]) -> None:
    """Any name before `-00000-of-00002` is a split's, if not all files have the same."""
    names = [re.sub(PART_NUMBER, "", table.name.rpartition(".")[0]) for table in tables]
    differ = len(set(names)) > 1
    for table, name in zip(tables, names, strict=True):
        is_split = differ and "-of-" in table.name
        table.split = split_in(table.name) or (as_split(name) if is_split else table.split)


def _is_listed(table: Table) -> bool:
    """`save_to_disk` lists its files, and `map` later puts its cache beside them."""
    if not table.name.endswith(".arrow") or (state := table.beside("state.json")) is None:
        return True
    corpus, parent = table.corpus, table.folder.rpartition("/")[0]
    if corpus.take(f"{parent}/dataset_dict.json") and table.folder != corpus.root:
        table.split = as_split(table.folder[len(parent) + 1 :])
    corpus.take(f"{table.folder}/dataset_info.json")

    def listed() -> list[str]:
        try:
            files = parse_json("".join(line for _, line in state.lines()))["_data_files"]
            names = [f"{table.folder}/{each['filename']}" for each in files]
        except (LookupError, TypeError):
            raise DataError("it does not list the files of a data set", path=state.path) from None
        for missing in (name for name in names if not corpus.has(name)):
            raise DataError("the file is missing, though state.json lists it", path=missing)
        return names

    return table.path in corpus.once(state.path, listed)


def _by_card(card: Table, tables: list[Table]) -> tuple[_Configurations, str | None]:
    """Those that have files here, and the default."""
    configurations, default = defaultdict[str, list[Table]](list), "default"
    try:
        for each in _front_matter(card).get("configs") or ():
            name, folder = str(each.get("config_name", "default")), each.get("data_dir") or ""
            default = name if each.get("default") else default
            for split, patterns in _data_files(each.get("data_files") or "**"):
                paths = (f"{folder}/{p.removeprefix('./')}".removeprefix("./") for p in patterns)
                regex = "|".join(glob_regex(re.sub("/+", "/", path).lstrip("/")) for path in paths)
                for table in tables:
                    if re.fullmatch(regex, table.path[len(card.folder) + 1 :]):
                        configurations[name].append(own := Table(table.corpus, table.path))
                        own.split = as_split(split) if split else table.split
    except (AttributeError, LookupError, TypeError) as error:
        raise DataError(f"its `configs` cannot be read: {error}", path=card.path) from None
    return configurations, default


def _front_matter(card: Table) -> Any:
    text = "\n".join(line for _, line in card.lines(keep_blank=True))
    if not (found := re.match(r"\s*---\s*\n(.*?)\n---", text, re.DOTALL)):
        return {}
    yaml = import_extra("yaml", "formats", "reading a data set's card")
    try:
        return yaml.load(found[1], getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
    except yaml.YAMLError as error:
        raise DataError(f"invalid YAML: {' '.join(str(error).split())}", path=card.path) from None


def _data_files(given: Any) -> list[tuple[str | None, list[str]]]:
    """Each split with its patterns. Patterns alone leave the splits to the names of the files."""
    if isinstance(given, dict):
        given = [{"split": split, "path": path} for split, path in given.items()]
    entries = [each if isinstance(each, dict) else {"path": each} for each in _listed(given)]
    return [(each.get("split") and str(each["split"]), _listed(each["path"])) for each in entries]


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _by_folder(tables: list[Table]) -> _Configurations:
    """Folders that have the same splits are configurations."""
    by_folder, folders_of = defaultdict[str, list[Table]](list), defaultdict[str, set[str]](set)
    for table in tables:
        parts = table.corpus.below(table.folder + "/").split("/")[:-1]
        name = "/".join(part for part in parts if part != "data" and as_split(part) != table.split)
        by_folder[name or "default"].append(table)
        folders_of[table.split or ""].add(name)
    are_alike = any(split and len(names) > 1 for split, names in folders_of.items())
    return by_folder if are_alike or tables[0].settings.config else {"": tables}


def _one_of(configurations: _Configurations, default: str | None) -> list[Table]:
    first = next(iter(configurations.values()))[0]
    corpus, wanted, names = first.corpus, first.settings.config, ", ".join(configurations)
    if wanted and wanted not in configurations:
        cause = f"no configuration is named {wanted} (those with files here: {names:.500})"
        raise UsageError(cause, path=corpus.root)
    if not wanted and len(configurations) > 1:
        if (wanted := default) not in configurations:
            cause = f"it has several configurations, which may repeat each other: {names:.500}"
            raise ShardtoolError(cause, path=corpus.root, remedy="choose with --config")
        remark = f"the configuration {wanted} was read; --config chooses among {names:.200}"
        corpus.notes.append(Note(remark, matters=True))
    chosen = configurations[wanted or next(iter(configurations))]
    if len({table.path for table in chosen}) < len(chosen):
        raise ShardtoolError("its card gives some files to several splits", path=corpus.root)
    return chosen
