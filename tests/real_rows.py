"""Tables with the faults of real ones, and known truths."""

import numpy as np
import pandas as pd
from scipy.special import expit


def patients(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    return X, (rng.random(rows) < expit(X["a"].to_numpy())) * 1


def visits(seed, noise=0.1, people=60, times=5):
    """Give rows, labels and each row's patient. All the first visits come first."""
    (X, y), who = patients(people, seed), np.tile(np.arange(people), times)
    jitter = np.random.default_rng(1000 + seed).normal(0, noise, (len(who), 5))
    return X.iloc[who].reset_index(drop=True) + jitter, y[who], who


def applicants(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    income, late = rng.lognormal(10.5, 0.5, rows), rng.poisson(0.9, rows).clip(max=5)
    owner = rng.random(rows) < 0.5
    odds = 1.5 + 1.5 * (np.log(income) - 10.5) - 0.8 * late + 0.5 * owner
    X = pd.DataFrame({"income": income, "late": late, "owner": np.where(owner, "yes", "no")})
    return X, (rng.random(rows) < expit(odds)) * 1
