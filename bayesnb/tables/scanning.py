"""The fast path of the default tokenizer. Importing this loads Numba."""

from threading import Lock

import numpy as np
import regex
from scipy import sparse

from bayesnb.kernels import tokens as scan
from bayesnb.support.numerics import Array
from bayesnb.tables import tokens

_PATTERNS = {getattr(scan, name): regex.compile(p, regex.V1) for name, p in tokens.CLASSES.items()}
# By code point. Filling these whole would take seconds, so a character is added when first met.
_CLASSES, _FOLDED = np.zeros(0x110000, np.uint16), np.zeros(0x110000, np.uint32)
_ONE_WRITER = Lock()


def count_tokens(texts: list[str]) -> tuple[sparse.csr_array, Array]:
    """Count what `tokenize` finds in each text: (texts, words), and the words as they arrive."""
    points, bounds, need_context = _code_points(texts)
    if need_context.any():
        texts = texts.copy()
        for row in np.flatnonzero(need_context).tolist():
            texts[row] = tokens.normalise(texts[row])
        points, bounds, _ = _code_points(texts)
    points = scan.fold(points, bounds, _FOLDED, need_context)
    spans, starts = scan.find_tokens(points, bounds, _CLASSES)
    codes, spelling = scan.factorise(points, spans)
    words = str(spelling, "utf-32-le").split(" ")[:-1]
    counts = sparse.csr_array(scan.count_codes(codes, starts, len(words)), (len(texts), len(words)))
    return counts, np.fromiter(words, object, len(words))


def _code_points(texts: list[str]) -> tuple[Array, Array, Array]:
    """Return the characters, the texts' bounds, and which texts only `normalise` can fold."""
    joined = " ".join([*texts, ""])
    points = np.array(joined).reshape(1).view(np.uint32)
    bounds = np.append(0, np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1))
    need_context, all_known = scan.text_classes(points, bounds, _CLASSES)
    if not all_known:
        with _ONE_WRITER:
            for point in np.unique(points[_CLASSES[points] == 0]).tolist():
                _look_up(chr(point))
        need_context, _ = scan.text_classes(points, bounds, _CLASSES)
    return points, bounds, need_context


def _look_up(character: str) -> None:
    """The classes are written last, as other threads take them to mean that all is ready."""
    classes = scan.KNOWN + sum(bit for bit, form in _PATTERNS.items() if form.match(character))
    folded = tokens.normalised_alone(character)
    if folded is None:
        classes |= scan.NEEDS_CONTEXT
    else:
        _FOLDED[ord(character)] = ord(folded)
        if folded != character and not _CLASSES[ord(folded)]:
            _look_up(folded)
    _CLASSES[ord(character)] = classes
