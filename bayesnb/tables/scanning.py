"""The default tokenizer as a compiled scan over code points. Importing this loads Numba.

Text i is `points[bounds[i] : bounds[i + 1]]`, and its last character belongs to no token.
"""

from threading import Lock

import numpy as np
import regex
from scipy import sparse

from bayesnb.support.kernels import inlined, kernel
from bayesnb.support.numerics import Array
from bayesnb.tables import tokens

# A character's classes are bits. KNOWN is set for every character that has been looked up.
UNSPACED, LETTER, MARK, JOINER, EMOJI, TAG, FLAG_HALF = (1 << bit for bit in range(7))
KEY, KEYCAP, ZERO_WIDTH_JOINER, NEEDS_CONTEXT, KNOWN = (1 << bit for bit in range(7, 12))
_STARTS_TOKEN = UNSPACED | LETTER | EMOJI | FLAG_HALF | KEY
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_PATTERNS = {globals()[name]: regex.compile(p, regex.V1) for name, p in tokens.CLASSES.items()}
# By code point. Filling these whole would take seconds, so a character is added when first met.
_CLASSES, _FOLDED = np.zeros(0x110000, np.uint16), np.zeros(0x110000, np.uint32)
_ONE_WRITER = Lock()


@kernel
def text_classes(points: Array, bounds: Array, classes: Array) -> tuple[Array, bool]:
    """Mark the texts that hold a character that NEEDS_CONTEXT. Also tell if all are KNOWN."""
    marked, in_all = np.empty(len(bounds) - 1, np.bool_), KNOWN
    for row in range(len(marked)):
        in_any = 0
        for point in points[bounds[row] : bounds[row + 1]]:
            in_any |= classes[point]
            in_all &= classes[point]
        marked[row] = in_any & NEEDS_CONTEXT != 0
    return marked, in_all != 0


@kernel
def fold(points: Array, bounds: Array, folded: Array, skipped: Array) -> Array:
    result = points.copy()
    for row in range(len(skipped)):
        if not skipped[row]:
            for i in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                result[i] = folded[points[i]]
    return result


@inlined
def _past(kinds: Array, i: int, wanted: int) -> int:
    while kinds[np.uint64(i)] & wanted:
        i += 1
    return i


@kernel
def _scan(kinds: Array, first: int, last: int, spans: Array, found: int) -> int:
    """Add one text's tokens to `spans`, as `tokenize` orders them, and return the new total."""
    i, unspaced = first, False
    while i < last:
        start, kind = i, kinds[np.uint64(i)]
        i += 1
        if not kind & _STARTS_TOKEN:
            continue
        if kind & UNSPACED:
            i, unspaced = _past(kinds, i, MARK), True
        elif kind & KEY and kinds[i] & KEYCAP:
            i += 1
        elif kind & LETTER:
            i = _past(kinds, i, LETTER | MARK)
            while kinds[i] & JOINER and kinds[i + 1] & LETTER:
                i = _past(kinds, i + 1, LETTER | MARK)
        elif kind & EMOJI:
            i = _past(kinds, i, TAG)
            while kinds[i] & ZERO_WIDTH_JOINER and kinds[i + 1] & EMOJI:
                i += 2
        elif kind & FLAG_HALF:
            i += 1 if kinds[i] & FLAG_HALF else 0
        else:
            continue
        spans[found, 0], spans[found, 1] = start, i
        found += 1
    for i in range(first, last if unspaced else first):
        if kinds[i] & UNSPACED:
            second = _past(kinds, i + 1, MARK)
            if kinds[second] & UNSPACED:
                spans[found, 0], spans[found, 1] = i, _past(kinds, second + 1, MARK)
                found += 1
    return found


@kernel
def find_tokens(points: Array, bounds: Array, classes: Array) -> tuple[Array, Array]:
    """Return every token's (start, end) in normalised texts, and each text's first token."""
    kinds = np.empty(len(points), np.uint16)
    for i in range(len(points)):
        kinds[i] = classes[points[i]]
    spans, starts = np.empty((len(points) // 4, 2), np.int64), np.zeros(len(bounds), np.int64)
    for row in range(len(bounds) - 1):
        most = starts[row] + 2 * (bounds[row + 1] - bounds[row])
        if most > len(spans):
            longer = np.empty((max(most, 3 * len(spans)), 2), np.int64)
            for token in range(starts[row]):
                longer[token, 0], longer[token, 1] = spans[token, 0], spans[token, 1]
            spans = longer
        starts[row + 1] = _scan(kinds, bounds[row], bounds[row + 1], spans, starts[row])
    return spans[: starts[-1]], starts


@kernel
def factorise(
    points: Array, spans: Array, multiplier: np.uint64 = _GOLDEN_RATIO
) -> tuple[Array, Array]:
    """Number the tokens by first arrival. Also spell out the words, with a space after each.

    The hash only says where to start looking: a match is always checked character by character.
    """
    codes, hashes = np.empty(len(spans), np.int64), np.empty(len(spans), np.uint64)
    # A character is in at most one unit and two pairs.
    spelling = np.empty(3 * len(points) + len(spans), np.uint32)
    ends = np.empty(len(spans) + 1, np.uint64)
    one, token, n_words, bits, ends[0] = np.uint64(1), 0, 0, 8, 0
    while token < len(spans):
        # The table grows with the words, not the tokens, and so stays in cache.
        bits += 2
        slots = np.zeros(1 << bits, np.uint32)
        mask, shift = np.uint64(len(slots) - 1), np.uint64(64 - bits)
        for known in range(n_words):
            slot = hashes[known] >> shift
            while slots[slot]:
                slot = (slot + one) & mask
            slots[slot] = known + 1
        while token < len(spans) and 3 * n_words < len(slots):
            start, size = np.uint64(spans[token, 0]), np.uint64(spans[token, 1] - spans[token, 0])
            hashed = size
            for i in range(start, start + size):
                hashed = ((hashed >> np.uint64(29)) ^ hashed ^ np.uint64(points[i])) * multiplier
            slot = hashed >> shift
            while slots[slot]:
                word, same = np.uint64(slots[slot]), np.uint64(0)
                at = ends[word - one]
                if ends[word] - at == size + one:
                    while same < size and spelling[at + same] == points[start + same]:
                        same += one
                    if same == size:
                        break
                slot = (slot + one) & mask
            if not slots[slot]:
                at, hashes[n_words] = ends[n_words], hashed
                for i in range(size):
                    spelling[at + np.uint64(i)] = points[start + np.uint64(i)]
                spelling[at + size] = ord(" ")
                n_words += 1
                slots[slot], ends[n_words] = n_words, at + size + one
            codes[token] = slots[slot] - 1
            token += 1
    return codes, spelling[: ends[n_words]]


@kernel
def count_codes(codes: Array, starts: Array, n_words: int) -> tuple[Array, Array, Array]:
    """Merge each text's repeats into a CSR matrix: (values, words, starts), in order of arrival."""
    values, words = np.empty(len(codes)), np.empty(len(codes), np.int64)
    latest, merged, size = np.full(n_words, -1), np.zeros(len(starts), np.int64), 0
    for row in range(len(starts) - 1):
        for word in codes[starts[row] : starts[row + 1]]:
            if latest[word] >= merged[row]:
                values[latest[word]] += 1
            else:
                latest[word], words[size], values[size] = size, word, 1.0
                size += 1
        merged[row + 1] = size
    return values[:size], words[:size], merged


def count_tokens(texts: list[str]) -> tuple[sparse.csr_array, Array]:
    """Count what `tokenize` finds in each text: (texts, words), and the words as they arrive."""
    points, bounds, need_context = _code_points(texts)
    if need_context.any():
        texts = texts.copy()
        for row in np.flatnonzero(need_context).tolist():
            texts[row] = tokens.normalise(texts[row])
        points, bounds, _ = _code_points(texts)
    points = fold(points, bounds, _FOLDED, need_context)
    spans, starts = find_tokens(points, bounds, _CLASSES)
    codes, spelling = factorise(points, spans)
    words = str(spelling, "utf-32-le").split(" ")[:-1]
    counts = sparse.csr_array(count_codes(codes, starts, len(words)), (len(texts), len(words)))
    return counts, np.fromiter(words, object, len(words))


def _code_points(texts: list[str]) -> tuple[Array, Array, Array]:
    """Return the characters, the texts' bounds, and which texts only `normalise` can fold."""
    joined = " ".join([*texts, ""])
    points = np.array(joined).reshape(1).view(np.uint32)
    bounds = np.append(0, np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1))
    need_context, all_known = text_classes(points, bounds, _CLASSES)
    if not all_known:
        with _ONE_WRITER:
            for point in np.unique(points[_CLASSES[points] == 0]).tolist():
                _look_up(chr(point))
        need_context, _ = text_classes(points, bounds, _CLASSES)
    return points, bounds, need_context


def _look_up(character: str) -> None:
    """The classes are written last, as other threads take them to mean that all is ready."""
    classes = KNOWN + sum(bit for bit, form in _PATTERNS.items() if form.match(character))
    folded = tokens.normalised_alone(character)
    if folded is None:
        classes |= NEEDS_CONTEXT
    else:
        _FOLDED[ord(character)] = ord(folded)
        if folded != character and not _CLASSES[ord(folded)]:
            _look_up(folded)
    _CLASSES[ord(character)] = classes
