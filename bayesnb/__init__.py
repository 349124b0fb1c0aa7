"""Bayesian naive Bayes: exact predictions, with an interval on every probability.

The names listed here are the public interface. Module paths below them are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# scikit-learn alone takes seconds to import, so each name is loaded on first use.
_HOMES = {
    "AODE": "estimators.semi_naive",
    "AutoBayes": "estimators.auto",
    "BayesNet": "estimators.bayes_net",
    "Bernoulli": "families.bernoulli",
    "Beta": "priors.distributions",
    "Binned": "families.binned",
    "Calibrated": "estimators.calibrated",
    "Categorical": "families.categorical",
    "Dirichlet": "priors.distributions",
    "Gamma": "priors.distributions",
    "Gaussian": "families.gaussian",
    "HierarchicalDirichlet": "priors.distributions",
    "KDB": "estimators.semi_naive",
    "MCMCNaiveBayes": "estimators.mcmc",
    "Multinomial": "families.multinomial",
    "NaiveBayes": "estimators.naive",
    "NormalInverseGamma": "priors.distributions",
    "Poisson": "families.poisson",
    "SPODE": "estimators.semi_naive",
    "StudentT": "families.student_t",
    "TAN": "estimators.semi_naive",
    "Text": "families.text",
    "compare_estimates": "estimators.comparison",
    "load": "estimators.loading",
}
_SUBPACKAGES = ("datasets", "distributed", "plots")

__all__ = [*_HOMES, *_SUBPACKAGES]

if TYPE_CHECKING:
    from bayesnb import datasets as datasets
    from bayesnb import distributed as distributed
    from bayesnb import plots as plots
    from bayesnb.estimators.auto import AutoBayes as AutoBayes
    from bayesnb.estimators.bayes_net import BayesNet as BayesNet
    from bayesnb.estimators.calibrated import Calibrated as Calibrated
    from bayesnb.estimators.comparison import compare_estimates as compare_estimates
    from bayesnb.estimators.loading import load as load
    from bayesnb.estimators.mcmc import MCMCNaiveBayes as MCMCNaiveBayes
    from bayesnb.estimators.naive import NaiveBayes as NaiveBayes
    from bayesnb.estimators.semi_naive import AODE as AODE
    from bayesnb.estimators.semi_naive import KDB as KDB
    from bayesnb.estimators.semi_naive import SPODE as SPODE
    from bayesnb.estimators.semi_naive import TAN as TAN
    from bayesnb.families.bernoulli import Bernoulli as Bernoulli
    from bayesnb.families.binned import Binned as Binned
    from bayesnb.families.categorical import Categorical as Categorical
    from bayesnb.families.gaussian import Gaussian as Gaussian
    from bayesnb.families.multinomial import Multinomial as Multinomial
    from bayesnb.families.poisson import Poisson as Poisson
    from bayesnb.families.student_t import StudentT as StudentT
    from bayesnb.families.text import Text as Text
    from bayesnb.priors.distributions import Beta as Beta
    from bayesnb.priors.distributions import Dirichlet as Dirichlet
    from bayesnb.priors.distributions import Gamma as Gamma
    from bayesnb.priors.distributions import HierarchicalDirichlet as HierarchicalDirichlet
    from bayesnb.priors.distributions import NormalInverseGamma as NormalInverseGamma


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
