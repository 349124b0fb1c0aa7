"""The prediction calls that every estimator shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from bayesnb.blocks import blocks, in_threads, serial_blas
from bayesnb.checks import check_fraction, check_whole, warn
from bayesnb.decision import Decision, least_risk, read_loss
from bayesnb.families.base import Share
from bayesnb.families.text import Text, TextTerm
from bayesnb.inputs.convert import as_table
from bayesnb.inputs.table import Column, Table
from bayesnb.inputs.target import Target, find_labels, read_target
from bayesnb.models.explaining import Explains
from bayesnb.models.lost_evidence import warn_of_unseen
from bayesnb.models.state import State
from bayesnb.numerics import Array, log_softmax, softmax
from bayesnb.uncertainty import Uncertainty, interval, split_entropy

PREDICTION_CELLS = 2**19
DRAWN_CELLS = 3 * 2**20
DRAWING_THREADS = 2


class Classifier(Explains, ClassifierMixin, BaseEstimator, ABC):
    """A subclass gives log scores and draws for a block of rows; the rest follows from them."""

    @property
    @abstractmethod
    def _state(self) -> State:
        """The columns and classes. Raises NotFittedError before the first fit."""

    @abstractmethod
    def _scores(self, table: Table) -> Array:
        """Return log probabilities up to a constant a row: (rows, classes)."""

    @abstractmethod
    def _draw_proba(
        self, table: Table, draws: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return draws of the probabilities (rows, classes, draws), and their exact mean."""

    @abstractmethod
    def _shares(self, row: Table, draws: int, rng: np.random.Generator) -> list[Share]:
        """Split one row's `_scores` into parts, the class prior's first."""

    def _fitted(self, attribute: str) -> Any:
        try:
            return self.__dict__[attribute]
        except KeyError:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit first."
            ) from None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def classes_(self) -> Array:
        """The class labels, sorted. Columns of probabilities follow this order."""
        return self._state.classes.labels

    @property
    def n_features_in_(self) -> int:
        return len(self._state.schema.columns)

    @property
    def feature_names_in_(self) -> Array:
        if not self._state.schema.named:
            raise AttributeError("The model was fitted on columns with no names.")
        return np.fromiter(self._state.schema.columns, dtype=object)

    @property
    def families_(self) -> dict[Column, Any]:
        """Each column's family, or "drop", or None while the column has had no value."""
        return self._state.families()

    def _table(self, X: Any) -> Table:
        state = self._state
        one_text = len(state.terms) == 1 and isinstance(state.terms[0], TextTerm)
        text_only = one_text and len(state.schema.columns) == 1
        table = as_table(X, text_only=text_only, token_rows=state.schema.token_rows)
        return state.schema.match(table, type(self).__name__, one_text)

    def _prior_scores(self) -> Array:
        return self._state.log_prior("bayes")

    def _by_blocks(self, table: Table, work: Callable[[slice], Array]) -> Array:
        """Stack what `work` gives for each block of rows."""
        parts = blocks(table.n_rows, max(table.width, len(self.classes_)), PREDICTION_CELLS)
        first = work(parts[0])
        warn_of_unseen(self._state, table)
        if len(parts) == 1:
            return first
        result = np.empty((table.n_rows, *first.shape[1:]), first.dtype)
        result[parts[0]] = first
        for _ in in_threads(lambda rows: result.__setitem__(rows, work(rows)), parts[1:]):
            pass
        return result

    def _normalised(
        self,
        table: Table,
        finish: Callable[[Array], Array],
        score: Callable[[slice], Array] | None = None,
        prior: Callable[[Array], Array] | None = None,
    ) -> Array:
        """Apply `finish` to the scores, after giving the class prior to impossible rows."""
        impossible: list[int] = []

        def work(rows: slice) -> Array:
            scores = self._scores(table.rows(rows)) if score is None else score(rows)
            if scores.min() == -np.inf:
                lost = np.flatnonzero(np.isneginf(scores).all(axis=1))
                scores[lost] = self._prior_scores() if prior is None else prior(lost + rows.start)
                impossible.extend(lost + rows.start)
            return finish(scores)

        result = self._by_blocks(table, work)
        if impossible:
            warn(
                f"{len(impossible)} row(s), the first being row {min(impossible)}, are impossible "
                'in every class, and get the class prior. estimate="bayes" has no zeros.'
            )
        return result

    def predict(self, X: Any) -> Array:
        """Return each row's most probable class, shape (rows,)."""
        return self.classes_[self._normalised(self._table(X), lambda scores: scores.argmax(axis=1))]

    def predict_proba(self, X: Any) -> Array:
        """Return P(class | row), shape (rows, classes)."""
        table = self._table(X)
        return self._normalised(table, softmax_for(table))

    def predict_log_proba(self, X: Any) -> Array:
        """Return log P(class | row), shape (rows, classes)."""
        return self._normalised(self._table(X), log_softmax)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy."""
        table, target = labelled_rows(self._table(X), y, sample_weight)
        truth = find_labels(self.classes_, target.labels)[target.codes]
        predicted = self._normalised(table, lambda scores: scores.argmax(axis=1))
        return float(np.average(predicted == truth, weights=target.weights))

    def _read_width(self, table: Table) -> int:
        """Count a row's cells once it is read, when most families make a sparse one dense."""
        widths = (term.read_width(table) for term in self._state.terms if table.is_sparse)
        return max([table.width, *widths])

    def _rows_drawn_together(self, width: int, draws: int) -> int:
        """Count the rows of one block of draws, which takes one seed from the generator."""
        return max(1, DRAWN_CELLS // max(width, len(self.classes_) * draws))

    @serial_blas
    def _for_draws(
        self,
        table: Table,
        draws: int,
        random_state: Any,
        use: Callable[[slice, Array, Array], None],
    ) -> None:
        """Hand `use` each block's rows, draws and mean, so that memory stays bounded."""
        parts = blocks(
            table.n_rows, cells=self._rows_drawn_together(self._read_width(table), draws)
        )
        seeds = np.random.default_rng(random_state).integers(2**63, size=len(parts))

        def work(number: int) -> None:
            rows, rng = parts[number], np.random.default_rng(seeds[number])
            use(rows, *self._draw_proba(table.rows(rows), draws, rng))

        for _ in in_threads(work, range(len(parts)), most=DRAWING_THREADS):
            pass

    def sample_proba(self, X: Any, draws: int = 1000, random_state: Any = None) -> Array:
        """Draw the class probabilities from the posterior, conditioned on each row.

        Returns
        -------
        ndarray, shape (draws, rows, classes)
            Each row's own distribution, not a joint draw across rows.
        """
        table = self._table(X)
        result = np.empty((check_whole("draws", draws), table.n_rows, len(self.classes_)))

        def store(rows: slice, drawn: Array, mean: Array) -> None:
            result[:, rows] = np.moveaxis(drawn, 2, 0)

        self._for_draws(table, draws, random_state, store)
        warn_of_unseen(self._state, table)
        return result

    def predict_uncertainty(
        self, X: Any, ci_prob: float = 0.9, draws: int = 1000, random_state: Any = None
    ) -> Uncertainty:
        """Predict, with a credible interval on every probability.

        The interval covers doubt about the parameters, not doubt about the model's form. It is
        the posterior's whatever the `estimate`, while `.proba` is always `predict_proba`.

        Returns
        -------
        Uncertainty
            With `.proba`, `.lower`, `.upper`, `.aleatoric`, `.epistemic`, `.missing`, `.unseen`
            and `.to_frame()`.
        """
        ci_prob, draws = check_fraction("ci_prob", ci_prob), check_whole("draws", draws)
        table = self._table(X)
        proba = self._normalised(table, softmax_for(table))
        lower, upper = np.empty((2, *proba.shape))
        aleatoric, epistemic = np.empty((2, table.n_rows))
        missing, unseen = np.empty((2, table.n_rows), dtype=int)

        def store(rows: slice, drawn: Array, mean: Array) -> None:
            aleatoric[rows], epistemic[rows] = split_entropy(drawn, mean)
            lower[rows], upper[rows] = interval(drawn, ci_prob)
            missing[rows], unseen[rows] = self._state.ignored(table.rows(rows))

        self._for_draws(table, draws, random_state, store)
        return Uncertainty(
            proba, lower, upper, aleatoric, epistemic, missing, unseen, self.classes_, ci_prob
        )

    def save(self, path: Any) -> None:
        """Write the fitted model to one file, atomically and without pickle. See `bayesnb.load`."""
        from bayesnb.archive import write_model

        write_model(self, path)

    def decide(self, X: Any, loss: Any) -> Decision:
        """Choose, for each row, the action with the least expected loss.

        Parameters
        ----------
        loss : array or DataFrame, shape (classes, actions)
            The cost of each action when the row's class is the true one. A frame's index is
            matched to the classes and its columns name the actions. An array's first columns are
            the classes; any further one is an extra action, named by its position. A frame with
            no index, such as Polars's, may hold the classes in a column of strings.

        Returns
        -------
        Decision
            With `.action` (rows), `.risk` (rows, actions), `.actions` and `.to_frame()`.
        """
        losses, actions = read_loss(loss, self.classes_)
        return least_risk(self.predict_proba(X), losses, actions)


class NotIncremental(AttributeError, TypeError):
    """An AttributeError too, because scikit-learn asks `hasattr(model, "partial_fit")`."""


def _refused(name: str) -> property:
    def refuse(model: Classifier) -> None:
        raise NotIncremental(
            f"{type(model).__name__} has no {name}: it is fitted on all the rows together and "
            "cannot be updated incrementally. Call fit again with all of them."
        )

    return property(refuse)


class FittedAtOnce(Classifier):
    """A model whose fit is more than a sum of statistics."""

    partial_fit, forget, merge = map(_refused, ["partial_fit", "forget", "merge"])


def softmax_for(table: Table) -> Callable[[Array], Array]:
    if not table.large:
        return softmax
    from bayesnb.kernels import softmax as kernels

    return kernels.softmax


def first_table(X: Any, features: Any) -> Table:
    """Wrap training input, when only `features` can tell token lists from a table."""
    return as_table(X, text_only=isinstance(features, Text))


def labelled_rows(table: Table, y: Any, sample_weight: Any) -> tuple[Table, Target]:
    """Pair rows with classes and weights. A row of weight zero is as good as absent."""
    target, kept = read_target(y, sample_weight, table.n_rows)
    return (table if kept is None else table.rows(kept)), target
