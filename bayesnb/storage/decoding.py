"""From a JSON tree and the arrays' bytes back to values. Only listed types are ever built."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesnb.storage.tags import PATHS
from bayesnb.storage.values import CODECS
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array

_PLAIN_DTYPE = re.compile(r"[<>|]([biufSU][1-9]\d*|[Mm]8(\[\w+\])?)")


class UnknownTypeError(ValueError):
    """A tag that this release does not have."""


class Decoder:
    """`resolve` gives the class at a path from the table of tags."""

    def __init__(self, arrays: memoryview, resolve: Callable[[str], Any]) -> None:
        self.tokenizers: Sequence[Any] = ()
        self._arrays, self._resolve = arrays, resolve
        self._unread = len(arrays)

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        tag = node["type"]
        if tag == "array":
            return self._array(node["dtype"], node["shape"], node["axes"], node["offset"])
        if tag == "objects":
            return np.fromiter(self.decode(node["items"]), dtype=object).reshape(node["shape"])
        if tag == "tokenizer":
            return self.tokenizers[node["number"]]
        if tag in CODECS:
            return CODECS[tag].join(*self.decode(node["parts"]))
        if tag not in PATHS:
            raise UnknownTypeError(shown(tag))
        fields = {name: self.decode(value) for name, value in node["fields"].items()}
        record = self._resolve(PATHS[tag])(**fields)
        if "learned" in node:
            record._learned = self.decode(node["learned"])
        return record

    def _array(self, dtype: str, shape: list[int], axes: list[int], offset: int) -> Array:
        if not _PLAIN_DTYPE.fullmatch(dtype):
            raise ValueError(f"an array has the type {shown(dtype)}")
        count = math.prod(map(int, shape))
        # Arrays that shared bytes would let a small file fill the memory.
        self._unread -= count * np.dtype(dtype).itemsize
        if count < 0 or self._unread < 0:
            raise ValueError("its arrays do not fit in it")
        stored = np.frombuffer(self._arrays, dtype, count, offset).copy()
        return stored.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
