"""Log loss, accuracy and overconfidence on public tables and texts, beside scikit-learn."""

import numpy as np
import protocol
from protocol import geometric_mean, ratios
from timing import heading, line, peak_bytes

import bayesnb as bnb

PEERS = {
    "scikit-learn naive Bayes": protocol.PeerNaiveBayes,
    "logistic regression": protocol.PeerLogistic,
    "gradient boosting": protocol.PeerBoosting,
}
PLAIN = [bnb.NaiveBayes, bnb.SPODE, bnb.AODE, bnb.TAN, bnb.KDB, bnb.BayesNet]
MODELS = {kind.__name__: kind for kind in [*PLAIN, bnb.Calibrated, bnb.AutoBayes]}
CHOSEN = {
    'NaiveBayes("auto")': lambda: bnb.NaiveBayes("auto"),
    'Calibrated(NaiveBayes("auto"))': lambda: bnb.Calibrated(bnb.NaiveBayes("auto")),
}
MODELS |= CHOSEN


def report(results, n):
    tables = results.loc["AutoBayes"].index
    heading(f"n = {n}", "÷ naive Bayes", "÷ logistic", "÷ boosting", "Accuracy", "Gap", "Fit")
    for model in PEERS | MODELS:
        own = results.loc[model]
        against = (f"{geometric_mean(ratios(results, model, peer)):.2f}" for peer in PEERS)
        gap, seconds = own["overconfidence"].abs().mean(), geometric_mean(own["seconds"])
        line(
            model,
            *against,
            f"{own['accuracy'].mean():.3f}",
            f"{gap:.3f}",
            f"{seconds * 1e3:.0f} ms",
        )
    confirming = tables.difference(protocol.for_choosing(tables))
    print()
    for peer in list(PEERS)[1:]:
        against = ratios(results, "AutoBayes", peer)
        losses = ", ".join(f"{t} {r:.2f}" for t, r in against[against > 1].sort_values().items())
        confirmed = geometric_mean(against[confirming])
        print(f"AutoBayes ÷ {peer}, confirming third: {confirmed:.2f}; loses on {losses}")
    for model in ("Calibrated", "AutoBayes"):
        coverage, size = (results.loc[model, name] for name in ("coverage", "set_size"))
        worst = f"{coverage.idxmin()} {coverage.min():.3f}"
        print(
            f"{model} 90% sets: cover {coverage.mean():.3f}, size {size.mean():.2f}, worst {worst}"
        )


def report_numbers(results, n, with_numbers):
    """The families matter only in the tables that have numbers."""
    tables = results.loc["AutoBayes"].index
    chosen = tables.intersection(with_numbers)
    confirming = chosen.difference(protocol.for_choosing(tables))
    title = f"n = {n}, {len(chosen)} tables with numbers"
    heading(title, "÷ logistic", "Confirming third", "Fit ÷ boosting")
    for model in ("NaiveBayes", "Calibrated", *CHOSEN):
        against = ratios(results, model, "logistic regression")
        time = results.loc[model, "seconds"] / results.loc["gradient boosting", "seconds"]
        figures = against[chosen], against[confirming], time[chosen]
        line(model, *(f"{geometric_mean(each):.2f}" for each in figures))


def tables(folder):
    sets = protocol.data_sets(folder, "tabular")
    with_numbers = [name for name, X, _ in sets if X.select_dtypes("number").shape[1]]
    for n in (50, 1000):
        results = protocol.run(PEERS | MODELS, folder, n)
        report(results, n)
        report_numbers(results, n, with_numbers)


def texts(folder):
    kinds = [bnb.NaiveBayes, bnb.Calibrated, bnb.AutoBayes]
    heading("Accuracy / log loss", *(kind.__name__ for kind in kinds))
    for name, X, y in protocol.data_sets(folder, "text"):
        splits = [protocol.split(X, y, len(y), seed, len(y)) for seed in protocol.SEEDS]
        runs = [[protocol.measure(kind(), *split) for split in splits] for kind in kinds]
        means = [np.mean([[r["accuracy"], r["log_loss"]] for r in run], axis=0) for run in runs]
        line(name, *(f"{accuracy:.3f} / {loss:.3f}" for accuracy, loss in means))


def whole(folder):
    """Every table whole, with no set-up; `measure` stops at any NaN."""
    for name, X, y in protocol.data_sets(folder, "tabular"):
        protocol.measure(bnb.NaiveBayes(), X, y, X, y)
        if name == "adult":
            peak = peak_bytes(lambda X=X, y=y: bnb.AutoBayes().fit(X, y))[1]
            print(f"\nAutoBayes fits all {len(y):,} rows of {name} in {peak / 1e6:.0f} MB")


def leak(folder):
    """What it is worth to choose a graph without the rows that calibrate it."""
    from bayesnb.estimators import calibrated

    models = {k.__name__: lambda k=k: bnb.Calibrated(k()) for k in (bnb.TAN, bnb.KDB)}
    heading("Calibrated log loss, corrected ÷ not", *models)
    usual = calibrated.MOST_ROWS_FOR_LEAK
    for n in (50, 1000):
        losses = []
        for calibrated.MOST_ROWS_FOR_LEAK in (n, 0):
            losses.append(protocol.run(models, folder, n)["log_loss"] + 0.01)
        line(
            f"n = {n}", *(f"{geometric_mean((losses[0] / losses[1])[name]):.2f}" for name in models)
        )
    calibrated.MOST_ROWS_FOR_LEAK = usual


if __name__ == "__main__":
    protocol.run_parts(__doc__, tables, texts, whole, leak)
