"""Texts as vectors of length 1, from a pretrained model or the user's own function."""

import os
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from bayesnb.support.blocks import blocks
from bayesnb.support.checks import shown, warn
from bayesnb.support.indexing import one_hot
from bayesnb.support.numerics import Array
from bayesnb.support.progress import progress

# Bounds on memory and time. At 384 numbers a vector, the remembered ones take 77 MB.
REMEMBERED_TEXTS = 50_000
BATCH_TEXTS = 256
MOST_CHARACTERS = 20_000


def unit_length(vectors: Array) -> Array:
    """Scale each row to length 1. What rounding has left of a zero vector stays tiny."""
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)


class TextEncoder:
    """`source` is a function, a model, or the name or folder of one to load when first used."""

    def __init__(self, source: Any) -> None:
        self.source, self._lock = source, Lock()
        self._known: dict[str, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return text_encoder, (self.source,)

    def vectors(self, texts: Sequence[str]) -> Array:
        """Give (texts, dimensions), encoding only those that have not come before."""
        with self._lock:
            # Texts of like length waste least on padding.
            new = sorted(set(texts) - self._known.keys(), key=lambda text: (len(text), text))
            with progress("Encoding texts", len(new) > BATCH_TEXTS) as show:
                for part in blocks(len(new), cells=BATCH_TEXTS):
                    show(part.start / len(new))
                    self._known.update(zip(new[part], self._encoded(new[part]), strict=True))
            result = np.array([self._known[text] for text in texts], float)
            for text in list(islice(self._known, max(0, len(self._known) - REMEMBERED_TEXTS))):
                del self._known[text]
        return result

    def _encoded(self, texts: list[str]) -> Array:
        is_model = isinstance(self.source, str) or hasattr(self.source, "max_seq_length")
        vectors = np.asarray(self._in_pieces(texts) if is_model else self.source(texts))
        width = len(next(iter(self._known.values()), ())) or vectors.size // len(texts)
        if vectors.shape != (len(texts), width or 1) or vectors.dtype.kind not in "biuf":
            raise ValueError(
                "encoder must turn a list of texts into an array with a row of numbers for each, "
                f"always as long. For {len(texts)} text(s) it gave {vectors.dtype}{vectors.shape}."
            )
        if (bad := ~np.isfinite(vectors).all(axis=1)).any():
            raise ValueError(f"encoder gave NaN or infinity for {shown(texts[bad.argmax()])}.")
        return unit_length(vectors.astype(float)).astype(np.float32)

    def _in_pieces(self, texts: list[str]) -> Array:
        """Cut a text that is longer than the model reads, and average its pieces' vectors."""
        if max(map(len, texts)) > MOST_CHARACTERS:
            warn(f"The encoder reads only the first {MOST_CHARACTERS:,} characters of a text.")
        pieces = [self._pieces(text[:MOST_CHARACTERS]) for text in texts]
        every = [piece for each in pieces for piece in each]
        vectors = self._model.encode(every, normalize_embeddings=True, show_progress_bar=False)
        owner = np.arange(len(texts)).repeat(list(map(len, pieces)))
        return one_hot(owner[:, None], len(texts)).T @ vectors

    def _pieces(self, text: str) -> list[str]:
        # A model adds a few tokens of its own. No token is shorter than a byte.
        room = (self._model.max_seq_length or np.inf) - 4
        if len(text.encode(errors="replace")) <= room:
            return [text]
        found = self._model.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        starts = [start for start, _ in found["offset_mapping"]]
        count = int(np.ceil(len(starts) / room))
        cuts = [starts[len(starts) * piece // count] for piece in range(1, count)]
        return [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]

    @cached_property
    def _model(self) -> Any:
        if not isinstance(self.source, str):
            return self.source
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise ImportError(
                f"The encoder {shown(self.source)} needs sentence-transformers. Install bayesnb"
                '[encoders]: in a clone, pip install ".[encoders]".'
            ) from error
        try:
            return SentenceTransformer(self.source, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise ValueError(
                f"Cannot open the encoder {self.source!r}. It must be a folder or a name on the "
                f"Hugging Face hub, and need no code of its own. {str(error).splitlines()[0]}"
            ) from error


def text_encoder(source: Any) -> TextEncoder:
    """Wrap a function, or share a named model among all that use it."""
    if callable(source):
        return TextEncoder(source)
    if not isinstance(source, str | os.PathLike) or not source:
        raise TypeError(
            "encoder must be the name or folder of a sentence-transformers model, or a function "
            f"from texts to vectors; got {shown(source)}."
        )
    if not os.path.isdir(source):
        return _shared(os.fspath(source), ())
    folder = Path(source).absolute()
    return _shared(str(folder), tuple(file.stat().st_mtime_ns for file in folder.iterdir()))


@lru_cache(2)
def _shared(name: str, modified: tuple[int, ...]) -> TextEncoder:
    """A folder whose files have been `modified` is loaded again."""
    return TextEncoder(name)
