"""Every estimator on small random tables of few values, equal rows, constants and gaps."""

import traceback

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bayesnb as bnb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MODELS = [
    *(bnb.NaiveBayes(features) for features in (None, "auto")),
    bnb.NaiveBayes(estimate="mle"),
    *(bnb.AODE(), bnb.SPODE(), bnb.TAN(), bnb.KDB(), bnb.BayesNet()),
    *(bnb.Calibrated(plain) for plain in (None, bnb.NaiveBayes("auto"), bnb.TAN(), bnb.AODE())),
    bnb.AutoBayes(),
    bnb.Scorecard(),
    bnb.MCMCNaiveBayes(bnb.Categorical(), draws=20, chains=1, random_state=0),
]


def awkward(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([2, 3, 6, 15, 45, 90])
    kinds = [
        lambda: rng.integers(rng.integers(1, 4), size=rows) * 1.0,
        lambda: rng.choice(["a", "b", "c"][: rng.integers(1, 4)], rows).astype(object),
        lambda: rng.choice([0, 0, 0, 1e-3, 7.5, 1e6], rows),
        lambda: rng.normal(size=rows).round(1),
        lambda: np.full(rows, np.nan),
    ]
    X = pd.DataFrame({f"c{j}": kinds[rng.integers(5)]() for j in range(rng.integers(1, 7))})
    X = X.mask(rng.random(X.shape) < rng.choice([0, 0.1, 0.6]))
    X = X.iloc[np.append(np.arange(rows), rng.integers(rows, size=rng.integers(rows)))]
    return X, rng.integers(rng.integers(1, 5), size=len(X)), rng


def use(model, X, y, rng):
    options = {}
    y = np.arange(len(y)) % 2 if isinstance(model, bnb.Scorecard) else y
    if hasattr(model, "predict_set") and rng.random() < 0.5:
        options["groups"] = rng.integers(rng.integers(2, 12), size=len(y))
    model.fit(X, y, rng.integers(1, 4, len(y)) if rng.random() < 0.3 else None, **options)
    if hasattr(model, "partial_fit") and rng.random() < 0.5:
        first = {name: values[:3] for name, values in options.items()}
        later = 1 - y[:3] if isinstance(model, bnb.Scorecard) else y[:3] + 1
        model.partial_fit(X[:3], later, **first)
    result = model.predict_uncertainty(X[:4])
    assert np.isfinite([result.proba, result.lower, result.upper]).all()
    np.testing.assert_allclose(result.proba.sum(axis=1), 1)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.slow
def test_only_a_clear_error_is_raised(model):
    fitted = 0
    for seed in range(30):
        try:
            use(clone(model), *awkward(seed))
            fitted += 1
        except ValueError as error:
            # It must be one that we raise, and not NumPy's.
            last = traceback.extract_tb(error.__traceback__)[-1]
            if "bayesnb" not in last.filename or not last.line.startswith("raise"):
                raise
    assert fitted > 20


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.slow
def test_equal_rows_with_unequal_labels(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(203, 9)) * 1.0
    X[-20:] = X[:20]
    assert np.isfinite(bnb.AutoBayes().fit(X, rng.integers(2, size=203)).predict_proba(X)).all()
