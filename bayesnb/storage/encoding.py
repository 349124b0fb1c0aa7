"""A model as a JSON tree and a list of arrays."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesnb import __version__
from bayesnb.storage import container
from bayesnb.storage.fields import check
from bayesnb.storage.records import BY_TYPE, word_for
from bayesnb.storage.values import CODEC_TAGS, CODECS
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array

AS_THEY_ARE = (str, int, bool, type(None))
FEWEST_SPARSE_CELLS = 256


def write_model(model: Any, notes: dict[str, Any], path: Any) -> None:
    """Write a fitted estimator, or raise and leave any file at `path` as it was."""
    encoder = Encoder()
    header = {
        "written_by": f"bayesnb {__version__}",
        "model": encoder.encode(model),
        "notes": encoder.encode(notes),
        "tokenizers": encoder.encode(tuple(map(tuple, encoder.tokenized_columns))),
    }
    container.write_container(path, header, encoder.arrays)


class Encoder:
    """Turns values into JSON, setting aside the bytes of arrays and the user's functions."""

    def __init__(self) -> None:
        self._tokenizers: list[Any] = []
        self.tokenized_columns: list[dict[Any, None]] = []
        self.arrays: list[bytes] = []
        self._offset = self._filled = 0

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in AS_THEY_ARE or (kind is float and math.isfinite(value)):
            return value
        if kind is tuple:
            return [self.encode(item) for item in value]
        if kind is np.ndarray:
            return self._array(value)
        if tag := CODEC_TAGS.get(kind):
            return {"type": tag, "parts": self.encode(tuple(CODECS[tag].split(value)))}
        if kind in BY_TYPE:
            return self._record(value)
        if kind.__module__.startswith("bayesnb.estimators."):
            return self._estimator(value)
        if isinstance(value, Mapping):
            return self.encode(dict(value))
        raise TypeError(
            f"Cannot save {shown(value)}: a model file holds no code, so it cannot hold the type "
            f"{kind.__name__}. Use this library's own classes, and plain labels."
        )

    def _estimator(self, model: Any) -> dict[str, Any]:
        learned = vars(model).get("_learned")
        node = {
            "type": "estimator",
            "kind": word_for(type(model)),
            "parameters": self._fields(model.get_params(deep=False)),
            "learned": self.encode(learned),
        }
        try:
            check(learned, BY_TYPE, {})
        except ValueError as error:
            raise ValueError(f"Cannot save a model that would not open: {error}.") from None
        return node

    def _record(self, value: Any) -> dict[str, Any]:
        if (tokenizer := getattr(getattr(value, "family", None), "tokenizer", None)) is not None:
            number = self._number(tokenizer)
            self.tokenized_columns[number] |= dict.fromkeys(value.columns)
        tag, record = BY_TYPE[type(value)]
        parts = {n: f.store(getattr(value, f.attribute or n)) for n, f in record.fields.items()}
        return {"type": tag, **self._fields(parts)}

    def _fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {
            name: self._tokenizer(value) if name == "tokenizer" else self.encode(value)
            for name, value in fields.items()
        }

    def _tokenizer(self, function: Any) -> dict[str, Any] | None:
        return None if function is None else {"type": "tokenizer", "number": self._number(function)}

    def _number(self, tokenizer: Any) -> int:
        if tokenizer not in self._tokenizers:
            self._tokenizers.append(tokenizer)
            self.tokenized_columns.append({})
        return self._tokenizers.index(tokenizer)

    def _array(self, array: Array) -> dict[str, Any]:
        if array.dtype.kind in "OT":
            items = self.encode(tuple(array.ravel().tolist()))
            return {"type": "objects", "shape": array.shape, "items": items}
        # Sums run in memory order, so their last bits depend on it.
        axes = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        flat = array.transpose(axes).ravel()
        self._filled += flat.nbytes
        if self._filled > container.MOST_ARRAY_BYTES:
            raise ValueError(f"The model is too large: over {container.MOST_ARRAY_BYTES:,} bytes.")
        node = {"type": "array", "dtype": array.dtype.str, "shape": array.shape, "axes": axes}
        node["offset"] = self._offset
        if flat.dtype == float and flat.size >= FEWEST_SPARSE_CELLS + 3 * np.count_nonzero(flat):
            cells = np.flatnonzero(flat)
            node["nonzero"] = len(cells)
            self.arrays.append(flat[cells].tobytes() + cells.astype("<u4").tobytes())
        else:
            self.arrays.append(flat.tobytes())
        self._offset += len(self.arrays[-1])
        return node
