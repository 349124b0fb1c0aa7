"""The partitions of Dask collections, with the same rows in the same order."""

import re
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import istask
from dask.task_spec import Alias
from dask.tokenize import tokenize

from bayesnb.support.numerics import Array

# Dask's names for the tasks that gather a partition's rows from many others.
_GATHERS = re.compile(r"((disk|p2p|task|simple)shuffle|hashjoinp2p|broadcastjoin)-[0-9a-f]+")
_REMEDY = (
    "Dask may order the rows differently each time it computes a set_index, sort_values, merge or "
    "shuffle. Call frame = frame.persist() after that step, and take X and y from the result."
)


def aligned_partitions(X: Any, y: Any, sample_weight: Any) -> list[tuple[Any, Any, Any]]:
    """Return the delayed rows, labels and weights of each of X's partitions."""
    tables = _delayed(X)
    others = {"y": y} if sample_weight is None else {"y": y, "sample_weight": sample_weight}
    parts = {name: _delayed(other) for name, other in others.items()}
    shuffles = _shuffles(X)
    for name, other in others.items():
        if _shuffles(other) != shuffles:
            raise ValueError(f"The rows of {name} cannot be matched to those of X. {_REMEDY}")
    if any(isinstance(collection, da.Array) for collection in (X, *others.values())):
        # Dask chooses the chunks of `.values` by the columns that are read.
        wanted, *lengths = dask.compute(
            _lengths(X, tables), *(_lengths(others[name], parts[name]) for name in parts)
        )
        for name, given in zip(others, lengths, strict=True):
            if sum(given) != sum(wanted):
                raise ValueError(f"{name} has {sum(given):,} rows, but X has {sum(wanted):,}.")
            parts[name] = _recut(parts[name], given, wanted)
    if any(len(part) != len(tables) for part in parts.values()):
        raise ValueError(f"y and sample_weight need the same {len(tables)} partitions as X.")
    weights = parts.get("sample_weight", [None] * len(tables))
    return list(zip(tables, parts["y"], weights, strict=True))


def ordered_partitions(X: Any) -> list[Any]:
    """Return X's delayed partitions, if their rows come in the same order in any computation."""
    parts = _delayed(X)
    if _shuffles(X):
        raise ValueError(f"Predictions could not be matched to the rows of X. {_REMEDY}")
    return parts


def _delayed(collection: Any) -> list[Any]:
    if not dask.is_dask_collection(collection):
        raise TypeError(f"Expected a Dask collection; got a {type(collection).__name__}.")
    # Optimised apart, X and y would no longer share their tasks.
    if not isinstance(collection, da.Array):
        return collection.to_delayed(optimize_graph=False)
    whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return whole_rows.to_delayed(optimize_graph=False).ravel().tolist()


def _shuffles(collection: Any) -> set[str]:
    """Name the steps still to be computed whose order of rows is not fixed.

    A persisted step keeps its name, but as data or as an alias of them.
    """
    names = {
        key[0]
        for key, task in collection.__dask_graph__().items()
        if isinstance(key, tuple) and istask(task) and not isinstance(task, Alias)
    }
    steps = () if isinstance(collection, da.Array) else collection.expr.walk()
    return {*filter(_GATHERS.fullmatch, names), *map(tokenize, filter(_reorders, steps))}


def _reorders(step: Any) -> bool:
    """A join with one partition needs no shuffle, but may take on that partition's order."""
    if type(step).__name__ != "Merge":
        return False
    left, right = step.left.npartitions, step.right.npartitions
    return left == 1 < right or (right == 1 < left and step.how in ("right", "outer"))


def _lengths(collection: Any, parts: list[Any]) -> list[Any]:
    if isinstance(collection, da.Array) and not np.isnan(collection.shape[0]):
        return list(collection.chunks[0])
    return [part.shape[0] for part in parts]


def _recut(parts: list[Any], lengths: list[int], wanted: list[int]) -> list[Any]:
    if lengths == wanted:
        return parts
    starts, cut = np.cumsum([0, *lengths]), []
    for start, stop in pairwise(np.cumsum([0, *wanted])):
        first, end = starts.searchsorted(start, "right") - 1, starts.searchsorted(stop)
        cut.append(dask.delayed(_rows)(parts[first:end], start - starts[first], stop - start))
    return cut


def _rows(parts: list[Any], start: int, count: int) -> Array:
    return np.concatenate([part for part in parts if len(part)] or [[]])[start : start + count]
