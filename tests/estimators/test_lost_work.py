"""Work that must survive other writers, interruptions, changed parameters and a broken cache."""

import errno
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from cli_support import fitting, in_scratch_folder, refused, run  # noqa: F401
from numba.core.caching import IndexDataCacheFile
from support import MODEL_FILES, close

import bayesnb as bnb
from bayesnb.cli.commands.update import run_update
from bayesnb.support.kernels import kernel

X = pd.DataFrame({"a": list("xyzxyyzx"), "b": list("ppqqpqqp")})
y = np.array(list("mnmnmnnm"))


def rows_in(model):
    return model.posterior().concentration.sum() - len(model.classes_)


def at_once(monkeypatch, owner, name, job, threads):
    """Run `job` in threads that wait for each other in a method, unless a lock keeps them apart."""
    barrier, method = threading.Barrier(threads), getattr(owner, name)

    def meet(*arguments):
        with suppress(threading.BrokenBarrierError):
            barrier.wait(timeout=1)
        return method(*arguments)

    monkeypatch.setattr(owner, name, meet)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(job, range(threads)))


@pytest.mark.slow
def test_updates_at_once_keep_every_row_and_leave_no_file(monkeypatch):
    run(*fitting(X.assign(kind=y)))
    Path("link.bnb").symlink_to("model.bnb")

    def update(number):
        run_update(Path("model.bnb" if number else "link.bnb"), Path("data.csv"))

    at_once(monkeypatch, bnb.NaiveBayes, "save", update, 3)
    assert rows_in(bnb.load("model.bnb")) == 4 * len(y)
    assert {path.name for path in Path().iterdir()} == {"data.csv", "link.bnb", "model.bnb"}


def test_a_read_only_model_is_not_updated():
    run(*fitting(X.assign(kind=y)))
    path = Path("model.bnb")
    before = path.read_bytes()
    path.chmod(0o444)
    assert "model.bnb is read-only" in refused("update", "model.bnb", "data.csv")
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("method", "before", "after"), [("partial_fit", 0, 4), ("partial_fit", 1, 5), ("forget", 5, 1)]
)
@pytest.mark.slow
def test_four_threads_keep_every_row(monkeypatch, method, before, after):
    model = bnb.NaiveBayes().fit(X, y, before) if before else bnb.NaiveBayes()
    at_once(monkeypatch, bnb.NaiveBayes, "_adopt", lambda _: getattr(model, method)(X, y), 4)
    for same in model, deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert rows_in(same) == after * len(y)


@pytest.mark.filterwarnings("ignore:.*(draws|chains)")
@pytest.mark.parametrize(("chains", "step"), [(3, 5), (3, 35), (3, 55), (1, 5)])
@pytest.mark.usefixtures("uncompiled")
@pytest.mark.slow
def test_an_interrupted_sampler_leaves_the_model_as_it_was(monkeypatch, chains, step):
    import pymc as pm

    model = bnb.load(MODEL_FILES / "version-1/MCMCNaiveBayes.bnb")
    family = bnb.Categorical(bnb.HierarchicalDirichlet())
    model.set_params(features=family, chains=chains, tune=10, draws=10)
    before, take_step, steps = model.summary(), pm.NUTS.step, []

    def interrupted(self, point):
        steps.append(point)
        if len(steps) == step:
            raise KeyboardInterrupt
        return take_step(self, point)

    monkeypatch.setattr(pm.NUTS, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[["b"]], y)
    assert len(steps) <= step + 1
    pd.testing.assert_frame_equal(model.summary(), before)


def double(x):
    return 2 * x


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("content", [b"", b"not a pickle", pickle.dumps(numba.__version__)])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_rebuilt(cache, suffix, content):
    kernel(double)(1)
    (path,) = cache.rglob(f"*.{suffix}")
    path.write_bytes(content)
    assert kernel(double)(2) == 4
    again = kernel(double)
    assert again(3) == 6
    assert again.stats.cache_hits


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES])
def test_a_cache_that_takes_no_files_is_done_without(cache, monkeypatch, code):
    def refuse(self, path):
        raise OSError(code, "Cannot write")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", refuse)
    assert kernel(double)(2) == 4


CHANGES = [
    (bnb.NaiveBayes, {"smoothing": 5}),
    (bnb.NaiveBayes, {"smoothing": "evidence"}),
    (bnb.NaiveBayes, {"class_prior": [0.9, 0.1]}),
    (bnb.NaiveBayes, {"features": {"a": bnb.Categorical(bnb.Dirichlet(3))}}),
    (bnb.NaiveBayes, {"features": {("a", "b"): bnb.Categorical(bnb.Dirichlet(3))}}),
    (bnb.NaiveBayes, {"features": {"a": "drop"}}),
    (bnb.NaiveBayes, {"features": bnb.Text()}),
    (bnb.AODE, {"smoothing": 5}),
    (bnb.AODE, {"shrinkage": 1}),
]


@pytest.mark.parametrize(("kind", "change"), CHANGES)
def test_merge_goes_by_what_was_learned(kind, change):
    a, b = kind().fit(X, y).set_params(**change), kind(**change).fit(X, y)
    for first, second in (a, b), (b, a):
        with pytest.raises(ValueError, match="Cannot merge"):
            first.merge(second)
    close(a.fit(X, y).merge(b).predict_proba(X), kind(**change).fit(X, y, 2).predict_proba(X))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("kind", "change"), CHANGES)
def test_learning_on_after_set_params_warns(kind, change):
    model = kind().fit(X, y).set_params(**change)
    for method in model.partial_fit, model.forget:
        with pytest.warns(UserWarning, match=f"{next(iter(change))}.* changed after the fit"):
            method(X, y)
    close(model.predict_proba(X), kind().fit(X, y).predict_proba(X))
    model.fit(X, y).set_params(estimate="map").partial_fit(X, y)
