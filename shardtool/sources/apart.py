"""Transcripts that lie apart from their audio: in another folder, or in a list."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ..base.errors import ShardtoolError
from ..base.report import Note
from ..core.roles import extension
from ..core.sample import Item, Sample
from . import timed, unread
from .cells import describe
from .corpus import Corpus, stem_of
from .keyed import texts_in
from .matching import match, tail
from .pairs import Pairs
from .table import Table

_FOR_ONE = ("txt", "lab", "json", *timed.FORMATS, *unread.OF_TRANSCRIPTS)
_LISTS = (
    "txt",
    "text",
    "csv",
    "tsv",
    "psv",
    "json",
    "jsonl",
    "list",
    "lst",
    "data",
    "trans",
    "trn",
)
_OF_TRANSCRIPTS = re.compile(r"(?i)transcri|(?<![a-z])(texts?|trans|prompts|sentences)(?![a-z])")
_CHECKSUMS = re.compile(r"(?i)md5|sha\d|checksum")
_MOST_LISTS = 64  # Of files that may be anything, so many are opened.


class Apart:
    """Gives samples without a transcript what the files that are in no sample hold for them."""

    def __init__(self, items: list[Item], corpus: Corpus, pairs: Pairs) -> None:
        self._items, self._corpus, self._pairs = items, corpus, pairs
        self._samples = {item.key: item for item in items if isinstance(item, Sample)}
        notes = (item for item in items if isinstance(item, Note) and item.code == "ignored")
        self._strays = [note.example or "" for note in notes if note.matters]
        self._used: set[str] = set()
        self._doubt: ShardtoolError | None = None

    def join(self) -> bool:
        """Whether any of those files names the samples. Stops if one does, and none is read."""
        self._take_files()
        if not self._has_text():
            self._take_lists()
        if self._doubt and self._corpus.settings.stops_without_text and not self._has_text():
            raise self._doubt
        return bool(self._used or self._doubt)

    def __iter__(self) -> Iterator[Item]:
        items = (i for i in self._items if not (isinstance(i, Note) and i.example in self._used))
        return self._pairs.without_timed(items)

    def _has_text(self) -> bool:
        return any(s.roles.text or timed.is_timed(s) for s in self._samples.values())

    def _take_files(self) -> None:
        """Files named after one sample each become its fields, as if they lay beside it."""
        stems, by_field = set(map(tail, self._samples)), defaultdict[str, dict[str, str]](dict)
        for name in self._strays:
            stem = stem_of(name) if extension(name.lower()) in _FOR_ONE else ""
            while tail(f"{stem}.wav") not in stems and "." in stem.rpartition("/")[2]:
                stem = stem.rpartition(".")[0]  # As `a.en.vtt` is for `a.wav`.
            if stem and tail(f"{stem}.wav") in stems:
                by_field[name[len(stem) + 1 :].lower()][f"{stem}.wav"] = name
        for field, names in by_field.items():
            found, doubts = match(names, self._samples)
            if doubts:
                rivals = [names[name] for name in doubts[0][0][:2]] + doubts[0][1][:2]
                what = f"which of {', '.join(rivals)} belong together is unclear"
                self._suspect(what, "name the folder of transcripts with --texts")
                continue
            for name, key in found.items():
                self._attach(key, field, names[name])

    def _attach(self, key: str, field: str, name: str) -> None:
        if field not in (fields := self._samples[key].fields):
            fields[field] = self._corpus.files.locator(f"{self._corpus.root}/{name}")
            self._used.add(name)

    def _take_lists(self) -> None:
        """Lists of names and texts are read if their own names say what they are."""
        stems, root = set(map(tail, self._samples)), self._corpus.root
        lists, others = dict[str, Table](), iter(range(_MOST_LISTS))
        for name in sorted(set(self._strays) - self._used, key=lambda n: (n.count("/"), n)):
            ending, base = extension(name.lower()), name.rpartition("/")[2]
            table, is_named = Table(self._corpus, f"{root}/{name}"), _OF_TRANSCRIPTS.search(base)
            if ending in unread.OF_TRANSCRIPTS:
                self._doubt = self._doubt or unread.in_unread_format(name, root)
            elif ending in timed.LISTS:
                self._take_timed_list(name, ending)
            elif (ending not in _LISTS and "." in base) or _CHECKSUMS.search(base):
                continue
            elif is_named and _is_plain_list(table.head, stems):
                lists[name] = table
            elif next(others, None) is not None and _names_samples(table, stems):
                self._suspect(f"{name} names them", _way_to_read(table, stems))
            table.forget_head()
        self._take_texts(lists)

    def _take_texts(self, lists: dict[str, Table]) -> None:
        texts: dict[str, str] = {}
        for name, table in lists.items():
            folder = name[: name.rfind("/") + 1]
            for key, text in texts_in(table.lines(), table.path).items():
                if texts.setdefault(folder + key, text) != text:
                    return self._suspect(f"{name} and another list differ", "name one with --texts")
        found, doubts = match(texts, self._samples)
        for names, keys in doubts:
            what = f"which of {', '.join(names[:2] + keys[:2])} belong together is unclear"
            return self._suspect(what, "name one list, with whole keys, with --texts")
        self._used.update(lists)
        for name, text in texts.items():
            if name in found:
                describe(self._samples[found[name]], text)
            else:
                self._items.append(Note("transcript(s) without audio", name, matters=True))

    def _take_timed_list(self, name: str, format: str) -> None:
        lines = Table(self._corpus, f"{self._corpus.root}/{name}").lines()
        cells = (line.split(None, 2) for _, line in lines)
        recordings = {each[format == "rttm"] for each in cells if len(each) > 2}
        for key in match(recordings, self._samples).keys.values():
            self._attach(key, format, name)

    def _suspect(self, what: str, way: str) -> None:
        self._doubt = self._doubt or unread.passed_over(what, way, self._corpus.root)


def _is_plain_list(lines: list[str], stems: set[str]) -> bool:
    """Whether each line is a name and a text, and some names are those of samples."""
    rows = [line.strip().split("\t" if "\t" in line else None, 1) for line in lines[:-1] or lines]
    is_paired = all(len(row) == 2 and not re.search(r"\t|^[|,;:=]", row[1]) for row in rows)
    return is_paired and any(tail(row[0].strip()) in stems for row in rows)


def _names_samples(table: Table, stems: set[str]) -> bool:
    """Plain numbers may be anything, so they count only at the start of a line."""
    for line in table.head:
        words = re.findall(r"[^\s,;|\"'()\[\]{}:=]+", line)
        if any(tail(w) in stems and not (place and w.isdecimal()) for place, w in enumerate(words)):
            return True
    return False


def _way_to_read(table: Table, stems: set[str]) -> str:
    first = re.split(r"[|,;\t]", table.head[0])
    if table.is_json and not table.name.endswith(".jsonl"):
        return "make it JSON lines for --join"
    if _is_plain_list(table.head, stems) and tail(table.head[0].split()[0]) in stems:
        return "read it with --texts"
    if table.is_json or not any(tail(cell.strip()) in stems for cell in first):
        return "read it with --join"
    return "give it a header, such as key,text, and read it with --join"
