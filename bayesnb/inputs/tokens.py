"""The default tokenizer, for scripts written with spaces and without."""

import re
import unicodedata

# Thai and Lao, kana, and the Han blocks.
_UNSPACED = "\u0e00-\u0eff\u3041-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# `\w` leaves out combining accents and Indic vowel signs, which belong to their word.
_LETTER = rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"

_ASCII_WORD = re.compile(r"\w+(?:'\w+)*", re.ASCII)
_UNIT = re.compile(rf"[{_UNSPACED}{_EMOJI}]|{_LETTER}+(?:'{_LETTER}+)*")
_PAIR = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")
UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")


def tokenize(text: str) -> list[str]:
    """Split into lower-case words; unspaced scripts give characters and adjacent pairs.

    >>> tokenize("Don't panic!")
    ["don't", 'panic']
    >>> tokenize("WiFi很好")
    ['wifi', '很', '好', '很好']
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    return _UNIT.findall(text) + _PAIR.findall(text)
