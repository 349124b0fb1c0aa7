"""Groups on real repeat visits, and the warnings of groups on tidy tables."""

import warnings

import numpy as np
import pandas as pd
import protocol
from timing import heading, line

import bayesnb as bnb
from bayesnb.groups import RepeatedRowsWarning


class Grouped:
    """Lets `protocol.measure` fit with the groups that the frame's index holds."""

    def __init__(self, model):
        self.model, self.predict_proba, self.predict_set = (
            model,
            model.predict_proba,
            model.predict_set,
        )

    def fit(self, X, y):
        self.classes_ = self.model.fit(X, y, groups=X.index).classes_


def visits(folder):
    """Train on half of pbcseq's patients and test on the others, five times."""
    X = pd.read_csv(folder / "grouped/pbcseq.csv.gz", index_col="id")
    y, patients = X.pop("class").to_numpy(), X.index.unique()
    models = {
        "AutoBayes, with groups": lambda: Grouped(bnb.AutoBayes()),
        "AutoBayes, without": bnb.AutoBayes,
        'Calibrated "auto", with groups': lambda: Grouped(bnb.Calibrated(bnb.NaiveBayes("auto"))),
        'Calibrated "auto", without': lambda: bnb.Calibrated(bnb.NaiveBayes("auto")),
        "Logistic regression": protocol.PeerLogistic,
    }
    halves = (np.random.default_rng(seed).permutation(patients)[::2] for seed in range(5))
    splits = [(X[i], y[i], X[~i], y[~i]) for i in map(X.index.isin, halves)]
    heading("New patients", "Log loss", "90% sets cover")
    for name, make in models.items():
        found = pd.DataFrame(protocol.measure(make(), *split) for split in splits).mean()
        line(name, f"{found['log_loss']:.3f}", f"{found.get('coverage', np.nan):.3f}")


def alarms(folder):
    """List the tidy tables that draw a warning at either size, for any seed."""
    names = []
    for name, X, y in protocol.data_sets(folder, "tabular"):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RepeatedRowsWarning)
            for n in (50, 1000):
                for seed in protocol.SEEDS:
                    bnb.Calibrated().fit(*protocol.split(X, y, n, seed)[:2])
        names += [name] * bool(caught)
    print(f"\nTables that draw a warning about groups: {', '.join(names)}")


if __name__ == "__main__":
    protocol.run_parts(__doc__, visits, alarms)
