"""Let a parameter search reach inside families and priors, as in `features__age__bins`."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from bayesnb.support.checks import shown, unknown


class HasFeatures(BaseEstimator):
    """Families are frozen, so setting one's argument replaces the family."""

    features: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | dict(
            _flattened("features", self.features) if deep else ()
        )

    def set_params(self, **params: Any) -> Self:
        nested = {name: params.pop(name) for name in list(params) if name.startswith("features__")}
        features, current = (
            params.get("features", self.features),
            self.get_params() if nested else {},
        )
        for name in sorted(nested, key=len):
            if "features" in params or nested[name] is not current.get(name, self):
                features = _changed(features, name.removeprefix("features__"), nested[name])
        return super().set_params(**params | {"features": features})


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    return (
        {each.name: getattr(value, each.name) for each in fields(value)}
        if is_dataclass(value)
        else {}
    )


def _flattened(prefix: str, value: Any) -> Iterator[tuple[str, Any]]:
    for key, part in _parts(value).items():
        # An array can be set, but listing it would break `==` between two models' parameters.
        if not isinstance(part, np.ndarray):
            yield f"{prefix}__{key}", part
        yield from _flattened(f"{prefix}__{key}", part)


def _changed(value: Any, path: str, new: Any) -> Any:
    parts = _parts(value)
    for key in sorted(parts, key=lambda key: -len(str(key))):
        if path == str(key) or path.startswith(f"{key}__"):
            rest = path[len(str(key)) + 2 :]
            part = _changed(parts[key], rest, new) if rest else new
            return (
                parts | {key: part} if isinstance(value, Mapping) else replace(value, **{key: part})
            )
    if not parts:
        raise ValueError(
            f"Cannot set {shown(path)} of {shown(value)}. Name a family in features first."
        )
    raise unknown(f"parameter of {shown(value)} called", path, list(map(str, parts)))
