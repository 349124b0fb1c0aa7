"""A model as a JSON tree and a list of arrays."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesnb.storage.tags import TAGS
from bayesnb.storage.values import CODEC_TAGS, CODECS
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array

AS_THEY_ARE = (str, int, bool, type(None))


class Encoder:
    """Turns values into JSON, setting aside the bytes of arrays and the user's functions."""

    def __init__(self) -> None:
        self._tokenizers: list[Any] = []
        self.tokenized_columns: list[dict[Any, None]] = []
        self.arrays: list[bytes] = []
        self._offset = 0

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
        if tag := TAGS.get(f"{kind.__module__}.{kind.__qualname__}"):
            return {"type": tag, **self._record(value)}
        if isinstance(value, Mapping):
            return self.encode(dict(value))
        raise TypeError(
            f"Cannot save {shown(value)}: a model file holds no code, so it cannot hold the type "
            f"{kind.__name__}. Use this library's own classes, and plain labels."
        )

    def _record(self, value: Any) -> dict[str, Any]:
        if hasattr(value, "get_params"):
            record = {"fields": self._fields(value.get_params(deep=False))}
            if "_learned" in vars(value):
                record["learned"] = self.encode(value._learned)
            return record
        if isinstance(value, tuple):
            return {"fields": self._fields(value._asdict())}  # type: ignore[attr-defined]
        if (tokenizer := getattr(getattr(value, "family", None), "tokenizer", None)) is not None:
            number = self._number(tokenizer)
            self.tokenized_columns[number] |= dict.fromkeys(value.columns)
        names = [field.name for field in dataclasses.fields(value)]
        return {"fields": self._fields({name: getattr(value, name) for name in names})}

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
        self.arrays.append(array.transpose(axes).tobytes())
        offset, self._offset = self._offset, self._offset + array.nbytes
        layout = {"dtype": array.dtype.str, "shape": array.shape, "axes": axes, "offset": offset}
        return {"type": "array", **layout}
