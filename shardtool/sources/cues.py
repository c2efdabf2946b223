"""The cues of a timed transcript: SRT, WebVTT, TextGrid, STM, CTM or RTTM."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, pairwise

import msgspec

from ..base.errors import DataError, ShardtoolError
from .cells import mostly, seconds

UNSCORED = "cue(s) left out, as they are marked as no speech to score"

_SMALLER_UNITS = r"(?i)(?:(.+?) *[-_:] *)?(words?|phones?|phonemes?|syllables?)"
_NO_SPEAKER = r"(?i)utterances?|sentences?|text|transcript(ion)?s?|speech|ortho(graphy)?|default"
_COUNTS = r'(?:<exists>\s+|Tier"\s*\n(?:.*\S.*\s*\n){3})[^\d\n]*(\d+)'
"""Of a TextGrid's tiers, and then of the entries in each."""


class Cue(msgspec.Struct):
    start: float
    end: float
    text: str | None = None
    speaker: str | None = None
    channel: str | None = None
    recording: str | None = None
    """Where the format can list several."""
    line: int | None = None
    is_unscored: bool = False


Cues = list[Cue | DataError]


def parse(format: str, text: str, tier: str | None = None) -> Cues:
    """A problem takes the place of a cue that cannot be read. `tier` is one of a TextGrid's."""
    if format == "textgrid":
        return _textgrid(text, tier)
    if format in ("srt", "vtt"):
        return _subtitles(text, format)
    cues: Cues = []
    for number, line in uncommented(enumerate(text.splitlines(), 1)):
        try:
            if cue := _BY_LINE[format](line):
                cue.line = number
                cues.append(cue)
        except DataError as error:
            cues.append(error.at(line=number))
    return cues


def uncommented(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    return (line for line in lines if line[1].strip() and not line[1].lstrip().startswith(";;"))


def stm_cue(line: str) -> Cue:
    recording, channel, speaker, start, end, *rest = _cells(line, 5, "STM", last_is_text=True)
    text = re.sub(r"^<(\S*,\S*|NA|[oO]|[fF]\w_\w+)?>\s*", "", "".join(rest)).strip()
    cue = Cue(seconds(start, "start"), seconds(end, "end"), text, speaker, channel, recording)
    cue.is_unscored = text.lower() == "ignore_time_segment_in_scoring"
    cue.is_unscored |= speaker == "inter_segment_gap" and not text
    return cue


def _ctm_cue(line: str) -> Cue:
    recording, channel, start, length, word, *_ = _cells(line, 5, "CTM")
    return Cue(*_span(start, length), word, None, channel, recording)


def _rttm_cue(line: str) -> Cue | None:
    """Lines of other types describe speakers, words and regions."""
    kind, recording, channel, start, length, _, _, speaker, *_ = _cells(line, 8, "RTTM")
    is_turn = kind.upper() == "SPEAKER"
    return Cue(*_span(start, length), None, speaker, channel, recording) if is_turn else None


_BY_LINE: dict[str, Callable[[str], Cue | None]] = {
    "stm": stm_cue,
    "ctm": _ctm_cue,
    "rttm": _rttm_cue,
}


def _cells(line: str, least: int, format: str, last_is_text: bool = False) -> list[str]:
    if len(cells := line.split(None, least if last_is_text else -1)) < least:
        raise DataError(f"the line has {len(cells)} cells, and one of {format} at least {least}")
    return cells


def _span(start: str, length: str) -> tuple[float, float]:
    return (first := seconds(start, "start")), first + seconds(length, "duration")


def _subtitles(text: str, format: str) -> Cues:
    import webvtt

    try:
        file = webvtt.from_string(text.lstrip(), format=format)
    except webvtt.WebVTTError as error:
        raise DataError(f"it is not {format.upper()}: {error}") from None
    lines = [[" ".join(s.split()) for s in c.text.splitlines() if s.strip()] for c in file.captions]
    is_rolling, shown, cues = _is_rolling(lines), list[str](), list[Cue]()
    for caption, own in zip(file.captions, lines, strict=True):
        start, end = caption.start_in_milliseconds / 1000, caption.end_in_milliseconds / 1000
        new, shown = own[_repeated(shown, own) :] if is_rolling else own, own
        if new:
            voices = list(dict.fromkeys(caption.voices))
            cues.append(Cue(start, end, " ".join(new), " + ".join(voices) or None))
        elif own and start <= cues[-1].end:
            cues[-1].end = max(cues[-1].end, end)  # Its last word may begin only as it ends.
    skipped = (issue for issue in file.parse_issues if not issue.message.startswith("Cue without"))
    return [*(DataError(f"no cue: {i.lines[0]!r:.60}", line=i.line) for i in skipped), *cues]


def _repeated(before: list[str], lines: list[str]) -> bool:
    """Whether the top line was at the bottom of the cue before."""
    return bool(before) and lines[:1] == before[-1:]


def _is_rolling(cues: list[list[str]]) -> bool:
    """As YouTube's own captions are, where each line moves up to make room for the next."""
    pairs = list(pairwise(cues))
    moves_up = any(_repeated(*pair) and len(pair[1]) > 1 for pair in pairs)
    return moves_up and mostly(_repeated(*pair) for pair in pairs)


def _textgrid(text: str, wanted: str | None) -> Cues:
    """Each tier is a speaker's, as for the Montreal Forced Aligner."""
    tiers = {name: entries for name, entries in _tiers(text) if entries or name == wanted}
    if wanted is not None and wanted not in tiers:
        raise DataError(f"no tier is named {wanted} (there are: {', '.join(tiers):.300})")
    units = {name: re.fullmatch(_SMALLER_UNITS, name) for name in tiers}
    of_words = [name for name, unit in units.items() if unit and unit[2].lower().startswith("w")]
    chosen = [wanted] if wanted else [name for name in tiers if not units[name]] or of_words
    # Beside a tier called `text`, another may as well hold comments as be a speaker's.
    is_general = any(re.fullmatch(_NO_SPEAKER, name) for name in chosen)
    is_doubtful = (bool(tiers) and not chosen) or (is_general and len(chosen) > 1)
    for one, other in combinations(chosen, 2):
        edges, others = ({entry[0] for entry in tiers[name]} for name in (one, other))
        is_doubtful |= 2 * len(edges & others) > min(len(edges), len(others))
    if is_doubtful:
        cause = f"which of the tiers {', '.join(tiers):.300} has the transcript cannot be told"
        raise ShardtoolError(cause, remedy="name it with --text-column")
    cues = []
    for name in chosen:
        speaker = unit[1] if (unit := units[name]) else name
        speaker = None if wanted or re.fullmatch(_NO_SPEAKER, name) else speaker
        cues += [Cue(*entry, speaker) for entry in tiers[name]]
    return [*sorted(cues, key=lambda cue: cue.start)]


def _tiers(text: str) -> list[tuple[str, list[tuple[float, float, str]]]]:
    """Those of intervals, without the empty ones."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    try:
        tiers = parseTextgridStr(text + "\n", includeEmptyIntervals=True)["tiers"]
        # The parser stops in silence where a file does, so its counts are held to the declared.
        declared = re.findall(_COUNTS, text)
        if [len(tiers), *(len(tier["entries"]) for tier in tiers)] != list(map(int, declared)):
            raise ValueError("it has more or fewer intervals than it says, and may be cut off")
        return [
            (t["name"], [(float(a), float(b), said) for a, b, said in t["entries"] if said.strip()])
            for t in tiers
            if t["class"] == "IntervalTier"
        ]
    except (PraatioException, AttributeError, LookupError, TypeError, ValueError) as error:
        raise DataError(f"it is no TextGrid that can be read: {error}") from None
