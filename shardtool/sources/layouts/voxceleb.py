"""VoxCeleb 1 and 2: `id10001/VIDEO/00001.wav`, and perhaps a table of the speakers above."""

import re
from collections.abc import Iterator

from ...core.sample import Item, Sample
from ..cells import describe
from ..table import Table
from . import Layout

_VIDEO = re.compile(r"[\w-]{11}/")
_CLIP = re.compile(r"\d{5}\.(wav|m4a|flac)")


def recognises(table: Table) -> bool:
    """The table is a speaker's folder."""
    if not re.search(r"/id\d{5}/$", table.path):
        return False
    names = table.corpus.files.names
    video = next(filter(_VIDEO.fullmatch, names(table.path)), None)
    return video is not None and any(map(_CLIP.fullmatch, names(table.path + video)))


def read(table: Table) -> Iterator[Item]:
    speaker, names = table.folder.rpartition("/")[2], table.corpus.files.names
    first = table.side_table("vox1_meta.csv", "\t", "name", "gender", "nationality", "set")
    second = table.side_table("vox2_meta.csv", ",", "", "gender", "set")
    meta = {"speaker": speaker} | (first.get(speaker) or second.get(speaker, {}))
    table.split = meta.pop("set", table.split)

    def make(path: str) -> Sample:
        sample = table.sample(path, [table.folder], f"{speaker}/{path.rpartition('.')[0]}")
        return describe(sample, None, meta | {"video": path.partition("/")[0]})

    videos = filter(_VIDEO.fullmatch, names(table.path))
    paths = (v + clip for v in videos for clip in filter(_CLIP.fullmatch, names(table.path + v)))
    return table.each(enumerate(paths, 1), make)


LAYOUT = Layout(
    recognises,
    read,
    gives_way_to=("pairs", "kaldi", "lhotse", "nemo", "speechbrain", "audiofolder"),
)
