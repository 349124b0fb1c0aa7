"""Naive Bayes."""

from typing import Any

from bayesnb.models.generative import ClosedFormClassifier


class NaiveBayes(ClosedFormClassifier):
    """Naive Bayes with conjugate priors, for mixed tables and text.

    Parameters
    ----------
    features : family, or dict of column to family or "drop", optional
        One family for all columns, or a family for some. A tuple of columns may be a key, as
        `Multinomial` needs. The rest are inferred: see `families_` or `summary`.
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
