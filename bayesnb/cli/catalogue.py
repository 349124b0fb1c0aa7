"""The names that the command line gives to models, families and estimates."""

from typing import Any, NamedTuple

import bayesnb


class ModelChoice(NamedTuple):
    public_name: str
    title: str
    meaning: str


MODELS = {
    "naive": ModelChoice("NaiveBayes", "Naive Bayes", "Treats each column as a separate clue."),
    "spode": ModelChoice("SPODE", "SPODE", "Lets one column affect all the others."),
    "aode": ModelChoice(
        "AODE", "AODE", "Lets each column in turn affect the others, and averages."
    ),
    "tan": ModelChoice("TAN", "TAN", "Links each column to the one it is most related to."),
    "kdb": ModelChoice("KDB", "KDB", "Links each column to up to two others."),
    "bayesnet": ModelChoice("BayesNet", "Bayesian network", "Searches for links among columns."),
    "calibrated": ModelChoice(
        "Calibrated", "Calibrated naive Bayes", "Naive Bayes, corrected for overconfidence."
    ),
    "auto": ModelChoice("AutoBayes", "AutoBayes", "Blends several corrected models."),
    "scorecard": ModelChoice(
        "Scorecard", "Scorecard", "Adds up whole points from a card that a person can read."
    ),
}
# These take groups, and no estimate.
CALIBRATED = ("calibrated", "auto", "scorecard")
COMPARED_BY_DEFAULT = ("naive", "tan", "aode", "calibrated", "auto")

FAMILIES = {
    "bernoulli": "Bernoulli",
    "binned": "Binned",
    "categorical": "Categorical",
    "gaussian": "Gaussian",
    "hurdle": "Hurdle",
    "lognormal": "LogNormal",
    "multivariategaussian": "MultivariateGaussian",
    "poisson": "Poisson",
    "text": "Text",
}

ESTIMATES = {
    "bayes": "Averages over every explanation that fits the rows.",
    "map": "Uses one best guess, with a little added to each count.",
    "map-constrained": "Uses one best guess, with less smoothing than map.",
    "mle": "Uses the counts alone, so what it never saw is impossible.",
}


def new_model(
    name: str, features: dict[Any, Any], estimate: str = "bayes", encoder: str | None = None
) -> Any:
    kind = getattr(bayesnb, MODELS[name].public_name)
    if name not in CALIBRATED:
        return kind(features=features, estimate=estimate)
    if name == "calibrated":
        return kind(new_model("naive", features))
    if name == "scorecard":
        from bayesnb.estimators.scorecard import reading_as

        return reading_as(kind(), features)
    return kind(features=features, encoder=encoder)
