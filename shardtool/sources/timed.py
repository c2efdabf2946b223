"""A recording with a timed transcript and no plain one gives a sample for each cue."""

import re
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import lru_cache
from itertools import chain, groupby
from typing import TYPE_CHECKING, cast

from ..base.errors import DataError, ShardtoolError, UsageError
from ..base.report import Note
from ..core.meta import TEXT_KEYS
from ..core.naming import Naming
from ..core.probe import meta_of, text_of
from ..core.roles import extension
from ..core.sample import Item, Sample
from ..core.timed_labels import TIMED_FORMATS
from .matching import match
from .settings import Settings

if TYPE_CHECKING:
    from .corpus import Corpus
    from .cues import Cue, Cues

_LEFT_OUT = "file(s) about a whole recording left out of its cues"


@lru_cache(maxsize=256)
def timed_among(fields: tuple[str, ...]) -> list[str]:
    timed = [name for name in fields if extension(name) in TIMED_FORMATS]
    return sorted(timed, key=lambda name: TIMED_FORMATS.index(extension(name)))


def _is_cued(sample: Sample, naming: Naming) -> bool:
    """Turns with no text give way to a transcript in the JSON, or wherever an option names one."""
    timed, roles = timed_among(tuple(sample.fields)), sample.roles
    if not (timed and roles.audio):
        return False
    if (naming.text or "").lower() in timed:
        return True
    if extension(timed[0]) == "rttm" and not naming.text:
        naming.find_text(sample)
    return not (sample.roles.text or (naming.text and extension(timed[0]) == "rttm"))


class Cutter:
    def __init__(self, corpus: "Corpus") -> None:
        self._corpus, self._settings = corpus, corpus.settings
        self._lists: dict[object, dict[str | None, Cues]] = {}
        """The cues in files of several recordings."""

    def samples(self, whole: Sample) -> Iterator[Item]:
        name = path = None
        try:
            path = whole.fields[name := self._chosen(whole)].path
            cues = self._cues(whole, name)
            channels, meta = (
                self._channels(whole, cues),
                shared_meta(whole, self._settings.encoding),
            )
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
            raise DataError(cause)
        if len({name.rpartition(".")[0] for name in timed if extension(name) != "rttm"}) > 1:
            cause = f"the transcript may be {' or '.join(timed)}"
            raise ShardtoolError(cause, key=whole.key, remedy="choose with --text-column")
        return timed[0]

    def _cues(self, whole: Sample, name: str) -> "Cues":
        from .cues import parse

        field, settings = whole.fields[name], self._settings
        if (listed := self._lists.get(place := (field.path, field.member))) is None:
            tier = None if (settings.text_column or name).lower() == name else settings.text_column
            listed = {}
            for cue in parse(extension(name), text_of(name, copy(field), settings.encoding), tier):
                listed.setdefault(getattr(cue, "recording", None), []).append(cue)
            if len(listed) > 1:
                self._lists[place] = listed
        unnamed = listed.pop(None, [])
        own = self._corpus.listed_as.get(whole.key) or self._named_for(whole, listed)
        if not (cues := unnamed + listed.get(own, [])):
            raise DataError("it has no cue" + " for this recording" * bool(listed))
        return cues

    def _named_for(self, whole: Sample, listed: Iterable[str | None]) -> str | None:
        """A file of the recording's name may call it anything but another recording beside it."""
        names, audio = list(filter(None, listed)), whole.fields[whole.field_name(None)]
        if own := next(iter(match(names, [whole.key]).keys), None):
            return own
        folder, _, name = (audio.path or "").rpartition("/")
        is_alone = len(names) == 1
        is_other = is_alone and self._corpus.has(f"{folder}/{names[0]}.{extension(name)}")
        return names[0] if is_alone and not is_other else None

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


def shared_meta(whole: Sample, encoding: str | None) -> dict[str, object]:
    """The recording's metadata, but for its text and its lists of words or segments."""
    return {
        name: value
        for name, value in meta_of(whole, encoding).items()
        if name.lower() not in TEXT_KEYS
        and not (isinstance(value, list) and any(isinstance(item, dict) for item in value[:1]))
    }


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
    has_timed, paired = False, set[str]()
    for is_cued, run in groupby(
        items, lambda item: type(item) is Sample and _is_cued(item, naming)
    ):
        has_timed |= is_cued
        if is_cued and settings.times != "metadata" and not settings.no_text:
            cutter = cutter or Cutter(corpus())
            cues = chain.from_iterable(map(cutter.samples, cast("Iterator[Sample]", run)))
            made = Naming(speaker=naming.speaker, encoding=naming.encoding).apply(cues)
        else:
            made = naming.apply(run)
        for item in made:
            if settings.pair and type(item) is Sample and len(item.roles.audio) > 1:
                paired.update(name.rpartition(".")[0] for name in item.roles.audio)
            yield item
    if settings.times and not (has_timed and settings.times == "metadata"):
        raise UsageError("--times is for a table, or as `metadata` for timed transcripts")
    if lost := [word for word in settings.pair if re.sub("[- ]", "_", word) not in paired]:
        raise UsageError(f"--pair finds no files or folders named {' and '.join(lost)}")
