"""The page that `compare --report` writes: one file, with no script and nothing to fetch."""

from importlib.resources import files

import jinja2
import numpy as np
import pandas as pd

from bayesnb import __version__
from bayesnb.cli.catalogue import ESTIMATES, MODELS, new_model
from bayesnb.cli.console import cell_text, progress
from bayesnb.cli.cross_validation import CI_PROB, SEED, Evaluation, Examples
from bayesnb.cli.evidence import MOST_COLUMNS, importances, scorecard
from bayesnb.cli.report import charts
from bayesnb.cli.show import MOST_LISTED_CLASSES
from bayesnb.cli.training import Plan
from bayesnb.estimators.comparison import compare_estimates

CURVE_POINTS = 6
SHOWN_COLUMNS = 8
TREATMENTS = {
    "Bernoulli": "yes or no",
    "Binned": "numbers, in bands",
    "Categorical": "labels",
    "Gaussian": "numbers",
    "Hurdle": "numbers, with one special value",
    "LogNormal": "amounts, on a log scale",
    "MultivariateGaussian": "numbers, taken together",
    "Poisson": "counts",
    "Text": "free text",
}


def render_report(source: str, plan: Plan, examples: Examples, results: list[Evaluation]) -> str:
    # Point estimates have no intervals of their own, so the advice is among the Bayesian ones.
    measure = "log_loss" if examples.loss is None else "cost"
    ranked = sorted((e for e in results if e.estimate == "bayes"), key=lambda e: e.scores[measure])
    best = ranked[0]
    scored = next(e for e in ranked if hasattr(new_model(e.model_name, {}), "scorecard"))
    with progress("Weighing the columns"):
        fitted = {
            name: new_model(name, plan.features(name)).fit(examples.X, examples.y)
            for name in {best.model_name, scored.model_name}
        }
        shares = importances(fitted[best.model_name])
        card = scorecard(fitted[scored.model_name])
    counts = examples.target.totals()
    curve = _learning_curve(plan, examples)
    used = [name for name, _ in shares]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "cell": cell_text,
        "percent": "{:.0%}".format,
        "whole": "{:,.0f}".format,
    }
    # All costs get the decimals that give the best one three digits.
    decimals = max(0, 2 - int(np.floor(np.log10(abs(best.scores.get("cost", 0)) or 1))))
    environment.filters |= {"cost": f"{{:,.{decimals}f}}".format, "signed": "{:+z.2f}".format}
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        source=source,
        version=__version__,
        plan=plan,
        examples=examples,
        results=results,
        best=best,
        by_cost=examples.loss is not None,
        most_classes=MOST_LISTED_CLASSES,
        shares=shares[:MOST_COLUMNS],
        more_shares=len(shares[MOST_COLUMNS:]),
        scored=scored,
        card=card,
        models=MODELS,
        estimates=ESTIMATES,
        classes=list(zip(examples.target.labels.tolist(), counts, strict=True)),
        commonest_share=counts.max() / counts.sum(),
        charts=charts,
        accuracy_curves=charts.learning_curves(curve, "accuracy", ".0%"),
        brier_curves=charts.learning_curves(curve, "brier", ".2f"),
        ci_prob=CI_PROB,
        row_heading=_row_heading(plan),
        shown_columns=used[:SHOWN_COLUMNS],
        more_columns=len(used) > SHOWN_COLUMNS,
        treatments=_treatments(plan),
    )


def _learning_curve(plan: Plan, examples: Examples) -> pd.DataFrame:
    most = min(len(train) for train, _ in examples.folds)
    fewest = min(10, max(2, most // 3), most)
    sizes = np.unique(np.geomspace(fewest, most, CURVE_POINTS).round().astype(int)).tolist()
    with progress("Tracing the learning curve"):
        features = plan.features("naive")
        return compare_estimates(
            examples.X, examples.y, features, train_sizes=sizes, random_state=SEED
        )


def _row_heading(plan: Plan) -> str:
    survey = plan.frames.survey
    if plan.id_position is None:
        return survey.file.unit.capitalize()
    return survey.name(plan.id_position)


def _treatments(plan: Plan) -> dict[str, list[str]]:
    """Group the columns by how they are read."""
    groups: dict[str, list[str]] = {}
    dropped = plan.dropped
    for name, choice in plan.choices.items():
        if kind := TREATMENTS.get(type(choice).__name__):
            groups.setdefault(f"Read as {kind}", []).append(name)
        else:
            groups.setdefault(f"Left out, as {dropped.get(name, 'it is empty')}", []).append(name)
    return groups
