import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import mutual_info_score
from support import FEATURES, close, mixed, refit_without_each_row

import bayesnb as bnb

EDGES = [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d"), ("d", "e")]
LEVELS = {"a": 3, "b": 2, "c": 3, "d": 2, "e": 2}
MODELS = [bnb.SPODE(), bnb.AODE(), bnb.AODE("learned"), bnb.TAN(), bnb.KDB(), bnb.BayesNet()]
FIXED = [bnb.SPODE("b"), bnb.AODE(), bnb.BayesNet(EDGES)]
pytestmark = pytest.mark.filterwarnings("ignore:.*impossible in every class")


def table(rows, seed, gaps=0.25):
    rng = np.random.default_rng(seed)
    y, base = rng.integers(2, size=(2, rows))
    X = pd.DataFrame({c: (y + base + rng.binomial(2, 0.2, rows)) % n for c, n in LEVELS.items()})
    return X.map("v{}".format).astype(object).mask(rng.random(X.shape) < gaps), y


def enumerated(X, y, edges, shrinkage):
    """The whole joint distribution, from the manual's formula and plain counting."""

    def conditional(node, parents, world):
        rows = X[(y == world["class"]) & X[node].notna()]
        for parent in parents:
            rows = rows[rows[parent] == world[parent]]
        hits = (rows[node] == world[node]).sum()
        if not parents:
            return (hits + 1) / (len(rows) + LEVELS[node])
        return (hits + shrinkage * conditional(node, parents[:-1], world)) / (len(rows) + shrinkage)

    values = [[0, 1], *([f"v{k}" for k in range(n)] for n in LEVELS.values())]
    worlds = pd.DataFrame(itertools.product(*values), columns=["class", *LEVELS])
    p = ((np.bincount(y) + 1) / (len(y) + 2))[worlds["class"]]
    for node in LEVELS:
        parents = [parent for parent, child in edges if child == node]
        keys = ["class", node, *parents]
        cells = worlds[keys].drop_duplicates()
        cells["p"] = [conditional(node, parents, world) for _, world in cells.iterrows()]
        p = p * worlds.merge(cells, how="left")["p"].to_numpy()
    return worlds.assign(p=p)


def marginal(worlds, column, given):
    for name, value in given.items():
        worlds = worlds[worlds[name] == value]
    return worlds.groupby(column)["p"].sum()


@pytest.mark.parametrize("model", [*FIXED, bnb.TAN(), bnb.KDB(3)], ids=repr)
def test_predictions_equal_enumeration(model):
    X, y = table(60, 0)
    model = clone(model).fit(X, y)
    stars = [[(centre, c) for c in LEVELS if c != centre] for centre in LEVELS]
    joints = [
        enumerated(X, y, e, model.shrinkage)
        for e in (stars if isinstance(model, bnb.AODE) else [model.edges_])
    ]
    worlds = joints[0].assign(p=np.mean([joint["p"] for joint in joints], axis=0))
    queries = table(50, 1, gaps=0.5)[0]
    expected = [marginal(worlds, "class", row.dropna()) for _, row in queries.iterrows()]
    close(np.exp(model.predict_joint_log_proba(queries)), expected)
    close(np.exp(model.predict_joint_log_proba(queries.fillna("unseen"))), expected)


def test_queries_equal_enumeration():
    X, y = table(60, 0)
    model = bnb.BayesNet(EDGES).fit(X, y)
    worlds = enumerated(X, y, EDGES, model.shrinkage)
    for _, row in (
        table(25, 2, gaps=0.6)[0].assign(**{"class": [0, 1, None, None, None] * 5}).iterrows()
    ):
        for column in row.index[row.isna()]:
            expected = marginal(worlds, column, row.dropna())
            close(model.query(column, row.dropna().to_dict()), expected / expected.sum())


@pytest.mark.parametrize("estimate", ["bayes", "mle", "map-constrained"])
def test_no_edges_is_naive_bayes(estimate):
    X, y = mixed(60)
    settings = {"features": FEATURES | {"size": bnb.Binned()}, "estimate": estimate}
    naive = bnb.NaiveBayes(**settings).fit(X, y)
    for model in (bnb.KDB(0, **settings).fit(X, y), bnb.BayesNet([], **settings).fit(X, y)):
        close(model.predict_joint_log_proba(X), naive.predict_joint_log_proba(X))
        close(model.loo_proba(X, y), naive.loo_proba(X, y))
        close(model.log_evidence(), naive.log_evidence())


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_xor(model, seed):
    X = np.random.default_rng(seed).integers(2, size=(600, 4))
    y = X[:, 1] ^ X[:, 3]
    assert clone(model).fit(X[:400], y[:400]).score(X[400:], y[400:]) == 1


def planted(edges, nodes, seed, rows=6000):
    rng = np.random.default_rng(seed)
    y, X = rng.integers(2, size=rows), np.zeros((rows, nodes), int)
    for node in range(nodes):
        parents = [parent for parent, child in edges if child == node]
        pull = (2 * X[:, parents] - 1) @ rng.choice([-1.2, 1.2], len(parents)) + y - 0.5
        X[:, node] = rng.random(rows) < 1 / (1 + np.exp(-pull))
    return X, y


def equivalence_class(edges):
    skeleton = set(map(frozenset, edges))
    pairs = itertools.combinations(sorted(edges), 2)
    return skeleton, {(a, b, c) for (a, c), (b, d) in pairs if c == d and {a, b} not in skeleton}


@pytest.mark.parametrize("seed", range(4))
def test_planted_structures_are_recovered(seed):
    tree = [(0, 1), (0, 2), (2, 3), (2, 4), (4, 5)]
    assert equivalence_class(bnb.TAN().fit(*planted(tree, 6, seed)).edges_) == equivalence_class(
        tree
    )
    graph = [(0, 2), (1, 2), (2, 3), (2, 4), (3, 5), (4, 5), (5, 6)]
    found = bnb.BayesNet().fit(*planted(graph, 8, seed)).edges_
    assert equivalence_class(found) == equivalence_class(graph)


def test_search_finds_parents_that_only_help_together():
    X = np.random.default_rng(0).integers(2, size=(500, 5))
    y, X[:, 2] = X[:, 4].copy(), X[:, 0] ^ X[:, 1]
    assert bnb.BayesNet().fit(X[:, :4], y).query(2, {0: 1, 1: 0})[1] > 0.9


def test_tan_maximises_conditional_mutual_information():
    X, y = table(80, 3, gaps=0)

    def weight(edges):
        return sum(
            np.mean(y == k) * mutual_info_score(*(X[c][y == k] for c in e))
            for e in edges
            for k in (0, 1)
        )

    trees = itertools.product(LEVELS, repeat=4)
    pair = {e: weight([e]) for e in itertools.permutations(LEVELS, 2)}

    def rooted(parents):
        up = dict(zip("bcde", parents, strict=True)) | {"a": "a"}
        return all(up[up[up[up[node]]]] == "a" for node in up)

    best = max(sum(pair[e] for e in zip(t, "bcde", strict=True)) for t in trees if rooted(t))
    close(weight(bnb.TAN().fit(X, y).edges_), best)


@pytest.mark.parametrize("model", FIXED, ids=repr)
@pytest.mark.parametrize("estimate", ["bayes", "mle"])
def test_updates_and_leave_one_out_equal_refits(model, estimate):
    def make():
        return clone(model).set_params(estimate=estimate)

    X, y = table(30, 4)
    X.loc[29, ["a", "d"]], X.loc[28, "b"], y[27] = "once", "also once", 2
    whole, queries = make().fit(X, y), table(30, 5)[0]
    expected = whole.predict_joint_log_proba(queries)
    close(whole.loo_proba(X, y), refit_without_each_row(make, X, y))
    close(
        make()
        .fit(X[:15], y[:15])
        .merge(make().fit(X[15:], y[15:]))
        .predict_joint_log_proba(queries),
        expected,
    )
    close(
        make().fit(X[:15], y[:15]).partial_fit(X[15:], y[15:]).predict_joint_log_proba(queries),
        expected,
    )
    close(
        whole.forget(X[15:], y[15:]).predict_proba(queries),
        make().fit(X[:15], y[:15]).predict_proba(queries),
    )


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.slow
def test_mixed_tables_weights_and_draws(model):
    X, y = mixed(40)
    features = {key: FEATURES[key] for key in ("note", "tags", "visits")}
    model, weights = clone(model).set_params(features=features), np.arange(40) % 3
    copies = np.repeat(np.arange(40), weights)
    expected = clone(model).fit(X.iloc[copies], y[copies]).predict_proba(X)
    close(model.fit(X, y, weights).predict_proba(X), expected, 1e-6)
    close(model.sample_proba(X, draws=4000, random_state=0).mean(axis=0), expected, 0.035)
    assert set(model.summary()["family"]) >= {"Binned", "Text", "Poisson"}


def test_evidence_and_posterior_against_scipy():
    X, y = table(40, 6, gaps=0)[0][["a", "b"]], np.zeros(40)
    model = bnb.BayesNet([("a", "b")], shrinkage=3).fit(X, y)
    counts = pd.crosstab(X["a"], X["b"]).to_numpy()
    prior = 3 * (counts.sum(axis=0) + 1) / 42

    def sequence(n, a):
        orders = stats.multinomial.logpmf(n, n.sum(), np.ones(len(n)) / len(n)) + n.sum() * np.log(
            len(n)
        )
        return stats.dirichlet_multinomial.logpmf(n, a, n.sum()) - orders

    close(
        model.log_evidence(),
        sequence(counts.sum(axis=1), np.ones(3)) + sum(sequence(n, prior) for n in counts),
    )
    close(model.posterior("b", {"a": "v1"}).concentration[0], counts[1] + prior)


def test_cuts():
    def cuts(x, **settings):
        return (
            bnb.NaiveBayes(bnb.Binned(**settings)).fit(np.c_[x], np.zeros(len(x))).families_[0].cuts
        )

    assert cuts(np.arange(64)) == (15.5, 31.5, 47.5)
    assert cuts([0] * 90 + [1, 2, 3, 4, 5, 6], bins=4) == (0.5, 2.5, 4.5)
    assert cuts([7, 7, 7]) == ()
    model = bnb.NaiveBayes(bnb.Binned([1, 2])).fit([[1], [2], [9]], [0, 1, 2])
    assert model.predict([[-5], [1.01], [2.01]]).tolist() == [0, 1, 2]


def test_a_stream_that_starts_with_one_value_is_warned_of():
    with pytest.warns(UserWarning, match="fixed 0 at one bin"):
        bnb.AODE().partial_fit([[2.5]], [0]).partial_fit([[7.5]], [1])


def test_a_query_takes_a_row_and_the_labels_of_bins():
    model = bnb.BayesNet([("sex", "body_mass_g")]).fit(*bnb.datasets.load_penguins())
    by_label = model.query("sex", {"body_mass_g": model.query("body_mass_g").index[0]})
    close(by_label, model.query("sex", pd.Series({"body_mass_g": 100})))


def test_a_late_column_waits_for_its_cuts():
    model = bnb.TAN(features=bnb.Binned()).fit([[1, 1, np.nan], [2, 2, np.nan]], [0, 1])
    model.partial_fit([[1, 1, 10], [2, 2, 20]], [0, 1])
    assert model.families_[2] == bnb.Binned([15])
    assert model.predict([[np.nan, np.nan, 30]]).tolist() == [1]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            bnb.BayesNet([("a", "b"), ("b", "c"), ("c", "a")]),
            "cycle: 'a' -> 'b' -> 'c' -> 'a'|cycle: 'b'",
        ),
        (bnb.BayesNet([("a", "zebra")]), "'zebra'"),
        (bnb.SPODE("a", features={"a": bnb.Text()}), "'a' is Text"),
        (bnb.KDB(-1), "-1"),
        (bnb.TAN(estimate="map-constrained"), "no constrained mode"),
    ],
)
def test_bad_structures_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*table(20, 0))


def test_different_graphs_or_cuts_do_not_merge():
    X, y = table(40, 0)
    with pytest.raises(ValueError, match="different graphs"):
        bnb.TAN().fit(X[:20], y[:20]).merge(bnb.TAN().fit(X[20:], y[20:]))
    with pytest.raises(ValueError, match="column 0 is Binned"):
        bnb.AODE().fit([[2], [3]], [0, 1]).merge(bnb.AODE().fit([[2], [5]], [0, 1]))


@pytest.mark.slow
def test_thousands_of_levels_take_little_memory():
    X, y = (
        np.random.default_rng(0).integers(5000, size=(20_000, 4)) % [5000, 5000, 3, 3],
        np.arange(20_000) % 2,
    )
    tracemalloc.start()
    for model in MODELS:
        with pytest.warns(UserWarning, match="0, 1 will hang on the class"):
            clone(model).set_params(features=bnb.Categorical()).fit(X, y).predict(X)
    with pytest.raises(ValueError, match="past the limit.*columns 1, 0"):
        bnb.BayesNet([(0, 1)], features=bnb.Categorical()).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_a_gap_too_wide_to_sum_out_falls_back_with_a_warning():
    rng = np.random.default_rng(0)
    X, y = rng.integers(10, size=(300, 45)), rng.integers(2, size=300)
    edges = [(p, 9 + n) for n, pair in enumerate(itertools.combinations(range(9), 2)) for p in pair]
    model = bnb.BayesNet(edges, features=bnb.Categorical()).fit(X, y)
    rows = np.where(np.arange(45) < 9, np.nan, X[:3])
    with pytest.warns(UserWarning, match="tables with fewer parents"):
        result = model.predict_uncertainty(rows, draws=50)
    close(result.proba, bnb.NaiveBayes(bnb.Categorical()).fit(X, y).predict_proba(rows))
