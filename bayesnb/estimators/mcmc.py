"""Naive Bayes fitted by sampling with PyMC."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb.diagnose import Checks, new_row_findings
from bayesnb.diagnose.findings import Finding
from bayesnb.estimators.base import refused
from bayesnb.estimators.generative import GenerativeClassifier
from bayesnb.explain import Query
from bayesnb.explain.importance import UsedTerm
from bayesnb.families import Lines
from bayesnb.priors.estimates import BAYES
from bayesnb.sampling import Posterior, exact
from bayesnb.sampling.containers import to_container
from bayesnb.sampling.grouped import GroupedPosterior, sample_by_group, start_with_group
from bayesnb.sampling.latent import sample_with_unknown_labels, spread_over_classes
from bayesnb.sampling.nuts import sampler_arguments
from bayesnb.sampling.observed import build_observed
from bayesnb.sampling.program import CLASS_PREFIX
from bayesnb.sampling.sampled import sample_posterior
from bayesnb.selection import first_table
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.support.checks import check_fraction, check_whole, listed
from bayesnb.support.numerics import Array
from bayesnb.tables import Table
from bayesnb.tables.target import Target, as_labels, find_labels, labelled_rows, read_partial_labels


class MCMCNaiveBayes(GenerativeClassifier):
    """Naive Bayes fitted by sampling, for what has no formula.

    That is any `Distribution`, `StudentT`, `HierarchicalDirichlet`, groups, and rows with no label.
    The model cannot be updated: fit it again.

    Parameters
    ----------
    features, class_prior, smoothing
        As for `NaiveBayes`.
    draws, tune, chains, target_accept, progressbar
        As for `pymc.sample`.
    random_state : int or Generator, optional
    group : column name, optional
        The column that says which site, branch or annotator a row is from. Class shares and the
        columns' parameters then vary by group, around a population's. An unseen or missing group
        gets the population's prediction.
    sampler : dict, optional
        Further arguments for `pymc.sample`, such as `{"nuts_sampler": "nutpie", "cores": 4}`.
        They override those above. By default PyMC's own NUTS runs the chains in turn.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> bnb.MCMCNaiveBayes({"body_mass_g": bnb.StudentT()}, draws=500)
    MCMCNaiveBayes(draws=500, features={'body_mass_g': StudentT()})
    """

    partial_fit, forget, merge = map(refused, ["partial_fit", "forget", "merge"])

    def __init__(
        self,
        features: Any = None,
        *,
        class_prior: Any = None,
        smoothing: float | str = 1.0,
        draws: int = 1000,
        tune: int = 1000,
        chains: int = 4,
        target_accept: float = 0.9,
        progressbar: bool = False,
        random_state: Any = None,
        group: Any = None,
        sampler: dict[str, Any] | None = None,
    ) -> None:
        self.features = features
        self.class_prior = class_prior
        self.smoothing = smoothing
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.target_accept = target_accept
        self.progressbar = progressbar
        self.random_state = random_state
        self.group = group
        self.sampler = sampler

    @property
    def _posterior(self) -> Posterior:
        return self._fitted("_learned")

    @property
    def _state(self) -> State:
        return self._posterior.described

    @property
    def idata_(self) -> Any:
        """The posterior draws and the sampler's statistics, for ArviZ."""
        return to_container(self._posterior.groups, self._posterior.coordinates())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Sample the posterior, and warn if the draws cannot be trusted.

        Parameters
        ----------
        X, sample_weight
            As for `NaiveBayes`.
        y : array-like, shape (rows,), or None
            A label of None or NaN is unknown, and is summed out. With `y=None` all are. A few
            labels, or priors by class, must then say which class is which.
        classes : array-like, optional
            All the classes. It is needed if `y` does not hold them all.
        """
        ours = "draws", "tune", "chains", "target_accept", "progressbar"
        arguments = sampler_arguments(self.sampler, **{name: getattr(self, name) for name in ours})
        rng = np.random.default_rng(self.random_state)
        table = first_table(X, self.features)
        blank = self._blank(table)
        if classes is not None:
            blank = replace(blank, classes=blank.classes.declaring(classes))
            _check_declared(y, blank.classes.declared)
        if y is None or pd.isna(as_labels(y)).any():
            self._learned: Posterior = self._with_unknown_labels(
                blank, table, y, sample_weight, arguments, rng
            )
            return self
        table, target = labelled_rows(table, y, sample_weight)
        if self.group is None:
            state = _learn(self._start_terms(blank, table, target), table, target)
            self._learned = sample_posterior(state, arguments, rng)
        else:
            state = start_with_group(self._start_terms, blank, table, target, self.group)
            state = _learn(state, table, target)
            self._learned = sample_by_group(state, table, target, arguments, rng)
        return self

    def _with_unknown_labels(
        self, blank: State, table: Table, y: Any, sample_weight: Any, *sampling: Any
    ) -> Posterior:
        if self.group is not None:
            raise ValueError("group needs a label for every row. Drop the rows that have none.")
        if y is None and not len(blank.classes.declared):
            raise ValueError(
                "Without classes=, this model requires y to be passed, but the target y is None."
            )
        table, target, labels = read_partial_labels(table, y, sample_weight, blank.classes.declared)
        if len(labels) < 2:
            raise ValueError(
                "Rows with no label need at least two classes, and y has "
                f"{listed(labels) or 'none'}. Name them with classes=."
            )
        spread = spread_over_classes(table, target, labels)
        state = _learn(self._start_terms(blank, *spread), *spread)
        return sample_with_unknown_labels(state, table, target, *sampling)

    def summary(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """Tabulate each parameter's posterior mean and interval, as `NaiveBayes.summary` does.

        With `group`, a parameter has a line for the population and one for each `group`. `alone`
        is what the group's own rows say, and `pull`, from 0 to 1, the population's weight in it.
        """
        return self._posterior.summary(check_fraction("ci_prob", ci_prob))

    def to_pymc(self, X: Any = None, y: Any = None) -> Any:
        """Return the `pymc.Model`, as `NaiveBayes.to_pymc` does.

        With no rows, it is the model that `fit` samples, plus the parts that `fit` draws exactly.
        With `group` it takes both X and y, or neither. Given them, each group's own parameters are
        variables, such as `group_gaussian_mean`.
        """
        posterior, table = self._posterior, None if X is None else self._table(X)
        return posterior.to_pymc(table) if y is None else build_observed(posterior, table, y)

    def to_arviz(
        self,
        X: Any = None,
        y: Any = None,
        draws: int | None = None,
        random_state: Any = None,
        *,
        chains: int | None = None,
        log_likelihood: str = "joint",
    ) -> Any:
        """Return the fit's draws with the other groups that `NaiveBayes.to_arviz` gives.

        By default it keeps all the draws. Fewer `draws` are evenly spaced, in the first `chains`.
        A label of None or NaN is unknown, as all are if X comes without y, and is summed out.
        With `group`, each row is scored and simulated in its own group.
        """
        most_chains, length = self._posterior.shape
        chains, draws = _at_most("chains", chains, most_chains), _at_most("draws", draws, length)
        picks = length * np.arange(chains)[:, None] + np.arange(draws) * length // draws
        table, rng = None if X is None else self._table(X), np.random.default_rng(random_state)
        return exact.to_arviz(self._posterior, table, y, picks, rng, log_likelihood)

    def simulate(
        self, rows: int, source: str = "posterior", random_state: Any = None
    ) -> tuple[Any, Array]:
        """Draw a data set (X, y) at one draw of the parameters, as `NaiveBayes.simulate` does.

        With `group`, rows fall into the training groups in proportion to their sizes.
        """
        return exact.simulate(self._posterior, rows, source, np.random.default_rng(random_state))

    def estimate_prevalence(self, X: Any, ci_prob: float = 0.9) -> pd.DataFrame:
        """Estimate the class shares among unlabelled rows, as `NaiveBayes` does."""
        if CLASS_PREFIX in self._posterior.hierarchies:
            # The shares are what is asked for, so each group's own must not count as evidence.
            even = np.full(len(self.classes_), 1 / len(self.classes_))
            return self.with_class_prior(even).estimate_prevalence(X, ci_prob)
        return super().estimate_prevalence(X, ci_prob)

    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        self._learned, self.class_prior = self._posterior.with_classes(classes), class_prior

    @property
    def _checks(self) -> Checks:
        # Columns that vary together by group depend on each other, and the model allows for it.
        grouped = isinstance(self._posterior, GroupedPosterior)
        return Checks("Calibrated(NaiveBayes())", columns=not grouped)

    def _drift(self, table: Table) -> list[Finding]:
        return new_row_findings(self._posterior.compared, table)

    def _scores(self, table: Table) -> Array:
        return self._posterior.joint(table)

    def _cumulants(self, table: Table) -> tuple[Array, Array | float] | None:
        return self._posterior.cumulants(table)

    def _draw_scores(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        return self._posterior.draw_joint(table, chosen, rng)

    def _lines(self, query: Query) -> list[Lines]:
        return self._posterior.lines(query)

    def _used_terms(self) -> list[UsedTerm]:
        return self._posterior.used_terms()


def _at_most(name: str, asked: int | None, most: int) -> int:
    if (size := most if asked is None else check_whole(name, asked)) > most:
        raise ValueError(f"{name} can be at most the fit's {most:,}; got {size:,}.")
    return size


def _check_declared(y: Any, classes: Array) -> None:
    labels = pd.Series(as_labels([] if y is None else y).ravel()).dropna().unique()
    if len(others := labels[find_labels(classes, labels) < 0]):
        raise ValueError(
            f"y holds {listed(others)}, but classes has only {listed(classes)}. For a label that "
            "is unknown, write None or NaN."
        )


def _learn(state: State, table: Table, target: Target) -> State:
    """Count the rows, and refuse a prior that does not fit their classes."""
    state = state.observe(table, target).with_declared()
    state.check_labels()
    state.log_prior(BAYES)
    return state
