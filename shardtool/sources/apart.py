"""Transcripts that lie apart from their audio: in another folder, or in a list."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ..base.errors import ShardtoolError
from ..base.report import Note
from ..core.roles import extension
from ..core.sample import Item, Sample
from ..core.timed_labels import TIMED_FORMATS
from . import unread
from .cells import describe
from .corpus import Corpus, stem_of
from .keyed import texts_in
from .matching import match, tail
from .pairs import Pairs
from .table import Table

_FOR_ONE = ("txt", "lab", "json", *TIMED_FORMATS, *unread.OF_ONE_SAMPLE)
_LIST = re.compile(r"(?i)[^.]*|.*\.(te?xt|[ctp]sv|jsonl?|li?st|data|trans|trn)")
_LIST_OF_TEXTS = re.compile(r"(?i)transcri|(?<![a-z])(texts?|trans|prompts|sentences)(?![a-z])")
_FOLDER_OF_TEXTS = re.compile(r"(?i)te?xt|trans|script|lab|prompt|sentence|caption|sub|ortho")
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
        self._items = list(self._pairs.without_timed(self._items))
        lists, must_stop = self._find_lists(), self._corpus.settings.stops_without_text
        if lists and any(sample.roles.text for sample in self._samples.values()):
            if must_stop:
                cause = (
                    f"the transcripts may be in {min(lists)}, or in files like {min(self._used)}"
                )
                raise ShardtoolError(cause, path=self._corpus.root, remedy="choose with --texts")
        else:
            self._take_texts(lists)
        if self._doubt and must_stop and not any(map(_has_text, self._samples.values())):
            raise self._doubt
        if self._used:
            self._items.append(Note(f"files such as {min(self._used)} were joined by their names"))
        return bool(self._used or self._doubt)

    def __iter__(self) -> Iterator[Item]:
        return (i for i in self._items if not (isinstance(i, Note) and i.example in self._used))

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
                folder = names[name].rpartition("/")[0]
                own = [part for part in folder.split("/") if part not in key.split("/")]
                if field in ("txt", "lab") and not _FOLDER_OF_TEXTS.search("/".join(own)):
                    self._suspect(f"{names[name]} may be one", "name its folder with --texts")
                else:
                    self._attach(key, field, names[name])

    def _attach(self, key: str, field: str, name: str) -> None:
        if field not in (fields := self._samples[key].fields):
            fields[field] = self._corpus.files.locator(f"{self._corpus.root}/{name}")
            self._used.add(name)

    def _find_lists(self) -> dict[str, Table]:
        """Those of names and texts whose own names say what they are. Others are suspected."""
        stems, root = set(map(tail, self._samples)), self._corpus.root
        lists, unread_lists, others = dict[str, Table](), [], iter(range(_MOST_LISTS))
        for name in sorted(set(self._strays) - self._used, key=lambda n: (n.count("/"), n)):
            ending, base = extension(name.lower()), name.rpartition("/")[2]
            table = Table(self._corpus, f"{root}/{name}")
            if ending in unread.OF_TRANSCRIPTS or re.search(r"(words|transcri).*\.xml$", name):
                self._doubt = self._doubt or unread.in_unread_format(name, root)
            elif ending in ("stm", "ctm", "rttm"):
                self._take_timed_list(name, ending)
            elif not _LIST.fullmatch(base) or _CHECKSUMS.search(base):
                continue
            elif _LIST_OF_TEXTS.search(base) and _is_plain_list(table.head, stems):
                lists[name] = table
            elif next(others, None) is not None and _names_samples(table, stems):
                unread_lists.append((name, _way_to_read(table, stems)))
            table.forget_head()
        if unread_lists:
            names = ", ".join(name for name, _ in unread_lists)
            self._suspect(f"they are named in {names:.300}", unread_lists[0][1])
        return lists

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
        found, doubts = match(recordings, self._samples)
        for names, keys in doubts:
            self._suspect(f"{names[0]} in {name} may be {' or '.join(keys[:2])}", "edit it")
        for recording, key in found.items():
            self._corpus.listed_as[key] = recording
            self._attach(key, format, name)

    def _suspect(self, what: str, way: str) -> None:
        self._doubt = self._doubt or unread.passed_over(what, way, self._corpus.root)


def _has_text(sample: Sample) -> bool:
    timed = (extension(name) for name in sample.fields if extension(name) != "rttm")
    return bool(sample.roles.text) or not set(timed).isdisjoint(TIMED_FORMATS)


def _is_plain_list(lines: list[str], stems: set[str]) -> bool:
    """Whether each line is a name and a text, and some names are those of samples."""
    rows = [line.strip().split("\t" if "\t" in line else None, 1) for line in lines[:-1] or lines]
    is_paired = all(len(row) == 2 and not re.search(r"\t|^[|,;:=]", row[1]) for row in rows)
    return is_paired and any(tail(row[0].strip()) in stems for row in rows)


def _names_samples(table: Table, stems: set[str]) -> bool:
    """And says more. Plain numbers may be anything, so they count only at the start of a line."""
    for line in table.head:
        words = re.findall(r"[^\s,;|\"'()\[\]{}:=]+", line)
        names = (word for place, word in enumerate(words) if not (place and word.isdecimal()))
        if len(words) > 1 and not stems.isdisjoint(map(tail, names)):
            return True
    return False


def _way_to_read(table: Table, stems: set[str]) -> str:
    first = re.split(r"[|,;\t]", table.head[0])
    if table.is_json and not table.name.endswith(".jsonl"):
        return "make it JSON lines for --join"
    if _is_plain_list(table.head, stems) and tail(table.head[0].split()[0]) in stems:
        return "read it with --texts"
    if len(first) == 1 and not table.is_json:
        return "make each line a name, a tab and the text, and read it with --texts"
    if table.is_json or not any(tail(cell.strip()) in stems for cell in first):
        return "read it with --join"
    return "give it a header, such as key,text, and read it with --join"
