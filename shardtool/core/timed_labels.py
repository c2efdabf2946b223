"""Tells labels with times, which are named like transcripts, from transcripts."""

import re
from itertools import pairwise

TIMED_FORMATS = ("stm", "textgrid", "srt", "vtt", "ctm", "rttm")
"""Of timed transcripts. Of several for one recording, the earliest is read."""

_NUMBER = r"\d+(?:[.,]\d+)?"
_SPAN = rf"({_NUMBER})[ \t]+({_NUMBER})(?:\s|$)"
_LABEL_FIRST = rf"\S+[ \t]+({_NUMBER})[ \t]+({_NUMBER})$"
_TABBED = rf"{_NUMBER}\t{_NUMBER}(?:\t|$)"
_ONE_HTK_LABEL = r"0 \d{6,} \S+"
_FESTIVAL = r"(?m)^#\s+\d+\.\d+(e[-+]\d+)?[ \t]+\d+[ \t]+\S"
_FULL_CONTEXT = r"\w+\^\w+-\w+\+\w+=\w+[@/]"
_LEAST_WHOLE_END = 10_000  # Smaller whole numbers are words, as in `1 2 3` and `1990 2000`.


def is_timed(text: str, name: str) -> bool:
    """Whether a field holds labels as HTK, HTS, Festival, Audacity or TIMIT writes them."""
    text = text.strip()
    if ("#" in text and re.search(_FESTIVAL, text)) or (
        "^" in text and re.match(_FULL_CONTEXT, text)
    ):
        return True
    # A transcript too may begin with numbers.
    if "\n" not in text and not ("\t" in text and re.match(_TABBED, text)):
        return name.startswith("lab") and re.fullmatch(_ONE_HTK_LABEL, text) is not None
    # Audacity gives a label's frequencies after a backslash, and HTK may close with a dot.
    lines = [line.strip() for line in text.splitlines()]
    lines = [line for line in lines if line not in ("", ".") and line[0] != "\\"]
    pattern = _SPAN if re.match(_SPAN, text) else _LABEL_FIRST
    found = [span for line in lines if (span := re.match(pattern, line))]
    spans = [[float(time.replace(",", ".")) for time in span.groups()] for span in found]
    if len(spans) < len(lines) or any(start > end for start, end in spans):
        return False
    if len(spans) > 1 and all(one[1] == next[0] for one, next in pairwise(spans)):
        return True
    has_fractions = any(re.search(r"[.,]\d\d", span[0]) for span in found)
    return pattern is _SPAN and (has_fractions or any(end >= _LEAST_WHOLE_END for _, end in spans))
