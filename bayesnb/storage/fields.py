"""How a kind of record is declared, and how a value is checked against its declaration."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

LARGEST = np.finfo(float).max


class Field(NamedTuple):
    """`holds`, the type of `each` item, `axes` and `valid` describe the value in memory.

    `attribute` is its name there, if that differs, and `store` and `load` convert it. A field that
    is added later needs a `default`: the value with which earlier files predict as they did.
    """

    holds: Any = object
    axes: str | None = None
    each: Any = None
    valid: Callable[[Any], Any] = lambda value: True
    attribute: str = ""
    default: Any = MISSING
    store: Callable[[Any], Any] = lambda value: value
    load: Callable[[Any], Any] = lambda value: value
    own_axes: bool = False


def numbers(
    axes: str = "", low: float = -LARGEST, high: float = LARGEST, kinds: str = "iuf", **more: Any
) -> Field:
    """Declare a number, or an array with these axes. NaN is in no range."""

    def valid(value: Any) -> bool:
        array = value.data if sparse.issparse(value) else np.asarray(value)
        within = not array.size or low <= array.min() <= array.max() <= high
        return array.dtype.kind in kinds and within

    return Field(**{"holds": np.ndarray if axes else Real, "axes": axes, "valid": valid, **more})


def optional(field: Field) -> Field:
    """Let a field hold None, as it does if a file lacks it."""
    return field._replace(holds=field.holds | None, default=None)


class Record:
    """The fields, by their stored names, of one type of value.

    `sizes` gives the axes that follow from the fields. `rules` say what else must be true of the
    value, given the lengths of the axes. `unstored` holds attributes that never vary. `build`
    makes the value from its attributes, if the type itself takes other arguments.
    """

    def __init__(
        self,
        kind: type,
        /,
        sizes: Callable[[Any], dict[str, int]] = lambda value: {},
        rules: Mapping[str, Callable[[Any, dict[str, int]], Any]] = {},
        unstored: Mapping[str, Any] = {},
        build: Callable[..., Any] | None = None,
        **fields: Field,
    ) -> None:
        self.kind, self.sizes, self.rules = kind, sizes, rules
        self.unstored, self.fields, self.build = unstored, fields, build or kind


def check(value: Any, records: Mapping[type, tuple[str, Record]], sizes: dict[str, int]) -> None:
    """Raise ValueError unless a record, and every record within it, is as declared.

    A record shares its axes with a record in one of its fields, but only `classes` with those in
    a list, or in a field with `own_axes`.
    """
    if type(value) not in records:
        return
    tag, record = records[type(value)]

    def agree(subject: str, axis: str, length: int) -> None:
        if length != (expected := sizes.setdefault(axis, int(axis) if axis.isdigit() else length)):
            raise ValueError(f"{subject} has {length} on the axis '{axis}', and needs {expected}")

    for name, field in record.fields.items():
        part, subject = getattr(value, field.attribute or name), f"'{name}' of '{tag}'"
        items = part if field.each and isinstance(part, field.holds) else ()
        if not isinstance(part, field.holds) or not all(isinstance(x, field.each) for x in items):
            raise ValueError(f"{subject} is of the wrong type")
        if part is None:
            continue
        if field.axes is not None:
            shape = (len(part),) if isinstance(part, Sequence | dict) else np.shape(part)
            if len(shape) != len(field.axes.split()):
                raise ValueError(f"{subject} has shape {shape}, and needs the axes ({field.axes})")
            for axis, length in zip(field.axes.split(), shape, strict=True):
                agree(subject, axis, length)
        check(part, records, {"classes": sizes["classes"]} if field.own_axes else sizes)
        for item in items:
            check(item, records, {"classes": sizes["classes"]})
        if not field.valid(part):
            raise ValueError(f"{subject} is out of range")
    for axis, length in record.sizes(value).items():
        agree(f"'{tag}'", axis, length)
    for rule, holds in record.rules.items():
        if not holds(value, sizes):
            raise ValueError(f"in '{tag}', {rule}")
