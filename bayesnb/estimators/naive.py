"""Naive Bayes."""

from typing import Any

import numpy as np

from bayesnb.estimators.asking import ValuesInformation
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.scorecards import HasScorecard
from bayesnb.sampling import program
from bayesnb.support.checks import check_choice, check_whole
from bayesnb.support.numerics import Array
from bayesnb.tables.target import labelled_rows


class NaiveBayes(ClosedFormClassifier, HasScorecard, ValuesInformation):
    """Naive Bayes with conjugate priors, for mixed tables and text.

    Parameters
    ----------
    features : "auto", family, or dict of column to family, "auto" or "drop", optional
        One family for all columns, or a family for some. A tuple of columns may be a key, as
        `Multinomial` needs. The rest are inferred from their types, and numbers are `Gaussian`.
        With "auto" the data choose the families and the smoothing; `summary` says why.
    estimate : {"bayes", "map", "map-constrained", "mle"}
        "bayes" averages over the posterior. "map" is its mode in log odds and log variance,
        which is Laplace smoothing under Dirichlet(1). "map-constrained" is its mode in
        probabilities and variance. "mle" ignores the priors.
    class_prior : Dirichlet, or fixed probabilities, optional
        The default is Dirichlet(1). Probabilities follow `classes_`, or are a dict by label.
    smoothing : float or "evidence"
        The concentration for Categorical, Bernoulli, Multinomial and Text columns that have no
        prior. "evidence" gives each the concentration under which its counts are most probable.

    Attributes
    ----------
    classes_ : ndarray, shape (classes,)
    families_ : dict
    n_features_in_ : int
    feature_names_in_ : ndarray, if X had column names

    Examples
    --------
    >>> import bayesnb as bnb
    >>> X, y = bnb.datasets.load_credit()
    >>> model = bnb.NaiveBayes().fit(X, y)
    >>> model.predict_proba([[0, 1, "D"]]).round(3)
    array([[0.383, 0.617]])
    """

    _follows_bayes_rule = True

    def __init__(
        self,
        features: Any = None,
        *,
        estimate: str = "bayes",
        class_prior: Any = None,
        smoothing: float | str = 1.0,
    ) -> None:
        self.features = features
        self.estimate = estimate
        self.class_prior = class_prior
        self.smoothing = smoothing

    def to_pymc(self, X: Any = None) -> Any:
        """Return this model as a `pymc.Model`: the same priors, and the training rows' likelihood.

        The likelihood is a Potential on the statistics, so sampling costs the same for any number
        of rows. Given rows X, the variable "proba" (row, class) holds P(class | row, θ).
        """
        return program.build_pymc(self._state, None if X is None else self._table(X))

    def to_arviz(
        self,
        X: Any = None,
        y: Any = None,
        draws: int = 1000,
        random_state: Any = None,
        *,
        chains: int = 2,
    ) -> Any:
        """Return exact, independent posterior draws in ArviZ's container, with no sampler.

        There are `draws` in each of `chains`, as ArviZ expects. Given X and y, the group
        `log_likelihood` holds log p(x, y | θ) for each row, for `az.loo` and `az.compare`.
        """
        if (X is None) != (y is None):
            raise ValueError("Give both X and y for a log likelihood, or neither.")
        rows = None
        if X is not None:
            table, target = labelled_rows(self._table(X), y, None)
            rows = table, target.among(self.classes_).codes
        sizes = check_whole("chains", chains), check_whole("draws", draws)
        return program.exact_draws(self._state, rows, *sizes, np.random.default_rng(random_state))

    def simulate(
        self, rows: int, source: str = "posterior", random_state: Any = None
    ) -> tuple[Any, Array]:
        """Draw a data set (X, y) from the "posterior" or "prior" predictive.

        All rows share one draw of the parameters, as a predictive check needs. X is a pandas
        frame if the columns have names. Text comes as lists of tokens.
        """
        check_choice("source", source, ("posterior", "prior"))
        rng = np.random.default_rng(random_state)
        return program.simulate(self._state, check_whole("rows", rows), source, rng)
