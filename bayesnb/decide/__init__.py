"""The action with the least expected loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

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
        risks = {f"risk_{label}": self.risk[:, j] for j, label in enumerate(self.actions)}
        return pd.DataFrame({"action": self.action, **risks})


def read_loss(loss: Any, classes: Array, n_rows: int | None = None) -> tuple[Array, Array]:
    """Return the loss in the order of `classes`, and the actions' labels.

    It is (classes, actions) or, given `n_rows`, may be (rows, classes, actions).
    """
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
    if values.ndim == 3 and n_rows is not None:
        if values.shape[:2] != (n_rows, len(classes)) or values.shape[2] < fewest:
            raise ValueError(
                f"A loss for each row needs the shape (rows, classes, actions): here ({n_rows}, "
                f"{len(classes)}, {fewest} or more); got shape {values.shape}."
            )
    elif values.ndim != 2 or len(values) != len(classes) or values.shape[1] < fewest:
        raise ValueError(
            f"loss needs a row for each of the {len(classes)} classes ({listed(classes)}) and at "
            f"least {fewest} column(s) of actions; got shape {values.shape}."
        )
    if actions is None:
        actions = _default_actions(classes, values.shape[-1])
    for place in np.argwhere(~np.isfinite(values))[:1]:
        row = f" for row {place[0]}" if values.ndim == 3 else ""
        raise ValueError(
            f"The loss of action {shown(actions[place[-1]])} in class {shown(classes[place[-2]])}"
            f"{row} is {values[tuple(place)]}, but it must be finite."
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
    risk = proba @ loss if loss.ndim == 2 else np.einsum("ik,ika->ia", proba, loss)
    return Decision(actions[risk.argmin(axis=1)], risk, actions)


def expected_gain(chances: Array, proba: Array, loss: Array | None) -> float:
    """Return the mean fall in entropy, or in the least risk, once an answer is known.

    `proba` is (answers, classes). The fall is measured from its own mean, which under Bayes' rule
    is the present prediction. So it is never negative, even for a calibrated model.
    """
    if not chances.any():
        return 0.0
    chances = chances / chances.sum()
    both = np.vstack([chances @ proba, proba])
    cost = entr(both).sum(axis=1) if loss is None else (both @ loss).min(axis=1)
    gain = float(cost[0] - chances @ cost[1:])
    return gain if gain > 1e-12 * np.abs(cost).max() else 0.0
