"""Each kernel equals its NumPy formula."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import gammaln
from support import ESTIMATES, FEATURES, close, mixed

import bayesnb as bnb
from bayesnb import tables as table
from bayesnb.families.dirichlet.kernels import log_risings

pytestmark = pytest.mark.filterwarnings("ignore:.*impossible in every class")


@pytest.fixture
def both(monkeypatch):
    """Run a function by the formulas and then by the kernels."""

    def run(function):
        monkeypatch.setattr(table, "KERNEL_CELLS", 0)
        for rows in (np.inf, 0):
            monkeypatch.setattr(table, "KERNEL_ROWS", rows)
            yield function()

    return run


def agree(both, family, X, y, weights, queries, tolerance=1e-9):
    def answers():
        results = []
        for estimate in ESTIMATES:
            model = bnb.NaiveBayes(family, estimate=estimate).fit(X, y, weights)
            results += [model.predict_joint_log_proba(queries), model.predict_proba(queries)]
            results.append(model.loo_proba(X, y))
        return np.vstack(results)

    close(*both(answers), tolerance)


def labels_and_weights(rng, rows, weighted):
    return rng.integers(3, size=rows), 1 + rng.exponential(size=rows) if weighted else None


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("form", ["C", "F", "float32", "offset", "huge", "tiny", "outliers"])
def test_gaussian(both, form, seed):
    rng = np.random.default_rng(seed)
    y, weights = labels_and_weights(rng, 300, seed % 2)
    X = rng.normal(y[:, None] / 3, 1, (300, rng.integers(4, 90)))
    X[:, 1], X[:, 2] = 0.1, np.nan
    X[rng.random(X.shape) < 0.1 * (seed // 2)] = np.nan
    X = {
        "F": np.asfortranarray(X),
        "float32": X.astype(np.float32),
        "offset": X + 1e9,
        "huge": X * 1e200,
        "tiny": X * 1e-200,
    }.get(form, X)
    queries = X.copy(order="K")
    if form == "outliers":
        X[0, 0], queries[:3, 0], queries[3] = 1e3, [1e30, -1e170, 1e308], 1e20
    agree(both, bnb.Gaussian(), X, y, weights, queries, 2e-5 if form == "offset" else 1e-8)


@pytest.mark.parametrize("prior", [None, bnb.NormalInverseGamma(0, 1, 1, 1)], ids=["weak", "given"])
@pytest.mark.parametrize("sizes", [(1, 9), (2, 9), (3, 3), (9, 9)], ids=str)
def test_gaussian_with_classes_that_one_row_changes(both, sizes, prior):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], sizes)
    X = rng.normal(size=(len(y), 3))
    X[-1, 0], X[:, 2] = 300, 7
    agree(both, bnb.Gaussian(prior), X, y, None, X)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("missing", ["ignore", "level"])
@pytest.mark.parametrize("form", ["int64", "F", "float32", "offset", "far", "fraction", "frame"])
def test_categorical(both, form, missing, seed):
    rng = np.random.default_rng(seed)
    y, weights = labels_and_weights(rng, 2000, seed)
    X = rng.integers(-2, 5, (2000, 7))
    X[1, 0] = {"far": 2**62}.get(form, 7)
    gappy = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    gappy[1, 0] = 0.5 if form == "fraction" else 7
    X = {
        "F": np.asfortranarray(X),
        "float32": gappy.astype(np.float32),
        "offset": X + 10**9,
        "fraction": gappy,
        "frame": pd.DataFrame(gappy),
    }.get(form, X)
    agree(both, bnb.Categorical(missing=missing), X, y, weights, X + 1)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("form", ["counts", "float32", "repeats", "gaps", "large", "dense"])
def test_multinomial(both, form, seed):
    rng = np.random.default_rng(seed)
    y, weights = labels_and_weights(rng, 200, seed)
    words, starts = rng.zipf(1.3, 3000) % 5000, np.sort([0, *rng.integers(3000, size=199), 3000])
    X = sparse.csr_array((rng.integers(0, 3, 3000) * 1.0, words, starts), (200, 5000))
    if form != "repeats":
        X.sum_duplicates()
    if form in ("gaps", "large"):
        X.data[::50] = np.nan if form == "gaps" else 1e4
    X = {"float32": (X / 4).astype(np.float32), "dense": X.toarray()}.get(form, X)
    agree(both, bnb.Multinomial(), X, y, weights, X, 1e-7)


def test_mixed_frame(both):
    X, y = mixed(200)
    agree(both, FEATURES, X, y, None, mixed(seed=1)[0])


@pytest.mark.parametrize(
    ("family", "value"),
    [
        (bnb.Gaussian(), np.inf),
        (bnb.Categorical(), -np.inf),
        (bnb.Multinomial(), -1.0),
        (bnb.Bernoulli(), 2.0),
    ],
)
def test_kernels_validate(both, family, value):
    good = np.eye(3000, 3)
    bad = good.copy()
    bad[1501, 2] = value
    form = sparse.csr_array if family == bnb.Multinomial() else np.array

    def messages():
        model = bnb.NaiveBayes(family).fit(form(good), np.arange(3000) % 2)
        for call in (model.predict, lambda X: model.fit(X, np.arange(3000) % 2)):
            with pytest.raises(ValueError, match=f"Column 2 holds {value}"):
                call(form(bad))

    list(both(messages))


def large_answer(seed=0):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(60_000, 40)), rng.integers(3, size=60_000)
    return bnb.NaiveBayes().fit(X, y).predict_proba(X)


def test_threads_and_workers_change_nothing(monkeypatch):
    expected = large_answer()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(large_answer, [0] * 4))
    answers += joblib.Parallel(2)(joblib.delayed(large_answer)() for _ in range(2))
    for threads in ("1", "5"):
        monkeypatch.setattr(
            "bayesnb.support.blocks.thread_count", lambda threads=threads: int(threads)
        )
        answers.append(large_answer())
    assert all(np.array_equal(answer, expected) for answer in answers)


@pytest.mark.slow
def test_kernels_work_where_no_cache_can_be_written():
    program = """
import numpy as np
from bayesnb.support.kernels import softmax
print(softmax(np.zeros((1, 2))))
"""
    # Only the cache folder named here is tried, and it lies below a file.
    env = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": f"{__file__}/cache",
    }
    output = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | env, text=True
    )
    assert output.strip() == "[[0.5 0.5]]"


@pytest.mark.parametrize("rows", [60, 3000, 60_000])
def test_gaussian_fitted_with_gaps_is_exact_at_every_weight_of_tail(both, rows):
    """The sizes lead to shared logs, the long series and the short one."""
    rng, y = np.random.default_rng(0), np.arange(rows) % 2
    X = rng.normal(y[:, None], 1, (rows, 12))
    X[rng.random(X.shape) < 0.05] = np.nan
    model, queries = bnb.NaiveBayes(bnb.Gaussian()).fit(X, y), np.resize(X, (1024, 12))
    queries *= np.repeat([0.1, 1, 1.5, 2, 4, 8, 16, 1000], 128)[:, None]
    formula, kernel = both(lambda: model.predict_joint_log_proba(queries))
    np.testing.assert_allclose(kernel, formula, rtol=1e-13)


def test_log_gamma_differences():
    rng = np.random.default_rng(0)
    a, x = 10 ** rng.uniform(-12, 3, 20_000), 10 ** rng.uniform(-9, 3, 20_000)
    expected = gammaln(a + x) - gammaln(a)
    # At a large a, SciPy's difference cancels. Whole steps are then a sum of logs.
    a[:1000], x[:1000] = 10 ** rng.uniform(3, 20, 1000), 3
    expected[:1000] = np.log(a[:1000, None] + np.arange(3)).sum(axis=1)
    log_risings(a, x, len(a))
    np.testing.assert_allclose(a, expected, rtol=0, atol=2e-11)


@pytest.mark.parametrize("n_classes", [2, 7, 600])
def test_fractional_counts(both, n_classes):
    rng, y = np.random.default_rng(0), np.arange(600) % n_classes
    X = sparse.csr_array(rng.random((600, 400)) * (rng.random((600, 400)) < rng.random((600, 1))))
    model = bnb.NaiveBayes(bnb.Multinomial(), smoothing=0.01).fit(X, y)
    formula, kernel = both(lambda: model.predict_joint_log_proba(X[:10]))
    np.testing.assert_allclose(kernel, formula, rtol=0, atol=1e-9)
