"""The default tokenizer, for scripts written with spaces and without.

A text is normalised, then scanned. The scan asks only for each character's class, and the classes
come from Unicode's properties.
"""

import re
import unicodedata

import regex

_PICTOGRAPH = r"[\p{Extended_Pictographic}\p{Emoji_Modifier}]"
# Stars and ticks are used as emoji are.
_EMOJI = rf"[{_PICTOGRAPH}[\p{{So}}&&[\p{{Block=Dingbats}}\p{{Block=Miscellaneous_Symbols}}]]]"
_FLAG_HALF = r"\p{Regional_Indicator}"
_TAG = r"\p{Block=Tags}"
# Line_Break=SA is Thai, Lao, Khmer, Burmese and their kin.
_UNSPACED = r"[\p{L}&&[\p{Ideographic}\p{Hiragana}\p{Katakana}ー\p{Line_Break=SA}]]"
_LETTER = rf"[[\p{{L}}\p{{N}}_]--{_UNSPACED}--{_PICTOGRAPH}]"
_MARK = r"\p{M}"
_JOINER = r"['\p{Join_Control}]"
_ZERO_WIDTH_JOINER, _KEYCAP = "\u200d", "\u20e3"
_KEY = "[#*0-9]"
# For the compiled scan, which has a bit of the same name for each.
CLASSES = {
    "UNSPACED": _UNSPACED,
    "LETTER": _LETTER,
    "MARK": _MARK,
    "JOINER": _JOINER,
    "EMOJI": _EMOJI,
    "TAG": _TAG,
    "FLAG_HALF": _FLAG_HALF,
    "KEY": _KEY,
    "KEYCAP": _KEYCAP,
    "ZERO_WIDTH_JOINER": _ZERO_WIDTH_JOINER,
}

_WORD_PART = rf"{_LETTER}[{_LETTER}{_MARK}]*"
_SYLLABLE = rf"{_UNSPACED}{_MARK}*+"
_UNIT = regex.compile(
    rf"{_SYLLABLE}|{_KEY}{_KEYCAP}|{_WORD_PART}(?:{_JOINER}{_WORD_PART})*"
    rf"|{_EMOJI}{_TAG}*(?:{_ZERO_WIDTH_JOINER}{_EMOJI})*|{_FLAG_HALF}{{1,2}}",
    regex.V1,
)
_PAIR = regex.compile(_SYLLABLE * 2, regex.V1)
_ASCII_WORD = re.compile(r"\w+(?:'\w+)*", re.ASCII)
# Skin tones, and invisible characters other than those that join or part tokens.
_IGNORED = regex.compile(
    rf"[\p{{Default_Ignorable_Code_Point}}--[\p{{Join_Control}}\u200b{_TAG}]]"
    r"|\p{Emoji_Modifier}(?<=\p{Emoji_Modifier_Base}.)",
    regex.V1,
)
_BETWEEN_PICTOGRAPHS = regex.compile(rf"[^{_PICTOGRAPH}]+", regex.V1)
# What can combine with, or be reordered or dropped because of, the character before it.
_DEPENDENT = regex.compile(r"[\P{ccc=0}\p{NFC_Quick_Check=Maybe}\p{Emoji_Modifier}]", regex.V1)
UNSPACED_CHARACTER = regex.compile(_UNSPACED, regex.V1)


def _fold(run: regex.Match[str]) -> str:
    # Folding İ leaves its dot behind as a mark.
    folded = unicodedata.normalize("NFKC", run[0]).casefold().replace("i\u0307", "i")
    return unicodedata.normalize("NFC", folded).replace("’", "'")


def normalise(text: str) -> str:
    """Fold case and width, except in emoji, where NFKC would turn ‼ into punctuation."""
    return _BETWEEN_PICTOGRAPHS.sub(_fold, _IGNORED.sub("", text))


def normalised_alone(character: str) -> str | None:
    """Return the one character that this becomes, or None if it is not as simple as that.

    A text with only such simple characters can be normalised a character at a time.
    """
    decomposed = unicodedata.normalize("NFKD", character)
    folded = unicodedata.normalize("NFD", unicodedata.normalize("NFKC", character).casefold())
    result = normalise(character)
    return None if len(result) != 1 or _DEPENDENT.search(decomposed[0] + folded[0]) else result


def tokenize(text: str) -> list[str]:
    """Split into lower-case words and emoji; unspaced scripts give characters and adjacent pairs.

    >>> tokenize("Don't panic! ⭐")
    ["don't", 'panic', '⭐']
    >>> tokenize("WiFi很好")
    ['wifi', '很', '好', '很好']
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    text = normalise(text)
    return _UNIT.findall(text) + _PAIR.findall(text, overlapped=True)


# Version 1 of the rules, for the saved models that were counted with it.
_V1_UNSPACED = "\u0e00-\u0eff\u3041-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_V1_LETTER = rf"(?:[^\W{_V1_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"
_V1_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_V1_UNIT = re.compile(rf"[{_V1_UNSPACED}{_V1_EMOJI}]|{_V1_LETTER}+(?:'{_V1_LETTER}+)*")
_V1_PAIR = re.compile(rf"(?=([{_V1_UNSPACED}]{{2}}))")


def tokenize_v1(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    return _V1_UNIT.findall(text) + _V1_PAIR.findall(text)
