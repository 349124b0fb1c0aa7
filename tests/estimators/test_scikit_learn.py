import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import FEATURES, close, mixed

import bayesnb as bnb

ESTIMATORS = [bnb.NaiveBayes(), bnb.SPODE(), bnb.AODE(), bnb.TAN(), bnb.KDB(), bnb.BayesNet()]
ESTIMATORS += [bnb.Calibrated(bnb.NaiveBayes()), bnb.AutoBayes(), bnb.Scorecard()]
BRIEF = {"draws": 10, "tune": 20, "chains": 1, "random_state": 0}
ESTIMATORS += [bnb.MCMCNaiveBayes(**BRIEF)]


def expected_failures(estimator):
    return {"check_dtype_object": "A cell that is not a number is a label here, not an error."}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(effective draws|divergences)")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("family", "peer", "levels"),
    [
        (bnb.Categorical(), naive_bayes.CategoricalNB, 5),
        (bnb.Bernoulli(), naive_bayes.BernoulliNB, 2),
        (bnb.Multinomial(), naive_bayes.MultinomialNB, 4),
    ],
)
@pytest.mark.parametrize("alpha", [1.0, 0.3])
def test_map_is_scikit_learns_smoothing(family, peer, levels, alpha):
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(levels, size=(200, 6)), rng.integers(3, size=200), rng.random(200)
    shares = np.bincount(y, weights) / weights.sum()
    model = bnb.NaiveBayes(family, estimate="map", class_prior=shares, smoothing=alpha)
    expected = peer(alpha=alpha).fit(X, y, weights).predict_proba(X)
    close(model.fit(X, y, weights).predict_proba(X), expected)


def test_mle_is_gaussian_nb():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    X = rng.normal(y[:, None], 1, (200, 5)) * [1, 1e3, 1e-3, 1, 1] + [0, 0, 0, 1e3, 0]
    expected = naive_bayes.GaussianNB(var_smoothing=0).fit(X, y).predict_proba(X)
    close(bnb.NaiveBayes(estimate="mle").fit(X, y).predict_proba(X), expected)


def test_pipeline_and_grid_search():
    X, y = bnb.datasets.load_messages("en", "sentiment")
    pipeline = make_pipeline(CountVectorizer(), bnb.NaiveBayes())
    grid = {"naivebayes__smoothing": [0.5, 1000]}
    search = GridSearchCV(pipeline, grid, cv=4, scoring="neg_log_loss").fit(X["text"], y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.predict(["lovely and friendly"]).tolist() == ["positive"]


def test_clone_and_pickle():
    X, y = mixed()
    model = bnb.NaiveBayes(FEATURES, class_prior=bnb.Dirichlet([1, 2, 3])).fit(X, y)
    expected = model.predict_proba(X)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
    assert np.array_equal(clone(model).fit(X, y).predict_proba(X), expected)


@pytest.mark.slow
def test_imports_are_lazy():
    program = """
import sys, bayesnb as bnb
assert not {"sklearn", "numpy"} & set(sys.modules)
X, y = bnb.datasets.load_penguins()
model = bnb.NaiveBayes().fit(X, y)
model.predict_uncertainty(X), model.loo_proba(X, y), model.summary()
assert not {"pymc", "arviz", "pytensor", "numba", "matplotlib"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
