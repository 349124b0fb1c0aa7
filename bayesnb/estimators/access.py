"""How the plots, the command line and Dask reach what an estimator has learned."""

from typing import Any

from bayesnb.estimators.base import Classifier
from bayesnb.estimators.calibrated_base import CalibratedClassifier
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.selection import first_table
from bayesnb.state import State
from bayesnb.tables import Table
from bayesnb.tables.target import labelled_rows


def state_of(model: Classifier) -> State:
    return model._state


def rows_learned(model: Classifier) -> float | None:
    """Return the weight of all the rows learned, or None if an early model file did not keep it."""
    if isinstance(model, CalibratedClassifier):
        return model._calibration.total_weight
    return float(model._state.classes.counts.sum())


def read_rows(model: Classifier, X: Any) -> Table:
    return model._table(X)


def empty_state(model: ClosedFormClassifier, X: Any, y: Any, sample_weight: Any) -> State:
    """Return a state with no rows, whose families, cuts and graph these rows have chosen."""
    table = first_table(X, model.features)
    return model._start_terms(model._blank(table), *labelled_rows(table, y, sample_weight))


def adopt(model: ClosedFormClassifier, state: State) -> None:
    model._adopt(state)


def attach_notes(model: Any, notes: dict[str, Any]) -> None:
    """Keep facts about the training file with a model, until it is fitted afresh."""
    model._notes = model._state.schema.columns, notes


def notes_of(model: Any) -> dict[str, Any]:
    return model._current_notes()
