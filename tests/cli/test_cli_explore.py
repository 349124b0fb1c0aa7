"""The page of `bayesnb explore`, worked by keyboard in two browsers and held to the library."""

import json
import re

import browsers
import numpy as np
import pandas as pd
import pytest
from browsers import Page
from click.testing import CliRunner
from scipy import stats

import bayesnb as bnb
from bayesnb.cli import main
from bayesnb.cli.catalogue import FAMILIES
from bayesnb.cli.commands import explore as sources

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ESTIMATES = ["mle", "map", "bayes"]
browser = browsers.browser
RARE = [f"word{n}" for n in range(40)]
MARKUP = "</script><img src=x onerror=alert(1)>"


def explore(*arguments):
    return CliRunner().invoke(main, ["explore", *map(str, arguments)], catch_exceptions=False)


def write_page(folder, table=None, *options):
    arguments = []
    if table is not None:
        table.to_csv(folder / "rows.csv", index=False)
        arguments = [folder / "rows.csv", "--target", table.columns[-1], *options]
    result = explore(*arguments, "--out", folder / "page.html")
    assert result.exit_code == 0, result.output
    return folder / "page.html"


def contents(path):
    return json.loads(re.search('id="lesson">(.*?)</script>', path.read_text("utf-8"))[1])


class Explorer(Page):
    def assert_shows(self, model, row):
        for e, estimate in enumerate(ESTIMATES):
            proba = model.set_params(estimate=estimate).predict_proba(row)[0]
            assert self.numbers(f"#proba-{e} b") == pytest.approx(100 * proba, abs=0.101)
        doubt = model.predict_uncertainty(row)
        for k in range(len(model.classes_)):
            ends = self.numbers(f"#proba-2 .chance:nth-child({k + 1}) small")[[0, -1]] / 100
            assert ends == pytest.approx([doubt.lower[0, k], doubt.upper[0, k]], abs=0.00101)

        against, target = self.texts("#sides .name")
        costly = self.texts("#costly :checked")[0]
        costs = np.where(model.classes_ == costly, self.numbers("#cost-value"), 1)
        loss = (1 - np.eye(len(costs))) * costs[:, None]
        for e, estimate in enumerate(ESTIMATES):
            lines = model.set_params(estimate=estimate).explain(row, target, against, draws=1)
            *shares, total = self.numbers(f"#shares td:nth-child({e + 2})")
            expected = lines["log_odds"].sum(skipna=False)
            # From 1,000 on, a share is written with one digit.
            error = 0.006 if abs(expected) < 1000 else abs(np.nan_to_num(expected)) / 2
            assert total == pytest.approx(expected, abs=error, nan_ok=True)
            if estimate == "bayes":
                filled = lines[lines["value"].notna() | (lines["column"] == "(prior)")]
                assert shares == pytest.approx(filled["log_odds"].tolist(), abs=0.006)
            self.assert_decides(e, model, row, loss, list(model.classes_).index(costly))

    def assert_decides(self, e, model, row, loss, costly):
        place, result = f".decision:nth-child({e + 1})", model.decide(row, loss)
        risks = dict(zip(result.actions, result.risk[0], strict=True))
        assert risks[self.texts(f"{place} p .name")[0]] == pytest.approx(min(risks.values()))
        expected = [risks[name] for name in self.texts(f"{place} .risk .name")]
        assert self.numbers(f"{place} .risk b") == pytest.approx(expected, rel=0.006, abs=0.001)
        (flip,) = self.texts(f"{place} .flip")
        if found := re.search(r"a cost of ([\d.]+):", flip):
            for factor in 0.99, 1.01:
                nearby = loss.copy()
                nearby[costly] = np.sign(loss[costly]) * float(found[1]) * factor
                chosen = model.decide(row, nearby).action[0] == model.classes_[costly]
                assert chosen == (factor > 1)
        else:
            assert not 0.002 < model.predict_proba(row)[0, costly] < 0.998, flip


@pytest.fixture(scope="module")
def credit_page(tmp_path_factory):
    return write_page(tmp_path_factory.mktemp("credit"))


def learned_rows(page):
    """Read from the page the rows that it says it has learned, and the prior's strength."""
    heading, *lines = page.table("training")
    rows = pd.DataFrame(lines, columns=heading)
    rows = rows[rows.pop("Learned?") == "yes"]
    assert [len(rows)] == page.numbers("#size-value")
    X = rows.iloc[:, 1:]
    return X.mask(X == "(empty)"), rows.iloc[:, 0], page.numbers("#strength-value")[0]


def check_credit(page):
    X, y, strength = learned_rows(page)
    levels = {"has_job": ["no", "yes"], "has_house": ["no", "yes"], "education": list("DST")}
    features = {name: bnb.Categorical(categories=each) for name, each in levels.items()}
    model = bnb.NaiveBayes(features, smoothing=strength, class_prior=bnb.Dirichlet(strength))
    cells = [None if cell == "(empty)" else cell for cell in page.texts(".cells :checked")]
    page.assert_shows(model.fit(X, y), pd.DataFrame([cells], columns=X.columns))

    for clue, *shown in page.table("counts")[1:]:
        column, level = clue.split(" = ")
        counts = [f"{sum(X[column][y == k] == level)} of {sum(y == k)}" for k in model.classes_]
        assert [text.partition("MAP")[0] for text in shown] == counts
    column, level = page.texts("#clue :checked")[0].split(" = ")
    expected = []
    for k in model.classes_:
        count, total = sum(X[column][y == k] == level), sum(y == k)
        law = stats.beta(count + strength, total - count + strength * (len(levels[column]) - 1))
        expected += [count / total, law.mean(), *law.interval(0.9)]
    assert page.numbers("#curves .hint") == pytest.approx(expected, rel=0.006, abs=1e-6)


@pytest.mark.slow
def test_the_page_opens_on_a_zero_count(browser, credit_page):
    page = Explorer(browser, credit_page)
    assert "MLE calls “refused” impossible" in page.texts("#verdict")[0]
    assert page.texts("#proba-0 b") == ["100%", "0%"]
    assert page.numbers("#proba-2 b")[1] > 30
    assert page.texts("#counts .zero")[0].startswith("0 of ")
    check_credit(page)
    assert page.texts(".decision p .name") == ["approved"] * 3
    assert page.texts(".flip")[0] == "No cost flips it, since it calls “refused” impossible."
    page.press("cost", "RIGHT")
    assert page.texts(".decision p .name") == ["approved", "refused", "refused"]
    page.press("size", "END")
    assert "No count is zero" in page.texts("#verdict")[0]
    X, y, _ = learned_rows(page)
    assert y.value_counts().to_dict() == {"approved": 10, "refused": 5}
    assert sorted(X["education"]) == sorted(bnb.datasets.load_credit()[0]["education"])


@pytest.mark.slow
def test_every_control_brings_up_the_librarys_numbers(browser, credit_page):
    page = Explorer(browser, credit_page)
    moves = [
        ("size", "END"),
        ("strength", "HOME"),
        ("cell-0", "DOWN"),
        ("cell-1", "DOWN"),
        ("cell-2", "UP"),
        ("clue", "HOME"),
        ("cost", "END"),
        ("costly", "HOME"),
        ("cell-0", "END"),
        ("size", "HOME"),
        ("strength", "END"),
        ("size", "RIGHT", "RIGHT"),
        ("cost", "HOME"),
    ]
    controls = browser.find_elements("css selector", "input, select")
    assert {control.get_attribute("id") for control in controls} == {move[0] for move in moves}
    for move in moves:
        before = page.texts("main")
        page.press(*move)
        assert page.texts("main") != before, move
        check_credit(page)
    page.press("cell-1", "END")
    page.press("cell-2", "END")
    assert page.texts("#question") == ["This row has no clue to show."]
    page.assert_sound()


@pytest.mark.slow
def test_tab_reaches_every_control(browser, credit_page):
    stops = Explorer(browser, credit_page).tab_stops()
    cells = ["cell-0", "cell-1", "cell-2"]
    assert stops == ["size", "strength", *cells, "summary", "clue", "costly", "cost"]


@pytest.mark.slow
def test_equal_risks_are_called_a_tie(browser, credit_page):
    page = Explorer(browser, credit_page)
    for control, key in ("size", "HOME"), ("cell-0", "END"), ("cell-1", "END"), ("cell-2", "END"):
        page.press(control, key)
    assert page.texts(".decision p")[2] == "Bayes decides approved, on a tie."
    assert page.texts(".risk b") == ["0.5"] * 6


@pytest.mark.slow
def test_curves_have_the_shape_of_the_posterior(credit_page):
    lesson = contents(credit_page)
    fit = lesson["fits"][-1][lesson["strengths"].index(3)]
    names = [parameter["name"] for parameter in lesson["parameters"]]
    count, total, _, _, *curves = fit["parameters"][names.index("education = S")][0]
    assert (count, total) == (3, 10)
    for place, law in zip(curves, [stats.beta(3, 6), stats.beta(6, 13)], strict=True):
        curve = lesson["curves"][place]
        heights = np.array(curve["thousandths"]) * curve["peak"] / 1000
        middles = np.linspace(*curve["span"], 2 * len(heights) + 1)[1::2]
        assert heights == pytest.approx(law.pdf(middles), abs=0.02)


@pytest.mark.slow
def test_a_messy_table_stays_text_and_gives_the_librarys_numbers(browser, tmp_path):
    rng, words = np.random.default_rng(0), ["很好", "难吃", "fresh", "late", "</script>"]
    table = pd.DataFrame(
        {
            MARKUP: rng.choice([MARKUP, "红", "{{ 7 * 7 }}", None], 18),
            "weight": np.where(rng.random(18) < 0.15, np.nan, rng.normal(1e8, 9, 18).round(1)),
            "评论": [" ".join(rng.choice(words, 3)) for _ in range(18)],
            "class": ["<!--", "好", MARKUP] * 6,
        }
    )
    page = Explorer(browser, write_page(tmp_path, table, "--family", "评论=text"))
    assert set(page.texts("#costly option")) == set(table["class"])
    assert page.texts("#cells dt") == list(table.columns[:-1])
    weights = table["weight"]
    for move in [
        ("row", "HOME"),
        ("size", "END"),
        ("row", "DOWN"),
        ("strength", "END"),
        ("row", "END"),
    ]:
        page.press(*move)
        X, y, s = learned_rows(page)
        prior = bnb.NormalInverseGamma(weights.mean(), 2 * s, s, s * weights.var(ddof=0))
        features = {
            MARKUP: bnb.Categorical(categories=table[MARKUP].dropna().unique()),
            "weight": bnb.Gaussian(prior),
            "评论": bnb.Text(),
        }
        model = bnb.NaiveBayes(features, smoothing=s, class_prior=bnb.Dirichlet(s))
        row = pd.DataFrame([page.texts("#cells dd")], columns=X.columns)
        row = row.mask(row == "(empty)").astype({"weight": float})
        page.assert_shows(model.fit(X.astype({"weight": float}), y), row)
        assert row["评论"][0] not in X["评论"].tolist()
        for keys in ["HOME"], ["DOWN"], ["END"]:
            page.press("clue", *keys)
            if page.texts("#clue :checked") == ["weight"]:
                means = model.summary().query("parameter == 'mean'")[["estimate", "lower", "upper"]]
                shown = page.numbers("#curves .hint").reshape(-1, 4)[:, 1:]
                assert shown == pytest.approx(means.to_numpy(), abs=0.06)
                seen = X["weight"].astype(float).groupby(y).std(ddof=0).dropna().tolist()
                for place in "#curves .spread", "#counts td div":
                    found = re.findall(
                        r"spread ([\d.]+)(?: by MLE|$)", "\n".join(page.texts(place)), re.M
                    )
                    assert list(map(float, found)) == pytest.approx(seen, rel=0.006)
            page.assert_sound(longest_word=0)  # The markup is wider than a third of a phone.


@pytest.fixture(scope="module")
def messages_page(tmp_path_factory):
    """Three classes of long texts, each with common words of its own and many rare ones."""
    rng, kinds = np.random.default_rng(0), ["complaint", "question", "compliment"] * 6
    texts = [
        " ".join([*rng.choice([f"{k}{n}" for n in range(9)], 6), *rng.choice(RARE, 9), *["so"] * 3])
        for k in kinds
    ]
    table = pd.DataFrame({"message": texts, "kind": kinds})
    return write_page(tmp_path_factory.mktemp("messages"), table, "--family", "message=text")


@pytest.mark.slow
def test_a_text_is_shown_whole_with_its_repeats_and_the_word_to_blame(browser, messages_page):
    page, blamed = Explorer(browser, messages_page), set()
    written = pd.read_csv(messages_page.with_name("rows.csv"))["message"]
    assert written.str.len().min() > 100
    for row_key in "HOME", "END":
        page.press("row", row_key)
        text = page.seen("#cells dd")
        assert text in written.tolist()
        for size_key in ["HOME", *["RIGHT"] * 12]:
            page.press("size", size_key)
            (word,) = re.findall(r"so far has “(\w+)”", page.texts("#verdict")[0])
            times = text.split().count(word)
            clue = f"“{word}” in message" + f", {times} times" * (times > 1)
            assert clue in page.texts("#counts tr:has(.zero) th")
            assert clue in page.texts("#shares th")
            blamed.add(clue)
    assert len(blamed) > 3
    assert any(clue.endswith("times") for clue in page.texts("#counts th"))


@pytest.mark.slow
@pytest.mark.parametrize("width", [390, 1100])
def test_every_class_is_in_sight(browser, messages_page, width):
    page = Explorer(browser, messages_page, width)
    assert {len(line) for line in page.table("counts")} == {1 + 3}
    page.assert_sound()


@pytest.fixture(scope="module")
def passengers_page(tmp_path_factory):
    rng, y = np.random.default_rng(1), np.arange(24) % 2
    table = pd.DataFrame(
        {
            "name": [f"{'Mr' if i % 3 else 'Ms'} {'abcdefg'[i % 7]}son n{i}" for i in range(24)],
            "age": rng.normal(30 + 12 * y, 8).round(),
            "deck": np.where(y, rng.choice(list("ab"), 24), rng.choice(list("abc"), 24)),
            "y": y,
        }
    )
    return write_page(tmp_path_factory.mktemp("passengers"), table, "--family", "name=text")


@pytest.mark.slow
def test_a_mixed_table_opens_on_a_cells_zero_and_says_how_it_was_read(passengers_page):
    lesson = contents(passengers_page)
    start = lesson["opening"]
    answer = lesson["fits"][start["size"]][start["strength"]]["answers"][start["row"]]
    mle, *others = np.array(answer["proba"])[:, start["costly"]]
    assert mle == 0
    assert all(0.1 < p < 0.9 for p in others)
    assert lesson["clues"][answer["zeros"][start["costly"]]].startswith("deck = ")
    for words in "text: 'name'", "numbers: 'age'", "categories: 'deck'", "--drop":
        assert words in " ".join(lesson["notes"])


@pytest.mark.slow
def test_a_page_of_a_users_file_opens_where_each_slider_changes_something(browser, passengers_page):
    page = Explorer(browser, passengers_page)
    before = page.texts(".decision p .name")[2]
    page.press("cost", "END")
    assert page.texts(".decision p .name")[2] == page.texts("#costly :checked")[0] != before
    for control, keys in ("strength", ["HOME", "END"]), ("size", ["RIGHT"] * 13):
        page = Explorer(browser, passengers_page)
        chances = [page.numbers("#proba-2 b")[0]]
        for key in keys:
            page.press(control, key)
            chances.append(page.numbers("#proba-2 b")[0])
        assert np.ptp(chances) > 5


@pytest.mark.slow
def test_a_strong_prior_makes_a_number_fade(passengers_page):
    lesson = contents(passengers_page)
    pulls = [
        sum(
            abs(bayes)
            for answer in fit["answers"]
            for clue, _, _, bayes in answer["shares"]
            if lesson["clues"][clue].startswith("age = ")
        )
        for fit in lesson["fits"][-1]
    ]
    assert pulls == sorted(pulls, reverse=True)
    assert pulls[-1] < pulls[0] / 5


@pytest.mark.slow
def test_a_long_wide_table_is_cut_down_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MOST_EXPLORED_ROWS", 40)
    monkeypatch.setattr(sources, "MOST_EXPLORED_COLUMNS", 1)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(["a", "b"], (100, 3)), columns=["noise", "clue", "more"])
    lesson = contents(write_page(tmp_path, table.assign(same="x", y=table["clue"] == "a")))
    assert (lesson["columns"], lesson["sizes"][-1]) == (["clue"], 40)
    for words in "40 of the 100 rows", "1 of 3 columns":
        assert words in " ".join(lesson["notes"])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("a,p\nb,q\na,q", [], "with --target"),
        ("a,p\nb,p\na,p", ["--target", "y"], "two classes"),
        ("a,p\nb,q", ["--target", "y"], "more rows than classes"),
        ("1.5,p\n1.5,q\n1.5,q", ["--target", "y"], "no column"),
        ("1,p\n5,q\n2,q", ["--target", "y", "--family", "x=poisson"], "takes categorical"),
        ("\n".join(f"{'ab'[i % 2]},c{i % 11}" for i in range(44)), ["--target", "y"], "10 classes"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_a_page_cannot_show_is_refused(tmp_path, rows, options, message):
    (data := tmp_path / "rows.csv").write_text(f"x,y\n{rows}\n")
    (out := tmp_path / "page.html").write_text("kept")
    result = explore(data, *options, "--out", out)
    assert result.exit_code != 0
    assert message in result.output
    assert out.read_text() == "kept"


def test_options_without_data_are_refused(tmp_path):
    assert "give DATA" in explore("--target", "y", "--out", tmp_path / "page.html").output


def test_the_help_lists_the_families_that_a_page_takes():
    words = set(re.findall(r"\w+", explore("--help").output))
    taught = {family.__name__.lower() for family in sources.TAUGHT}
    assert words & {*FAMILIES, "auto"} == taught
