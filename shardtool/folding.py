"""Transcripts in a form in which case, punctuation and spacing make no difference."""

import re
import unicodedata
from functools import lru_cache

# Scripts that put no spaces between words. Korean does, so Hangul is not here.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar, Khmer
    "\u3005-\u3007\u3040-\u312f\u31a0-\u31ff"  # Kana, Bopomofo
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
_APOSTROPHES = "['`\u00b4\u2018\u2019\u02bc\uff07]"
_ZERO_WIDTH_SPACE = "\u200b"


def fold(text: str) -> str:
    """Lower-case words with single spaces between them. Accents, vowel signs and symbols stay.

    An apostrophe joins (`don't` is `dont`) and other punctuation separates (`forty two`). In
    Chinese, Japanese, Thai and the like no space is left, as writers differ on where one goes.
    """
    if text.isascii():
        return " ".join(text.lower().translate(_ASCII).split())
    # Normalising would turn an acute accent used as an apostrophe into a space and a mark.
    text = unicodedata.normalize("NFKD", re.sub(_APOSTROPHES, "", text))
    text = unicodedata.normalize("NFKD", text.casefold())
    # Turkish capital İ folds to an i with a second dot.
    text = "".join(map(_folded, text)).replace("i\u0307", "i")
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub(f"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])", "", text)


def words(folded: str) -> list[str]:
    """The words of folded text. In a script without spaces each letter is one, with its marks."""
    if folded.isascii():
        return folded.split()
    found: list[str] = []
    for piece in re.findall(f"[{UNSPACED}]|[^ {UNSPACED}]+", folded):
        if found and len(piece) == 1 and unicodedata.category(piece)[0] == "M":
            found[-1] += piece
        else:
            found.append(piece)
    return found


@lru_cache(maxsize=1 << 14)
def _folded(character: str) -> str:
    category = unicodedata.category(character)
    if re.match(_APOSTROPHES, character):
        return ""
    if category[0] == "P" or category == "Cc" or character == _ZERO_WIDTH_SPACE:
        return " "
    is_invisible = category == "Cf" or "VARIATION SELECTOR" in unicodedata.name(character, "")
    return "" if is_invisible else character


_ASCII = {code: _folded(chr(code)) or None for code in range(128)}
