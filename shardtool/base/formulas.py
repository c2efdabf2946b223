"""Keeping a CSV's text from acting as a formula, in a way that can be undone."""

import re

# Where a spreadsheet may begin a cell: in many countries it splits lines at semicolons.
_START = r"(?:\A|(?<=[;\t\r\n]))"
_FORMULA = r"""(?=[ "']*[=+\-@\uff1d\uff0b\uff0d\uff20])"""
_BLANK = r"(?='*[\t\r])"

_PLACE = re.compile(rf"{_START}{_FORMULA}|\A{_BLANK}")
_GUARD = re.compile(rf"{_START}'{_FORMULA}|\A'{_BLANK}")


def guarded(text: str) -> str:
    return _PLACE.sub("'", text)


def unguarded(cell: str) -> str:
    return _GUARD.sub("", cell)
