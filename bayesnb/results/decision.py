"""The action with the least expected loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.support.checks import listed, shown
from bayesnb.support.labelled import as_labelled, has_no_index, plain_labels, positions_of
from bayesnb.support.numerics import Array
from bayesnb.tables.target import find_labels


@dataclass(frozen=True, eq=False)
class Decision:
    """What `decide` returns.

    Attributes
    ----------
    action : (rows,)
        The label of the action with the least risk; the first, on a tie.
    risk : (rows, actions)
        Each action's expected loss.
    actions : (actions,)
        The labels of the columns of `risk`.
    """

    action: Array
    risk: Array
    actions: Array

    def to_frame(self) -> pd.DataFrame:
        """Give `action`, then `risk_` for each action."""
        risks = {
            f"risk_{label}": risk for label, risk in zip(self.actions, self.risk.T, strict=True)
        }
        return pd.DataFrame({"action": self.action, **risks})


def read_loss(loss: Any, classes: Array) -> tuple[Array, Array]:
    """Return the loss as (classes, actions) in the order of `classes`, and the actions' labels."""
    loss, actions = as_labelled(loss), None
    if isinstance(loss, pd.Series) and loss.index.nlevels == 2:
        loss = loss.unstack(sort=False)
    if isinstance(loss, pd.DataFrame):
        found = find_labels(np.asarray(loss.index), classes) >= 0
        # With no labels at all, it is an array.
        if found.all() or not (has_no_index(loss) and isinstance(loss.columns, pd.RangeIndex)):
            actions = np.asarray(loss.columns)
            if found.any() or not has_no_index(loss):
                labels = plain_labels(classes), plain_labels(loss.index)
                loss = loss.iloc[positions_of(*labels, "The rows of loss, which are the classes,")]
    try:
        values = np.asarray(loss, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"loss must be a table of numbers: {error}.") from None
    fewest = len(classes) if actions is None else 1
    if values.ndim != 2 or len(values) != len(classes) or values.shape[1] < fewest:
        raise ValueError(
            f"loss needs a row for each of the {len(classes)} classes ({listed(classes)}) and at "
            f"least {fewest} column(s) of actions; got shape {values.shape}."
        )
    if actions is None:
        actions = _default_actions(classes, values.shape[1])
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise ValueError(
            f"The loss of action {shown(actions[column])} in class {shown(classes[row])} is "
            f"{values[row, column]}, but it must be finite."
        )
    return values, actions


def _default_actions(classes: Array, count: int) -> Array:
    """Name the first columns by the classes, and any further ones by their position."""
    if count == len(classes):
        return classes
    extra: list[Any] = list(range(len(classes), count))
    if (find_labels(classes, extra) >= 0).any():
        extra = [f"action {position}" for position in extra]
    elif classes.dtype.kind in "iu":
        return np.append(classes, extra)
    return np.fromiter([*classes.tolist(), *extra], dtype=object)


def least_risk(proba: Array, loss: Array, actions: Array) -> Decision:
    risk = proba @ loss
    return Decision(actions[risk.argmin(axis=1)], risk, actions)
