"""Naive Bayes."""

from copy import copy
from typing import Any

import numpy as np

from bayesnb.estimators.asking import ValuesInformation
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.exporting import ExportsToPyMC
from bayesnb.estimators.mcmc import MCMCNaiveBayes
from bayesnb.estimators.scorecards import HasScorecard
from bayesnb.sampling import exact
from bayesnb.sampling.given import given_posterior
from bayesnb.support.checks import check_choice, check_whole
from bayesnb.support.numerics import Array


class NaiveBayes(ClosedFormClassifier, HasScorecard, ValuesInformation, ExportsToPyMC):
    """Naive Bayes with priors and exact answers, for mixed tables and text.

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

    def with_posterior(self, idata: Any) -> MCMCNaiveBayes:
        """Return a fitted `MCMCNaiveBayes` that predicts from your own draws.

        It warns of draws that cannot be trusted, as `MCMCNaiveBayes.fit` does.

        Parameters
        ----------
        idata : ArviZ's container, its posterior, or the result of `az.extract`
            Draws of the variables of `to_pymc`, from any sampler, and from that model or a changed
            one. Axes are matched by their labels. The priors may be yours, but each column's
            distribution given its parameters must still be its family's.
        """
        posterior = given_posterior(self._state, idata)
        model = MCMCNaiveBayes(
            copy(self.features), class_prior=copy(self.class_prior), smoothing=self.smoothing
        )
        model._learned = posterior
        return model

    def to_arviz(
        self,
        X: Any = None,
        y: Any = None,
        draws: int = 1000,
        random_state: Any = None,
        *,
        chains: int = 2,
        log_likelihood: str = "joint",
    ) -> Any:
        """Return exact, independent prior and posterior draws in ArviZ's container.

        There are `draws` in each of `chains`, as ArviZ expects. Given X and y, it also holds
        those rows, both predictives, and each row's log likelihood for `az.loo` and `az.compare`.
        That is log p(x, y | θ) if `log_likelihood` is "joint". If it is "conditional", it is
        log p(y | x, θ), which judges the model as a classifier, as `loo_proba` does.
        """
        check_choice("log_likelihood", log_likelihood, ("joint", "conditional"))
        conditional = log_likelihood == "conditional"
        if (X is None) != (y is None) or (conditional and X is None):
            raise ValueError("Give both X and y for a log likelihood, or neither.")
        rows = None if X is None else self._labelled(X, y)
        sizes = check_whole("chains", chains), check_whole("draws", draws)
        rng = np.random.default_rng(random_state)
        return exact.exact_draws(self._state, rows, *sizes, rng, conditional)

    def simulate(
        self, rows: int, source: str = "posterior", random_state: Any = None
    ) -> tuple[Any, Array]:
        """Draw a data set (X, y) from the "posterior" or "prior" predictive.

        All rows share one draw of the parameters, as a predictive check needs. X is a pandas
        frame if the columns have names. Text comes as lists of tokens.
        """
        check_choice("source", source, ("posterior", "prior"))
        rng = np.random.default_rng(random_state)
        return exact.simulate(self._state, check_whole("rows", rows), source, rng)
