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
from .estimators.scorecard import Scorecard as Scorecard
from .estimators.semi_naive import AODE as AODE
from .estimators.semi_naive import KDB as KDB
from .estimators.semi_naive import SPODE as SPODE
from .estimators.semi_naive import TAN as TAN
from .families.dirichlet.bernoulli import Bernoulli as Bernoulli
from .families.dirichlet.binned import Binned as Binned
from .families.dirichlet.categorical import Categorical as Categorical
from .families.dirichlet.multinomial import Multinomial as Multinomial
from .families.dirichlet.text import Text as Text
from .families.distribution import Distribution as Distribution
from .families.hurdle import Hurdle as Hurdle
from .families.normal.gaussian import Gaussian as Gaussian
from .families.normal.log_normal import LogNormal as LogNormal
from .families.normal.student_t import StudentT as StudentT
from .families.poisson import Poisson as Poisson
from .families.wishart.multivariate_gaussian import MultivariateGaussian as MultivariateGaussian
from .priors import Beta as Beta
from .priors import Dirichlet as Dirichlet
from .priors import Gamma as Gamma
from .priors import HierarchicalDirichlet as HierarchicalDirichlet
from .priors import NormalInverseGamma as NormalInverseGamma
from .priors import NormalInverseWishart as NormalInverseWishart

__version__: str
