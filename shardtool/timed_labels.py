"""Tells labels with times, which are named like transcripts, from transcripts."""

import re
from itertools import pairwise

_NUMBER = r"\d+(?:[.,]\d+)?"
_SPAN = re.compile(rf"({_NUMBER})[ \t]+({_NUMBER})(?:\s|$)")
_FESTIVAL = re.compile(r"^#\s+\d+\.\d+(e[-+]\d+)?[ \t]+\d+[ \t]+\S", re.MULTILINE)
_FULL_CONTEXT = re.compile(r"\w+\^\w+-\w+\+\w+=\w+[@/]")
_LEAST_WHOLE_END = 10_000  # Smaller whole numbers are words, as in `1 2 3` and `1990 2000`.


def is_timed(text: str) -> bool:
    """Whether it holds labels as HTK, HTS, Festival, Audacity or TIMIT writes them."""
    text = text.strip()
    if ("#" in text and _FESTIVAL.search(text)) or _FULL_CONTEXT.match(text):
        return True
    if not _SPAN.match(text):
        return False
    # Audacity gives a label's frequencies on a line of their own, after a backslash.
    lines = [line for line in map(str.strip, text.splitlines()) if line[:1] not in ("", "\\")]
    found = [span for line in lines if (span := _SPAN.match(line))]
    spans = [[float(time.replace(",", ".")) for time in span.groups()] for span in found]
    if len(spans) < len(lines) or any(start > end for start, end in spans):
        return False
    has_fractions = any(re.search(r"[.,]\d\d", span[2]) for span in found)
    is_chain = len(spans) > 1 and all(one[1] == next[0] for one, next in pairwise(spans))
    return has_fractions or is_chain or max(end for _, end in spans) >= _LEAST_WHOLE_END
