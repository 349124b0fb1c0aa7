"""Naive Bayes."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from bayesnb.decide.questions import PartialRow
from bayesnb.estimators.closed_form import ClosedFormClassifier
from bayesnb.estimators.mcmc import MCMCNaiveBayes
from bayesnb.sampling import exact
from bayesnb.sampling.given import given_posterior
from bayesnb.sampling.observed import build_observed
from bayesnb.sampling.program import build_pymc, named_terms
from bayesnb.sampling.sampled import SampledPosterior
from bayesnb.support.checks import check_whole
from bayesnb.support.numerics import Array


class NaiveBayes(ClosedFormClassifier):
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

    def scorecard(
        self, target: Any = None, against: Any = None, *, ci_prob: float = 0.9
    ) -> pd.DataFrame:
        """Tabulate what each value adds to log P(target | row) − log P(against | row).

        Each line is the one that `explain` gives to a row which holds that value alone. The
        columns of a `MultivariateGaussian` act together, so each is varied with the others at their
        medians. In a graph they act together too, and the lines do not add up to a prediction.

        Parameters
        ----------
        target, against : class labels, optional
            By default the last of `classes_` against the first. The frame's `attrs` name them.
        ci_prob : float
            The probability that an interval holds.

        Returns
        -------
        DataFrame
            With `column`, `value`, `log_odds`, `lower` and `upper`: a line for the prior, and for
            each level, bin and word, the most telling words first. A column of numbers has lines
            at the deciles of the rows given to `fit`, or failing those of its fitted distribution.

        Examples
        --------
        >>> import bayesnb as bnb
        >>> model = bnb.NaiveBayes().fit(*bnb.datasets.load_credit())
        >>> model.scorecard()[["column", "value", "log_odds"]].head(3).round(2)
            column value  log_odds
        0  (prior)  None      0.61
        1  has_job     0     -0.76
        2  has_job     1      0.85
        """
        return self._scorecard(target, against, ci_prob)

    def value_of_information(self, row: Any, loss: Any = None) -> pd.Series:
        """Say how much it would help to learn each column that a row lacks.

        Parameters
        ----------
        row : dict, Series, list, or table of one row
            A column that is absent or empty has not been asked for yet.
        loss : array or DataFrame, shape (classes, actions), optional
            As for `decide`.

        Returns
        -------
        Series by column, largest first
            The expected fall in entropy, in nats, or given `loss` in the best action's risk.
        """
        partial = PartialRow(self._state, row, None)
        return partial.values(self._supposing, self._estimate, loss, by_bayes_rule=True)

    @property
    def _in_closed_form(self) -> SampledPosterior:
        """The posterior, as one that holds no draws."""
        return SampledPosterior(self._state, {"posterior": {}}, tuple(named_terms(self._state)))

    def to_pymc(self, X: Any = None, y: Any = None) -> Any:
        """Return this model as a `pymc.Model`.

        Given X and y, it has this model's priors, and those rows as observed variables. PyMC's
        predictive checks and `compute_log_likelihood` need that form.

        Without y, the likelihood is a Potential on the training statistics, so sampling costs the
        same for any number of rows. Given X alone, "proba" (row, class) holds P(class | row, θ).
        """
        table = None if X is None else self._table(X)
        if y is None:
            return build_pymc(self._state, table)
        return build_observed(self._in_closed_form, table, y)

    def with_posterior(self, idata: Any) -> MCMCNaiveBayes:
        """Return a fitted `MCMCNaiveBayes` that predicts from your own draws.

        Only the priors may change: each column is still scored by its family. For another
        likelihood, use `Distribution`. It warns where `idata` shows signs of one, which is surest
        after `pm.compute_log_likelihood`, and of draws that cannot be trusted, as `fit` does.

        Parameters
        ----------
        idata : ArviZ's container, its posterior, or the result of `az.extract`
            Draws of the variables of `to_pymc`, from any sampler, and from that model or a changed
            one. Axes are matched by their labels.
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
        A label of None or NaN is unknown, and is summed out.
        """
        if X is not None and y is None:
            raise ValueError("Give both X and y for a log likelihood, or neither.")
        table, rng = None if X is None else self._table(X), np.random.default_rng(random_state)
        picks = np.broadcast_to(0, (check_whole("chains", chains), check_whole("draws", draws)))
        return exact.to_arviz(self._in_closed_form, table, y, picks, rng, log_likelihood)

    def simulate(
        self, rows: int, source: str = "posterior", random_state: Any = None
    ) -> tuple[Any, Array]:
        """Draw a data set (X, y) from the "posterior" or "prior" predictive.

        All rows share one draw of the parameters, as a predictive check needs. X is a pandas
        frame if the columns have names. Text comes as lists of tokens.
        """
        rng = np.random.default_rng(random_state)
        return exact.simulate(self._in_closed_form, rows, source, rng)
