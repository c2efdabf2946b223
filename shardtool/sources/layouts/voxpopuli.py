"""VoxPopuli: the clips that its script cuts, or else its annotations of whole sessions."""

import re
from collections.abc import Iterator

from ...base.report import Note
from ...core.sample import Item, Sample
from .. import rows
from ..cells import describe, known, seconds
from ..stems import AudioByStem
from ..table import Table
from . import Layout

_OF_CLIPS = rows.with_columns("id", "raw_text", "normalized_text", "speaker_id", "split")
_OF_SESSIONS = rows.with_columns("id_", "session_id", "normed_text", "start_time", "end_time")
_INVALID = "row(s) left out, as the corpus marks them invalid"


def recognises(table: Table) -> bool:
    score = _OF_SESSIONS if table.name.endswith(".gz") else _OF_CLIPS
    return table.name.startswith("asr_") and rows.find_header(table.head, score) is not None


def choose(tables: list[Table]) -> list[Table]:
    return [table for table in tables if not table.name.endswith(".gz")] or tables


def read(table: Table) -> Iterator[Item]:
    return _sessions(table) if table.name.endswith(".gz") else _clips(table)


def _clips(table: Table) -> Iterator[Item]:
    audio = table.corpus.once(table.folder, lambda: AudioByStem(table.corpus, table.folder))

    def make(row: rows.Row) -> Sample:
        sample = audio.sample(row["id"])
        return _described(sample, row, row["normalized_text"], row["raw_text"], language)

    language = table.folder.rpartition("/")[2]
    return table.each(rows.of_table(table, _OF_CLIPS, quoting=False), make)


def _sessions(table: Table) -> Iterator[Item]:
    language = table.name.removeprefix("asr_").partition(".")[0]
    root = re.sub(r"/(annotations|transcribed_data/[^/]+)$", "", table.folder) + "/raw_audios"

    def make(row: rows.Row) -> Sample | Note:
        session, key = row["session_id"], f"{row['session_id']}-{row['id_']}".replace(":", "_")
        if row.get("split") == "invalid":
            return Note(_INVALID, key, matters=True)
        names = [f"{kind}/{session[:4]}/{session}_{kind}.ogg" for kind in ("original", language)]
        name = next((name for name in names if table.corpus.has(f"{root}/{name}")), names[0])
        sample = table.sample(name, [root], key, confined=True)
        table.corpus.cut(
            sample, seconds(row["start_time"], "start"), seconds(row["end_time"], "end")
        )
        return _described(sample, row, row["normed_text"], row.get("original_text"), language)

    return table.each(rows.of_table(table, _OF_SESSIONS), make)


def _described(sample: Sample, row: rows.Row, text: str, raw: str | None, language: str) -> Sample:
    sample.split = row.get("split") or None
    given = {
        "speaker": row.get("speaker_id"),
        "gender": row.get("gender"),
        "accent": row.get("accent"),
    }
    meta = known(**{name: cell for name, cell in given.items() if cell != "None"})
    meta |= known(is_gold_transcript=row.get("is_gold_transcript")) | {"raw_text": raw or None}
    return describe(sample, text, meta | {"language": language.partition("_")[0]})


LAYOUT = Layout(recognises, read, choose, outranks=("shards",))
