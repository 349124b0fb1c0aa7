"""The SQL, run by real databases."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from card_support import INCOME, lenders_card, lending, probes
from support import close

import bayesnb as bnb

TABLE = '贷款 "2024"; DROP TABLE t'


def in_sqlite(X, query):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql(TABLE, database, index=False)
        return database.execute(query).fetchall()


def in_duckdb(X, query):
    with pytest.importorskip("duckdb").connect() as database:
        database.register("frame", X)
        database.execute('CREATE TABLE "贷款 ""2024""; DROP TABLE t" AS FROM frame')
        return database.execute(query).fetchall()


both = pytest.mark.parametrize("run", [in_sqlite, in_duckdb])


def agree(run, model, X):
    rows = run(X, model.to_sql(TABLE))
    place = model.classes_.tolist().index(model.scorecard().attrs["target"])
    assert {len(row) for row in rows} == {X.shape[1] + 2}
    assert [row[-2] for row in rows] == model.predict_points(X).tolist()
    close([row[-1] for row in rows], model.predict_proba(X)[:, place], 1e-12)


@both
@pytest.mark.parametrize("settings", [{}, {"target": "bad", "points": -5, "odds": 0.1}])
def test_cuts_gaps_codes_and_odd_names_get_pythons_points(run, settings):
    model = lenders_card(**settings)
    assert "drop" not in model.families_.values()
    agree(run, model, probes(model))
    agree(run, model.with_class_prior([0.99, 0.01]), lending(1500, 0)[0])


@both
def test_cuts_of_many_digits_are_exact(run):
    x = np.tile(1 + np.arange(4) / 3e11, 50) * 1234.5678
    X = pd.DataFrame({"x": x, "n": range(200)})
    model = bnb.Scorecard().fit(X, np.tile([0, 1], 100))
    cuts = np.array(model.families_["x"].cuts)
    agree(run, model, pd.DataFrame({"x": [*cuts, *np.nextafter(cuts, np.inf)], "n": 0}))


@both
@pytest.mark.filterwarnings("ignore:No column carries")
def test_a_card_with_no_column_is_its_base(run):
    X = pd.DataFrame({"x": [1.5] * 9})
    agree(run, bnb.Scorecard().fit(X, np.arange(9) % 2), X)


def test_an_absent_column_is_an_error_and_not_a_string():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(lending(20, 0)[0].drop(columns=INCOME), lenders_card(200).to_sql(TABLE))
