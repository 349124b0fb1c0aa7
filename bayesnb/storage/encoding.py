"""A model as a JSON tree and a list of arrays, and back. Only listed types are ever built."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING
from typing import Any

import numpy as np

from bayesnb import __version__, storage
from bayesnb.storage import FORMAT_VERSION, format_1
from bayesnb.storage.fields import check
from bayesnb.storage.records import BY_TYPE, RECORDS, word_for
from bayesnb.storage.values import CODEC_TAGS, CODECS
from bayesnb.support.checks import shown
from bayesnb.support.numerics import Array

AS_THEY_ARE = (str, int, bool, type(None))
FEWEST_SPARSE_CELLS = 256
_PLAIN_DTYPE = re.compile(r"[<>|]([biufSU][1-9]\d*|[Mm]8(\[\w+\])?)")
# Each turns a header of its version into one of the next.
UPGRADES = {1: format_1.upgrade}


def write_model(model: Any, notes: dict[str, Any], path: Any) -> None:
    """Write a fitted estimator, or raise and leave any file at `path` as it was."""
    encoder = Encoder()
    header = {
        "written_by": f"bayesnb {__version__}",
        "model": encoder.encode(model),
        "notes": encoder.encode(notes),
        "tokenizers": encoder.encode(tuple(map(tuple, encoder.tokenized_columns))),
    }
    storage.write_container(path, header, encoder.arrays)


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
        may_be_code = {"tokenizer": self._tokenizer, "encoder": self._encoder}
        return {name: may_be_code.get(name, self.encode)(value) for name, value in fields.items()}

    def _encoder(self, source: Any) -> dict[str, Any] | None:
        name = None if source is None or callable(source) else str(source)
        return None if source is None else {"type": "encoder", "name": name}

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
        if self._filled > storage.MOST_ARRAY_BYTES:
            raise ValueError(f"The model is too large: over {storage.MOST_ARRAY_BYTES:,} bytes.")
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


class UnknownNameError(ValueError):
    """A type, field or parameter that this release does not have."""


class MissingEncoderError(ValueError):
    """The model's encoder was a function, and has not been given again."""


def refuse_unknown(names: Any, known: Any) -> None:
    for name in names:
        if name not in known:
            raise UnknownNameError(shown(name))


class Decoder:
    """`estimator` builds one from its kind, its parameters and what it has learned."""

    def __init__(
        self, arrays: memoryview, estimator: Callable[..., Any], encoder: Any = None
    ) -> None:
        self.tokenizers: Sequence[Any] = ()
        self.encoder = encoder
        self._arrays, self._estimator = arrays, estimator
        self._unread, self._unfilled = len(arrays), storage.MOST_ARRAY_BYTES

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
        if tag == "encoder":
            if self.encoder is None and node["name"] is None:
                raise MissingEncoderError(
                    "This model's texts were read by your own encoder, and a model file holds no "
                    "code. Pass it again in Python: load(path, encoder=...)."
                )
            return node["name"] if self.encoder is None else self.encoder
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
        return record.build(**record.unstored, **parts)

    def _array(self, node: dict[str, Any]) -> Array:
        is_sparse = "nonzero" in node
        if not _PLAIN_DTYPE.fullmatch(node["dtype"]) or (is_sparse and node["dtype"][1:] != "f8"):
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
        if is_sparse:
            flat = np.zeros(size, dtype)
            flat[np.frombuffer(self._arrays, "<u4", count, node["offset"] + values.nbytes)] = values
        return flat.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
