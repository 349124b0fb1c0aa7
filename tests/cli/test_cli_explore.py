"""The page of `bayesnb explore`, worked by keyboard in Chromium and held to the library."""

import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import bayesnb as bnb
from bayesnb.cli import main
from bayesnb.cli.explore import sources

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ESTIMATES = ["mle", "map", "bayes"]
MARKUP = "</script><img src=x onerror=alert(1)>"
QUIET = "gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"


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


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get(path.as_uri())

    def press(self, control, *keys):
        from selenium.webdriver import Keys

        self.browser.find_element("id", control).send_keys(*(getattr(Keys, key) for key in keys))

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def numbers(self, selector):
        text = " ".join(self.texts(selector)).replace("−", "-").replace("∞", "inf")
        found = re.findall(r"-?(?:inf|\d[\d.]*(?:e[-+]\d+)?)|nan", text.replace("?", "nan"))
        return np.array(found, float)

    def table(self, name):
        script = "return [...arguments[0].rows].map(r => [...r.cells].map(c => c.textContent))"
        return self.browser.execute_script(script, self.browser.find_element("id", name))

    def assert_sound(self):
        """No error, no request, a label on every control, and no sideways scrolling."""
        assert self.browser.get_log("browser") == []
        assert self.browser.execute_script(
            """const root = document.documentElement;
            return [
              performance.getEntriesByType("resource").length,
              document.querySelectorAll("img, [src], a").length,
              [...document.querySelectorAll("input, select")].every(e => e.labels.length),
              root.scrollWidth,
              /NaN|undefined|null/.test(document.body.innerText)]"""
        ) == [0, 0, True, 390, False]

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
            assert self.texts(".decision .name")[e] == model.decide(row, loss).action[0]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (program and (driver := shutil.which("chromedriver"))):
        pytest.skip("Chromium and chromedriver are not on the PATH.")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.arguments.extend(["--headless", "--no-first-run", *(f"--disable-{q}" for q in QUIET)])
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Given the driver's path, Selenium downloads nothing.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        phone = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": True}
        chrome.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        yield chrome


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

    for clue, *shown in page.table("counts")[2:]:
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
    page = Page(browser, credit_page)
    assert "MLE calls “refused” impossible" in page.texts("#verdict")[0]
    assert page.texts("#proba-0 b") == ["100%", "0%"]
    assert page.numbers("#proba-2 b")[1] > 50
    assert page.texts("#counts .zero")[0].startswith("0 of ")
    check_credit(page)
    page.press("cost", "END")
    assert page.texts(".decision .name") == ["approved", "refused", "refused"]
    page.press("size", "END")
    assert "No count is zero" in page.texts("#verdict")[0]
    X, y, _ = learned_rows(page)
    assert y.value_counts().to_dict() == {"approved": 10, "refused": 5}
    assert sorted(X["education"]) == sorted(bnb.datasets.load_credit()[0]["education"])


@pytest.mark.slow
def test_every_control_brings_up_the_librarys_numbers(browser, credit_page):
    page = Page(browser, credit_page)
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
    page = Page(browser, write_page(tmp_path, table, "--family", "评论=text"))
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
