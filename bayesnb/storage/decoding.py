"""From a JSON tree and the arrays' bytes back to values. Only listed types are ever built."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import MISSING
from typing import Any

import numpy as np

from bayesnb.storage import FORMAT_VERSION, container, format_1
from bayesnb.storage.fields import check
from bayesnb.storage.records import BY_TYPE, RECORDS
from bayesnb.storage.values import CODECS
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array

_PLAIN_DTYPE = re.compile(r"[<>|]([biufSU][1-9]\d*|[Mm]8(\[\w+\])?)")
# Each turns a header of its version into one of the next.
UPGRADES = {1: format_1.upgrade}


class UnknownNameError(ValueError):
    """A type, field or parameter that this release does not have."""


def refuse_unknown(names: Any, known: Any) -> None:
    for name in names:
        if name not in known:
            raise UnknownNameError(shown(name))


class Decoder:
    """`estimator` builds one from its kind, its parameters and what it has learned."""

    def __init__(self, arrays: memoryview, estimator: Callable[..., Any]) -> None:
        self.tokenizers: Sequence[Any] = ()
        self._arrays, self._estimator = arrays, estimator
        self._unread, self._unfilled = len(arrays), container.MOST_ARRAY_BYTES

    def upgraded(self, header: dict[str, Any]) -> dict[str, Any]:
        while header["format_version"] != FORMAT_VERSION:
            header = UPGRADES[header["format_version"]](header, self._array)
        return header

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        tag = node["type"]
        if tag == "array":
            return self._array(node)
        if tag == "objects":
            return np.fromiter(self.decode(node["items"]), dtype=object).reshape(node["shape"])
        if tag == "tokenizer":
            return self.tokenizers[node["number"]]
        if tag in CODECS:
            return CODECS[tag].join(*self.decode(node["parts"]))
        if tag == "estimator":
            parameters = {name: self.decode(value) for name, value in node["parameters"].items()}
            check(learned := self.decode(node["learned"]), BY_TYPE, {})
            return self._estimator(node["kind"], parameters, learned)
        refuse_unknown([tag], RECORDS)
        record, parts = RECORDS[tag], {}
        refuse_unknown(node, ["type", *record.fields])
        for name, field in record.fields.items():
            part = field.load(self.decode(node[name])) if name in node else field.default
            if part is MISSING:
                raise ValueError(f"'{tag}' lacks '{name}'")
            parts[field.attribute or name] = part
        return record.kind(**record.unstored, **parts)

    def _array(self, node: dict[str, Any]) -> Array:
        if not _PLAIN_DTYPE.fullmatch(node["dtype"]) or (
            "nonzero" in node and node["dtype"][1:] != "f8"
        ):
            raise ValueError(f"an array has the type {shown(node['dtype'])}")
        dtype, shape, axes = np.dtype(node["dtype"]), node["shape"], node["axes"]
        size = math.prod(map(int, shape))
        count = node.get("nonzero", size)
        # Arrays that shared bytes, or had no end of zeros, would let a small file fill the memory.
        self._unread -= count * dtype.itemsize
        self._unfilled -= size * dtype.itemsize
        if min(size, count, self._unread, self._unfilled) < 0:
            raise ValueError("its arrays do not fit in it")
        flat = values = np.frombuffer(self._arrays, dtype, count, node["offset"]).copy()
        if "nonzero" in node:
            flat = np.zeros(size, dtype)
            flat[np.frombuffer(self._arrays, "<u4", count, node["offset"] + values.nbytes)] = values
        return flat.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
