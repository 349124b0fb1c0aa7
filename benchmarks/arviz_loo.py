"""How closely ArviZ's leave-one-out, on the conditional log likelihood, follows `loo_proba`."""

import warnings

import arviz as az
import numpy as np
from sklearn.datasets import load_iris, load_wine
from timing import heading, line

import bayesnb as bnb

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    heading("Data", "Sum of log loo_proba", "az.loo", "Largest gap in a row's probability")
    for name, (X, y) in {
        "Penguins": bnb.datasets.load_penguins(),
        "Iris": load_iris(return_X_y=True),
        "Wine": load_wine(return_X_y=True),
    }.items():
        model = bnb.NaiveBayes().fit(X, y)
        exact = model.loo_proba(X, y)[np.asarray(y)[:, None] == model.classes_]
        idata = model.to_arviz(X, y, random_state=0, log_likelihood="conditional")
        loo = az.loo(idata, pointwise=True)
        logs = np.asarray(loo.loo_i if az.__version__.startswith("0.") else loo.elpd_i)
        gap = np.abs(np.exp(logs) - exact).max()
        line(name, f"{np.log(exact).sum():.2f}", f"{logs.sum():.2f}", f"{gap:.3f}")
