"""A recording with a timed transcript and no plain one gives a sample for each cue."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import lru_cache
from itertools import chain, groupby
from typing import TYPE_CHECKING, cast

from ..base.errors import DataError, ShardtoolError, UsageError
from ..base.report import Note
from ..core.naming import Naming
from ..core.probe import meta_of, text_of
from ..core.roles import extension
from ..core.sample import Item, Sample
from .matching import tail
from .settings import Settings

if TYPE_CHECKING:
    from .corpus import Corpus
    from .cues import Cue, Cues

FORMATS = ("stm", "textgrid", "srt", "vtt", "ctm", "rttm")
"""Of several for one recording, the earliest is read."""
LISTS = ("stm", "ctm", "rttm")
"""These may list many recordings."""

_LEFT_OUT = "file(s) about a whole recording left out of its cues"


@lru_cache(maxsize=256)
def timed_among(fields: tuple[str, ...]) -> list[str]:
    timed = [name for name in fields if extension(name) in FORMATS]
    return sorted(timed, key=lambda name: FORMATS.index(extension(name)))


def is_timed(sample: Sample) -> bool:
    roles = sample.roles
    return bool(timed_among(tuple(sample.fields)) and roles.audio and not roles.text)


class Cutter:
    def __init__(self, corpus: "Corpus") -> None:
        self._corpus, self._settings = corpus, corpus.settings
        self._parsed: tuple[object, dict[str | None, Cues]] = None, {}

    def samples(self, whole: Sample) -> Iterator[Item]:
        name = self._chosen(whole)
        path = whole.fields[name].path
        try:
            cues = self._cues(whole, name)
            meta, channels = meta_of(whole, self._settings.encoding), self._channels(whole, cues)
        except DataError as error:
            yield whole.locate(error, name)
            return
        except ShardtoolError as error:
            raise error.at(path=path) from None
        for other in whole.fields.keys() - {name, whole.roles.meta, *whole.roles.audio}:
            yield Note(_LEFT_OUT, f"{whole.key}.{other}", matters=True)
        keys: set[str] = set()
        for cue in cues:
            try:
                if isinstance(cue, DataError):
                    raise cue
                yield self._sample(whole, cue, name, channels, meta, keys)
            except DataError as error:
                yield error.at(path=path, line=cue.line, key=whole.key)

    def _chosen(self, whole: Sample) -> str:
        """`a.en.vtt` beside `a.de.vtt` may be the speech, or a translation."""
        timed, wanted = timed_among(tuple(whole.fields)), (self._settings.text_column or "").lower()
        if wanted in timed:
            return wanted
        if wanted and extension(timed[0]) != "textgrid":
            cause = f"no timed transcript is named {wanted} (there are: {', '.join(timed)})"
            raise ShardtoolError(cause, key=whole.key)
        if len({name.rpartition(".")[0] for name in timed if extension(name) != "rttm"}) > 1:
            cause = f"the transcript may be {' or '.join(timed)}"
            raise ShardtoolError(cause, key=whole.key, remedy="choose with --text-column")
        return timed[0]

    def _cues(self, whole: Sample, name: str) -> "Cues":
        field, format = whole.fields[name], extension(name)
        if self._parsed[0] != (place := (field.path, field.member)):
            from .cues import parse

            wanted = self._settings.text_column
            tier = None if not wanted or wanted.lower() == name else wanted
            by_recording: dict[str | None, Cues] = {}
            for cue in parse(format, text_of(name, copy(field), self._settings.encoding), tier):
                recording = None if isinstance(cue, DataError) else cue.recording
                by_recording.setdefault(recording and tail(recording), []).append(cue)
            self._parsed = place, by_recording
        listed = self._parsed[1]
        unnamed, named = listed.pop(None, []), [*listed]
        own = listed.get(tail(whole.key), listed[named[0]] if len(named) == 1 else [])
        if not (cues := unnamed + own):
            raise DataError("it has no cue" + " for this recording" * bool(listed))
        return cues

    def _channels(self, whole: Sample, cues: "Cues") -> dict[str | None, int]:
        """Where all cues have one channel, that is only the format's habit, and all are kept."""
        given = {cue.channel for cue in cues if not isinstance(cue, DataError) and cue.channel}
        if len(given) < 2 or self._corpus.recording(whole).channels == 1:
            return {}
        if all(name.isdecimal() for name in given):
            return {name: int(name) - ("0" not in given) for name in given}
        if all(len(name) == 1 and "A" <= name.upper() <= "H" for name in given):
            return {name: ord(name.upper()) - ord("A") for name in given}
        raise DataError(f"the channels {', '.join(sorted(given)):.60} are no numbers or letters")

    def _sample(
        self,
        whole: Sample,
        cue: "Cue",
        name: str,
        channels: dict[str | None, int],
        meta: dict[str, object],
        keys: set[str],
    ) -> Sample | Note:
        from .cells import describe, known
        from .corpus import name_part
        from .cues import UNSCORED

        if cue.is_unscored:
            return Note(UNSCORED, f"{whole.key} at {cue.start:g} s")
        corpus, fields = self._corpus, {n: copy(whole.fields[n]) for n in whole.roles.audio}
        sample = Sample(key=whole.key, split=whole.split, fields=fields)
        # A subtitle may stay on the screen for any time after the sound has ended.
        lingers = extension(name) in ("srt", "vtt")
        corpus.cut(sample, cue.start, cue.end, one_format=True, may_overshoot=lingers)
        if cue.channel in channels:
            corpus.select_channel(sample, channels[cue.channel])
        name_part(sample)
        stem, repeats = sample.key, 1
        while sample.key in keys:  # Two people may speak at once.
            sample.key = f"{stem}-{(repeats := repeats + 1)}"
        keys.add(sample.key)
        own = known(recording=whole.key, start=cue.start, end=round(cue.end, 6))
        own |= known(speaker=cue.speaker, channel=cue.channel)
        return describe(sample, cue.text, meta | own)


def completed(
    items: Iterable[Item], settings: Settings, corpus: Callable[[], "Corpus"]
) -> Iterator[Item]:
    """Loose samples, cut into their cues or else with the text and speaker that they hold."""
    naming, cutter = settings.naming(finds_text=True), None
    if not (settings.names_columns or settings.pair):
        items = iter(items)
        for item in items:  # Most corpora need nothing but this.
            if type(item) is Sample and "txt" not in item.fields:
                items = chain([item], items)
                break
            yield item
    has_timed = has_pairs = False
    for is_cued, run in groupby(items, lambda item: type(item) is Sample and is_timed(item)):
        has_timed |= is_cued
        if is_cued and settings.times != "metadata" and not settings.no_text:
            cutter = cutter or Cutter(corpus())
            cues = chain.from_iterable(map(cutter.samples, cast("Iterator[Sample]", run)))
            made = Naming(speaker=naming.speaker, encoding=naming.encoding).apply(cues)
        else:
            made = naming.apply(run)
        for item in made:
            has_pairs = has_pairs or (type(item) is Sample and len(item.roles.audio) > 1)
            yield item
    if settings.times and not (has_timed and settings.times == "metadata"):
        raise UsageError("--times is for a table, or as `metadata` for timed transcripts")
    if settings.pair and not has_pairs:
        raise UsageError(f"--pair finds no files or folders named {' and '.join(settings.pair)}")
