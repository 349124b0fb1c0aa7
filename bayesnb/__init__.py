"""Bayesian naive Bayes: exact predictions, with an interval on every probability.

The names listed here are the public interface. Module paths below them are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# scikit-learn alone takes seconds to import, so each name is loaded on first use.
_HOMES = {
    "AODE": "models.semi_naive",
    "AutoBayes": "calibration.auto",
    "BayesNet": "models.network",
    "Bernoulli": "families.bernoulli",
    "Beta": "priors",
    "Binned": "families.binned",
    "Calibrated": "calibration.calibrated",
    "Categorical": "families.categorical",
    "Dirichlet": "priors",
    "Gamma": "priors",
    "Gaussian": "families.gaussian",
    "HierarchicalDirichlet": "priors",
    "KDB": "models.semi_naive",
    "MCMCNaiveBayes": "mcmc.estimator",
    "Multinomial": "families.multinomial",
    "NaiveBayes": "models.naive",
    "NormalInverseGamma": "priors",
    "Poisson": "families.poisson",
    "SPODE": "models.semi_naive",
    "StudentT": "families.student_t",
    "TAN": "models.semi_naive",
    "Text": "families.text",
    "compare_estimates": "comparison",
    "load": "storage",
}
_SUBPACKAGES = ("datasets", "distributed", "plots")

__all__ = [*_HOMES, *_SUBPACKAGES]

if TYPE_CHECKING:
    from bayesnb import datasets as datasets
    from bayesnb import distributed as distributed
    from bayesnb import plots as plots
    from bayesnb.calibration.auto import AutoBayes as AutoBayes
    from bayesnb.calibration.calibrated import Calibrated as Calibrated
    from bayesnb.comparison import compare_estimates as compare_estimates
    from bayesnb.families.bernoulli import Bernoulli as Bernoulli
    from bayesnb.families.binned import Binned as Binned
    from bayesnb.families.categorical import Categorical as Categorical
    from bayesnb.families.gaussian import Gaussian as Gaussian
    from bayesnb.families.multinomial import Multinomial as Multinomial
    from bayesnb.families.poisson import Poisson as Poisson
    from bayesnb.families.student_t import StudentT as StudentT
    from bayesnb.families.text import Text as Text
    from bayesnb.mcmc.estimator import MCMCNaiveBayes as MCMCNaiveBayes
    from bayesnb.models.naive import NaiveBayes as NaiveBayes
    from bayesnb.models.network import BayesNet as BayesNet
    from bayesnb.models.semi_naive import AODE as AODE
    from bayesnb.models.semi_naive import KDB as KDB
    from bayesnb.models.semi_naive import SPODE as SPODE
    from bayesnb.models.semi_naive import TAN as TAN
    from bayesnb.priors import Beta as Beta
    from bayesnb.priors import Dirichlet as Dirichlet
    from bayesnb.priors import Gamma as Gamma
    from bayesnb.priors import HierarchicalDirichlet as HierarchicalDirichlet
    from bayesnb.priors import NormalInverseGamma as NormalInverseGamma
    from bayesnb.storage import load as load


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
