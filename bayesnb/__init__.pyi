# The public names. Type checkers read this file, and so does __init__.py.

from . import datasets as datasets
from . import distributed as distributed
from . import plots as plots
from .estimators.auto import AutoBayes as AutoBayes
from .estimators.bayes_net import BayesNet as BayesNet
from .estimators.calibrated import Calibrated as Calibrated
from .estimators.comparison import compare_estimates as compare_estimates
from .estimators.loading import load as load
from .estimators.mcmc import MCMCNaiveBayes as MCMCNaiveBayes
from .estimators.naive import NaiveBayes as NaiveBayes
from .estimators.semi_naive import AODE as AODE
from .estimators.semi_naive import KDB as KDB
from .estimators.semi_naive import SPODE as SPODE
from .estimators.semi_naive import TAN as TAN
from .families.bernoulli import Bernoulli as Bernoulli
from .families.binned import Binned as Binned
from .families.categorical import Categorical as Categorical
from .families.gaussian import Gaussian as Gaussian
from .families.hurdle import Hurdle as Hurdle
from .families.log_normal import LogNormal as LogNormal
from .families.multinomial import Multinomial as Multinomial
from .families.multivariate_gaussian import MultivariateGaussian as MultivariateGaussian
from .families.poisson import Poisson as Poisson
from .families.student_t import StudentT as StudentT
from .families.text import Text as Text
from .priors.distributions import Beta as Beta
from .priors.distributions import Dirichlet as Dirichlet
from .priors.distributions import Gamma as Gamma
from .priors.distributions import HierarchicalDirichlet as HierarchicalDirichlet
from .priors.distributions import NormalInverseGamma as NormalInverseGamma
from .priors.inverse_wishart import NormalInverseWishart as NormalInverseWishart

__version__: str
