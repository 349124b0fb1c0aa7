"""Version 1 of the default tokenizer, for the saved models that were counted with it."""

import re
import unicodedata

_UNSPACED = "\u0e00-\u0eff\u3041-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_LETTER = rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"

_UNIT = re.compile(rf"[{_UNSPACED}{_EMOJI}]|{_LETTER}+(?:'{_LETTER}+)*")
_PAIR = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")


def tokenize(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    return _UNIT.findall(text) + _PAIR.findall(text)
