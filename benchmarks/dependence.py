"""The dependence models: ten-fold accuracy, the choice of shrinkage, and speed beside peers.

The peers are not dependencies of the project: pip install scikit-bayes pgmpy
"""

import numpy as np
import pandas as pd
import protocol
from sklearn.model_selection import StratifiedKFold, cross_val_score
from timing import best_times, heading, line, peak_bytes

import bayesnb as bnb


def ten_fold(tables):
    models = [bnb.NaiveBayes(), bnb.SPODE(), bnb.AODE(), bnb.TAN(), bnb.KDB(), bnb.BayesNet()]
    heading("Ten-fold accuracy", *(type(model).__name__ for model in models))
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    for name in ("car", "vehicle"):
        line(name, *(f"{cross_val_score(m, *tables[name], cv=folds).mean():.3f}" for m in models))


def shrinkage(tables):
    strengths = 1, 4, 8, 16, 50
    splits = [protocol.split(*tables[name], 1000, 0) for name in protocol.for_choosing(tables)]
    heading("Log loss at shrinkage", *strengths)
    for kind in (bnb.AODE, bnb.TAN, bnb.KDB):
        losses = [
            [protocol.measure(kind(shrinkage=m), *split)["log_loss"] + 0.01 for split in splits]
            for m in strengths
        ]
        line(kind.__name__, *(f"{protocol.geometric_mean(row):.3f}" for row in losses))


def peer_aode(X, y, X_test):
    from skbn import AnDE

    model = AnDE(n_dependence=1, categorical_features=list(range(X.shape[1])))
    return model.fit(X.to_numpy(), y).predict(X_test.to_numpy())


def peer_tan(X, y, X_test):
    from pgmpy.estimators import TreeSearch
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteBayesianEstimator

    data = X.assign(label=y)
    search = TreeSearch(data, root_node=X.columns[0], n_jobs=1)
    tree = search.estimate(estimator_type="tan", class_node="label", show_progress=False)
    network = DiscreteBayesianNetwork(tree.edges()).fit(data, estimator=DiscreteBayesianEstimator())
    return network.predict_probability(X_test).to_numpy().argmax(axis=1)


def race(name, kind, peer, X, y, X_test, y_test):
    def ours():
        return kind(features=bnb.Categorical()).fit(X, y).predict(X_test)

    answers = []
    # pgmpy takes half a minute, so it gets one turn.
    rounds = 7 if kind is bnb.AODE else 1
    mine, theirs = best_times(ours, lambda: answers.append(peer(X, y, X_test)), rounds=rounds)
    predicted, peak = peak_bytes(ours)
    accuracy = f"{np.mean(predicted == y_test):.3f}, {np.mean(answers[0] == y_test):.3f}"
    line(
        name,
        kind.__name__,
        f"{theirs / mine:.1f}× ({mine * 1e3:.0f} ms)",
        f"{peak / 1e6:.0f} MB",
        accuracy,
    )


def speed(tables):
    import pgmpy.estimators  # noqa: F401 (so that importing is not timed)
    import skbn  # noqa: F401

    heading("Table", "Model", "Speed against the peer", "Memory", "Accuracy: ours, theirs")
    for name in ("adult", "letter", "splice"):
        X, y = tables[name]
        binned = {c: pd.qcut(X[c], 10, duplicates="drop") for c in X.select_dtypes("number")}
        X = X.assign(**binned).apply(lambda c: pd.factorize(c, use_na_sentinel=False)[0])
        X, y, X_test, y_test = protocol.split(X, pd.factorize(y)[0], len(y), 0, len(y))
        # pgmpy refuses a level that it has not seen.
        seen = X_test.apply(lambda c, X=X: c.isin(X[c.name])).all(axis=1).to_numpy()
        for kind, peer in [(bnb.AODE, peer_aode), (bnb.TAN, peer_tan)]:
            race(name, kind, peer, X, y, X_test[seen], y_test[seen])


if __name__ == "__main__":
    folder = protocol.arguments(__doc__).parse_args().data
    tables = {name: (X, y) for name, X, y in protocol.data_sets(folder, "tabular")}
    for part in (ten_fold, shrinkage, speed):
        part(tables)
