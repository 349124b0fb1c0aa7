"""Any of PyMC's distributions as a family."""

import copy
import hashlib
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import log_loss
from support import close

import bayesnb as bnb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*(effective draws|R-hat)")]
D = bnb.Distribution
WEAK = D("Gamma", alpha=2, beta=0.5)


class ZeroInflatedPoisson:
    def __init__(self, psi, mu):
        self.psi, self.counts = psi, stats.poisson(mu)

    def rvs(self, random_state):
        return self.counts.rvs(random_state=random_state) * (
            random_state.random(len(self.psi)) < self.psi
        )

    def logpmf(self, x):
        return np.log(self.psi * self.counts.pmf(x) + (1 - self.psi) * (x == 0))


# Each column's family, and its true distribution in class k.
COLUMNS = {
    "claims": (
        D("NegativeBinomial", mu=WEAK, alpha=WEAK),
        lambda k: stats.nbinom(1.5, 1.5 / (3.5 + 4 * k)),
    ),
    "share": (D("Beta", alpha=WEAK, beta=WEAK), lambda k: stats.beta(2 + 2 * k, 5 - 2 * k)),
    "amount": (D("Gamma", alpha=WEAK, beta=WEAK), lambda k: stats.gamma(2 + 2 * k)),
    "wait": (D("Weibull", alpha=WEAK, beta=WEAK), lambda k: stats.weibull_min(1 + k, scale=2 + k)),
    "visits": (
        D("ZeroInflatedPoisson", psi=D("Beta", alpha=2, beta=2), mu=WEAK),
        lambda k: ZeroInflatedPoisson(0.5 + 0.3 * k, 2 + 2 * k),
    ),
}
# Each is drawn three times, since the luck of one set of 400 rows can cost 4%.
COPIES = {f"{name}{suffix}": name for suffix in ("", "2", "3") for name in COLUMNS}
FEATURES = {column: COLUMNS[name][0] for column, name in COPIES.items()}
FEATURES["events"] = D("Poisson", mu=WEAK)


def rows(count, seed):
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    X = pd.DataFrame({c: COLUMNS[name][1](y).rvs(random_state=rng) for c, name in COPIES.items()})
    events = np.where(rng.random(count) < 0.9, np.nan, rng.poisson(1 + 2 * y))
    return X.assign(events=events, town=rng.choice(["a", "b"], count)), y


X, Y = rows(400, 0)
WEIGHTS = np.where(X["events"].notna(), 1 + np.arange(400) % 3, 1)


def alone(X, column):
    return X[[column]].reindex(columns=X.columns)


@pytest.fixture(scope="module")
def model():
    """One fit serves all the columns, which are independent in the posterior."""
    sampler = bnb.MCMCNaiveBayes(FEATURES, draws=250, tune=250, chains=2, random_state=0)
    return sampler.fit(X, Y, WEIGHTS)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_comes_within_two_percent_of_the_true_model(model, name):
    (new, labels), truth, ratios = rows(4000, 1), COLUMNS[name][1](np.arange(2)), []
    for column in (column for column in COPIES if COPIES[column] == name):
        logs = (truth.logpmf if new[column].dtype == int else truth.logpdf)(
            new[[column]].to_numpy()
        )
        found = log_loss(labels, model.predict_proba(alone(new, column)))
        ratios.append(found / log_loss(labels, softmax(logs, axis=1)))
    assert np.mean(ratios) < 1.02


def test_a_poisson_with_gaps_and_weights_agrees_with_the_closed_form(model):
    import arviz as az

    exact = bnb.NaiveBayes(bnb.Poisson(bnb.Gamma(2, 0.5))).fit(X[["events"]], Y, WEIGHTS)
    law, drawn = exact.posterior("events"), model.idata_["posterior"]["distribution6_mu"]
    effective = az.ess(model.idata_)["distribution6_mu"].values
    errors = (
        (drawn.mean(["chain", "draw"]).values - law.shape / law.rate) * law.rate / law.shape**0.5
    )
    assert (np.abs(errors) * effective**0.5 < 4).all()
    new = pd.DataFrame({"events": range(6)})
    ours, theirs = (
        model.predict_uncertainty(new.reindex(columns=X.columns)),
        exact.predict_uncertainty(new),
    )
    # A 90% interval is 3.3 deviations wide.
    error = (theirs.upper - theirs.lower) / 3.3 / effective.min() ** 0.5
    assert (np.abs(ours.proba - theirs.proba) < 4 * error).all()


def test_reasons_decisions_summaries_and_plots(model):
    lines = model.explain(X[:3], 1, 0)
    close(
        lines.groupby("row")["log_odds"].sum(), np.diff(model.predict_log_proba(X[:3]))[:, 0], 1e-6
    )
    assert model.decide(X[:9], [[0, 1], [1, 0]]).action.tolist() == model.predict(X[:9]).tolist()
    mu = model.summary(0.99).query("column == 'claims' and parameter == 'mu'")
    assert (mu["lower"] < [2, 6]).all()
    assert (mu["upper"] > [2, 6]).all()
    assert set(mu["prior"]) == {repr(WEAK)}
    assert set(mu["family"]) == {"NegativeBinomial"}
    assert model.feature_importances_.argmin() == list(X).index("town")
    assert bnb.plots.intervals(model, X[:3]).get_ylabel() is not None


def test_diagnose(model):
    assert model.diagnose(X, Y).empty
    new = rows(300, 2)[0]
    assert model.diagnose(new).empty
    assert model.diagnose(new.assign(wait=new["wait"] * 12))["columns"].tolist() == [("wait",)]


def test_diagnose_names_a_distribution_that_does_not_fit(model):
    wider = X.assign(amount=X["amount"] ** 2 / 3)
    found = model.diagnose(wider, Y).query("finding == 'misfit'")
    assert found["columns"].tolist() == [("amount",)]
    assert "does not follow Gamma" in found["advice"].iloc[0]


def test_a_huge_value_is_not_taken_for_a_missing_one(model):
    huge = alone(pd.DataFrame(dict.fromkeys(X, np.array([1e5, 1e10]))), "claims")
    assert model.predict_proba(huge)[:, 1].min() > 0.99


@pytest.mark.parametrize(
    ("family", "message"),
    [
        (lambda: D("Poisson", mu=D("Normal", mu=0, sigma=100)), "Poisson needs mu >= 0.*'claims'"),
        (lambda: D("Normal", mu=WEAK, sigma=-1), "Normal needs sigma > 0"),
        (lambda: D("Poisson", mu=D("Gamma", alpha=-2, beta=1)), "A prior for 'claims'"),
        (lambda: D("Gamma", alpha=WEAK, beta=WEAK, mu=WEAK), "'mu' would be ignored"),
    ],
)
def test_a_bad_argument_is_not_blamed_on_the_rows(family, message):
    with pytest.raises(ValueError, match=message):
        bnb.MCMCNaiveBayes({"claims": family()}).fit(X[["claims"]], Y)


def test_a_new_value_outside_the_support_counts_as_unseen(model):
    odd = pd.concat(
        [X[:1].assign(share=1.5, claims=2.5), X[:1].assign(share=None, claims=None), X[:1]]
    )
    result = model.predict_uncertainty(odd)
    close(result.proba[0], result.proba[1])
    assert result.unseen.tolist() == [2, 0, 0]


def test_a_file_holds_no_code_and_an_altered_name_is_refused(model, tmp_path):
    model.save(path := tmp_path / "m.bnb")
    opened = bnb.load(path)
    assert opened.features == FEATURES
    assert np.array_equal(opened.predict_proba(X[:5]), model.predict_proba(X[:5]))
    body = path.read_bytes()[:-32]
    for name in (b"compile", b"Mixture", b"__doc__"):
        altered = body.replace(b'"Weibull"', b'"' + name + b'"')
        path.write_bytes(altered + hashlib.sha256(altered).digest())
        with pytest.raises(ValueError, match="malformed.*no scalar distribution"):
            bnb.load(path)


def test_it_is_plain_data():
    family = D("Binomial", n=5, p={"a": D("Beta", alpha=WEAK, beta=1), "b": 0.3})
    for other in (
        pickle.loads(pickle.dumps(family)),
        copy.deepcopy(family),
        eval(repr(family), vars(bnb) | {"Distribution": D}),
    ):
        assert (other, hash(other)) == (family, hash(family))
    assert clone(bnb.MCMCNaiveBayes({"x": family})).get_params()["features"] == {"x": family}
    assert family != D("Binomial", n=6, p=family.parameters["p"])


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("NegativeBinominal", {}, "Did you mean 'NegativeBinomial'"),
        ("sample", {}, "no scalar distribution"),
        ("Normal", {"sigam": 1}, "Did you mean 'sigma'"),
        ("NegativeBinomial", {"mu": WEAK}, "takes 'mu', 'alpha'"),
        ("Poisson", {}, "takes 'mu'"),
        ("Poisson", {"mu": bnb.Gamma(1, 1)}, "must be a number, a bayesnb.Distribution"),
        ("Poisson", {"mu": [1, 2]}, "must be a number"),
        ("Binomial", {"n": D("Poisson", mu=3), "p": 0.5}, "must be continuous"),
    ],
)
def test_a_wrong_name_or_argument_is_refused(name, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        D(name, **arguments)


@pytest.mark.parametrize(
    ("column", "value"),
    [("claims", -1), ("claims", 2.5), ("share", 1), ("amount", 0), ("wait", -3)],
)
def test_a_training_value_outside_the_support_is_named(column, value):
    cells = pd.DataFrame({column: [value, *X[column][:9]]})
    with pytest.raises(ValueError, match=f"'{column}' holds {value}"):
        bnb.MCMCNaiveBayes({column: FEATURES[column]}).fit(cells, Y[:10])


def test_other_refusals():
    with pytest.raises(ValueError, match="Use MCMCNaiveBayes"):
        bnb.NaiveBayes(FEATURES).fit(X, Y)
    with pytest.raises(ValueError, match="must name each of the classes: 0, 1"):
        bnb.MCMCNaiveBayes({"claims": D("Poisson", mu={0: WEAK, "1": WEAK})}).fit(X, Y)
    with pytest.raises(ValueError, match="same in every class"):
        bnb.MCMCNaiveBayes({"claims": D("Poisson", mu=2)}).fit(X, Y)


@pytest.mark.usefixtures("uncompiled")
def test_a_prior_in_a_prior_is_shared_and_a_dict_is_by_class():
    centre = D("Normal", mu=0, sigma=10)
    family = D(
        "Normal",
        mu=D("Normal", mu=centre, sigma=0.1),
        sigma={0: 2, 1: D("Uniform", lower=5, upper=6)},
    )
    model = bnb.MCMCNaiveBayes(family, draws=4, tune=4, chains=1).fit(
        X[["wait", "amount"]][:9], Y[:9]
    )
    assert model.idata_["posterior"]["distribution_mu_mu"].dims[2:] == ("distribution_column",)
    drawn = model._state.terms[0].draw_from_program(300, np.random.default_rng(0))
    assert np.diff(drawn["mu"], axis=2).std() < 0.2 < 5 < np.diff(drawn["mu"], axis=1).std()
    assert (drawn["sigma"][..., 0] == 2).all()
    assert (np.abs(drawn["sigma"][..., 1] - 5.5) <= 0.5).all()
