"""Let a parameter search reach inside families and priors, as in `features__age__bins`."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from bayesnb.support.checks import shown, unknown


def _parts(value: Any) -> dict[Any, Any]:
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return dict(value) if isinstance(value, Mapping) else {}


def flattened(prefix: str, value: Any) -> Iterator[tuple[str, Any]]:
    for key, part in _parts(value).items():
        # An array can be set, but listing it would break `==` between two models' parameters.
        if not isinstance(part, np.ndarray):
            yield f"{prefix}__{key}", part
        yield from flattened(f"{prefix}__{key}", part)


def changed(value: Any, path: str, new: Any) -> Any:
    parts = _parts(value)
    for key in sorted(parts, key=lambda key: -len(str(key))):
        if path == str(key) or path.startswith(f"{key}__"):
            rest = path[len(str(key)) + 2 :]
            part = changed(parts[key], rest, new) if rest else new
            change = {key: part}
            return parts | change if isinstance(value, Mapping) else replace(value, **change)
    if not parts:
        raise ValueError(
            f"Cannot set {shown(path)} of {shown(value)}. Name a family in features first."
        )
    raise unknown(f"parameter of {shown(value)} called", path, list(map(str, parts)))
