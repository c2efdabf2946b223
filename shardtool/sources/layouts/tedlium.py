"""TED-LIUM: `stm/TALK.stm` beside `sph/TALK.sph`."""

import re
from collections.abc import Iterator

from ...base.report import Note
from ...core.sample import Item, Sample
from .. import cues
from ..cells import describe
from ..table import Table
from . import Layout

_MARKS = re.compile(r"\(\d\)|<sil>|\([^ ()]+-[^ ()]+\)$")
"""A variant of pronunciation, a silence, and the id that ends each line of release 1."""


def recognises(table: Table) -> bool:
    return re.search(r"ted-?lium.*/stm/[^/]+\.stm$", table.path, re.IGNORECASE) is not None


def choose(tables: list[Table]) -> list[Table]:
    """Release 3 has its talks again in `legacy/train` and in `speaker-adaptation`."""
    training = [table for table in tables if table.folder.endswith("/data/stm")]
    for table in training:
        table.split = "train"
    repeats = "/speaker-adaptation/|/legacy/train/" if training else "/speaker-adaptation/"
    return [table for table in tables if not re.search(repeats, table.path)] or tables


def read(table: Table) -> Iterator[Item]:
    talk = table.path.rpartition("/")[2][: -len(".stm")]
    audio = [table.folder.removesuffix("stm") + "sph"]

    def make(numbered: tuple[int, str]) -> Sample | Note:
        key, cue = f"{talk}-{numbered[0] - 1}", cues.stm_cue(numbered[1])
        if cue.is_unscored:
            return Note(cues.UNSCORED, key)
        sample = table.sample(f"{talk}.sph", audio, key)
        table.corpus.cut(sample, cue.start, cue.end, one_format=True)
        text = " ".join(_MARKS.sub("", cue.text or "").split())
        return describe(sample, text, {"speaker": talk, "recording": talk, "language": "en"})

    return table.each(((line[0], line) for line in cues.uncommented(table.lines())), make)


LAYOUT = Layout(recognises, read, choose)
